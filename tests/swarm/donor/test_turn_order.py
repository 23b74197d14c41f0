"""The order in which a donor runs the layers of tokens, prompts, guesses and background work."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.clock import SYSTEM_CLOCK
from app.engine import bench
from app.engine.model import Layer
from app.engine.stage import Microbatch, StageRun, StageWeights
from app.engine.state import KVCache
from app.swarm.donor import turn_order
from app.swarm.donor.scheduler import Scheduler
from app.swarm.donor.turn_order import StageWork, Ticket, choose, take_out
from app.swarm.donor.usage import UsageLog
from app.swarm.peers.precedence import Precedence, Rank, Standing
from tests.support.nodes import eventually

SHAPE = bench._SAMPLE.shape()
PRECEDENCE = Precedence(
    lambda key: key == "member", lambda key: {"contributor": 100, "patron": 900}.get(key, 0), SYSTEM_CLOCK
)


def stage_work(root, rows=1, in_layer=lambda: None, **terms):
    """Two layers that compute nothing. Work for different roots never shares a pass."""
    weights = StageWeights(None, [Layer(lambda step: in_layer(), lambda step: None)] * 2, None)
    kv = KVCache(SHAPE, range(2))
    kv.capacity = rows
    run = StageRun(weights, kv, Microbatch(0, rows), bytes(rows * SHAPE.row_bytes(0)))
    return StageWork(run, root, SHAPE, **terms)


@pytest.fixture
def order_of(tmp_path, monkeypatch):
    """The layers that run, when all the others arrive during the first one's first layer."""
    monkeypatch.setattr(turn_order, "BACKGROUND_GRACE_S", 60)

    def run(meanwhile=lambda: None, **works):
        scheduler, order, go_on = Scheduler(1, UsageLog(tmp_path), PRECEDENCE), [], threading.Event()
        with ThreadPoolExecutor(len(works)) as pool:
            results = []
            for name, terms in works.items():
                work = stage_work(
                    name, in_layer=lambda name=name: (order.append(name), go_on.wait(20)), **terms
                )
                results.append(pool.submit(scheduler.run_stage, work, name))
                eventually(lambda: order and len(scheduler._waiting) == len(results))
            meanwhile()
            go_on.set()
        assert [result.result() for result in results] == [None] * len(works) and not scheduler._busy
        return " ".join(order)

    return run


def test_real_tokens_interrupt_guesses_and_both_interrupt_background_work(order_of):
    is_confirmed = threading.Event()
    order = order_of(
        is_confirmed.set,
        background={"is_background": True},
        guess={"is_guess": lambda: True},
        confirmed={"is_guess": lambda: not is_confirmed.is_set()},
        real={},
    )
    assert order == "background confirmed confirmed real real guess guess background"


def test_a_token_interrupts_a_prompt(order_of):
    assert order_of(prompt={"rows": 32}, token={}).startswith("prompt token")


def test_a_cancelled_guess_runs_no_further_layer(order_of):
    is_cancelled = threading.Event()
    cancelled = {"is_wanted": lambda: not is_cancelled.is_set()}
    assert order_of(is_cancelled.set, begun=cancelled, waiting=cancelled, real={}) == "begun real real"


@pytest.mark.parametrize(
    ("terms", "layer_s", "share"),
    [
        ({"rows": 128}, 0.1, 1 / 2),
        ({"is_background": True}, 0.1, 1 / 8),
        ({"is_guess": lambda: True}, 0.1, 0),
    ],
)
def test_what_share_work_gets_of_a_donor_that_always_has_tokens_waiting(terms, layer_s, share):
    tickets, now = [Ticket(stage_work(root, **terms), arrived_at=0) for root in "ab"], 0.0
    while now < 40:
        (chosen,), _ = choose([*tickets, Ticket(stage_work("token"), arrived_at=now)], now)
        chosen.served_s, now = chosen.served_s + layer_s, now + layer_s
    assert [ticket.served_s / now for ticket in tickets] == pytest.approx([share / 2] * 2, abs=0.01)


def test_slow_background_work_goes_first_well_before_its_chatter_gives_up():
    slow, token = Ticket(stage_work("slow", is_background=True), 0, served_s=20), Ticket(stage_work("token"))
    assert [choose([slow, token], now)[0] for now in (40, 50)] == [[token], [slow]]


def test_background_work_gets_a_turn_between_tokens_that_never_pause(tmp_path, monkeypatch):
    monkeypatch.setattr(turn_order, "BACKGROUND_GRACE_S", 0.05)
    monkeypatch.setattr("app.swarm.donor.scheduler._LINGER_S", 60)
    scheduler = Scheduler(1, UsageLog(tmp_path), PRECEDENCE)
    scheduler.run_stage(stage_work("token"), "")
    with ThreadPoolExecutor(1) as pool:
        background = pool.submit(scheduler.run_stage, work := stage_work("check", is_background=True), "")
        eventually(lambda: scheduler.run_stage(stage_work("token"), "") or background.done())
    assert work.run.is_through


def test_members_go_first_and_then_whoever_has_worked_most(order_of):
    order = order_of(first={}, second={}, contributor={}, patron={}, member={})
    assert order == "first member member patron patron contributor contributor first second second"


def test_a_newcomer_is_overtaken_only_so_often():
    waiting, turns = [newcomer := Ticket(stage_work("newcomer"))], []
    while newcomer not in turns:
        waiting.append(Ticket(stage_work("member"), standing=Standing(Rank.MEMBER)))
        turns += choose(waiting, 0)[0]
        take_out(waiting, turns[-1])
    assert len(turns) == turn_order.MAX_OVERTAKEN + 1
