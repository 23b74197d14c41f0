"""The exchange in C, on both sides, and where it leaves off for Python."""

import contextlib
import itertools
import time

import numpy as np
import pytest

from app.clock import SYSTEM_CLOCK
from app.engine import bench
from app.engine.kernels.buffers import NO_EXPERT, WIRE_BLOCK_BYTES, ExpertBatch
from app.engine.kernels.operations import Kernels
from app.jobs import Job
from app.net.transport.channel import Channel
from app.net.transport.frames import seal_message
from app.schema.requests import RunOptions
from app.swarm.client.experts.exchange import ExpertExchange
from app.swarm.client.experts.native import NativeExchange
from app.swarm.client.trust import DonorTrust
from app.swarm.client.verify_policy import VerifyPolicy
from app.swarm.peers.protocol import Data, Echo, RunExperts, encode, read_answer
from app.swarm.plan import planner
from tests.support.expert_split import ALL, HALF, QUIET, TOKENS, call_for
from tests.support.nodes import eventually


def count_calls(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(arguments) or real(*arguments))
    return calls


def test_the_usual_layer_needs_no_python_on_either_side(nodes, origin, donors, expected, monkeypatch):
    (donor,) = donors(ALL)
    in_chatter = count_calls(monkeypatch, ExpertExchange, "_take_over")
    in_donor = count_calls(monkeypatch, donor.node.donor_service.server, "answer")
    reply = nodes("chatter", donor).chat(origin.root, TOKENS, ram=0, **QUIET)
    assert reply.logits_sha256 == expected.logits_sha256
    eventually(lambda: donor.status().calls_served == 3 * TOKENS)
    # On a busy machine some calls are late, or come after a pause.
    assert len(in_chatter) < TOKENS and sum(isinstance(call, RunExperts) for (call,) in in_donor) < 2 * TOKENS


@pytest.mark.parametrize(("layer", "rows"), [(0, 1), (127, 2), (128, 130), (256, 512)])
def test_a_call_has_the_bytes_that_python_would_send(layer, rows):
    shape, noise = bench._SAMPLE.shape(), np.random.default_rng(rows)
    batch, native = ExpertBatch(512, shape.width, 8), NativeExchange(Kernels(1), "ab" * 32, shape)
    batch.inputs.blocks[:] = noise.integers(0, 256, batch.inputs.blocks.shape)
    batch.routing.gates[:], batch.routing.experts[:] = noise.random((512, 8)), noise.integers(0, 32, (512, 8))
    native.use_batch(batch)
    share = [int(batch.routing.experts[0, 0]), 5, 6, 7]
    chosen = np.where(np.isin(batch.routing.experts, share), batch.routing.experts, NO_EXPERT)[:rows]
    sent = np.flatnonzero((chosen != NO_EXPERT).any(axis=1)).tolist()
    parts = batch.inputs.blocks[sent, :, :WIRE_BLOCK_BYTES], chosen[sent], batch.routing.gates[sent]
    call = RunExperts("ab" * 32, layer, len(sent), *(part.tobytes() for part in parts))
    assert native.encode_call(layer, rows, share) == (encode(call), sent)


