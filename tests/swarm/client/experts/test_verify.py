"""Donors of experts that lie, and the checks that find them."""

import contextlib
import itertools
import time

import pytest

from app.control import commands
from app.control.commands import Text
from app.errors import PotluckError
from app.jobs import Notice
from app.messages.client import ClientCode
from app.swarm.client.experts.executor import ExpertExecutor
from app.swarm.client.trust import FULL_TRUST, DonorTrust
from app.swarm.peers.protocol import Data, RunExperts
from tests.support.expert_split import ALL, HALF, QUIET, TOKENS, once_among, refuse_as_busy
from tests.support.nodes import Heard, eventually, flip_a_bit


def test_the_answer_that_lost_a_race_is_still_compared(nodes, origin, donors, expected):
    struck = once_among(
        replicas := donors(ALL, ALL), 30, lambda donor, data: time.sleep(0.2) or flip_a_bit(data)
    )
    chatter = nodes("chatter", *replicas)
    reply = chatter.chat(origin.root, TOKENS, **QUIET | {"hedge_ms": 20})
    assert reply.logits_sha256 == expected.logits_sha256
    assert list(chatter.status().blocked) == [struck[0].key]


@pytest.mark.parametrize("layer_pass", [0, 1, 31, 62])
def test_one_flipped_bit_is_caught_before_its_token_is_shown(nodes, origin, donors, expected, layer_pass):
    liar, *honest = donors(ALL, HALF, HALF)
    chatter, heard, layers = nodes("chatter", liar, *honest), Heard(), []
    answer = liar.node.donor_service.server.answer

    def lie_once(request):
        result = answer(request)
        if isinstance(request, RunExperts) and layers[-1:] != [request.layer]:
            layers.append(request.layer)
            return Data(flip_a_bit(result.payload)) if len(layers) == layer_pass + 1 else result
        return result

    liar.node.donor_service.server.answer = lie_once
    liar.answer_in_python()
    reply = chatter.chat(origin.root, TOKENS, hear=heard, takes_back=True, **QUIET | {"verify_percent": 100})
    assert len(layers) == layer_pass + 1 and list(chatter.status().blocked) == [liar.key]
    assert ClientCode.LIAR_REPLACED in heard.notices
    before = itertools.takewhile(lambda event: not isinstance(event, Notice), heard)
    assert len([event for event in before if isinstance(event, Text)]) <= layer_pass // 3
    assert not heard.was_taken_back and heard.text == expected.text
    assert (reply.logits_sha256, reply.cached_tokens, reply.peers_used) == (expected.logits_sha256, 0, 2)


def test_a_steady_liar_is_caught_within_a_reply_by_default(nodes, origin, donors, expected, monkeypatch):
    monkeypatch.setattr(DonorTrust, "tokens", lambda self, key: FULL_TRUST)
    liar, honest = donors(ALL, ALL)
    liar.corrupt(RunExperts, lambda count, data: flip_a_bit(data))
    for number in range(5):
        chatter = nodes(f"chatter{number}", liar, honest)
        reply = chatter.chat(origin.root, TOKENS, split="experts", takes_back=True)
        assert reply.logits_sha256 == expected.logits_sha256 and list(chatter.status().faulty) == [liar.key]


def test_two_that_lie_alike_are_caught_by_recomputing_here(origin, donors):
    for donor in (liars := donors(ALL, ALL)):
        donor.corrupt(RunExperts, lambda count, data: bytes(len(data)))
    with contextlib.suppress(PotluckError):  # it may go on by itself, since it has the model
        origin.chat("tiny", 100, **QUIET | {"verify_percent": 100})
    assert set(origin.status().faulty) == {liar.key for liar in liars}


def test_a_reply_names_the_donors_whose_work_is_in_its_cache(nodes, origin, donors):
    first, second = donors(ALL, ALL)
    chatter = nodes("chatter", first, second)
    assert chatter.chat(origin.root, 4, only_pcs=(first.key,), **QUIET).unconfirmed == [first.key]
    reply = chatter.chat(origin.root, 4, "Hello there!", only_pcs=(second.key,), **QUIET)
    assert reply.cached_tokens and set(reply.unconfirmed) == {first.key, second.key}
    assert chatter.chat(origin.root, 4, **QUIET | {"verify_percent": 100}).is_confirmed


def test_experts_without_a_replica_are_announced_or_refused(nodes, origin, donors):
    chatter = nodes("chatter", *donors(ALL))
    chatter.chat(origin.root, 2, split="experts", ram=0, hear=(heard := Heard()))
    assert heard.notices == [ClientCode.WILL_BE_UNCHECKED]
    with pytest.raises(PotluckError, match="could not be checked"):
        chatter.chat(origin.root, 2, split="experts", ram=0, checked_only=True)


def test_honest_donors_pass_every_check_and_a_lone_one_is_called_unchecked(nodes, origin, donors, expected):
    team = donors(ALL, HALF, HALF)
    chatter = nodes("chatter", *team)
    reply = chatter.chat(origin.root, TOKENS, split="experts", verify_percent=100)
    assert (reply.logits_sha256, reply.checked, chatter.status().blocked) == (
        expected.logits_sha256,
        "spot-checked",
        {},
    )
    assert reply.checks >= 3 * TOKENS
    lone = nodes("lone", team[0]).chat(origin.root, TOKENS, split="experts", verify_percent=100)
    assert (lone.checked, lone.checks) == ("unchecked", 0)


def test_a_block_can_be_lifted(nodes, origin):
    friend = nodes("friend", origin)
    eventually(friend.network.view.peers)
    friend.call(commands.Block(origin.key))
    eventually(lambda: not origin.network.view.peers() and origin.key in friend.status().blocked)
    friend.call(commands.Block(origin.key, blocked=False))
    assert eventually(friend.network.view.peers)[0].key == origin.key


def test_a_liar_does_not_slip_through_while_its_replica_is_busy(nodes, origin, donors, expected):
    liar, honest = donors(ALL, ALL)
    refuse_as_busy(honest, 20, 1)
    liar.corrupt(RunExperts, lambda count, data: flip_a_bit(data) if count == 30 else data)
    reply = (chatter := nodes("chatter", liar, honest)).chat(
        origin.root, TOKENS, **QUIET | {"verify_percent": 100}
    )
    assert reply.logits_sha256 == expected.logits_sha256 and list(chatter.status().faulty) == [liar.key]


@pytest.mark.parametrize("stricter", [{"split": "local"}, QUIET | {"verify_percent": 100}])
def test_unchecked_work_is_not_reused_by_a_stricter_reply(nodes, origin, donors, expected, stricter):
    (donor,) = donors(ALL)
    donor.corrupt(RunExperts, lambda count, data: bytes(len(data)) if count == 0 else data)
    chatter = nodes("chatter", donor)
    assert chatter.chat(origin.root, TOKENS, **QUIET).logits_sha256 != expected.logits_sha256
    assert chatter.chat(origin.root, TOKENS, **stricter).logits_sha256 == expected.logits_sha256


def test_a_block_while_the_model_loads_spoils_the_cache(nodes, origin, donors, monkeypatch):
    chatter, load = nodes("chatter", *donors(ALL)), ExpertExecutor.open
    chatter.chat(origin.root, 2, **QUIET)
    assert chatter.chat(origin.root, 2, **QUIET).cached_tokens

    def block_and_load(*arguments):
        chatter.call(commands.Block("ab" * 32))
        return load(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(ExpertExecutor, "open", block_and_load)
        assert chatter.chat(origin.root, 2, **QUIET).cached_tokens == 0
    assert chatter.chat(origin.root, 2, **QUIET).cached_tokens
