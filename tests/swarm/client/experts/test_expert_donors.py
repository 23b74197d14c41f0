"""A donor of experts under bad requests, and under many at once."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.net.transport.errors import LinkError
from app.swarm.donor import scheduler
from app.swarm.donor.channels import ORDINARY
from app.swarm.peers.protocol import Data, GetChunk, Refusal, encode, read_answer
from tests.support.expert_split import ALL, HALF, TOKENS, call_for
from tests.support.nodes import eventually


def test_bad_requests_leave_a_donor_serving_others(nodes, origin, donors, expected, stack):
    (donor,) = donors(ALL)
    rude = nodes("rude", donor)
    (peer,) = eventually(rude.network.view.peers)

    def ask(message):
        with contextlib.closing(rude.network.view.open_channel(peer)) as channel:
            channel.send(message if isinstance(message, bytes) else encode(message))
            return read_answer(channel.receive(1 << 20, 10))

    def wait_for_channels(count):
        """A closed channel counts against its peer until the donor has noticed."""
        eventually(lambda: len(donor.node.donor_service.server._channels) == count)

    assert isinstance(ask(call_for(origin.root)), Data)
    for refused in (call_for("0" * 64), call_for(origin.root, expert=8), call_for(origin.root, expert=60000)):
        answer = ask(refused)
        assert isinstance(answer, Refusal) and not answer.busy
        wait_for_channels(0)
    malformed = [
        call_for(origin.root, layer=3),
        call_for(origin.root, rows=513),
        call_for(origin.root, shorter=1),
    ]
    for message in (
        *malformed,
        GetChunk(origin.root, 10**6),
        GetChunk(origin.root, -1),
        b"\xc1",
        bytes(5 << 20),
    ):
        with pytest.raises(LinkError, match="closed"):
            ask(message)
        wait_for_channels(0)

    channels = [
        stack.enter_context(contextlib.closing(rude.network.view.open_channel(peer)))
        for _ in range(ORDINARY.per_key)
    ]
    channels[0]._write(b"\xff\xffhalf a record")
    for _ in range(2000):  # and the answers are never read
        channels[1].post(encode(GetChunk(origin.root, 3)))
    wait_for_channels(ORDINARY.per_key)
    assert ask(call_for(origin.root)).busy
    assert (
        nodes("chatter", donor).chat(origin.root, TOKENS, split="experts").logits_sha256
        == expected.logits_sha256
    )


def test_waiting_calls_are_batched_and_overload_is_told_at_once(origin, donors, thaw, monkeypatch):
    (donor,) = donors(ALL)
    server, answer_calls = donor.node.donor_service.server, scheduler.answer_calls
    calls = [call_for(origin.root, rows=1 + number, expert=number) for number in range(6)]
    alone, before = list(map(server.answer, calls)), server.scheduler.batches
    monkeypatch.setattr(
        scheduler, "answer_calls", lambda *arguments: thaw.wait(60) and answer_calls(*arguments)
    )
    monkeypatch.setattr(scheduler, "MAX_WAITING_ROWS", 30)
    monkeypatch.setattr(server.scheduler, "_at_once", lambda *arguments: None)
    with ThreadPoolExecutor(7) as pool:
        pool.submit(server.answer, call_for(origin.root, layer=1))
        eventually(lambda: server.scheduler._busy and not server.scheduler._waiting)
        together = pool.map(server.answer, calls)
        eventually(lambda: len(server.scheduler._waiting) == 6)
        assert server.answer(call_for(origin.root, rows=10)).busy
        thaw.set()
        assert list(together) == alone and len({answer.payload for answer in alone}) == 6
    assert server.scheduler.batches - before == 2


def test_eight_chatters_at_once_get_their_own_answers(nodes, origin, donors):
    team = donors(HALF, HALF)
    chatters = [nodes(f"chatter{number}", *team) for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda c: c.chat(origin.root, 20, c.home.name, split="experts"), chatters))
    assert [r.logits_sha256 for r in replies] == [
        origin.chat("tiny", 20, c.home.name).logits_sha256 for c in chatters
    ]
