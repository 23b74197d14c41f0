"""What a donor does as time passes: pauses end, replies are cut off, caches expire and usage is saved."""

import contextlib
import datetime
import threading
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from app.control import commands
from app.host.conditions import Conditions
from app.messages.donor import RefusalCode
from app.schema.results import Usage
from app.swarm.donor.kv_pool import KEPT_S, UNLINKED_S, CacheKey, KVPool
from app.swarm.donor.pause_policy import FINISH_S, FINISH_SHORT_OF_MEMORY_S
from app.swarm.donor.usage import SAVE_EVERY_S, UsageLog
from app.swarm.peers.protocol import ENVELOPE_BYTES, OpenStage, encode, read_stage_answer
from tests.support.clock import FakeClock
from tests.support.nodes import eventually

MONDAY_NOON = datetime.datetime(2026, 1, 5, 12)
HOUR = 3600


@pytest.fixture
def clock():
    return FakeClock(MONDAY_NOON.timestamp())


@pytest.fixture
def pc(nodes, clock):
    """Contributes as the app does. `after` lets time pass, and says whether it pauses and contributes."""
    node = nodes("pc", clock=clock)
    supervisor, node.conditions = node.node.controller.supervisor, Conditions()
    supervisor.sensors.read = lambda: node.conditions

    def after(seconds):
        clock.advance(seconds)
        supervisor.poll()
        return supervisor.pause_reason, node.node.donor_service.reconciler is not None

    node.after = after
    node.call(commands.Configure({"contribute": True, "cores": 1}))
    return node


def test_a_pause_and_a_schedule_end_by_themselves(pc, clock):
    pc.call(commands.Configure({"paused_until": int(clock.time()) + HOUR, "schedule": "mon 9-14"}))
    assert pc.after(HOUR - 1) == ("paused", False)
    assert pc.after(1) == ("", True)
    assert pc.after(HOUR) == ("schedule", False)
    assert pc.after(7 * 24 * HOUR - 2 * HOUR) == ("", True)


def begin_a_reply(chatter, stack):
    """Returns the refusal. A channel on which a stage was asked for counts as a reply until it is closed."""
    (peer,) = eventually(chatter.network.view.peers)
    channel = stack.enter_context(contextlib.closing(chatter.network.view.open_channel(peer)))
    channel.send(encode(OpenStage("0" * 64, 0, 1, bytes(16), bytes(16), False, None, None)))
    return read_stage_answer(channel.receive(ENVELOPE_BYTES, 20)).message


@pytest.mark.parametrize(
    ("conditions", "reason", "seconds"),
    [
        (Conditions(on_battery=True), "battery", FINISH_S),
        (Conditions(free_memory=0), "memory", FINISH_SHORT_OF_MEMORY_S),
    ],
)
def test_a_reply_cannot_hold_a_pausing_pc_for_ever(pc, nodes, stack, conditions, reason, seconds):
    chatter = nodes("chatter", pc)
    assert begin_a_reply(chatter, stack).code is RefusalCode.NO_LAYERS
    pc.conditions = conditions
    assert pc.after(0) == (reason, True)
    assert begin_a_reply(chatter, stack).code is RefusalCode.LEAVING
    assert pc.after(seconds - 1) == (reason, True)
    assert pc.after(1) == (reason, False)


def test_the_owners_pause_waits_for_no_reply(pc, nodes, stack, clock):
    begin_a_reply(nodes("chatter", pc), stack)
    assert pc.status().replies == 1
    pc.call(commands.Configure({"paused_until": int(clock.time()) + HOUR}))
    assert not pc.status().contributing


LASTING = OpenStage("0" * 64, 0, 1, bytes(16), bytes(16), True, None, None)


@pytest.mark.parametrize(
    ("is_linked", "is_in_use", "seconds"),
    [(True, True, KEPT_S), (True, False, KEPT_S), (False, True, UNLINKED_S), (False, False, 0)],
)
def test_an_idle_cache_expires(nodes, origin, clock, is_linked, is_in_use, seconds):
    chatter, hung_up = nodes("chatter", origin), []
    eventually(lambda: origin.network.view.peer(chatter.key))
    pool = KVPool(origin.network.view, origin.network.precedence, lambda: 10**9, clock)
    key = CacheKey(chatter.key if is_linked else "0" * 64, bytes(16), origin.root, range(1))
    shape = origin.node.donor_service.models[origin.root].packed.shape
    cache = pool.open(key, shape, LASTING, lambda: hung_up.append(True))
    if not is_in_use:
        pool.release(cache)
    clock.advance(seconds)
    assert pool.sweep() and pool.bytes > 0
    clock.advance(0.5)
    assert not pool.sweep() and pool.bytes == 0 and bool(hung_up) == is_in_use


def test_a_cache_is_handed_to_a_reply_that_comes_before_the_last_has_ended(origin, clock):
    pool = KVPool(origin.network.view, origin.network.precedence, lambda: 10**9, clock)
    key = CacheKey(origin.key, bytes(16), origin.root, range(1))
    shape = origin.node.donor_service.models[origin.root].packed.shape
    first = pool.open(key, shape, LASTING, lambda: threading.Timer(0.05, pool.release, [first]).start())
    assert pool.open(key, shape, LASTING, lambda: None) is first


def test_a_chatter_with_many_caches_does_not_push_out_anothers_only_one(origin, clock):
    shape = origin.node.donor_service.models[origin.root].packed.shape
    linked = SimpleNamespace(peer=lambda key: key)
    pool = KVPool(linked, origin.network.precedence, lambda: 3 * shape.cache_bytes([0], 1), clock)
    names = tuple(bytes([n]) * 16 for n in range(4))
    for chatter, name in zip("abbb", names, strict=True):
        clock.advance(KEPT_S / 4)
        key = CacheKey(chatter, name, origin.root, range(1))
        pool.release(pool.open(key, shape, replace(LASTING, kept=names), lambda: None))
    assert [key.conversation[0] for key in pool._all] == [0, 2, 3]
    clock.advance(KEPT_S)  # what counts is when each chatter was last heard
    assert pool.sweep() and [key.conversation[0] for key in pool._all] == [2, 3]


def test_usage_counts_for_its_own_day_and_is_saved_now_and_then(tmp_path, clock):
    usage, monday = UsageLog(tmp_path, clock), MONDAY_NOON.date()
    usage.add(calls=2, core_seconds=0.5)
    clock.advance(SAVE_EVERY_S)
    usage.save_if_due()
    assert UsageLog(tmp_path).days() == {}
    clock.advance(12 * HOUR)
    usage.add(sent_bytes=7)
    usage.save_if_due()
    assert UsageLog(tmp_path).days() == {monday: Usage(2, 0, 0.5), monday.replace(day=6): Usage(0, 7, 0)}


def test_usage_that_could_not_be_saved_is_saved_later(tmp_path, clock):
    usage = UsageLog(folder := tmp_path / "unplugged", clock)
    usage.add(calls=1)
    usage.save()
    folder.mkdir()
    usage.save()
    assert UsageLog(folder).days() == {MONDAY_NOON.date(): Usage(1)}
