"""Donors that leave, lag and lie."""

import contextlib
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.control import commands
from app.control.commands import Text
from app.engine.kernels import wire
from app.errors import PotluckError
from app.net.transport.errors import LinkError
from app.swarm.client.experts.hedging import HedgePolicy
from app.swarm.client.loader import ModelLoader
from app.swarm.donor import request_server, scheduler
from app.swarm.peers.protocol import Data, GetChunk, Refusal, RunExperts, encode, read_answer
from tests.support.nodes import EXPERT_BYTES, EXPERTS, LiveNode, eventually, flip_a_bit

ALL, HALF = EXPERTS * EXPERT_BYTES, EXPERTS // 2 * EXPERT_BYTES
QUIET = {"split": "experts", "verify_percent": 0, "hedge_ms": 0}
TOKENS = 40


@pytest.fixture(scope="module")
def expected(tmp_path_factory, packed_moe):
    packed_moe.copy_to(home := tmp_path_factory.mktemp("expected"))
    with contextlib.closing(LiveNode(home)) as node:
        return node.chat("tiny", TOKENS)


@pytest.fixture
def donors(nodes, origin, packed_moe):
    def start(*budgets, fetching=False):
        """They have the model on their disks already, unless fetching it is part of the test."""
        started, owning = [], None if fetching else packed_moe
        for number, ram in enumerate(budgets):
            started.append(
                nodes(f"donor{number}", origin, *started, owning=owning).serve(origin.root, ram=ram)
            )
        return started

    return start


@pytest.fixture
def thaw(nodes):
    yield (event := threading.Event())
    event.set()


def once_among(donors, call, fault):
    """Whichever donor gets that call, counting through them all, has the fault from then on."""
    calls, struck = itertools.count(), []
    for donor in donors:

        def maybe(count, data, donor=donor):
            if next(calls) == call:
                struck.append(donor)
            return fault(donor, data) if donor in struck else data

        donor.corrupt(RunExperts, maybe)
    return struck


def vanish(donor, data):
    donor.network.mesh.close()
    return data


@pytest.mark.parametrize("fault", ["closes", "freezes", "babbles"])
def test_a_replica_takes_over_in_mid_reply(nodes, origin, donors, expected, thaw, fault):
    faults = {
        "closes": vanish,
        "freezes": lambda donor, data: thaw.wait(60) and data,
        "babbles": lambda donor, data: data[1:],
    }
    struck = once_among(replicas := donors(ALL, ALL), 30, faults[fault])
    reply = nodes("chatter", *replicas).chat(origin.root, TOKENS, ram=0, **QUIET)
    assert struck and (reply.logits_sha256, reply.failovers, reply.hedges) == (expected.logits_sha256, 1, 0)


def test_without_a_replica_the_chatter_fetches_the_expert(nodes, origin, donors, expected):
    once_among(halves := donors(HALF, HALF, fetching=True), 30, vanish)
    reply = nodes("chatter", *halves).chat(origin.root, TOKENS, **QUIET)
    assert (reply.logits_sha256, reply.failovers) == (expected.logits_sha256, 1)


@pytest.mark.parametrize("silently", [False, True])
def test_if_it_may_not_the_reply_stops_with_the_reason(
    nodes, origin, donors, expected, thaw, silently, monkeypatch
):
    monkeypatch.setattr("app.swarm.client.connection.MAX_CALL_S", 0.7)
    monkeypatch.setattr("app.swarm.client.experts.exchange._REPAIR_S", 0.5)
    once_among(
        halves := donors(HALF, HALF),
        100,
        (lambda donor, data: thaw.wait(60) and data) if silently else vanish,
    )
    events = []
    with pytest.raises(
        PotluckError, match=r"127.0.0.1.*Nobody runs 12 of the model's 24 experts.*235 kB of RAM"
    ):
        nodes("chatter", *halves).chat(origin.root, TOKENS, hear=events.append, ram=0, **QUIET)
    text = "".join(event.text for event in events if isinstance(event, Text))
    assert text and expected.text.startswith(text)


