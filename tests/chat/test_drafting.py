"""Guessing ahead changes no bit of a reply, whatever is guessed and wherever the model runs."""

import random

import pytest
from msgspec.structs import replace

from app.chat.recovery import Recovery
from app.control import commands
from app.engine.families import ALIASES, FAMILIES
from app.jobs import Job
from app.schema.completions import CompletionRequest
from app.schema.requests import RunOptions, Sampling
from tests.support.drafters import draft_at_random
from tests.support.families import CASES, config_of, make_family

CONTEXT, STOP_TOKEN, CANCELLED_AFTER = 200, 257, 6
SPLITS = ("local", "experts", "layers")
SAMPLE = {("qwen3_5", "local"), ("granitemoe", "experts"), ("qwen3_5", "layers")}


def has_experts(case):
    raw = config_of(case)
    return FAMILIES[ALIASES.get(raw["model_type"], raw["model_type"])].from_checkpoint(raw).shape().experts


def answer(node, root, request, options, is_cancelled=False):
    """The reply, and the pieces that were sent, with their log-probabilities."""
    job, deltas = Job(), []

    def send(delta):
        deltas.append(delta)
        if is_cancelled and len(deltas) == CANCELLED_AFTER:
            job.cancel()

    return node.node.chats.get()._generate(root, request, options, Recovery(send, None, job), job)[0], deltas


@pytest.mark.parametrize(
    ("case", "split"),
    [
        pytest.param(case, split, marks=() if (case, split) in SAMPLE else pytest.mark.slow)
        for case in CASES
        for split in SPLITS
        if split != "experts" or has_experts(case)
    ],
)
def test_random_guesses_change_no_reply(nodes, tmp_path, monkeypatch, case, split):
    plain = nodes("plain")
    root = plain.add(make_family(tmp_path / "model", case, max_position_embeddings=CONTEXT)).root
    chatter = nodes("chatter", plain.serve(ram=0 if split == "local" else 10**9))
    if split == "local":
        chatter.call(commands.Get(root))
    noise = random.Random(f"{case} {split}")
    drafter = draft_at_random(monkeypatch, noise.random(), right=0.8)
    guessing = RunOptions(split, None if split == "local" else 0, True, 1, 0, 0, draft="lookup")
    counts = []

    def compare(request, is_cancelled=False):
        expected, sent = answer(plain, root, request, RunOptions("local", threads=1, draft="off"))
        drafter.reply = [*expected.tokens, STOP_TOKEN]
        reply, deltas = answer(chatter, root, request, guessing, is_cancelled)
        assert (expected.drafted, reply.split) == (0, split)
        counts.append((reply.drafted, reply.accepted))
        if is_cancelled:
            assert (reply.finish, deltas[:CANCELLED_AFTER]) == ("cancelled", sent[:CANCELLED_AFTER])
            assert reply.tokens == expected.tokens[: len(reply.tokens)] != expected.tokens
        else:
            assert (reply.tokens, reply.finish, deltas) == (expected.tokens, expected.finish, sent)
            assert reply.logits_sha256 == expected.logits_sha256
        return reply

    def go_on(request, reply, **changes):
        """The next turn, which reads nothing again."""
        following = replace(request, prompt=[*request.prompt, *reply.tokens, 7, 8], **changes)
        answered = compare(following)
        assert answered.cached_tokens >= len(following.prompt) - 3
        return following, answered

    sampling = Sampling(temperature=1, repetition_penalty=1.3, seed=noise.randrange(1000))
    letters = dict.fromkeys(range(64, 90), 100.0)  # so that each token is a piece of text, and none stops
    request = CompletionRequest(
        noise.choices(range(256), k=70),
        sampling,
        30,
        alternatives=2,
        frequency_penalty=0.2,
        logit_bias=letters,
    )
    whole = compare(request)
    stopped = compare(replace(request, stop=[whole.text[14:17]]))
    assert stopped.finish == "stop"
    request, _ = go_on(request, stopped)
    request, reply = go_on(request, compare(request, is_cancelled=True), max_tokens=None)
    assert (reply.finish, len(request.prompt) + len(reply.tokens)) == ("length", CONTEXT)
    request = replace(request, logit_bias=letters | {STOP_TOKEN: 100.0}, frequency_penalty=2.0)
    reply = compare(request)
    assert reply.finish == "stop"
    go_on(request, reply, max_tokens=3)
    drafted, accepted = map(sum, zip(*counts, strict=True))
    assert 30 < accepted < drafted
