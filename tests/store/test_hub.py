"""Downloads, against a stand-in for the hub on loopback."""

import shutil
import subprocess

import pytest

from tests.support.hub import COMMIT, WEIGHTS, serving_hub
from tests.support.nodes import eventually, folder_bytes
from tests.support.processes import Serving, command_line, environment, failure, free_port, potluck_json


@pytest.fixture
def hub(moe, tmp_path):
    with serving_hub(shutil.copytree(moe, tmp_path / "repository"), tmp_path) as server:
        yield server


def test_a_download_uses_the_token_and_leaves_no_second_copy(hub, origin, tmp_path):
    added = potluck_json(tmp_path / "home", "add", "acme/tiny", HF_TOKEN="hf_secret", **hub.variables)
    assert (added["name"], added["root"]) == ("acme/tiny", origin.root)
    assert hub.tokens == {"Bearer hf_secret"}
    assert folder_bytes(tmp_path / "home") + folder_bytes(tmp_path / "hf") < 1.1 * added["bytes"]


def test_chatting_with_a_hub_id_downloads_it(hub, tmp_path):
    reply = potluck_json(
        tmp_path / "home",
        "chat",
        "acme/tiny",
        "--prompt",
        "Hi",
        "--max-tokens",
        3,
        "--temperature",
        0,
        **hub.variables,
    )
    assert len(reply["tokens"]) == 3


def test_a_proxy_is_used(hub, origin, tmp_path):
    closed = f"http://127.0.0.1:{free_port()}"
    variables = hub.variables | {
        "HF_ENDPOINT": closed,
        "http_proxy": hub.variables["HF_ENDPOINT"],
        "no_proxy": "",
    }
    assert potluck_json(tmp_path / "home", "add", "acme/tiny", **variables)["root"] == origin.root


@pytest.mark.parametrize("reachable", [True, False])
def test_the_hugging_face_cache_is_used_and_left_alone(hub, origin, moe, tmp_path, reachable):
    cached = tmp_path / "hf/hub/models--acme--tiny"
    shutil.copytree(moe, cached / "snapshots" / COMMIT)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(COMMIT)
    variables = hub.variables | ({} if reachable else {"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"})
    assert potluck_json(tmp_path / "home", "add", "acme/tiny", **variables)["root"] == origin.root
    assert hub.starts == [] and (cached / "snapshots" / COMMIT / WEIGHTS).exists()


def test_broken_connections_are_resumed(hub, origin, tmp_path):
    hub.alter = lambda data: data[:300_000]
    assert potluck_json(tmp_path / "home", "add", "acme/tiny", **hub.variables)["root"] == origin.root
    assert len(hub.starts) > 3 and hub.starts == sorted(set(hub.starts))


@pytest.mark.parametrize("ranges", [True, False])
def test_a_killed_download_resumes(hub, origin, tmp_path, ranges):
    home, hub.alter, hub.ranges = tmp_path / "home", lambda data: data[:600_000], ranges
    hub.may_close.clear()
    with subprocess.Popen(
        command_line(["add", "acme/tiny"]), env=environment(home, **hub.variables)
    ) as process:
        eventually(lambda: folder_bytes(home) > 500_000)
        process.kill()
    assert potluck_json(home, "models")["models"] == []
    hub.alter = lambda data: data
    hub.may_close.set()
    assert potluck_json(home, "add", "acme/tiny", **hub.variables)["root"] == origin.root
    assert (hub.starts[1] > 450_000) == ranges


def test_what_the_hub_gets_wrong_is_named(hub, tmp_path):
    def add(name="acme/tiny", **variables):
        return failure(tmp_path / "home", "add", name, **hub.variables | variables)

    assert "refused acme/absent (HTTP 404)" in add("acme/absent")
    assert "cannot be reached" in add(HF_ENDPOINT=f"http://127.0.0.1:{free_port()}")
    hub.alter = lambda data: data[:-1] + bytes([data[-1] ^ 1])
    assert "arrived damaged" in add()
    hub.starts, hub.status = [], 403
    assert "HF_TOKEN" in add()
    assert hub.starts == [] and potluck_json(tmp_path / "home", "models")["models"] == []


def test_an_unknown_architecture_is_refused_before_the_weights_are_downloaded(hub, tmp_path):
    (hub.folder / "config.json").write_text('{"model_type": "mamba"}')
    assert "mamba" in failure(tmp_path / "home", "add", "acme/tiny", **hub.variables)
    assert hub.starts == [] and not any((tmp_path / "home/store/downloads").iterdir())


def test_a_running_node_uses_the_commands_token_and_endpoint(hub, tmp_path):
    with Serving(
        tmp_path / "home", HF_ENDPOINT=f"http://127.0.0.1:{free_port()}", HF_HOME=tmp_path / "hf"
    ) as node:
        potluck_json(node.home, "add", "acme/tiny", HF_TOKEN="hf_secret", **hub.variables)
    assert hub.tokens == {"Bearer hf_secret"}


def test_weights_that_are_refused_are_not_kept(hub, tmp_path):
    (hub.folder / WEIGHTS).write_bytes((hub.folder / WEIGHTS).read_bytes()[:-1])
    assert "truncated" in failure(tmp_path / "home", "add", "acme/tiny", **hub.variables)
    assert hub.starts == [] and folder_bytes(tmp_path / "home/store") < 100
