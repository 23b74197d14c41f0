"""Guesses that are in the stages at once: the same logits, whatever is guessed, lost or lied about."""

import threading
import time

import pytest
from msgspec.structs import replace

from app.cli.wording import describe_reply
from app.engine.stage import StageBatch
from app.errors import PotluckError
from app.swarm.peers.capabilities import IMPLIED_CAPABILITIES
from tests.support.drafters import draft_at_random
from tests.support.layer_split import PROMPT, TOKENS, meddle
from tests.support.nodes import eventually, flip_a_bit

GUESS = {"draft": "lookup"}


@pytest.fixture
def guessing(swarm_of, monkeypatch):
    def start(case="linear", right=0.75):
        swarm = swarm_of(case)
        swarm.drafter = draft_at_random(monkeypatch, 1, right)
        swarm.drafter.reply = swarm.tokens
        return swarm

    return start


def stages_of(donor):
    return donor.node.donor_service.server.stages


@pytest.mark.parametrize(
    ("case", "donors", "own", "acquainted"),
    [
        ("linear", (5, 5, 5), 0, False),
        pytest.param("qwen3_5_moe", (8, 8), 0, True, marks=pytest.mark.slow),
        ("qwen3_5_moe", (7,), 7, True),
        pytest.param("qwen4_exp", (8, 8), 0, True, marks=pytest.mark.slow),
    ],
)
def test_wrong_guesses_are_taken_back_on_every_stage(guessing, case, donors, own, acquainted):
    swarm = guessing(case)
    swarm.start(*donors, acquainted=acquainted)
    options = GUESS | {"ram": own * swarm.layer_bytes}
    reply = swarm.chat(chatter := swarm.chatter(), **options)
    assert (reply.logits_sha256, reply.failovers, reply.peers_used) == (swarm.expected, 0, len(donors))
    assert 5 < reply.accepted < reply.drafted and (None in swarm.stages(chatter)) == bool(own)
    assert swarm.chat(chatter, **options).cached_tokens >= reply.prompt_tokens - 16


@pytest.mark.slow
def test_windows_that_slide_take_guesses_back(guessing):
    swarm, prompt = guessing("gemma4"), PROMPT * 4
    swarm.start(9, 9)
    expected = swarm.origin.chat(swarm.root, 150, prompt, split="local")
    swarm.drafter.reply = expected.tokens
    reply = swarm.chat(swarm.chatter(), prompt, 150, **GUESS)
    assert (reply.logits_sha256, reply.failovers, reply.peers_used) == (expected.logits_sha256, 0, 2)
    assert 30 < reply.accepted < reply.drafted


def test_guesses_enter_before_the_real_token_is_back_and_wrong_ones_stop_in_mid_stage(guessing, monkeypatch):
    swarm = guessing(right=0)
    swarm.start(6, 6)
    swarm.chat(chatter := swarm.chatter(), "Warming up", 1)
    first, last = map(stages_of, swarm.stages(chatter))
    run_first, run_last, overlap, stopped = first.run, last.run, threading.Event(), []
    run_layer = StageBatch.run_layer

    def dawdle(cache, microbatch, *terms):
        if not terms or terms[0] < microbatch.rows or overlap.is_set():
            return run_first(cache, microbatch, *terms)

        def hold_the_layer(batch, runs):
            run_layer(batch, runs)
            if runs[0].kv is cache.kv:
                stopped.append(runs[0])
                overlap.set()
                eventually(lambda: not terms[-1]())  # no longer wanted

        with monkeypatch.context() as patch:
            patch.setattr(StageBatch, "run_layer", hold_the_layer)
            return run_first(cache, microbatch, *terms)

    first.run = dawdle
    last.run = lambda *batch: (len(batch) > 2 and overlap.wait(0.2), run_last(*batch))[1]
    reply = swarm.chat(chatter, **GUESS)
    assert (reply.logits_sha256, reply.failovers, [run.done for run in stopped]) == (swarm.expected, 0, [1])


@pytest.mark.parametrize(
    ("case", "place"), [("linear", 0), pytest.param("qwen3_5_moe", 1, marks=pytest.mark.slow)]
)
def test_another_holder_takes_over_while_guesses_are_in_flight(guessing, case, place):
    swarm = guessing(case)
    swarm.start(7, 7, 7)
    swarm.chat(chatter := swarm.chatter(), "Warming up", 1)
    victim = swarm.stages(chatter)[place]
    meddle(victim, lambda count, values: (count == 10 and victim.network.mesh.close()) or values)
    reply = swarm.chat(chatter, **GUESS)
    assert reply.logits_sha256 == swarm.expected and reply.failovers >= 1
    assert reply.accepted > TOKENS // 3 and not chatter.status().blocked


