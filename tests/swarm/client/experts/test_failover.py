"""Donors of experts that leave, join, are busy or are slow."""

import time

import pytest

from app.control import commands
from app.control.commands import Text
from app.errors import PotluckError
from app.jobs import Notice
from app.messages.client import ClientCode
from app.swarm.peers.protocol import RunExperts
from tests.support.expert_split import ALL, HALF, QUIET, TOKENS, once_among, refuse_as_busy, vanish
from tests.support.nodes import EXPERTS, Heard, eventually


@pytest.mark.parametrize("fault", ["closes", "freezes", "babbles"])
def test_a_replica_takes_over_in_mid_reply(nodes, origin, donors, expected, thaw, fault):
    faults = {
        "closes": vanish,
        "freezes": lambda donor, data: thaw.wait(60) and data,
        "babbles": lambda donor, data: data[1:],
    }
    struck = once_among(replicas := donors(ALL, ALL), 30, faults[fault])
    reply = nodes("chatter", *replicas).chat(origin.root, TOKENS, ram=0, **QUIET)
    assert struck and (reply.logits_sha256, reply.failovers, reply.hedges) == (expected.logits_sha256, 1, 0)


def test_without_a_replica_the_chatter_fetches_the_expert(nodes, origin, donors, expected):
    once_among(halves := donors(HALF, HALF, fetching=True), 30, vanish)
    reply = nodes("chatter", *halves).chat(origin.root, TOKENS, **QUIET)
    assert (reply.logits_sha256, reply.failovers) == (expected.logits_sha256, 1)


@pytest.mark.parametrize("silently", [False, True])
def test_if_it_may_not_the_reply_stops_with_the_reason(
    nodes, origin, donors, expected, thaw, silently, monkeypatch
):
    monkeypatch.setattr("app.swarm.client.connection.MAX_CALL_S", 0.7)
    monkeypatch.setattr("app.swarm.client.experts.exchange._REPAIR_S", 0.5)
    monkeypatch.setattr(f"app.swarm.client.pause.{'PAUSE_S' if silently else 'RESTART_S'}", 0.5)
    once_among(
        halves := donors(HALF, HALF),
        100,
        (lambda donor, data: thaw.wait(60) and data) if silently else vanish,
    )
    events = []
    with pytest.raises(
        PotluckError, match=r"127.0.0.1.*Nobody runs 12 of the model's 24 experts.*236 kB of RAM"
    ):
        nodes("chatter", *halves).chat(origin.root, TOKENS, hear=events.append, ram=0, **QUIET)
    text = "".join(event.text for event in events if isinstance(event, Text))
    assert text and expected.text.startswith(text)


def test_a_donor_that_joins_in_mid_reply_is_used(nodes, origin, donors, expected):
    first, second = donors(ALL, ALL)
    chatter = nodes("chatter", first)

    def hand_over(count, data):
        if count == 20:
            chatter.meet(second)
            eventually(lambda: len(chatter.network.view.peers()) == 2)
            first.network.mesh.close()
        return data

    first.corrupt(RunExperts, hand_over)
    reply = chatter.chat(origin.root, TOKENS, ram=0, **QUIET)
    assert (reply.logits_sha256, reply.peers_used) == (expected.logits_sha256, 2)


def test_donors_repair_the_hole_that_one_leaves(origin, donors):
    team = donors(HALF, HALF, HALF, fetching=True)
    leaver = next(
        d
        for d in team
        if all(d.share(origin.root).isdisjoint(o.share(origin.root)) for o in team if o is not d)
    )
    team.remove(leaver)
    leaver.close()
    assert eventually(lambda: len(team[0].share(origin.root) | team[1].share(origin.root)) == EXPERTS)


def test_a_pc_that_starts_contributing_after_it_was_linked_can_be_reached(nodes, origin, expected):
    late, chatter = nodes("late", origin, listen=None), nodes("chatter")
    late.meet(chatter)
    eventually(chatter.network.view.peers)
    late.call(commands.Connect("off", listen="127.0.0.1:0"))
    late.serve(origin.root, ram=ALL)
    eventually(lambda: [peer for peer in chatter.network.view.peers() if peer.addresses])
    assert chatter.chat(origin.root, TOKENS, ram=0, **QUIET).logits_sha256 == expected.logits_sha256


@pytest.mark.parametrize(("refusals", "ram"), [(3, 0), (10**6, None)])
def test_a_busy_donor_is_waited_for_or_replaced_here(nodes, origin, donors, expected, refusals, ram):
    (donor,) = donors(ALL)
    refuse_as_busy(donor, 115, refusals)
    reply = nodes("chatter", donor).chat(origin.root, TOKENS, ram=ram, **QUIET)
    assert (reply.logits_sha256, reply.failovers) == (expected.logits_sha256, 0)


def test_a_slow_donor_that_answers_pings_is_not_taken_for_dead(nodes, origin, donors, expected, monkeypatch):
    monkeypatch.setattr("app.swarm.client.connection.SILENCE_S", 1.5)
    (donor,) = donors(ALL)
    donor.corrupt(RunExperts, lambda count, data: time.sleep(2.5 * (count == 4)) or data)
    reply = nodes("chatter", donor).chat(origin.root, TOKENS, ram=0, **QUIET)
    assert (reply.logits_sha256, reply.failovers) == (expected.logits_sha256, 0)


def test_a_donor_may_switch_off_and_on_in_mid_reply(nodes, origin, donors, expected):
    (donor,) = donors(ALL)

    def toggle(count, data):
        for on in (False, True) if count == 30 else ():
            donor.call(commands.Configure({"contribute": on, "ram": ALL}))
        return data

    donor.corrupt(RunExperts, toggle)
    assert (
        nodes("chatter", donor).chat(origin.root, TOKENS, ram=0, **QUIET).logits_sha256
        == expected.logits_sha256
    )


def test_the_reply_waits_for_its_only_holder_to_start_again(nodes, origin, donors, expected, monkeypatch):
    monkeypatch.setattr("app.swarm.client.experts.exchange._REPAIR_S", 0.1)
    (victim,), heard = donors(ALL), Heard()
    once_among([victim], 30, vanish)

    def restart_when_missed(event):
        heard(event)
        if heard.notices == [ClientCode.WAITING_FOR_DONOR] and isinstance(event, Notice):
            victim.close()
            nodes(victim.home.name, listen=str(victim.address)).serve(origin.root, ram=ALL)

    reply = nodes("chatter", victim).chat(origin.root, TOKENS, hear=restart_when_missed, ram=0, **QUIET)
    assert (reply.logits_sha256, heard.text) == (expected.logits_sha256, expected.text) and heard.notices
