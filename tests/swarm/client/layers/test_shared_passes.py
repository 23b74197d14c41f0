"""Replies in the layer split share the passes of donors, of the chatter's own stage and of the head."""

import collections
import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.engine.batch import Batch
from app.engine.stage import StageBatch
from app.swarm.client import batching
from app.swarm.plan.cost_model import Stage
from app.swarm.plan.partition import Partitioner
from tests.support.at_once import at_once, bits
from tests.support.nodes import eventually

PROMPTS = ["One one one one", "A second prompt, which is longer. " * 3, "Three 안녕", "4"]


@pytest.fixture
def largest(monkeypatch):
    """The most tokens that shared a pass, by the stage's first layer."""
    sizes, run_layer, predict = collections.Counter(), StageBatch.run_layer, Batch.predict

    def note(where, count):
        sizes[where] = max(sizes[where], count)

    def counted_layer(batch, runs):
        note(runs[0].kv.layers[0], len(runs) * runs[0].is_short)
        run_layer(batch, runs)

    monkeypatch.setattr(StageBatch, "run_layer", counted_layer)
    monkeypatch.setattr(
        Batch, "predict", lambda it, steps, to: (note("head", len(steps)), predict(it, steps, to))
    )
    return sizes


def with_own_stage(swarm, monkeypatch):
    """This PC runs the first 4 layers, and a donor the others."""

    def best(partitioner, span):
        (donor,) = (it for it in partitioner.donors if it.ram)
        return partitioner.partition([Stage(partitioner.here, span[:4]), Stage(donor, span[4:])], 512)

    swarm.start(60)
    chatter = swarm.chatter()
    eventually(lambda: any(holding.ram for _, holding in chatter.network.view.holders(swarm.root)))
    monkeypatch.setattr(Partitioner, "best", best)
    return chatter


def hold_until_waiting(donor, count):
    """The donor computes nothing until so many microbatches wait, as if it were busy with other work."""
    scheduler = donor.node.donor_service.server.scheduler
    run_stages, has_filled = scheduler._run_stages, threading.Event()

    def held(ticket):
        eventually(lambda: has_filled.is_set() or len(scheduler._waiting) >= count)
        has_filled.set()
        run_stages(ticket)

    scheduler._run_stages = held


@pytest.mark.parametrize(
    ("case", "draft"), [("linear", "off"), ("qwen3_5_moe", "lookup"), ("gemma4", "lookup")]
)
def test_replies_at_once_share_passes_and_have_the_bits_of_each_alone(
    swarm_of, case, draft, largest, monkeypatch
):
    swarm = swarm_of(case)
    chatter = with_own_stage(swarm, monkeypatch)
    monkeypatch.setattr(batching, "_HEAD_PATIENCE", 3)  # since so small a head takes no time
    hold_until_waiting(swarm.donors[0], len(PROMPTS))
    chats = [functools.partial(swarm.chat, chatter, prompt, 16, draft=draft) for prompt in PROMPTS]
    together = at_once(chatter, *chats)
    alone = [swarm.origin.chat(swarm.root, 16, prompt, split="local") for prompt in PROMPTS]
    assert list(map(bits, together)) == list(map(bits, alone))
    assert min(largest[0], largest[4], largest["head"]) > 1


def test_different_chatters_share_a_donors_passes(swarm, largest):
    (donor,) = swarm.start(48)
    hold_until_waiting(donor, 3)
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(swarm.chat, [swarm.chatter() for _ in range(3)], "abc", [4] * 3))
    assert largest[0] == 3
    assert list(map(bits, replies)) == [
        bits(swarm.origin.chat(swarm.root, 4, it, split="local")) for it in "abc"
    ]


def test_a_short_reply_ends_while_the_stages_still_read_a_long_prompt(swarm, monkeypatch):
    chatter, ended = with_own_stage(swarm, monkeypatch), []
    chats = (
        lambda prompt=prompt, count=count: ended.append(swarm.chat(chatter, prompt, count))
        for prompt, count in (("long " * 300, 1), ("Hi", 3))
    )
    assert at_once(chatter, *chats) == [None, None] and [len(reply.tokens) for reply in ended] == [3, 1]
