"""What donors keep of a conversation, and how they divide their RAM among chatters."""

import gc
import itertools
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.control.commands import Text
from app.errors import PotluckError
from app.messages.donor import RefusalCode
from app.net.transport.errors import LinkError
from app.swarm.donor import kv_pool
from app.swarm.peers.protocol import (
    OpenStage,
    Refusal,
    Reshape,
    StageInput,
    StageOpened,
    encode,
    read_stage_answer,
)
from tests.support.layer_split import LAYERS, PROMPT, TOKENS, cache_bytes
from tests.support.nodes import eventually


@pytest.mark.parametrize("case", ["linear", "qwen3_5_moe"])
def test_the_next_turn_and_a_second_try_use_the_donors_caches(swarm_of, case):
    swarm = swarm_of(case)
    swarm.start(8, 8)
    chatter = swarm.chatter()
    first, again = swarm.chat(chatter), swarm.chat(chatter)
    assert again.logits_sha256 == swarm.expected and again.cached_tokens >= again.prompt_tokens - 16
    longer = PROMPT + first.text + " And then?"
    following = swarm.chat(chatter, longer)
    assert following.cached_tokens >= len(PROMPT)
    assert (
        following.logits_sha256 == swarm.origin.chat(swarm.root, TOKENS, longer, split="local").logits_sha256
    )
    swarm.stages(chatter)[1].node.donor_service.server.stages.caches.clear()
    forgotten = swarm.chat(chatter)
    assert (forgotten.logits_sha256, forgotten.cached_tokens) == (swarm.expected, 0)


@pytest.mark.parametrize("how", ["leaves", "falls silent", "vanishes in mid-reply"])
def test_an_abandoned_conversation_leaves_no_memory_behind(swarm, monkeypatch, how):
    donors, chatter, caches = swarm.start(6, 6), swarm.chatter(), weakref.WeakSet()
    weights = [donor.status().ram_used for donor in donors]
    for donor in donors:
        stages = donor.node.donor_service.server.stages
        stages.run = lambda cache, microbatch, run=stages.run: caches.add(cache.kv) or run(cache, microbatch)
    if how == "vanishes in mid-reply":
        with pytest.raises(ZeroDivisionError):
            swarm.chat(chatter, tokens=250, hear=lambda event: isinstance(event, Text) and 1 / 0)
    else:
        swarm.chat(chatter)
    assert len(caches) == 2 and all(cache_bytes(donors))
    assert [donor.status().ram_used - donor.status().cache_bytes for donor in donors] == weights
    monkeypatch.setattr(kv_pool, "KEPT_S", 0.2) if how == "falls silent" else chatter.close()
    eventually(lambda: not any(cache_bytes(donors)) and gc.collect() >= 0 and not caches)


def test_caches_stay_within_a_donors_ram(swarm):
    donors, chatter = swarm.start(6, 6), swarm.chatter()
    with pytest.raises(PotluckError, match=r"no RAM left for this conversation|layers need"):
        swarm.chat(chatter, tokens=2000)
    assert all(donor.status().ram_used <= 6 * swarm.layer_bytes for donor in donors)
    # A third has room to spare, so the conversation moves as it grows.
    chatter.meet(*swarm.start(9))
    reply = swarm.chat(chatter, tokens=900)
    assert reply.logits_sha256 == swarm.origin.chat(swarm.root, 900, PROMPT, split="local").logits_sha256


@pytest.mark.parametrize(("refusals", "downloads"), [(0, False), (1, False), (1000, True)])
def test_a_reply_that_outgrows_a_donor_downloads_layers_only_if_it_must(swarm, refusals, downloads):
    donors, chatter = swarm.start(10, 10), swarm.chatter()
    as_the_window = {"ram": 20 * swarm.layer_bytes, "may_fetch": False}
    swarm.chat(chatter, **as_the_window)
    stored = set(chatter.store.inventory())
    for donor in donors:
        reconciler, asked = donor.node.donor_service.reconciler, itertools.count()
        reconciler.reshape = lambda wish, reshape=reconciler.reshape, asked=asked: (
            Refusal.of(RefusalCode.NO_RAM, busy=True) if next(asked) < refusals else reshape(wish)
        )
    reply = swarm.chat(chatter, tokens=700, **as_the_window)
    assert reply.failovers and (chatter.store.inventory() != stored) is downloads
    assert downloads or set(swarm.stages(chatter)) == set(donors)
    assert reply.logits_sha256 == swarm.origin.chat(swarm.root, 700, PROMPT, split="local").logits_sha256


