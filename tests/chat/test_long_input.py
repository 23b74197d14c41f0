"""What one client asks does not hold up the node for others."""

import concurrent.futures
import contextlib
import gc
import json
import random
import sys
import threading
import time

import msgspec
import pytest

from app.chat import template
from app.chat.template import ChatTemplate
from app.chat.template_sandbox import TemplateRefusedError
from app.chat.tokenizer import ChatTokenizer, FarTooLongError
from app.control import commands
from app.engine.chat_config import ChatFile
from app.errors import InputError
from app.messages.chat import ChatCode
from app.schema.requests import ChatMessage, RunOptions, Sampling
from tests.support.api import ask, switch_on
from tests.support.checkpoints import byte_tokenizer
from tests.support.histories import TOOLS, history, prompt_for
from tests.support.nodes import LiveNode

LENGTH = 3_900_000
TEXT = "Then the quick brown fox jumps over the lazy dog. " * (LENGTH // 50)
ASKED = [{"role": "user", "content": TEXT}]
LOCAL = RunOptions("local", threads=1, draft="off")


@pytest.fixture(scope="module")
def pc(tmp_path_factory, packed_moe):
    packed_moe.copy_to(home := tmp_path_factory.mktemp("pc"))
    with contextlib.closing(LiveNode(home)) as node:
        yield switch_on(node)


@pytest.fixture
def little_is_tokenized(monkeypatch):
    """Besides the samples. Time and memory follow from that, and bench/long_text.py measures them."""
    sizes, encode = [], ChatTokenizer._encode_each

    def counting(self, texts, *options, **named):
        sizes.append(sum(map(len, texts)))
        return encode(self, texts, *options, **named)

    monkeypatch.setattr(ChatTokenizer, "_encode_each", counting)
    yield
    assert sum(sizes) < 1000


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/chat/completions", {"messages": ASKED}),
        ("/v1/chat/completions", {"messages": [{"role": "user", "content": "<|end|>" * (LENGTH // 7)}]}),
        ("/v1/chat/completions", {"messages": [{"role": "user", "content": TEXT[:390]}] * 10_000}),
        ("/v1/completions", {"prompt": TEXT}),
        ("/v1/responses", {"input": TEXT}),
        ("/v1/messages", {"messages": ASKED, "max_tokens": 1}),
        ("/v1/messages/count_tokens", {"messages": ASKED}),
        ("/api/chat", {"messages": ASKED}),
        ("/api/generate", {"prompt": TEXT}),
    ],
)
def test_the_api_refuses_text_far_beyond_the_context_from_its_length(pc, little_is_tokenized, path, body):
    status, answer = ask(pc, path, {"model": "tiny", "stream": False} | body)
    assert status == 400 and "about 3,900,000 tokens" in json.dumps(answer)


@pytest.mark.parametrize(
    "command",
    [
        commands.Chat("tiny", TEXT, options=LOCAL),
        commands.Chat("tiny", [ChatMessage("user", TEXT)], options=LOCAL),
        commands.Score("tiny", TEXT, LOCAL),
    ],
)
def test_a_chat_and_a_score_refuse_it_too(pc, little_is_tokenized, command):
    with pytest.raises(InputError) as refusal:
        pc.call(command)
    assert refusal.value.message.code is ChatCode.FAR_TOO_MANY_TOKENS


def test_the_meter_estimates_it(pc, little_is_tokenized):
    counts = pc.call(commands.CountTexts("tiny", [TEXT, "Hello"])).texts
    assert counts == [pytest.approx(LENGTH, rel=0.01), 5]


def test_a_chat_goes_on_without_an_earlier_message_of_that_length(pc, little_is_tokenized):
    def reply(*texts):
        messages = [ChatMessage(("user", "assistant")[n % 2], text) for n, text in enumerate(texts)]
        return pc.call(commands.Chat("tiny", messages, Sampling(temperature=0), 3, LOCAL))

    later = reply(TEXT, "Well.", "Hello")
    assert (later.left_out, later.logits_sha256) == (2, reply("Hello").logits_sha256)


def tokenizer_for(context):
    """Sixty-four spaces are one token, and a Korean letter is three."""
    (tokenizer := byte_tokenizer()).add_tokens([" " * 64])
    chat = msgspec.json.encode(ChatFile(None, {}, []))
    return ChatTokenizer(tokenizer.to_str().encode(), chat, 300, context=context)


@pytest.mark.parametrize("seed", range(5))
def test_an_uneven_text_that_just_fits_is_never_refused(seed):
    chance = random.Random(seed)
    parts = [" " * 64 * chance.randrange(200) + "한" * chance.randrange(20 << seed) for _ in range(40)]
    tokens = tokenizer_for(sys.maxsize).encode(text := "".join(parts))
    tokenizer_for(len(tokens)).check_length(text)
    with pytest.raises(FarTooLongError):
        tokenizer_for(len(tokens) // 5).check_length(text)


def test_other_threads_run_while_a_text_is_tokenized():
    tokenizer, began, seen = tokenizer_for(sys.maxsize), threading.Event(), []
    usual = sys.getswitchinterval()
    sys.setswitchinterval(100)  # so a thread gives way only where it lets go of the interpreter
    try:
        with concurrent.futures.ThreadPoolExecutor(1) as threads:
            work = threads.submit(lambda: (began.set(), tokenizer.encode(TEXT[:200_000])))
            began.wait()
            seen.append(work.done())
    finally:
        sys.setswitchinterval(usual)
    assert seen == [False]


LISTS_TOOLS = (
    "{# </tool_call> 'tool' #}{% for t in tools %}"
    "{% for name, it in t.function.parameters.properties.items() %}"
    "{{ name }}: {{ it | tojson }}{% endfor %}{{ t.function | tojson }}{% endfor %}"
    "{% for m in messages %}{% for other in messages %}{% endfor %}"
    "{{ m.content }}{{ m.tool_calls }}{% endfor %}"
)


def test_on_a_slow_pc_a_hundred_tools_get_the_same_prompt_from_a_worker(monkeypatch):
    tools = [TOOLS[0] | {"function": TOOLS[0]["function"] | {"name": f"tool{n}"}} for n in range(100)]
    messages = history("uct" * 20 + "u")
    monkeypatch.setattr(template, "_MOMENT_S", 60)
    expected = prompt_for(LISTS_TOOLS, messages, tools=tools)
    monkeypatch.setattr(template, "_MOMENT_S", -1)
    assert prompt_for(LISTS_TOOLS, messages, tools=tools) == expected and "tool99" in expected


def test_a_rendering_is_stopped_although_its_time_ran_out_in_a_finalizer(monkeypatch):
    class Lingering:
        def __del__(self):
            while True:
                id(self)

    source = "{{ make() is none }}{% for a in range(300) %}{% for b in range(999) %}{% endfor %}{% endfor %}"
    monkeypatch.setattr(ChatTemplate, "_render_in_worker", lambda self, variables: "handed over")
    hooks, swallowed = (sys.gettrace(), sys.getprofile()), []
    monkeypatch.setattr(sys, "unraisablehook", swallowed.append)
    assert ChatTemplate(source, {}).render([], {"make": Lingering}) == "handed over"
    assert swallowed and (sys.gettrace(), sys.getprofile()) == hooks


def test_a_rendering_never_interrupts_the_finalizers_of_unrelated_garbage(monkeypatch, stack):
    class Garbage:
        def __del__(self):
            until = time.thread_time() + 2 * template._MOMENT_S
            while time.thread_time() < until:
                pass
            finished.append(True)

    def allocate():
        garbage = Garbage()
        garbage.itself = garbage
        del garbage
        return len(list(map(set, [()] * 1000)))  # one call, or the collection could start in the tracer

    finished, allocating = [], ChatTemplate("{{ allocate() }}", {})
    monkeypatch.setattr(ChatTemplate, "_render_in_worker", lambda self, variables: "handed over")
    allocating.reads("allocate")
    stack.callback(gc.set_threshold, *gc.get_threshold())
    gc.set_threshold(500)
    gc.collect()
    allocating.render([], {"allocate": allocate})
    assert gc.isenabled()
    gc.collect()
    assert finished


def test_a_worker_renders_and_refuses_as_the_node_does(monkeypatch):
    monkeypatch.setattr(template, "_MOMENT_S", -1)
    odd = {"content": "한\ud800\n", "numbers": [float("inf"), 10**30, 1.0]}
    assert ChatTemplate("{{ messages[0].content }}{{ messages }}", {}).render([odd]) == f"한\ud800\n{[odd]}"
    with pytest.raises(TemplateRefusedError, match="Roles must alternate"):
        ChatTemplate("{{ raise_exception('Roles must alternate') }}", {}).render([])
