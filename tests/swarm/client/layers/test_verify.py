"""Stages that lie, and the checks that find them."""

import functools
import threading

import pytest
from msgspec.structs import replace

from app.control import commands
from app.errors import PotluckError
from app.messages.client import ClientCode
from app.schema.requests import RunOptions
from app.swarm.client.layers.replicas import DiskReplica
from app.swarm.client.trust import FULL_TRUST, DonorTrust
from app.swarm.client.verify_policy import VerifyPolicy
from tests.support.conversations import afresh, text
from tests.support.layer_split import PROMPT, count_rows, meddle, negated
from tests.support.nodes import Heard, eventually, flip_a_bit

USUAL = {"verify_percent": None}


@pytest.fixture(autouse=True)
def replicas_first(monkeypatch):
    monkeypatch.setattr(VerifyPolicy, "prefers_local", lambda self: False)


def stage_and_replica(swarm):
    """Two donors that each hold every layer."""
    donors, chatter = swarm.start(30, 30), swarm.chatter()
    eventually(lambda: sum(bool(h.running) for _, h in chatter.network.view.holders(swarm.root)) == 2)
    assert swarm.chat(chatter, "Warming up", 2, **USUAL).is_confirmed
    (stage,) = swarm.stages(chatter)
    return chatter, stage, next(donor for donor in donors if donor is not stage)


@pytest.mark.parametrize("percent", [100, None])
@pytest.mark.parametrize("place", [0, 1, "replica"])
def test_a_check_tells_which_stage_lied_and_the_others_finish_the_reply(swarm, place, percent, monkeypatch):
    monkeypatch.setattr("app.swarm.client.verify_policy._TRUSTED_WAIT_RATE", 1)  # they share a replica
    swarm.start(*[7] * (4 if percent else 3))  # to confirm every token, each stage needs a replica
    swarm.settle(chatter := swarm.chatter())
    honest = swarm.chat(chatter, "Warming up", verify_percent=percent)
    assert (honest.checked, honest.peers_used, honest.unconfirmed) == ("spot-checked", 2, [])
    stages, liars = swarm.stages(chatter), []
    # A replica may be two donors. The second may round away the first's wrong bit, which then does no harm.
    ends = {stage.last + 1 for stage in chatter.status().plan.stages}

    def lie(donor, count, values):
        if count != 1 or liars:
            return values
        liars.append(donor)
        return flip_a_bit(values)

    for donor in [it for it in swarm.donors if it not in stages] if place == "replica" else [stages[place]]:
        meddle(donor, functools.partial(lie, donor), ends)
    reply = swarm.chat(chatter, verify_percent=percent, hear=(heard := Heard()), takes_back=not percent)
    (liar,) = liars
    assert list(chatter.status().blocked) == list(chatter.status().faulty) == [liar.key]
    assert (reply.logits_sha256, heard.text) == (swarm.expected, swarm.text)
    assert ClientCode.LIAR_REPLACED in heard.notices


@pytest.mark.parametrize("place", [0, 1])
def test_a_stage_cannot_frame_its_neighbour(swarm, place):
    swarm.start(6, 6)
    swarm.chat(chatter := swarm.chatter(), "Warming up")
    liar = swarm.stages(chatter)[place]
    stages = liar.node.donor_service.server.stages
    if place == 0:  # it passes on something other than it shows the chatter
        forward = stages._forward
        stages._forward = lambda stage, parts, *rest: forward(
            stage, [replace(part, values=flip_a_bit(part.values)) for part in parts], *rest
        )
    else:  # it claims to have been passed something else
        take = stages.take

        def claiming(microbatch, sender):
            if not (stage := stages._open.get((microbatch.run, microbatch.layer))):
                return
            send = stage.send
            stage.send = lambda answer: send(
                answer.__class__(answer.serial, answer.values, False, bytes(32), microbatch.signature)
                if hasattr(answer, "serial")
                else answer  # a refusal, once the chatter has gone
            )
            take(microbatch, sender)

        stages.take = claiming
    with pytest.raises(PotluckError, match="is now blocked"):
        swarm.chat(chatter)
    assert list(chatter.status().blocked) == [liar.key]


