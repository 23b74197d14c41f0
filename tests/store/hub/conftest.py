import contextlib
import os
import shutil

import pytest

from tests.support.hub import serving_hub, skip_waits
from tests.support.nodes import LiveNode


@pytest.fixture
def hub(moe, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name == "HF_TOKEN"]:
        monkeypatch.delenv(name)
    monkeypatch.setattr("huggingface_hub.constants.HF_TOKEN_PATH", str(tmp_path / "no token"))
    with serving_hub(shutil.copytree(moe, tmp_path / "repository"), tmp_path) as server:
        skip_waits(server, monkeypatch)
        yield server


@pytest.fixture
def node(nodes):
    return nodes("home")


@pytest.fixture(scope="session")
def root(moe, tmp_path_factory):
    """Of the hub's model, packed from its folder."""
    with contextlib.closing(LiveNode(tmp_path_factory.mktemp("packer"))) as packer:
        return packer.add(moe).root


@pytest.fixture(params=["whole", "in ranges"])
def both_ways(request, monkeypatch):
    """A shard is downloaded and then packed, or else packed as it arrives."""
    if request.param == "in ranges":
        monkeypatch.setattr("app.swarm.ingest.pack_writer.MAX_SHARD_BYTES", 0)
        monkeypatch.setattr("app.store.hub.read_ahead.RANGE_BYTES", 200_000)