def test_a_donor_that_joins_in_mid_reply_is_used(nodes, origin, donors, expected):
    first, second = donors(ALL, ALL)
    chatter = nodes("chatter", first)

    def hand_over(count, data):
        if count == 20:
            chatter.meet(second)
            eventually(lambda: len(chatter.network.view.peers()) == 2)
            first.network.mesh.close()
        return data

    first.corrupt(RunExperts, hand_over)
    reply = chatter.chat(origin.root, TOKENS, ram=0, **QUIET)
    assert (reply.logits_sha256, reply.peers_used) == (expected.logits_sha256, 2)


def test_donors_repair_the_hole_that_one_leaves(origin, donors):
    team = donors(HALF, HALF, HALF, fetching=True)
    leaver = next(
        d
        for d in team
        if all(d.share(origin.root).isdisjoint(o.share(origin.root)) for o in team if o is not d)
    )
    team.remove(leaver)
    leaver.close()
    assert eventually(lambda: len(team[0].share(origin.root) | team[1].share(origin.root)) == EXPERTS)


def test_a_slow_replica_is_avoided(nodes, origin, donors):
    slow, fast = donors(ALL, ALL)
    slow.corrupt(RunExperts, lambda count, data: time.sleep(0.02) or data)
    nodes("chatter", slow, fast).chat(origin.root, 200, **QUIET)
    assert slow.status().calls_served * 4 < fast.status().calls_served


@pytest.mark.parametrize(("hedge_ms", "lag_s"), [(None, 0), (20, 0), (20, 0.3)])
def test_a_late_call_is_hedged(nodes, origin, donors, expected, thaw, hedge_ms, lag_s, monkeypatch):
    """With a lag, the other replica still owes an earlier answer when the call is made."""
    monkeypatch.setattr("app.swarm.client.experts.exchange._OVERDUE_S", 15)
    once_among(replicas := donors(ALL, ALL), 30, lambda donor, data: thaw.wait(60) and data)
    calls = itertools.count()
    for donor in replicas:
        donor.corrupt(RunExperts, lambda count, data: time.sleep(lag_s * (next(calls) == 25)) or data)

    def hear(event):
        if sum(donor.node.donor_service.usage.calls for donor in replicas) > 100:
            thaw.set()

    reply = nodes("chatter", *replicas).chat(origin.root, TOKENS, hear=hear, **QUIET | {"hedge_ms": hedge_ms})
    assert (reply.logits_sha256, reply.failovers) == (expected.logits_sha256, 0)
    assert reply.hedges >= 1 and reply.checks >= 1


@pytest.mark.parametrize(("first_guess_s", "longest_s"), [(0.01, 0.031), (1e-6, 0.061)])
def test_wrong_first_guesses_do_not_put_hedging_off(first_guess_s, longest_s):
    hedging = HedgePolicy(None)
    for expected_s in [first_guess_s] * 16 + [0.01] * 16:
        hedging.note_call(0.01, expected_s)
    assert 0.029 < hedging.delay_s(0.01) < longest_s


def test_hedges_are_a_bounded_fraction_of_the_calls(nodes, origin, donors):
    replicas = donors(ALL, ALL, ALL, ALL)
    for donor in replicas:
        donor.corrupt(RunExperts, lambda count, data: time.sleep(0.002) or data)
    reply = nodes("chatter", *replicas).chat(origin.root, 100, **QUIET | {"hedge_ms": 0.01})
    assert 10 < reply.hedges <= 8 + 0.1 * sum(donor.status().calls_served for donor in replicas)


def test_the_answer_that_lost_a_race_is_still_compared(nodes, origin, donors):
    struck = once_among(
        replicas := donors(ALL, ALL), 30, lambda donor, data: time.sleep(0.2) or flip_a_bit(data)
    )
    chatter = nodes("chatter", *replicas)
    with pytest.raises(PotluckError, match="wrong result"):
        chatter.chat(origin.root, TOKENS, **QUIET | {"hedge_ms": 20})
    assert list(chatter.status().blocked) == [struck[0].key]