def test_python_finishes_an_answer_that_stalls_at_any_byte(nodes, origin, donors, expected, monkeypatch):
    """The answers come in small records, and every fifth stops for a while at another place."""
    for donor in (halves := donors(HALF, HALF)):
        donor.answer_in_python()
    send, counter = Channel.send, itertools.count()

    def stalling(channel, message, throttle=None):
        if not message.startswith(encode(Data(b""))[:2]) or throttle or (count := next(counter)) % 5:
            return send(channel, message, throttle)
        stream = b"".join(seal_message(channel._sending, message, 100))
        channel._write_all(stream[: (cut := (1 + 7 * count // 5) % len(stream))])
        time.sleep(0.01)
        return channel._write_all(stream[cut:])

    monkeypatch.setattr(Channel, "send", stalling)
    taken_over = count_calls(monkeypatch, ExpertExchange, "_take_over")
    reply = nodes("chatter", *halves).chat(origin.root, TOKENS, ram=0, **QUIET | {"hedge_ms": 1})
    assert (reply.logits_sha256, reply.failovers) == (expected.logits_sha256, 0) and len(taken_over) > 10


def test_a_donor_answers_in_order_whether_c_or_python_does(nodes, origin, donors, monkeypatch):
    (donor,) = donors(ALL)
    asker, server = nodes("asker", donor), donor.node.donor_service.server
    (peer,) = eventually(asker.network.view.peers)
    usual = [call_for(origin.root, layer, rows, expert=rows) for layer in range(3) for rows in (1, 2, 7)]
    unusual = [call_for(origin.root, rows=17), call_for(origin.root, expert=8), call_for("0" * 64), Echo(3)]
    requests = [request for other in unusual for request in (*usual, other)]
    wanted = [Data(bytes(3)) if isinstance(it, Echo) else server.answer(it) for it in requests]
    in_python = count_calls(monkeypatch, server, "answer")
    with contextlib.closing(asker.network.view.open_channel(peer)) as channel:
        channel._write_all(b"".join(r for it in requests for r in seal_message(channel._sending, encode(it))))
        assert [read_answer(channel.receive(1 << 20, 20)) for _ in requests] == wanted
        assert len(in_python) < len(requests) / 2

        # C gives up on a call whose end is late, and Python reads on.
        first, second = (b"".join(seal_message(channel._sending, encode(call))) for call in usual[:2])
        channel._write_all(first + second[:30])
        time.sleep(0.05)
        channel._write_all(second[30:])
        assert [read_answer(channel.receive(1 << 20, 20)) for _ in range(2)] == wanted[:2]


@pytest.mark.parametrize(("percent", "least", "most"), [(0, 0, 0), (2, 0.017, 0.023), (100, 1, 1)])
def test_counting_down_to_a_check_keeps_its_rate(percent, least, most, tmp_path):
    policy = VerifyPolicy(
        RunOptions(verify_percent=percent), False, DonorTrust(tmp_path, SYSTEM_CLOCK), Job()
    )
    calls = sum(1 + policy.calls_before_check("key") for _ in range(3000))
    assert least <= round(3000 / calls, 6) <= most


def test_auto_shares_a_model_that_fits_only_with_consent(origin, donors, expected, monkeypatch):
    donors(ALL)
    facts = planner.Machine
    monkeypatch.setattr(planner, "Machine", lambda key, speed, *rest: facts(key, 1e6, *rest))  # slow PCs
    eventually(lambda: any(holding.running for _, holding in origin.network.view.holders(origin.root)))
    shared, alone = (origin.chat("tiny", TOKENS, use_peers=consent) for consent in (True, False))
    assert (shared.split, shared.peers_used, alone.split) == ("experts", 1, "local")
    assert shared.logits_sha256 == alone.logits_sha256 == expected.logits_sha256


def test_a_stranger_that_nobody_can_check_is_soon_left_to_c(nodes, origin, donors, monkeypatch):
    tries = count_calls(monkeypatch, ExpertExchange, "_start_check")
    reply = nodes("chatter", *donors(ALL)).chat(origin.root, 60, split="experts", ram=0)
    assert (reply.checked, len(reply.tokens)) == ("unchecked", 60) and 16 <= len(tries) < 40  # of 180 calls


def test_a_new_key_is_checked_often_again_once_that_is_possible(tmp_path):
    policy = VerifyPolicy(RunOptions(), False, DonorTrust(tmp_path, SYSTEM_CLOCK), Job())
    for _ in range(16):
        policy.note_impossible(["lone"])
    rare, other = (sum(policy.is_call_due(key) for _ in range(1000)) for key in ("lone", "other"))
    policy.note_agreement({"lone": 0.01})
    assert rare < 100 and min(other, sum(policy.is_call_due("lone") for _ in range(1000))) > 400
