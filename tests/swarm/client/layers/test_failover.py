"""Stages that are lost during a reply."""

import threading

import pytest

from app.control import commands
from app.control.commands import Text
from app.errors import PotluckError
from app.jobs import Notice
from app.messages.client import ClientCode
from app.schema.requests import RunOptions
from tests.support.layer_split import PROMPT, QUIET, meddle
from tests.support.nodes import Heard


@pytest.mark.parametrize(
    ("case", "fault", "place"),
    [
        ("granitemoe", "closes", 0),
        ("linear", "freezes", 1),
        ("linear", "babbles", 1),
        ("qwen3_5_moe", "closes", 1),
    ],
)
def test_another_holder_takes_over_from_a_stage_in_mid_reply(swarm_of, case, fault, place, stack):
    swarm, thaw = swarm_of(case), threading.Event()
    stack.callback(thaw.set)
    swarm.start(7, 7, 7)
    swarm.chat(chatter := swarm.chatter(), "Warming up")
    victim = swarm.stages(chatter)[place]

    def freeze(values):
        for link in victim.network.mesh.peer(chatter.key).links:
            link.channel.send = lambda message: None
        return thaw.wait(60) and values

    faults = {
        "closes": lambda values: victim.network.mesh.close() or values,
        "freezes": freeze,
        "babbles": lambda v: v[4:],
    }
    meddle(victim, lambda count, values: faults[fault](values) if count >= 20 else values)
    reply = swarm.chat(chatter)
    assert reply.logits_sha256 == swarm.expected and reply.failovers >= 1
    assert victim not in swarm.stages(chatter)


def test_a_score_goes_on_when_a_stage_is_lost(swarm):
    swarm.start(12, 12)
    swarm.chat(chatter := swarm.chatter(), "Warming up", 1)
    (victim,) = swarm.stages(chatter)
    meddle(victim, lambda count, values: (count == 2 and victim.network.mesh.close()) or values)
    scores = chatter.call(commands.Score(swarm.root, PROMPT, RunOptions(**QUIET)))
    assert scores == swarm.origin.call(commands.Score(swarm.root, PROMPT, RunOptions("local")))
    assert victim not in swarm.stages(chatter)


def test_without_another_holder_the_reply_stops_with_the_reason(swarm, monkeypatch):
    monkeypatch.setattr("app.swarm.client.pause.RESTART_S", 0.5)
    victim, _ = swarm.start(6, 6)
    meddle(victim, lambda count, values: (count == 20 and victim.network.mesh.close()) or values)
    with pytest.raises(PotluckError, match=r"closed the connection.*layers need"):
        swarm.chat(swarm.chatter(), hear=(events := []).append)
    assert any(isinstance(event, Text) for event in events)


@pytest.mark.parametrize("case", ["linear", "qwen3_5_moe"])
def test_the_reply_waits_for_its_only_holder_to_start_again(swarm_of, case, nodes):
    victim, _ = (swarm := swarm_of(case)).start(6, 6)
    meddle(victim, lambda count, values: (count == 20 and victim.network.mesh.close()) or values)
    heard = Heard()

    def restart_when_missed(event):
        heard(event)
        if heard.notices == [ClientCode.WAITING_FOR_DONOR] and isinstance(event, Notice):
            assert victim.network.mesh.identity.name in str(event.message)
            victim.close()
            nodes(victim.home.name, listen=str(victim.address)).serve(swarm.root, ram=6 * swarm.layer_bytes)

    reply = swarm.chat(swarm.chatter(), hear=restart_when_missed)
    assert (reply.logits_sha256, heard.text) == (swarm.expected, swarm.text) and reply.failovers