@pytest.mark.parametrize("layer_pass", [0, 1, 31, 62])
def test_one_flipped_bit_is_caught_before_its_token_is_shown(nodes, origin, donors, expected, layer_pass):
    liar, *honest = donors(ALL, HALF, HALF)
    chatter, events, layers = nodes("chatter", liar, *honest), [], []
    answer = liar.node.donor_service.server.answer

    def lie_once(request):
        result = answer(request)
        if isinstance(request, RunExperts) and layers[-1:] != [request.layer]:
            layers.append(request.layer)
            return Data(flip_a_bit(result.payload)) if len(layers) == layer_pass + 1 else result
        return result

    liar.node.donor_service.server.answer = lie_once
    with pytest.raises(PotluckError, match=r"gave a wrong result and is now blocked.*Regenerate"):
        chatter.chat(origin.root, TOKENS, hear=events.append, **QUIET | {"verify_percent": 100})
    assert len(layers) == layer_pass + 1
    assert len([event for event in events if isinstance(event, Text)]) <= layer_pass // 3
    assert list(chatter.status().blocked) == [liar.key]
    again = chatter.chat(origin.root, TOKENS, split="experts")
    assert (again.logits_sha256, again.cached_tokens, again.peers_used) == (expected.logits_sha256, 0, 2)


def test_a_steady_liar_is_caught_within_a_reply_by_default(nodes, origin, donors):
    liar, honest = donors(ALL, ALL)
    liar.corrupt(RunExperts, lambda count, data: flip_a_bit(data))
    for number in range(5):
        chatter = nodes(f"chatter{number}", liar, honest)
        with pytest.raises(PotluckError, match="wrong result"):
            chatter.chat(origin.root, TOKENS, split="experts")
        assert list(chatter.status().blocked) == [liar.key]


def test_two_that_lie_alike_are_caught_by_recomputing_here(origin, donors):
    for donor in donors(ALL, ALL):
        donor.corrupt(RunExperts, lambda count, data: bytes(len(data)))
    with pytest.raises(PotluckError, match="wrong result"):
        origin.chat("tiny", 100, **QUIET | {"verify_percent": 100})


def test_honest_donors_pass_every_check_and_a_lone_one_is_called_unchecked(nodes, origin, donors, expected):
    team = donors(ALL, HALF, HALF)
    chatter = nodes("chatter", *team)
    reply = chatter.chat(origin.root, TOKENS, split="experts", verify_percent=100)
    assert (reply.logits_sha256, reply.checked, chatter.status().blocked) == (
        expected.logits_sha256,
        "spot-checked",
        {},
    )
    assert reply.checks >= 3 * TOKENS
    lone = nodes("lone", team[0]).chat(origin.root, TOKENS, split="experts", verify_percent=100)
    assert (lone.checked, lone.checks) == ("unchecked", 0)


def call_for(root, layer=0, rows=1, expert=0, shorter=0):
    inputs, _, gates = wire.call_sizes(96, 3, rows)
    return RunExperts(
        root,
        layer,
        rows,
        b"\1" * (inputs - shorter),
        expert.to_bytes(2, "little") * 3 * rows,
        b"\x3e" * gates,
    )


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
        for _ in range(request_server.MAX_CHANNELS_PER_PEER)
    ]
    channels[0]._write(b"\xff\xffhalf a record")
    for _ in range(2000):  # and the answers are never read
        channels[1].post(encode(GetChunk(origin.root, 3)))
    wait_for_channels(request_server.MAX_CHANNELS_PER_PEER)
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


def test_a_block_can_be_lifted(nodes, origin):
    friend = nodes("friend", origin)
    eventually(friend.network.view.peers)
    friend.call(commands.Block(origin.key))
    eventually(
        lambda: (
            not origin.network.view.peers() and "is blocked" in "".join(map(str, friend.status().problems))
        )
    )
    friend.call(commands.Block(origin.key, blocked=False))
    assert eventually(friend.network.view.peers)[0].key == origin.key


