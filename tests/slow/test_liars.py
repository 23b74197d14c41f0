"""Seeded trials of donors that turn liar after they have earned full trust, with the default checking."""

import os
import random

import pytest

from app.control import commands
from app.errors import PotluckError
from app.schema.requests import RunOptions, Sampling
from app.swarm.client.trust import FULL_TRUST, DonorTrust
from app.swarm.peers.protocol import RunExperts
from tests.support.layer_split import PackedFamily, Swarm, meddle, negated
from tests.support.nodes import eventually, flip_a_bit

TRIALS, TOKENS = int(os.environ.get("TEST_TRIALS", 5)), 12  # `make soak` asks for 50


class Trials:
    """The client takes nothing back and keeps nothing that could be marked later, like a stream's."""

    def __init__(self, nodes, folder, case, split):
        self.swarm, self._split = Swarm(nodes, PackedFamily(folder, case)), split
        self.donors, self.chatter = self.swarm.start(30, 30, 30), self.swarm.chatter()
        self.fault, self.wrong = lambda donor, values: values, 0
        for donor in self.donors:
            meddle(donor, lambda count, values, donor=donor: self.fault(donor, values))
            donor.corrupt(RunExperts, lambda count, values, donor=donor: self.fault(donor, values))

    def begin(self):
        self.fault, self.wrong = lambda donor, values: values, 0
        for key in self.blocked():
            self.chatter.call(commands.Block(key, blocked=False))
        view = self.chatter.network.view
        eventually(lambda: sum(bool(held.running) for _, held in view.holders(self.swarm.root)) == 3)

    def blocked(self):
        return list(self.chatter.network.bans.entries)

    def reply(self, chance, draft):
        def ask(node, options):
            return node.call(commands.Chat(self.swarm.root, prompt, Sampling(seed=1), TOKENS, options))

        prompt = f"Story {chance.randrange(8)}, again and again and again"
        try:
            reply = ask(self.chatter, RunOptions(self._split, 0, True, 1, draft=draft))
        except PotluckError as error:
            assert "wrong result" in str(error)
        else:
            self.wrong += reply.logits_sha256 != ask(self.swarm.origin, RunOptions("local")).logits_sha256


@pytest.fixture(autouse=True)
def fully_trusted(monkeypatch):
    monkeypatch.setattr(DonorTrust, "tokens", lambda self, key: FULL_TRUST)
    monkeypatch.setattr("app.net.mesh.targets._LAST_RETRY_S", 0.2)  # to meet a pardoned donor again


@pytest.mark.parametrize(("case", "split"), [("granitemoe", "experts"), ("qwen3_5_moe", "layers")])
def test_a_donor_that_turns_liar_gets_at_most_one_wrong_reply_through(nodes, tmp_path, case, split):
    trials, through = Trials(nodes, tmp_path, case, split), []
    for seed in range(TRIALS):
        chance, liars, calls = random.Random(seed), [], []
        turns_at, babbles_at = chance.randrange(30 if split == "layers" else 300), chance.randrange(30)

        def fault(donor, values, liars=liars, calls=calls, turns_at=turns_at, babbles_at=babbles_at):
            calls.append(donor)
            if len(calls) > turns_at and not liars:
                liars.append(donor)
            if donor in liars:
                return negated(values) if split == "layers" else flip_a_bit(values)
            return values[1:] if len(calls) == babbles_at else values  # which causes a failover

        trials.begin()
        trials.fault = fault
        for _ in range(30):
            if not trials.blocked():
                trials.reply(chance, "lookup")
        assert trials.blocked() == [liars[0].key] and trials.wrong <= 1, f"seed {seed}"
        through.append(trials.wrong)
    print(f"{sum(through)} of {TRIALS} liars got one wrong reply through")


def test_a_stage_that_alters_one_token_in_one_reply_of_ten_is_blocked(nodes, tmp_path):
    trials = Trials(nodes, tmp_path, "linear", "layers")
    for seed in range(TRIALS):
        chance = random.Random(seed)
        trials.begin()
        for _ in range(chance.randrange(1, 10)):
            trials.reply(chance, "off")
        (liar,), calls = trials.swarm.stages(trials.chatter), iter(range(chance.randrange(TOKENS), -99, -1))
        trials.fault = lambda donor, values, liar=liar, calls=calls: (
            flip_a_bit(values) if donor is liar and not next(calls) else values
        )
        trials.reply(chance, "off")
        assert (trials.blocked(), trials.wrong) == ([liar.key], 0), f"seed {seed}"