def test_a_lone_stage_is_checked_from_the_disk_or_called_unchecked(swarm):
    (donor,), chatter = swarm.start(12), swarm.chatter()
    plan = commands.PlanChat(swarm.root, RunOptions("layers"))
    assert chatter.call(plan).lacks_replica
    reply = swarm.chat(chatter, hear=(heard := Heard()), **USUAL)
    assert (reply.checked, reply.unconfirmed) == ("unchecked", [donor.key])
    assert heard.notices == [ClientCode.WILL_BE_UNCHECKED]
    chatter.call(commands.Get(swarm.root))
    assert not chatter.call(plan).lacks_replica and swarm.chat(chatter, **USUAL).is_confirmed
    meddle(donor, lambda count, values: flip_a_bit(values))
    with pytest.raises(PotluckError, match="is now blocked"):
        swarm.chat(chatter, **USUAL)


@pytest.mark.parametrize(("case", "draft"), [("linear", "off"), ("linear", "lookup"), ("qwen3_5_moe", "off")])
def test_wrong_text_is_taken_back_and_the_reply_goes_on(swarm_of, case, draft):
    chatter, stage, _ = stage_and_replica(swarm := swarm_of(case))
    meddle(stage, lambda count, values: negated(values) if count >= 4 else values)
    reply = swarm.chat(chatter, hear=(heard := Heard()), takes_back=True, draft=draft, **USUAL)
    assert heard.was_taken_back and (heard.text, reply.logits_sha256) == (swarm.text, swarm.expected)
    assert list(chatter.status().blocked) == [stage.key]


def test_text_that_cannot_be_taken_back_ends_the_reply(swarm):
    chatter, stage, _ = stage_and_replica(swarm)
    meddle(stage, lambda count, values: negated(values) if count >= 8 else values)
    with pytest.raises(PotluckError, match="is now blocked, so this reply cannot be trusted"):
        swarm.chat(chatter, **USUAL)


@pytest.mark.parametrize("checked_at_once", [True, False])
def test_a_liar_gains_nothing_by_leaving_before_its_check(swarm, checked_at_once, monkeypatch):
    chatter, stage, _ = stage_and_replica(swarm)
    if not checked_at_once:
        monkeypatch.setattr("app.swarm.client.layers.verify.GRACE_S", 0)

    def lie_and_leave(count, values):
        if count == 6:
            stage.network.mesh.close()
        return negated(values) if count == 4 else values

    meddle(stage, lie_and_leave)
    reply = swarm.chat(chatter, hear=(heard := Heard()), takes_back=True, **USUAL)
    assert (heard.text, reply.logits_sha256) == (swarm.text, swarm.expected)
    assert list(chatter.status().blocked) == [stage.key] * checked_at_once


@pytest.mark.parametrize("case", ["linear", "qwen3_5_moe", "gemma4"])
@pytest.mark.parametrize("chat", ["saved", ""])
def test_a_follow_up_costs_the_replica_only_its_new_tokens(swarm_of, case, chat):
    chatter, stage, replica = stage_and_replica(swarm := swarm_of(case))
    prompt, rows = text("story", 300), count_rows([stage, replica])
    for turn in range(3):
        rows.clear()
        reply = swarm.chat(chatter, prompt := prompt + text(turn, 20), 4, saved_chat=chat, **USUAL)
        assert reply.is_confirmed and rows[replica] == rows[stage] <= (40 if turn else 324)
    assert reply.logits_sha256 == afresh(swarm.origin, 4, prompt, swarm.root)


