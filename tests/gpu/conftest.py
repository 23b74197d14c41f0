import contextlib
import os
from unittest import mock

import pytest

from tests.support.gpu import VULKAN, Faults, open_gpu, remember_admitted, reports
from tests.support.nodes import LiveNode


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    with open_gpu(Faults(tmp_path_factory.mktemp("gpu"))) as opened:
        yield opened
        assert not opened.process.ending


@pytest.fixture
def faults(tmp_path):
    return Faults(tmp_path / "faults")


@pytest.fixture
def gpu_nodes(nodes, tmp_path, faults, monkeypatch):
    """Makes nodes whose device has the `faults`. The validation layers must report nothing."""
    for name, value in VULKAN.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("app.swarm.gpu.survey.child_command", lambda: faults.command)
    monkeypatch.setattr("app.swarm.gpu.service.may_have_a_card", lambda: True)
    monkeypatch.setattr("app.swarm.gpu.service._MEASURE_EVERY_S", 0.1)

    def start(name, *peers, mode="force", admitted="slower", **options):
        if admitted:
            remember_admitted(tmp_path / name, admitted, 1e9 if admitted == "slower" else 1e15)
        with mock.patch.dict(os.environ, POTLUCK_GPU=mode):
            node = nodes(name, *peers, **options)
        node.gpu = node.node.registry.gpu
        return node

    yield start
    if "VK_INSTANCE_LAYERS" in os.environ:
        assert not [line for log in tmp_path.glob("*/gpu.log") for line in reports(log)]


@pytest.fixture(scope="session")
def expected(tmp_path_factory, packed_moe):
    packed_moe.copy_to(home := tmp_path_factory.mktemp("cpu"))
    with contextlib.closing(LiveNode(home)) as node:
        return node.chat("tiny").logits_sha256