@pytest.mark.slow
@pytest.mark.parametrize("percent", [100, None])
def test_checks_pass_after_wrong_guesses_and_still_find_a_liar(guessing, percent, monkeypatch):
    monkeypatch.setattr("app.swarm.client.verify_policy._TRUSTED_WAIT_RATE", 1)
    swarm = guessing("qwen3_5_moe")
    swarm.start(*[7] * (4 if percent else 3))
    reply = swarm.chat(chatter := swarm.chatter(), verify_percent=percent, **GUESS)
    assert (reply.logits_sha256, reply.checked) == (swarm.expected, "spot-checked")
    assert 0 < reply.accepted < reply.drafted and not chatter.status().blocked
    meddle(
        liar := swarm.stages(chatter)[1], lambda count, values: flip_a_bit(values) if count > 3 else values
    )
    reply = swarm.chat(chatter, verify_percent=percent, takes_back=True, **GUESS)
    assert reply.logits_sha256 == swarm.expected and list(chatter.status().blocked) == [liar.key]


def test_a_cancelled_guess_cannot_spoil_the_next_stages_cache(guessing):
    swarm = guessing(right=0)
    swarm.start(6, 6)
    swarm.chat(chatter := swarm.chatter(), "Warming up", 1)
    stages, moved = stages_of(swarm.stages(chatter)[0]), []
    forward = stages._forward

    def move_guesses_back(stage, parts, are_cancellable):
        """Onto positions that are real. The chatter never looks at what becomes of a wrong guess."""
        real = [part for part in parts if not are_cancellable or part.position < stage.queue.confirmed]
        moved.extend(wrong := [replace(part, position=part.position - 1) for part in parts[len(real) :]])
        return forward(stage, real + wrong, are_cancellable)

    stages._forward = move_guesses_back
    assert swarm.chat(chatter, **GUESS).logits_sha256 == swarm.expected
    assert moved and not chatter.status().blocked


def test_the_signature_of_another_microbatch_cannot_frame_the_stage_before(guessing):
    swarm = guessing()
    swarm.start(6, 6)
    swarm.chat(chatter := swarm.chatter(), "Warming up", 1)
    stages, seen = stages_of(liar := swarm.stages(chatter)[1]), []
    pass_on = stages._pass_on

    def quote_the_first(*batch, are_cancellable):
        outputs = pass_on(*batch, are_cancellable=are_cancellable)
        seen.extend(output for output in outputs if output.input_digest)
        if not (are_cancellable and seen):
            return outputs
        proof = {"input_digest": seen[0].input_digest, "input_signature": seen[0].input_signature}
        return tuple(replace(output, **proof) for output in outputs)

    stages._pass_on = quote_the_first
    with pytest.raises(PotluckError, match="is now blocked"):
        swarm.chat(chatter, **GUESS)
    assert list(chatter.status().blocked) == [liar.key]


def test_a_stage_without_the_capability_gets_none_of_its_messages(guessing, nodes):
    swarm = guessing()
    swarm.start(6)
    old = nodes("old", owning=swarm._model)
    old.network.mesh.identity.capabilities = IMPLIED_CAPABILITIES
    old.meet(swarm.origin, *swarm.donors)
    swarm.donors.append(old.serve(swarm.root, ram=6 * swarm.layer_bytes))
    stages_of(old).enqueue = stages_of(old).settle = None
    reply = swarm.chat(swarm.chatter(), **GUESS)
    assert (reply.logits_sha256, reply.peers_used, reply.drafted, reply.failovers) == (
        swarm.expected,
        2,
        0,
        0,
    )


def test_a_reply_says_what_the_other_pcs_gained(swarm, monkeypatch):
    (donor,), chatter = swarm.start(12), swarm.chatter()
    alone = swarm.chat(chatter, split="local", ram=None)
    assert (alone.gain, swarm.chat(chatter, tokens=3).gain) == (0, 0)
    meddle(donor, lambda count, values: time.sleep(3 / alone.tokens_per_s) or values)
    slowed = swarm.chat(chatter)
    assert slowed.gain == pytest.approx(slowed.tokens_per_s / alone.tokens_per_s)
    assert "1 other PC · probably slower than this PC alone" in describe_reply(slowed)
    assert "an estimated 1.4 times the speed of this PC alone" in describe_reply(replace(slowed, gain=1.43))
    monkeypatch.setattr("app.swarm.plan.planner._spare_ram", lambda *_: 1000)
    cramped = swarm.chat(chatter, tokens=3)
    assert cramped.gain == 0 and "too large for this PC's free memory" in describe_reply(cramped)
