"""Each family's way of marking its thoughts."""

import msgspec
import pytest

from app.chat.history import split_reasoning
from app.chat.reasoning import ReplyStream, ThoughtSplitter
from app.chat.tokenizer import ChatTokenizer
from app.engine.chat_config import ChatFile
from tests.support.checkpoints import byte_tokenizer

CHANNELS = ["<|start|>", "<|channel|>", "<|message|>"]
ANALYSIS, FINAL = (f"<|channel|>{name}<|message|>" for name in ("analysis", "final"))
GEMMA = ["<|channel>", "<channel|>"]
NEXT = "<|end|><|start|>assistant"


def streamed(special, ordinary, prompt, reply, is_chat=True):
    tokenizer = byte_tokenizer()
    tokenizer.add_special_tokens(special)
    tokenizer.add_tokens(ordinary)
    language = ChatTokenizer(tokenizer.to_str().encode(), msgspec.json.encode(ChatFile(None, {}, [])), 300)
    stream = ReplyStream(language, language.encode(prompt), is_chat)
    return "".join(map(stream.push, language.encode(reply)))


@pytest.mark.parametrize(
    ("special", "ordinary", "prompt", "reply"),
    [
        ([], ["<think>", "</think>"], "assistant\n", "<think>\n생각\n</think>\n\nYes."),  # Qwen3, GLM
        ([], ["<think>", "</think>"], "assistant\n<think>\n", "생각\n</think>\n\nYes."),  # Qwen3.5
        (["<think>", "</think>"], [], "assistant<think>", "생각</think>Yes."),  # DeepSeek
        (["<think>", "</think>"], [], "assistant", "<think>생각</think>Yes."),
        (
            ["<|start|>", "<|message|>", "<|eom|>"],  # Muse Glimmer
            [],
            "<|start|>assistant",
            " to=self<|message|>생각<|eom|><|start|>assistant to=user<|message|>Yes.",
        ),
        (["[THINK]", "[/THINK]"], [], "[/INST]", "[THINK]생각[/THINK]Yes."),  # Ministral 3
        ([], ["[THINK]", "[/THINK]"], "[/INST]", "[THINK]생각[/THINK]Yes."),
        (GEMMA, [], "model\n", "<|channel>thought\n생각\n<channel|>Yes."),
        (GEMMA, [], "<|channel>thought\n", "생각<channel|>Yes."),
        (CHANNELS, [], "<|start|>assistant", f"{ANALYSIS}생각{NEXT}{FINAL}Yes."),  # gpt-oss
        (
            CHANNELS,
            [],
            "<|start|>assistant",
            f"{ANALYSIS}생각{NEXT}<|channel|>commentary<|message|>{NEXT}{FINAL}Yes.",
        ),
    ],
)
def test_thoughts_are_told_from_the_answer(special, ordinary, prompt, reply):
    assert split_reasoning(streamed(special, ordinary, prompt, reply)) == ("생각", "Yes.")


def test_a_reply_without_thoughts_and_a_raw_one_gain_no_marks():
    assert streamed(CHANNELS, [], "<|start|>assistant", f"{FINAL}Yes.") == "Yes."
    assert streamed(["<think>", "</think>"], [], "assistant<think></think>", "Yes.") == "Yes."
    assert streamed(GEMMA, [], "<|channel>thought\n<channel|>", "thought\n") == "thought\n"
    assert streamed([], ["<think>"], "<think>", "Hm", is_chat=False) == "Hm"


@pytest.mark.parametrize("step", [1, 3, 100])
@pytest.mark.parametrize(
    ("reply", "thoughts", "answer"),
    [
        (
            "\n<think>\n a </b>\n\nc\n</think>\n\nYes, <think> </think>. ",
            "a </b>\n\nc",
            "Yes, <think> </think>. ",
        ),
        ("<think>\n\n</think>\n\nYes.", "", "Yes."),
        ("<think>Cut off </thi", "Cut off", ""),
        (" <thing>", "", " <thing>"),
        (" <thi", "", " <thi"),
        ("No <think>", "", "No <think>"),
    ],
)
def test_thoughts_are_split_off_however_the_reply_is_cut(reply, thoughts, answer, step):
    splitter = ThoughtSplitter()
    parts = [splitter.push(reply[at : at + step]) for at in range(0, len(reply), step)]
    assert ["".join(it) for it in zip(*parts, ("", splitter.finish()), strict=True)] == [thoughts, answer]
