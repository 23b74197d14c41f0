"""Late calls that are sent to a second donor."""

import itertools
import time

import pytest

from app.swarm.client.experts.hedging import HedgePolicy
from app.swarm.peers.protocol import RunExperts
from tests.support.expert_split import ALL, QUIET, TOKENS, once_among
from tests.support.nodes import eventually


def test_a_slow_replica_is_avoided(nodes, origin, donors):
    slow, fast = donors(ALL, ALL)
    slow.corrupt(RunExperts, lambda count, data: time.sleep(0.02) or data)
    nodes("chatter", slow, fast).chat(origin.root, 200, **QUIET)
    # Calls that were answered in C are counted once the donor has seen the reply end.
    eventually(lambda: not fast.status().replies)
    assert slow.status().calls_served * 4 < fast.status().calls_served


@pytest.mark.parametrize(("hedge_ms", "lag_s"), [(None, 0), (20, 0), (20, 0.3)])
def test_a_late_call_is_hedged(nodes, origin, donors, expected, thaw, hedge_ms, lag_s, monkeypatch):
    """With a lag, the other replica still owes an earlier answer when the call is made."""
    monkeypatch.setattr("app.swarm.client.experts.exchange._OVERDUE_S", 15)
    once_among(replicas := donors(ALL, ALL), 30, lambda donor, data: thaw.wait(60) and data)
    calls = itertools.count()
    for donor in replicas:
        donor.corrupt(RunExperts, lambda count, data: time.sleep(lag_s * (next(calls) == 25)) or data)

    def hear(event):
        if sum(donor.node.donor_service.usage.calls for donor in replicas) > 100:
            thaw.set()

    reply = nodes("chatter", *replicas).chat(origin.root, TOKENS, hear=hear, **QUIET | {"hedge_ms": hedge_ms})
    assert (reply.logits_sha256, reply.failovers) == (expected.logits_sha256, 0)
    assert reply.hedges >= 1 and reply.checks >= 1


@pytest.mark.parametrize(("first_guess_s", "longest_s"), [(0.01, 0.031), (1e-6, 0.061)])
def test_wrong_first_guesses_do_not_put_hedging_off(first_guess_s, longest_s):
    hedging = HedgePolicy(None)
    for expected_s in [first_guess_s] * 16 + [0.01] * 16:
        hedging.note_calls([(0.01, expected_s)])
    assert 0.029 < hedging.delay_s(0.01) < longest_s


def test_hedges_are_a_bounded_fraction_of_the_calls(nodes, origin, donors):
    replicas = donors(ALL, ALL, ALL, ALL)
    for donor in replicas:
        donor.corrupt(RunExperts, lambda count, data: time.sleep(0.002) or data)
    reply = nodes("chatter", *replicas).chat(origin.root, 100, **QUIET | {"hedge_ms": 0.01})
    eventually(lambda: not any(donor.status().replies for donor in replicas))
    assert 10 < reply.hedges <= 8 + 0.1 * sum(donor.status().calls_served for donor in replicas)
