"""Whoever follows the advice about missing RAM gets a reply."""

import contextlib
import dataclasses
import itertools
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.control import commands
from app.errors import PotluckError
from app.messages.client import ClientCode
from app.schema.requests import RunOptions
from app.sizes import parse_size
from app.swarm.plan.cost_model import CostModel, Machine
from app.swarm.plan.local_experts import ExpertAvailability, experts_to_keep
from app.swarm.plan.partition import Partitioner
from app.swarm.plan.planner import Planner
from app.swarm.plan.split import by_layer, missing_layers
from tests.support.checkpoints import make_checkpoint
from tests.support.nodes import PackedOnce, eventually
from tests.swarm.plan.test_planner import EXPERTS, LAYER, LAYERS, PACK, donor


def advice(error):
    """The RAM to contribute, and the options to pass instead."""
    more, local, here = re.search(
        r"[Aa]nother (\S+ \w+) .* pass (--split local )?--ram (\S+)", str(error)
    ).groups()
    return parse_size(more), {"ram": parse_size(here)} | ({"split": "local"} if local else {})


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    def packed(family):
        folder = tmp_path_factory.mktemp(family)
        source = make_checkpoint(folder / "tiny", family, num_hidden_layers=6)
        return PackedOnce(folder / "packed", source, links_chunks=True)

    return {"dense": packed("llama"), "mixture": packed("granitemoe")}


WAYS = ("a further PC", "here", "the same PC")
CASES = [  # the model, the split, the donor's RAM, the prompt's length, and the chatter's --ram
    ("mixture", "layers", 1_500_000, 2500, None),
    ("dense", "layers", 1_500_000, 2500, 700_000),
    ("dense", "layers", 100_000, 20, None),
    ("mixture", "experts", 500_000, 20, None),
    ("mixture", "experts", 130_000, 20, 250_000),
]


@pytest.mark.parametrize(
    ("case", "way", "reshapes"),
    [
        *itertools.product(CASES, WAYS, [True]),
        *itertools.product([("dense", "layers", 500_000, 300, None)], WAYS[:2], [False]),
    ],
    ids=str,
)
def test_following_the_advice_makes_the_chat_run(nodes, models, monkeypatch, case, way, reshapes):
    model, split, given_ram, tokens, own_ram = case
    root, giver = models[model].root, nodes("donor", owning=models[model])
    giver.call(commands.Configure({"reshape": reshapes}))
    chatter = nodes("chatter", giver.serve(root, ram=given_ram))
    eventually(lambda: chatter.network.view.holders(root))
    monkeypatch.setattr(Planner, "_has_met_enough", lambda *_: True)  # nobody else will turn up
    options = {"split": split, "ram": own_ram, "verify_percent": 0}
    with pytest.raises(PotluckError) as refusal:
        chatter.chat(root, 2, "x" * tokens, **options)
    more, here = advice(refusal.value)
    if way == "here":
        options |= here
    elif way == "the same PC":
        giver.call(commands.Configure({"ram": given_ram + more}))
    else:
        chatter.meet(nodes("further", giver, owning=models[model]).serve(root, ram=more))

    def reply():
        with contextlib.suppress(PotluckError):  # a donor takes a moment to announce its new share
            return chatter.chat(root, 2, "x" * tokens, **options)

    assert eventually(reply).prompt_tokens == tokens


@settings(max_examples=60)
@given(st.lists(st.integers(0, 9 * LAYER), max_size=3), st.integers(0, 5 * LAYER), st.integers(1, 4096))
def test_the_advice_on_layers_is_enough_and_no_whole_layer_too_much(rams, own_ram, positions):
    cost_model = CostModel(PACK, positions)

    def pool(rams, own_ram=own_ram):
        here = Machine("", 20e9, LAYERS < 0, LAYERS < 0, EXPERTS < 0, own_ram)
        donors = [dataclasses.replace(donor(str(n)), ram=ram) for n, ram in enumerate(rams)]
        return Partitioner(cost_model, here, donors, LAYERS >= 0, True)

    if by_layer(pool(rams)):
        return
    more, here = advice(error := missing_layers(pool(rams)))
    facts, layer = dict(error.message.arguments), PACK.layer_bytes[0] + cost_model.caches(positions)[0]
    assert (
        parse_size(facts["offered"]) <= 1.005 * (sum(rams) + own_ram) and facts["offered"] != facts["needed"]
    )
    assert by_layer(pool([*rams, more])) and not by_layer(pool([*rams, int(0.99 * more - layer / 2)]))
    for n in range(len(rams)):
        assert by_layer(pool([ram + more * (n == m) for m, ram in enumerate(rams)]))
    assert "split" in here if max(rams, default=0) < layer else by_layer(pool(rams, here["ram"]))


@given(st.integers(1, 700), st.integers(0, 10**8), st.sampled_from(["auto", "experts"]))
def test_the_advice_on_experts_is_enough_whatever_their_sizes(uncovered, own_ram, split):
    sizes, on_donors = np.random.default_rng(uncovered).integers(10**5, 10**7, 768), uncovered <= EXPERTS
    facts = ExpertAvailability(32, sizes, EXPERTS < 0, EXPERTS >= 0, on_donors, EXPERTS < 0, own_ram)
    try:
        experts_to_keep(RunOptions(split, None if split == "auto" else own_ram, True), facts)
    except PotluckError as error:
        more, here = advice(error)
        assert more >= sizes[~on_donors].sum() - own_ram
        assert (experts_to_keep(RunOptions(split, here["ram"], True), facts) | on_donors).all()
    else:
        assert sizes[~on_donors].sum() <= own_ram


def test_no_ram_is_asked_for_experts_that_no_pc_has():
    facts = ExpertAvailability(32, PACK.expert_bytes, EXPERTS < 0, EXPERTS > 0, EXPERTS > 0, EXPERTS < 0, 0)
    with pytest.raises(PotluckError) as refusal:
        experts_to_keep(RunOptions("experts", None, True), facts)
    assert refusal.value.message.code is ClientCode.EXPERTS_NOWHERE