def test_a_pc_that_starts_contributing_after_it_was_linked_can_be_reached(nodes, origin, expected):
    late, chatter = nodes("late", origin, listen=None), nodes("chatter")
    late.meet(chatter)
    eventually(chatter.network.view.peers)
    late.call(commands.Connect("off", listen="127.0.0.1:0"))
    late.serve(origin.root, ram=ALL)
    eventually(lambda: [peer for peer in chatter.network.view.peers() if peer.addresses])
    assert chatter.chat(origin.root, TOKENS, ram=0, **QUIET).logits_sha256 == expected.logits_sha256


def refuse_as_busy(donor, first, count):
    server, calls = donor.node.donor_service.server, itertools.count()
    run = server.scheduler.run
    server.scheduler.run = lambda *call: (
        Refusal("is busy", True) if 0 <= next(calls) - first < count else run(*call)
    )


def test_a_liar_does_not_slip_through_while_its_replica_is_busy(nodes, origin, donors):
    liar, honest = donors(ALL, ALL)
    refuse_as_busy(honest, 20, 1)
    liar.corrupt(RunExperts, lambda count, data: flip_a_bit(data) if count == 30 else data)
    with pytest.raises(PotluckError, match="wrong result"):
        nodes("chatter", liar, honest).chat(origin.root, TOKENS, **QUIET | {"verify_percent": 100})


@pytest.mark.parametrize(("refusals", "ram"), [(3, 0), (10**6, None)])
def test_a_busy_donor_is_waited_for_or_replaced_here(nodes, origin, donors, expected, refusals, ram):
    (donor,) = donors(ALL)
    refuse_as_busy(donor, 115, refusals)
    reply = nodes("chatter", donor).chat(origin.root, TOKENS, ram=ram, **QUIET)
    assert (reply.logits_sha256, reply.failovers) == (expected.logits_sha256, 0)


@pytest.mark.parametrize("stricter", [{"split": "local"}, QUIET | {"verify_percent": 100}])
def test_unchecked_work_is_not_reused_by_a_stricter_reply(nodes, origin, donors, expected, stricter):
    (donor,) = donors(ALL)
    donor.corrupt(RunExperts, lambda count, data: bytes(len(data)) if count == 0 else data)
    chatter = nodes("chatter", donor)
    assert chatter.chat(origin.root, TOKENS, **QUIET).logits_sha256 != expected.logits_sha256
    assert chatter.chat(origin.root, TOKENS, **stricter).logits_sha256 == expected.logits_sha256


def test_a_block_while_the_model_loads_spoils_the_cache(nodes, origin, donors, monkeypatch):
    chatter, load = nodes("chatter", *donors(ALL)), ModelLoader.load
    chatter.chat(origin.root, 2, **QUIET)
    assert chatter.chat(origin.root, 2, **QUIET).cached_tokens

    def block_and_load(*arguments):
        chatter.call(commands.Block("ab" * 32))
        return load(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(ModelLoader, "load", block_and_load)
        assert chatter.chat(origin.root, 2, **QUIET).cached_tokens == 0
    assert chatter.chat(origin.root, 2, **QUIET).cached_tokens


def test_a_slow_donor_that_answers_pings_is_not_taken_for_dead(nodes, origin, donors, expected, monkeypatch):
    monkeypatch.setattr("app.swarm.client.connection.SILENCE_S", 1.5)
    (donor,) = donors(ALL)
    donor.corrupt(RunExperts, lambda count, data: time.sleep(2.5 * (count == 4)) or data)
    reply = nodes("chatter", donor).chat(origin.root, TOKENS, ram=0, **QUIET)
    assert (reply.logits_sha256, reply.failovers) == (expected.logits_sha256, 0)


def test_a_donor_may_switch_off_and_on_in_mid_reply(nodes, origin, donors, expected):
    (donor,) = donors(ALL)

    def toggle(count, data):
        for on in (False, True) if count == 30 else ():
            donor.call(commands.Configure({"contribute": on, "ram": ALL}))
        return data

    donor.corrupt(RunExperts, toggle)
    assert (
        nodes("chatter", donor).chat(origin.root, TOKENS, ram=0, **QUIET).logits_sha256
        == expected.logits_sha256
    )