@pytest.mark.parametrize("case", ["linear", "qwen3_5_moe"])
@pytest.mark.parametrize("room", ["layers", "caches", "none"])
def test_the_disk_checks_with_whatever_ram_there_is(swarm_of, case, room, monkeypatch):
    swarm, rows, repeat = swarm_of(case), [], DiskReplica.repeat
    (donor,), chatter = swarm.start(30), swarm.chatter()
    chatter.call(commands.Get(swarm.root))
    monkeypatch.setattr(
        DiskReplica, "repeat", lambda self, *span: rows.append(span[:2]) or repeat(self, *span)
    )
    if room == "none":
        monkeypatch.setattr("app.swarm.client.layers.replicas.available_ram", lambda: 0)
    swarm.chat(chatter, "Warming up", 1)
    options = USUAL | {"ram": 10**9 if room == "layers" else 0, "saved_chat": "one"}
    assert swarm.chat(chatter, text("story", 300), 4, **options).is_confirmed
    rows.clear()
    assert swarm.chat(chatter, text("story", 300) + "And?", 4, **options).is_confirmed
    assert rows[0][0] == 0 if room == "none" else rows[0][0] >= 284
    meddle(donor, lambda count, values: negated(values) if count == 2 else values)
    with pytest.raises(PotluckError, match="is now blocked"):
        swarm.chat(chatter, **options)
    assert list(chatter.status().blocked) == [donor.key]


def test_edits_and_regenerated_replies_frame_no_replica(swarm_of):
    chatter, _, _ = stage_and_replica(swarm := swarm_of("qwen3_5_moe"))
    start = text("story", 100)
    for number, (ending, percent) in enumerate(
        [("one", None), ("two", 0), ("one", None), ("three", None)] * 2
    ):
        prompt = start[: 100 - 9 * number] + text(ending, 40)
        reply = swarm.chat(chatter, prompt, 5, verify_percent=percent, saved_chat="one")
        assert reply.is_confirmed == (percent is None)
    assert chatter.status().blocked == {}


@pytest.mark.parametrize("is_trusted", [False, True])
def test_a_late_check_is_waited_for_unless_the_donor_has_earned_trust(swarm, is_trusted, monkeypatch, stack):
    chatter, stage, replica = stage_and_replica(swarm)
    monkeypatch.setattr("app.swarm.client.layers.verify.GRACE_S", 0)
    monkeypatch.setattr("app.swarm.client.verify_policy._TRUSTED_WAIT_RATE", 0)
    monkeypatch.setattr(DonorTrust, "tokens", lambda self, key: FULL_TRUST * is_trusted)
    thaw, decide = threading.Event(), VerifyPolicy.waits_for_late_check
    stack.callback(thaw.set)
    monkeypatch.setattr(VerifyPolicy, "waits_for_late_check", lambda *it: decide(*it) and not thaw.set())
    meddle(replica, lambda count, values: thaw.wait(60) and values)
    reply = swarm.chat(chatter, saved_chat="one", **USUAL)
    assert (reply.checked, reply.unconfirmed) == (
        ("unchecked", [stage.key]) if is_trusted else ("spot-checked", [])
    )


def test_what_was_left_unchecked_is_checked_with_the_next_reply(swarm):
    chatter, stage, _ = stage_and_replica(swarm)
    meddle(stage, lambda count, values: negated(values) if count == 0 else values)
    assert swarm.chat(chatter, saved_chat="one").unconfirmed == [stage.key]
    reply = swarm.chat(chatter, PROMPT + "And?", saved_chat="one", takes_back=True, **USUAL)
    assert list(chatter.status().faulty) == [stage.key]
    assert reply.logits_sha256 == afresh(swarm.origin, 30, PROMPT + "And?", swarm.root)


def test_only_what_can_be_checked_is_used_if_the_owner_says_so(swarm):
    (stage,), chatter = swarm.start(30), swarm.chatter()
    chatter.call(commands.Configure({"checked_only": True}))
    with pytest.raises(PotluckError, match="their work could not be checked"):
        swarm.chat(chatter)
    (other,) = swarm.start(30)
    chatter.meet(other)
    eventually(lambda: sum(bool(h.running) for _, h in chatter.network.view.holders(swarm.root)) == 2)
    assert swarm.chat(chatter).is_confirmed  # although its options ask for no checks
    (replica,) = {stage, other} - set(swarm.stages(chatter))
    meddle(replica, lambda count, values: replica.network.mesh.close() or values)
    with pytest.raises(PotluckError, match="No second PC can check this reply any more"):
        swarm.chat(chatter)
