"""PCs of different releases work together on every model, and with every message, that both have."""

import hashlib

import msgspec
import pytest

from app.engine import operation_sets
from app.engine.formats import FORMATS
from app.engine.kernels.buffers import Activations
from app.engine.kernels.operations import Activation
from app.engine.operation_sets import OperationSet, sets_needed
from app.errors import PotluckError
from app.messages.net import NetCode
from app.swarm.peers.capabilities import Capability
from tests.support.nodes import eventually


def gate_digest(kernels):
    values, gates = Activations(1, 32), Activations(1, 32)
    values.values[:], gates.values[:] = 3, 0.5
    kernels.gate(Activation.SIGMOID, values, 1, gates)
    return hashlib.sha256(values.values.tobytes() + gates.values.tobytes()).hexdigest()[:32]


FOUR_BITS = OperationSet(gate_digest, includes_format=lambda form: form.bits == 4)


@pytest.fixture
def upgrade(monkeypatch):
    """Adds a set to the table, for the nodes that start from then on."""
    return lambda entry=FOUR_BITS: monkeypatch.setitem(operation_sets.OPERATION_SETS, "four-bits", entry)


def test_the_formats_of_release_0_1_need_no_set():
    names = "f32", "q8", "q6", "q5", "q4", "ternary", "tq", "mxfp4", "q4_0", "q4_k", "q5_k", "q6_k"
    assert sets_needed("granitemoe", [FORMATS[name] for name in names]) == set()


def test_the_sets_follow_from_the_family_and_the_formats(upgrade):
    upgrade(OperationSet(gate_digest, ("llama",), FOUR_BITS.includes_format))
    assert sets_needed("granitemoe", [FORMATS["q8"], FORMATS["f32"]]) == set()
    assert sets_needed("granitemoe", [FORMATS["q8"], FORMATS["q4_k"]]) == {"four-bits"}
    assert sets_needed("llama", [FORMATS["q8"]]) == {"four-bits"}


@pytest.mark.parametrize(
    ("its_set", "code"),
    [
        (None, NetCode.PEER_LACKS_OPERATIONS),
        (OperationSet(lambda kernels: "wrong"), NetCode.OPERATIONS_DIFFER),
    ],
)
def test_a_peer_without_a_set_is_passed_over_for_that_model_alone(nodes, moe, upgrade, its_set, code):
    if its_set:
        upgrade(its_set)
    old = nodes("old")
    usual, novel = (old.add(moe, precision, precision).root for precision in ("q8", "q4"))
    expected = {root: old.chat(root).logits_sha256 for root in (usual, novel)}
    old.serve(ram=10**9)
    upgrade()
    chatter = nodes("chatter", old)

    reply = chatter.chat(usual, split="experts", ram=0)
    assert (reply.logits_sha256, reply.peers_used, chatter.status().problems) == (expected[usual], 1, [])

    chatter.add(moe, "q4", "q4")
    with pytest.raises(PotluckError, match=r"four-bits.*[Uu]pdate") as raised:
        chatter.chat(novel, split="experts", ram=0)
    (problem,) = chatter.status().problems
    assert dict(problem.arguments)["problem"].code is code and "install" not in str(raised.value)
    assert chatter.network.view.holders(novel) == [] and len(chatter.network.view.holders(usual)) == 1

    new = nodes("new")
    new.add(moe, "q4", "q4")
    chatter.meet(new.serve(ram=10**9))
    eventually(lambda: not old.status().replies)
    calls = old.status().calls_served
    reply = chatter.chat(novel, split="experts", ram=0)
    assert (reply.logits_sha256, reply.peers_used) == (expected[novel], 1)
    assert old.status().calls_served == calls


def test_a_new_set_leaves_the_known_answer_alone(nodes, upgrade):
    before = nodes("old").network.mesh.identity.build
    upgrade()
    after = nodes("new").network.mesh.identity.build
    assert after.operation_sets.keys() - before.operation_sets.keys() == {"four-bits"}
    assert msgspec.structs.replace(after, operation_sets=before.operation_sets) == before


@pytest.mark.parametrize(
    ("ours", "theirs", "shared"),
    [
        (tuple(Capability), None, {"experts", "layers"}),  # release 0.1
        (tuple(Capability), ("layers", "telepathy"), {"layers"}),
        (("experts",), tuple(Capability), {"experts"}),
    ],
)
def test_a_capability_is_used_only_if_both_sides_have_it(nodes, origin, ours, theirs, shared):
    origin.network.mesh.identity.capabilities = theirs
    chatter = nodes("chatter")
    chatter.network.mesh.identity.capabilities = ours
    chatter.meet(origin.serve(ram=10**9))
    (peer,) = eventually(chatter.network.view.peers)
    assert chatter.network.view.shared_capabilities(peer) == shared
    for split in ("experts", "layers"):
        if split in shared:
            assert chatter.chat(origin.root, 2, split=split, use_peers=True, ram=0).peers_used == 1
        else:
            ((_, holding),) = chatter.network.view.holders(origin.root)
            assert holding.chunks and not (holding.running if split == "experts" else holding.ram)