def test_chatters_share_the_stages(swarm):
    swarm.start(24)
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(swarm.chat, [swarm.chatter() for _ in range(3)]))
    assert {reply.logits_sha256 for reply in replies} == {swarm.expected}


def test_reshaping_takes_nothing_from_a_chat_in_progress(swarm_of):
    swarm, paused, go_on = swarm_of("granitemoe"), threading.Event(), threading.Event()
    donors = swarm.start(6, 6)
    eventually(lambda: not any(donor.status().shares[0].uncovered_experts for donor in donors))
    honest = donors[0].node.donor_service.server.answer
    calls = itertools.count()

    def pausing(request):
        if hasattr(request, "gates") and next(calls) == 60:
            paused.set()
            go_on.wait(30)
        return honest(request)

    donors[0].node.donor_service.server.answer = pausing
    donors[0].answer_in_python()
    with ThreadPoolExecutor(2) as pool:
        by_expert = pool.submit(swarm.chat, swarm.chatter(), split="experts", hedge_ms=0)
        assert paused.wait(20)
        shares, refusals = [donor.share(swarm.root) for donor in donors], []
        for donor in donors:
            reshape = donor.node.donor_service.reconciler.reshape
            donor.node.donor_service.reconciler.reshape = lambda wish, f=reshape: (
                refusals.append(f(wish)) or refusals[-1]
            )
        by_layer = pool.submit(swarm.chat, swarm.chatter())
        assert eventually(lambda: refusals)[0].busy and shares == [
            donor.share(swarm.root) for donor in donors
        ]
        go_on.set()
        assert by_expert.result().logits_sha256 == by_layer.result().logits_sha256 == swarm.expected


def test_an_unwilling_donor_keeps_its_share(swarm_of):
    swarm = swarm_of("granitemoe")
    swarm.start(12, reshape=False)
    with pytest.raises(PotluckError, match="layers need"):
        swarm.chat(chatter := swarm.chatter())
    assert swarm.chat(chatter, split="auto", use_peers=True).split == "experts"


def test_bad_requests_leave_a_donor_serving_others(swarm):
    (donor,), chatter = swarm.start(12), swarm.chatter()
    peer, run = eventually(lambda: chatter.network.mesh.peer(donor.key)), bytes(16)

    def opening(first=0, end=LAYERS, root=swarm.root):
        return OpenStage(root, first, end, run, run, False, None, None)

    def last_answer(*requests):
        channel = chatter.network.view.open_channel(peer)
        try:
            for request in requests:
                channel.send(encode(request))
                answer = read_stage_answer(channel.receive(1 << 20, 5))
        except LinkError:
            return None
        finally:
            channel.close()
            eventually(lambda: not donor.status().replies)
        return answer

    assert last_answer(opening()) == StageOpened(0, None)
    for request in (opening(end=1 << 32), opening(root="0" * 64), Reshape(swarm.root, 0, 12, 1 << 32)):
        assert isinstance(last_answer(request), Refusal)
    for requests in (
        [opening(5, 5)],
        [Reshape(swarm.root, 0, 13, 1)],
        [opening(), opening(1)],
        [StageInput(run, 0, 0, 0, 1, False, bytes(384))],
        [opening(), StageInput(run, 0, 0, 0, 1, False, bytes(383))],
        [opening(), StageInput(run, 0, 0, 7, 1, False, bytes(384))],
    ):
        assert last_answer(*requests) is None
    assert len(last_answer(opening(), StageInput(run, 0, 0, 0, 1, True, b"\xff" * 384)).values) == 384
    assert swarm.chat(chatter).logits_sha256 == swarm.expected
