"""Several replies at once, in each split: the same bits, and none waits for a longer one."""

import contextlib
import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.control import client, commands
from app.engine.batch import Batch
from app.jobs import Notice
from app.messages.chat import ChatCode
from app.schema.requests import RunOptions, Sampling
from app.swarm.client.turns import MAX_TOGETHER
from app.swarm.peers.protocol import RunExperts
from tests.support import expert_split, layer_split
from tests.support.at_once import at_once, bits, turns_of
from tests.support.nodes import eventually, flip_a_bit

PROMPTS = ["One", "A second prompt, which is longer. " * 6, "Three 안녕", "4", "Five", "Six"]


@contextlib.contextmanager
def endless(node, model="tiny", prompt="Go on", **options):
    """A reply that has begun, and goes on until the block ends."""
    options, begun = RunOptions(**{"threads": 1, "draft": "off"} | options), threading.Event()
    command = commands.Chat(model, prompt, Sampling(temperature=0), None, options)
    with (
        contextlib.closing(client.Request(node.profile, command)) as request,
        ThreadPoolExecutor(1) as thread,
    ):
        result = thread.submit(request.wait, lambda event: isinstance(event, commands.Text) and begun.set())
        try:
            assert begun.wait(60)
            yield result
        finally:
            request.cancel()


@pytest.fixture
def pc(nodes, talker):
    node = nodes("pc")
    node.add(talker, "tiny")
    return node


@pytest.fixture
def batch_sizes(monkeypatch):
    """How many replies each shared pass had."""
    sizes, run_layers = [], Batch.run_layers

    def counted(batch, steps, *rest):
        sizes.append(len(steps))
        run_layers(batch, steps, *rest)

    monkeypatch.setattr(Batch, "run_layers", counted)
    return sizes


@pytest.mark.parametrize("options", [{}, {"draft": "lookup"}, {"split": "local", "ram": 0}])
def test_replies_at_once_have_the_bits_of_each_alone(pc, options, batch_sizes):
    chats = [functools.partial(pc.chat, "tiny", 8 + 3 * n, text, **options) for n, text in enumerate(PROMPTS)]
    together = at_once(pc, *chats)
    assert max(batch_sizes) == MAX_TOGETHER
    assert list(map(bits, together)) == [bits(chat()) for chat in chats]


def test_a_short_reply_does_not_wait_for_a_long_one_or_end_it(pc):
    expected = bits(pc.chat("tiny"))
    with endless(pc) as first:
        assert bits(pc.chat("tiny")) == expected
        with endless(pc, prompt="Another") as second:
            assert pc.chat("tiny").cached_tokens
        assert second.result().finish == "cancelled" and not first.done()
    reply = first.result()
    assert reply.tokens[:50] == pc.chat("tiny", 50, "Go on").tokens[: len(reply.tokens)]


def test_a_reply_outlives_the_one_that_it_joined(pc):
    with contextlib.ExitStack() as later:
        with endless(pc):
            second = later.enter_context(endless(pc, prompt="Another"))
        eventually(lambda: turns_of(pc).count == 1)
        assert pc.chat("tiny", 30, "Another").finish == "length" and not second.done()


def test_a_short_reply_ends_while_a_long_prompt_is_still_being_read(pc):
    ended = []
    at_once(
        pc, lambda: ended.append(pc.chat("tiny", 1, "long " * 600)), lambda: ended.append(pc.chat("tiny", 4))
    )
    assert [len(reply.tokens) for reply in ended] == [4, 1]


def test_prompts_that_begin_alike_are_read_once(pc):
    start = "The same instructions. " * 30
    chats = [lambda end=end: pc.chat("tiny", 6, start + end) for end in ("One", "Two", "Three")]
    first, *others = replies = at_once(pc, *chats)
    assert first.cached_tokens == 0 and all(reply.cached_tokens >= len(start) for reply in others)
    pc.node.chats.get().unload()
    assert list(map(bits, replies)) == [bits(chat()) for chat in chats]


def test_another_model_waits_and_is_not_overtaken(pc, moe):
    pc.add(moe, "other")
    ended = []
    at_once(
        pc, *(lambda name=name: ended.append((name, pc.chat(name))) for name in ("tiny", "other", "tiny"))
    )
    assert [name for name, _ in ended] == ["tiny", "other", "tiny"]


def test_a_reply_whose_cache_has_no_room_waits(pc, monkeypatch):
    pc.chat("tiny")
    with ThreadPoolExecutor(1) as thread, endless(pc):
        monkeypatch.setattr("app.swarm.client.conversations.pool._spare_ram", lambda: -(10**9))
        heard = []
        waiting = thread.submit(pc.chat, "tiny", hear=heard.append)
        eventually(lambda: Notice(ChatCode.WAITING_FOR_REPLY()) in heard)
        monkeypatch.undo()
        assert waiting.result().finish == "length"


def test_replies_share_the_donors_of_experts_and_their_fate(nodes, origin, batch_sizes):
    donors = [nodes(name, origin).serve(origin.root, ram=expert_split.ALL) for name in "ab"]
    here, options = nodes("here", origin, *donors), expert_split.QUIET | {"ram": 0, "may_fetch": False}
    chats = [lambda prompt=prompt: here.chat(origin.root, 10, prompt, **options) for prompt in PROMPTS[:4]]
    alone = [bits(chat()) for chat in chats]
    replies = at_once(here, *chats)
    assert list(map(bits, replies)) == alone and {(it.split, it.checked) for it in replies} == {
        ("experts", "unchecked")
    }
    assert max(batch_sizes) == len(chats)

    donors[0].corrupt(RunExperts, lambda count, data: flip_a_bit(data) if count > 8 else data)
    options["verify_percent"] = 100
    assert list(map(bits, at_once(here, *chats))) == alone and list(here.status().faulty) == [donors[0].key]


def test_replies_are_in_the_stages_at_once_and_survive_a_lost_one(nodes, tmp_path):
    swarm = layer_split.Swarm(nodes, layer_split.PackedFamily(tmp_path, "granitemoe"))
    swarm.start(10, 10, 10)
    here = swarm.chatter()
    alone = [
        bits(swarm.origin.chat(swarm.root, count, PROMPTS[count % 2], split="local")) for count in (40, 5)
    ]
    ended = []
    chats = [
        lambda count=count: ended.append(swarm.chat(here, PROMPTS[count % 2], count)) for count in (40, 5)
    ]
    assert at_once(here, *chats) == [None, None] and list(map(bits, ended)) == alone[::-1]

    lost, is_due = swarm.stages(here)[-1], lambda: turns_of(here).count == 2
    layer_split.meddle(lost, lambda count, values: expert_split.vanish(lost, values) if is_due() else values)
    replies = at_once(here, *(lambda n=n: swarm.chat(here, PROMPTS[n % 2], n) for n in (40, 5)))
    assert list(map(bits, replies)) == alone and any(reply.failovers for reply in replies)
