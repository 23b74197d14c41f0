"""The choice of a split, from tables of facts about a model in the shape of Granite."""

import copy
import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine import bench
from app.engine.formats import FORMATS
from app.engine.pack import Pack, describe, tensor_path
from app.engine.precision import choose_format
from app.engine.state import SideInput
from app.errors import ConsentError, PotluckError
from app.schema.fit import Disk
from app.schema.requests import RunOptions
from app.swarm.plan.cost_model import CostModel, Machine
from app.swarm.plan.local_experts import ExpertAvailability
from app.swarm.plan.partition import Partitioner
from app.swarm.plan.split import choose
from app.swarm.plan.trip import Guessing

SPECS = list(bench._SAMPLE.tensors())
FORMS = {spec.name: choose_format(spec, "q4") for spec in SPECS}
SIZES = {tensor_path(s.name): FORMATS[FORMS[s.name]].bytes_for(s.rows, s.columns) for s in SPECS}
PACK = Pack(describe("granitemoe", "q4", bench._SAMPLE, FORMS), SIZES)
PACE, LAYERS, EXPERTS = CostModel(PACK, 256), np.arange(24), np.arange(768)
LAYER = int(PACK.layer_bytes[0] + PACE.caches(256)[0])


def donor(key, layers=range(0), half=None, ms=0.2, room=0, speed=20e9):
    """It runs whole layers or one half of each layer's experts, and would reshape to `room` layers."""
    whole = np.isin(LAYERS, layers)
    units = whole[EXPERTS // 32] if half is None else half == EXPERTS % 2
    return Machine(key, speed, whole, whole, units, room * LAYER, 10**8, ms / 1000, 50e6)


def plan(donors, split="auto", room=0, stored=False, speed=20e9, use_peers=True, before=(), may_fetch=True):
    here = Machine("", speed, LAYERS < 0, np.full(24, stored), EXPERTS < 0, room * LAYER)
    on_donors = np.any([EXPERTS < 0, *(machine.units for machine in donors)], axis=0)
    experts = ExpertAvailability(
        32, PACK.expert_bytes, np.full(768, stored), EXPERTS >= 0, on_donors, EXPERTS < 0, 0
    )
    wishes = RunOptions(split, room * LAYER, use_peers)
    return choose(wishes, Partitioner(PACE, here, donors, LAYERS >= 0, may_fetch), experts, before)


def places(chosen):
    return [(key, layers.start, layers.stop) for key, layers in (s.place for s in chosen.partition.stages)]


HALVES = [donor("a", range(12)), donor("b", range(12, 24))]


@pytest.mark.parametrize(
    ("donors", "options", "split"),
    [
        (HALVES, {"room": 30, "stored": True}, "local"),
        ([donor("a", range(24))], {"room": 30, "stored": True, "speed": 2e9}, "layers"),
        ([donor("a", range(24), ms=30)], {"room": 30}, "local"),
        ([donor("a", range(24), ms=30)], {"room": 30, "may_fetch": False}, "layers"),
        ([donor("a", half=0), donor("b", half=1)], {}, "experts"),
        ([donor(key, half=n, ms=30, room=13) for n, key in enumerate("ab")], {}, "layers"),
        ([donor(k, half=n, ms=2, room=9) for n, k in enumerate("ab")], {"room": 9}, "layers"),
        (
            [donor(k, half=n, ms=2, room=9) for n, k in enumerate("ab")],
            {"room": 9, "may_fetch": False},
            "experts",
        ),
        # A model that fits here is shared only with a donor that is near and fast enough.
        ([donor("a", range(24), speed=8e9)], {"room": 30, "stored": True, "speed": 8e9}, "experts"),
        ([donor("a", half=0)], {"room": 30, "stored": True, "speed": 8e9}, "experts"),
        ([donor("a", half=0)], {"room": 30, "stored": True, "speed": 8e9, "use_peers": False}, "local"),
        ([donor("a", half=0, ms=2)], {"room": 30, "stored": True, "speed": 8e9}, "local"),
        ([donor("a", half=0, speed=1e9)], {"room": 30, "stored": True, "speed": 8e9}, "local"),
        (
            [dataclasses.replace(donor("a", half=0), slow_units=EXPERTS % 2 == 0)],
            {"room": 30, "stored": True, "speed": 8e9},
            "local",
        ),
        # Slow PCs on one network gain more from working at once than the calls cost.
        ([donor(key, half=n, room=13, speed=1e9) for n, key in enumerate("ab")], {}, "experts"),
    ],
)
def test_auto_takes_the_fastest_split(donors, options, split):
    assert plan(donors, **options).split == split


def test_the_chain_has_few_near_stages_and_this_pc_fills_a_gap():
    far = donor("far", range(24), ms=80)
    assert places(plan([*HALVES, far], "layers")) == [("a", 0, 12), ("b", 12, 24)]
    gap = [donor("a", range(10)), donor("b", range(13, 24))]
    assert places(plan([*gap, far], "layers")) == [("far", 0, 24)]
    assert places(plan([*gap, far], "layers", room=3)) == [("a", 0, 10), ("", 10, 13), ("b", 13, 24)]
    # Keeping layers here is worth it if it saves a hop.
    distant = [dataclasses.replace(machine, latency_s=0.03) for machine in HALVES]
    assert (
        len(places(plan(distant, room=12))) == 2
        and plan(distant, room=12).seconds < plan(distant).seconds - 0.01
    )


def test_donors_are_reshaped_only_for_a_clear_gain_and_get_room_to_grow():
    assert (
        plan(
            [dataclasses.replace(machine, ram=13 * LAYER) for machine in HALVES], "layers"
        ).partition.positions
        == 0
    )
    chosen = plan(
        [donor(key, half=0, room=room, ms=30) for key, room in (("a", 5), ("b", 16), ("c", 14))], "layers"
    )
    assert [key for key, _, _ in places(chosen)] == ["b", "c"] and chosen.partition.positions > 2048


@pytest.mark.parametrize(("room", "downloaded"), [(14, range(1)), (11, range(2, 5))])
def test_room_to_grow_is_no_reason_for_an_unwanted_download(room, downloaded):
    chosen = plan([donor(key, room=room) for key in "ab"], "layers", room=20, may_fetch=False)
    assert sum(stop - start for key, start, stop in places(chosen) if not key) in downloaded
    assert chosen.partition.positions > PACE.positions


def test_a_donor_with_two_stages_needs_the_room_for_both_caches():
    before = [("a", range(8)), ("b", range(8, 16)), ("a", range(16, 24))]
    outer = donor("a", [*range(8), *range(16, 24)], room=14)
    outer = dataclasses.replace(outer, cache_room=int(PACE.caches(256)[:12].sum()))
    chosen = plan([outer, donor("b", range(8, 16), room=14)], "layers", before=before)
    assert sum(stop - start for key, start, stop in places(chosen) if key == "a") <= 14


@pytest.fixture
def with_drafter(monkeypatch):
    """On PCs that take about 70 ms for a token."""
    monkeypatch.setattr(PACE, "guessing", Guessing(0.75, 0.006))
    return {"room": 30, "stored": True, "speed": 4e9}


@pytest.mark.parametrize(
    ("donors", "stages"),
    [
        ([donor("a", range(24), speed=4e9)], ["a", ""]),
        ([donor("a", range(12, 24), speed=4e9)], ["", "a"]),
        ([donor(key, room=24, speed=4e9) for key in "abc"], ["a", "b", "c", ""]),
        ([donor("a", range(24), speed=4e9, ms=100)], None),
        ([donor("a", range(24), speed=0.5e9)], None),
        # This one is too far away to help with experts.
        ([donor("a", range(24), speed=4e9, ms=3)], ["a", ""]),
        ([dataclasses.replace(donor("a", range(24), speed=4e9, ms=3), takes_guesses=False)], None),
    ],
)
def test_with_a_drafter_a_model_that_fits_here_uses_the_pcs_that_make_it_faster(with_drafter, donors, stages):
    chosen, alone = plan(donors, **with_drafter), plan(donors, use_peers=False, **with_drafter)
    assert alone.split == "local" and chosen.split == ("layers" if stages else "local")
    if stages:
        assert [key for key, _, _ in places(chosen)] == stages and chosen.seconds < alone.seconds / 1.2
        assert max(chosen.partition.trip.stages_s) < 1.4 * sum(chosen.partition.trip.stages_s) / len(stages)


def test_a_conversation_stays_where_its_caches_are():
    donors, before = [*HALVES, donor("c", range(24))], [("a", range(12)), ("b", range(12, 24))]
    assert (len(places(plan(donors, "layers"))), len(places(plan(donors, "layers", before=before)))) == (1, 2)
    assert places(plan(donors[1:], "layers", before=before)) == [("c", 0, 12), ("b", 12, 24)]


def test_what_cannot_run_says_why():
    with pytest.raises(ConsentError):
        plan(HALVES, use_peers=False)
    with pytest.raises(PotluckError, match=r"24 layers need 7\d\d MB .* have room for 3\d\d MB"):
        plan([donor("a", room=10)], "layers")


donors = st.builds(
    lambda first, count, half, **terms: donor("", range(first, first + count), half, **terms),
    first=st.integers(0, 20),
    count=st.integers(0, 24),
    half=st.sampled_from([None, None, 0, 1]),
    ms=st.sampled_from([0.2, 5, 30, 100]),
    room=st.sampled_from([0, 3, 12, 24]),
    speed=st.sampled_from([2e9, 20e9]),
)


@settings(max_examples=60)
@given(
    st.lists(donors, min_size=2, max_size=5), st.sampled_from([0, 6, 30]), st.sampled_from(["auto", "layers"])
)
def test_a_plan_fits_its_machines_and_a_peer_that_joins_makes_it_no_worse(machines, room, split):
    machines = [dataclasses.replace(machine, key=str(number)) for number, machine in enumerate(machines)]
    try:
        before = plan(machines[:-1], split, room, stored=True)
    except PotluckError:
        return
    after = plan(machines, split, room, stored=True)
    assert after.cost <= 1.08 * before.cost  # donors are not reshaped for less
    for stage in after.partition.stages if after.partition else ():
        reshaped = after.partition.positions or not stage.machine.key
        assert (
            len(stage.layers) * LAYER <= stage.machine.ram
            if reshaped
            else stage.machine.layers[stage.layers].all()
        )
    assert not after.partition or [n for stage in after.partition.stages for n in stage.layers] == list(
        range(24)
    )


def test_a_hop_takes_as_long_as_the_side_inputs_make_its_rows():
    wider, (near, far) = copy.copy(PACK), (donor(key) for key in "ab")
    others = SideInput("other streams", 3 * PACK.shape.width, range(25))
    wider.shape = dataclasses.replace(PACK.shape, side_inputs=(others,))
    extra_s = CostModel(wider, 256).hop_s(near, far) - PACE.hop_s(near, far)
    assert extra_s == pytest.approx(4 * others.width / near.bandwidth)


def plan_with_disk(donors, free, disk, **options):
    """The whole model is on this PC's disk, and `free` is the share of its experts that would fit the RAM."""
    free_ram = int(free * PACK.expert_bytes.sum())
    here = Machine("", 20e9, LAYERS < 0, LAYERS >= 0, EXPERTS < 0, free_ram)
    on_donors, every = np.any([EXPERTS < 0, *(machine.units for machine in donors)], axis=0), EXPERTS >= 0
    experts = ExpertAvailability(
        32, PACK.expert_bytes, every, every, on_donors, ~every, free_ram, lambda: disk
    )
    return choose(RunOptions(**options), Partitioner(PACE, here, donors, LAYERS >= 0, False), experts)


def test_the_disk_makes_up_for_ram_and_each_friend_makes_it_faster():
    friends = [donor("a", half=0), donor("b", half=1)]
    plans = [plan_with_disk(friends[:count], 0.2, Disk(500 * 10**6), use_peers=True) for count in range(3)]
    assert [(each.split, bool(each.from_disk)) for each in plans] == [
        ("local", True),
        ("experts", True),
        ("experts", False),
    ]
    assert plans[0].seconds > 2 * plans[1].seconds > 4 * plans[2].seconds


@pytest.mark.parametrize(("speed", "split"), [(3 * 10**9, "local"), (80 * 10**6, "layers")])
def test_a_far_donor_beats_only_a_slow_disk(speed, split):
    assert plan_with_disk([donor("a", range(24), ms=80)], 0.3, Disk(speed), use_peers=True).split == split


def test_the_disk_is_not_used_while_the_ram_is_enough_and_the_free_ram_bounds_the_cache():
    assert plan_with_disk([], 1, None).from_disk is None
    assert plan_with_disk([], 0.5, Disk(), ram=10**12).from_disk.ram == PACK.expert_bytes.sum() // 2
    with pytest.raises(PotluckError):
        plan_with_disk([], 0, Disk(), split="local")
