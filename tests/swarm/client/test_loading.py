"""Loading beside the prompt, and ahead of it."""

import threading

import pytest

from app.control import commands
from app.engine.kernels.operations import Kernels
from app.errors import PotluckError
from app.messages.store import StoreCode
from app.store.store import Store
from app.swarm.models.weights import PackedModel
from tests.support.disk_faults import expert_chunks, rot
from tests.support.nodes import eventually


def test_the_prompt_is_read_while_the_last_layer_still_loads(nodes, origin, packed_moe, monkeypatch):
    expected, computed = origin.chat("tiny"), threading.Event()
    load, run = PackedModel.load_layers, Kernels.run_experts

    def load_late(model, numbers, *rest):
        assert list(numbers) != [2] or computed.wait(20), "the first layer waited for the last"
        return load(model, numbers, *rest)

    node = nodes("node", owning=packed_moe)
    monkeypatch.setattr(PackedModel, "load_layers", load_late)
    monkeypatch.setattr(Kernels, "run_experts", lambda *arguments: (run(*arguments), computed.set()))
    assert node.chat("tiny").logits_sha256 == expected.logits_sha256


def test_a_late_layer_that_cannot_be_loaded_ends_the_reply(origin):
    manifest = origin.store.manifest(origin.root)
    last = manifest.chunks_of(path for path in manifest.files if "layers.2.self_attn.q_proj" in path)
    rot(origin.store, [manifest.digests[index] for index in last])
    with pytest.raises(PotluckError) as caught:
        origin.chat("tiny")
    assert caught.value.message.code is StoreCode.CHUNKS_MISSING


def test_after_a_preload_the_reply_reads_nothing(nodes, origin, packed_moe, monkeypatch):
    expected, node = origin.chat("tiny"), nodes("node", owning=packed_moe)
    node.call(commands.Preload("tiny"))
    monkeypatch.delattr(Store, "read_into")
    assert node.chat("tiny").logits_sha256 == expected.logits_sha256


def test_a_preload_fetches_nothing_and_tells_peers_nothing(nodes, origin, packed_moe, monkeypatch):
    empty, damaged = nodes("empty", origin), nodes("damaged", origin, owning=packed_moe)
    rot(damaged.store, expert_chunks(damaged.store, origin.root)[-1:])
    for node in (empty, damaged):
        eventually(lambda node=node: node.network.view.holders(origin.root))
        with monkeypatch.context() as patch:
            patch.setattr(node.network, "search", None)
            node.call(commands.Preload(origin.root))
    assert not empty.store.records() and origin.status().bytes_served == 0
    assert damaged.chat("tiny").logits_sha256 == origin.chat("tiny").logits_sha256


def test_a_reply_does_not_wait_for_a_preload_to_finish(nodes, origin, packed_moe, monkeypatch):
    expected, node, begun = origin.chat("tiny"), nodes("node", owning=packed_moe), threading.Event()
    load = PackedModel.load_ends

    def load_until_cancelled(model, supply, job, placement):
        if not begun.is_set():
            begun.set()
            job.sleep(600)
        return load(model, supply, job, placement)

    monkeypatch.setattr(PackedModel, "load_ends", load_until_cancelled)
    threading.Thread(target=node.call, args=[commands.Preload("tiny")], daemon=True).start()
    assert begun.wait(20) and node.chat("tiny").logits_sha256 == expected.logits_sha256
