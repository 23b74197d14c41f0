"""Several conversations on stages, and stages that have to read one again."""

import pytest

from app.errors import PotluckError
from app.swarm.peers.protocol import OpenStage, StageOpened, encode, read_stage_answer
from app.swarm.plan.cost_model import Stage
from app.swarm.plan.partition import Partitioner
from tests.support.conversations import afresh, pool_of, text
from tests.support.layer_split import LAYERS, PROMPT, count_rows, meddle
from tests.support.nodes import eventually, flip_a_bit


@pytest.mark.parametrize(("case", "draft"), [("linear", "lookup"), ("qwen3_5_moe", "off")])
def test_stages_keep_several_conversations_and_share_their_beginning(swarm_of, case, draft, monkeypatch):
    def with_this_pc_between(partitioner, span):
        first, last = sorted((it for it in partitioner.donors if it.ram), key=lambda it: it.key)
        return partitioner.partition(
            [Stage(first, span[:4]), Stage(partitioner.here, span[4:8]), Stage(last, span[8:])], 512
        )

    swarm = swarm_of(case)
    donors, chatter = swarm.start(30, 30), swarm.chatter()
    eventually(lambda: sum(bool(h.ram) for _, h in chatter.network.view.holders(swarm.root)) == 2)
    monkeypatch.setattr(Partitioner, "best", with_this_pc_between)
    swarm.chat(chatter, "Warming up", 1)
    rows = count_rows(donors)
    prompts = [text("system", 64) + text(n, 40) for n in range(3)]
    first = [swarm.chat(chatter, prompt, 4, saved_chat=prompt, draft=draft) for prompt in prompts]
    assert [reply.cached_tokens for reply in first] == [0, 64 * (case == "linear"), 64]
    rows.clear()
    again = [swarm.chat(chatter, prompt + "?", 4, saved_chat=prompt, draft=draft) for prompt in prompts]
    assert all(reply.cached_tokens >= 104 - 16 for reply in again) and max(rows.values()) < 3 * 24
    for prompt, reply in ((prompts[2], first[2]), (prompts[1] + "?", again[1])):
        assert reply.logits_sha256 == afresh(swarm.origin, 4, prompt, swarm.root)

    pool_of(chatter).clear()  # which the donors learn with the next reply
    swarm.chat(chatter, "Hi", 1)
    assert [len(donor.node.donor_service.server.stages.caches._all) for donor in donors] == [1, 1]


def test_nobody_else_can_use_or_copy_a_chatters_cache(swarm):
    (donor,), owner, other = swarm.start(24), swarm.chatter(), swarm.chatter()
    swarm.chat(owner)
    name = pool_of(owner).last_used.name

    def remembered(chatter, conversation, copy_of):
        channel = chatter.network.view.open_channel(eventually(lambda: chatter.network.mesh.peer(donor.key)))
        terms = True, None, None, True, 100, copy_of, (name,)
        channel.send(encode(OpenStage(swarm.root, 0, LAYERS, conversation, bytes(16), *terms)))
        answer = read_stage_answer(channel.receive(1 << 20, 5))
        channel.close()
        eventually(lambda: not donor.status().replies)
        return answer

    assert remembered(other, name, None) == remembered(other, bytes(16), name) == StageOpened(0, None)
    assert remembered(owner, bytes(16), name) == StageOpened(100, None)
    assert swarm.chat(other).cached_tokens == 0 < swarm.chat(owner).cached_tokens


@pytest.mark.parametrize(
    ("case", "place", "draft"), [("linear", 0, "off"), ("linear", 1, "lookup"), ("qwen3_5_moe", 1, "off")]
)
def test_only_the_lost_stage_reads_the_conversation_again(swarm_of, case, place, draft):
    swarm = swarm_of(case)
    swarm.start(7, 7, 7)
    swarm.chat(chatter := swarm.chatter(), "Warming up", 1)
    victim, survivor = swarm.stages(chatter)[place], swarm.stages(chatter)[1 - place]
    rows = count_rows(swarm.donors)
    meddle(victim, lambda count, values: (count == 15 and victim.network.mesh.close()) or values)
    reply = swarm.chat(chatter, draft=draft)
    assert (reply.logits_sha256, reply.failovers) == (swarm.expected, 1)
    assert swarm.stages(chatter)[1 - place] is survivor
    assert len(PROMPT) < rows[survivor] < 1.6 * len(PROMPT) and rows[swarm.stages(chatter)[place]] > len(
        PROMPT
    )


def test_a_stage_that_has_dropped_a_cache_reads_it_alone_and_must_agree_with_itself(swarm):
    swarm.start(8, 8)
    swarm.chat(chatter := swarm.chatter())
    forgetful, other = swarm.stages(chatter)
    caches, rows = forgetful.node.donor_service.server.stages.caches, count_rows(swarm.donors)
    caches.clear()
    assert swarm.chat(chatter).logits_sha256 == swarm.expected
    assert rows[other] <= len(swarm.tokens) + 1 < len(PROMPT) < rows[forgetful]

    caches.clear()
    meddle(forgetful, lambda count, values: flip_a_bit(values) if count == 0 else values)
    with pytest.raises(PotluckError, match="is now blocked"):
        swarm.chat(chatter)
    assert list(chatter.status().blocked) == [forgetful.key] and not pool_of(chatter).idle_bytes
