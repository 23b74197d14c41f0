"""A PC on a release and one on the current code work together, whichever of them donates."""

import contextlib
from types import SimpleNamespace

import pytest

from app.engine.operation_sets import OPERATION_SETS, OperationSet
from app.swarm.plan.cost_model import Stage
from app.swarm.plan.partition import Partitioner
from tests.support.families import RELEASED_CASES
from tests.support.gpu import VULKAN, needs_vulkan, remember_admitted
from tests.support.layer_split import TOKENS, PackedFamily, Swarm, count_rows
from tests.support.nodes import EXPERT_BYTES, EXPERTS, eventually
from tests.support.processes import Serving
from tests.support.releases import CURRENT

GREEDY = "--prompt", "Hello there, what shall I bring?", "--max-tokens", 12, "--temperature", 0
DENSE = ("llama", "bitnet", "qwen3")
SPLITS = [
    (case, split)
    for case, (family, *_) in RELEASED_CASES.items()
    for split in ("experts", "layers")
    if split == "layers" or family not in DENSE
]


def result(reply):
    return reply["tokens"], reply["logits_sha256"]


@pytest.fixture(scope="module", params=["the release donates", "the release chats"])
def pair(request, release, families, tmp_path_factory):
    """A donor that has every family, and a chatter that gets all it has from that donor."""
    donor, chatter = (release, CURRENT) if request.param == "the release donates" else (CURRENT, release)
    donor_home, chatter_home = tmp_path_factory.mktemp("donor"), tmp_path_factory.mktemp("chatter")
    # Without a private swarm, a reply ends if the host's router first shows in its ARP table meanwhile.
    chatter.potluck_json(chatter_home, "join", donor.potluck_json(donor_home, "invite")["invite"])
    with contextlib.ExitStack() as stack:
        node = stack.enter_context(donor.serve(donor_home, "--ram", "100MB", "--threads", 1))
        roots = {
            case: donor.potluck_json(donor_home, "add", families[case])["root"] for case in RELEASED_CASES
        }
        stack.enter_context(chatter.serve(chatter_home, "--ram", 0, "--disk", 0, "--peer", node.address))
        yield SimpleNamespace(
            roots=roots,
            donor=lambda *words: donor.potluck_json(donor_home, *words),
            chatter=lambda *words: chatter.potluck_json(chatter_home, *words),
            calls=0,
            expected={},
        )


@pytest.mark.parametrize(("case", "split"), SPLITS)
def test_a_donor_of_the_other_version_computes_the_same_logits(pair, case, split):
    words = "chat", pair.roots[case], *GREEDY, "--threads", 1
    if case not in pair.expected:
        pair.expected[case] = result(pair.donor(*words, "--split", "local"))
    reply = pair.chatter(*words, "--split", split, "--ram", 0)
    assert result(reply) == pair.expected[case] and len(reply["tokens"]) == 12
    assert (reply["split"], reply["peers_used"], reply["failovers"]) == (split, 1, 0)
    before, pair.calls = pair.calls, pair.donor("status")["calls_served"]
    assert pair.calls - before >= 12


@needs_vulkan
def test_a_release_chats_on_a_graphics_card(release, moe, tmp_path):
    root = CURRENT.potluck_json(home := tmp_path / "donor", "add", moe)["root"]
    words = "chat", root, *GREEDY, "--threads", 1
    expected = result(CURRENT.potluck_json(home, *words))
    remember_admitted(home)
    with Serving(home, "--ram", "1MB", "--gpu-memory", "10MB", **VULKAN, POTLUCK_GPU="force") as donor:
        for split in ("experts", "layers"):
            options = "--peer", donor.address, "--split", split, "--ram", 0
            assert result(release.potluck_json(tmp_path / "chatter", *words, *options)) == expected
        assert donor.status()["gpu"]["used"] >= EXPERTS * EXPERT_BYTES


@pytest.mark.parametrize("split", ["experts", "layers"])
@pytest.mark.parametrize("chats", ["release", "current"])
def test_donors_of_both_versions_pass_each_others_checks(release, moe, tmp_path, stack, chats, split):
    chatter, peers = release if chats == "release" else CURRENT, []
    for version in (release, CURRENT):
        root = version.potluck_json(tmp_path / version.name, "add", moe)["root"]
        donor = version.serve(tmp_path / version.name, "--ram", "10MB", "--threads", 1)
        peers += ["--peer", stack.enter_context(donor).address]
    stack.enter_context(chatter.serve(tmp_path / "chatter", "--ram", 0, "--disk", 0, *peers))
    eventually(lambda: len(chatter.potluck_json(tmp_path / "chatter", "status")["peers"]) == 2)

    words = "chat", root, *GREEDY, "--threads", 1
    reply = chatter.potluck_json(
        tmp_path / "chatter", *words, "--split", split, "--ram", 0, POTLUCK_VERIFY=100
    )
    assert result(reply) == result(CURRENT.potluck_json(tmp_path / CURRENT.name, *words, "--split", "local"))
    assert reply["checks"] > 0 and reply["checked"] == "spot-checked"
    assert chatter.potluck_json(tmp_path / "chatter", "status")["blocked"] == {}
    for version in (release, CURRENT):
        assert version.potluck_json(tmp_path / version.name, "status")["calls_served"] > 0


@pytest.mark.parametrize("first", ["release", "current"])
def test_a_chain_with_a_stage_of_the_release_works_without_guesses_and_changes_chats(
    release, nodes, tmp_path, stack, monkeypatch, first
):
    swarm = Swarm(nodes, PackedFamily(tmp_path, "linear"))
    (current,) = swarm.start(8)
    words = "--ram", 7 * swarm.layer_bytes, "--threads", 1, "--model", swarm.root, "--peer", current.address
    old = stack.enter_context(release.serve(tmp_path / "release", *words, "--peer", swarm.origin.address))

    def halves(partitioner, span):
        able = [donor for donor in partitioner.donors if donor.ram]
        able.sort(key=lambda donor: donor.key == current.key, reverse=first == "current")
        return (
            partitioner.partition([Stage(able[0], span[:6]), Stage(able[1], span[6:])], 512)
            if able[1:]
            else None
        )

    monkeypatch.setattr(Partitioner, "best", halves)
    chatter = nodes("chatter", swarm.origin, old, current)
    reply = swarm.chat(chatter, draft=swarm.root)
    assert (reply.logits_sha256, reply.peers_used, reply.failovers, reply.drafted) == (
        swarm.expected,
        2,
        0,
        0,
    )

    # The release keeps one conversation, so it alone reads the first again.
    swarm.chat(chatter, "Hi", 1)
    rows = count_rows([current])
    assert swarm.chat(chatter).logits_sha256 == swarm.expected and rows[current] <= TOKENS + 1


@pytest.mark.parametrize("invites", ["release", "current"])
def test_both_versions_share_a_model_in_a_private_swarm(release, moe, tmp_path, stack, invites):
    host, guest = (release, CURRENT) if invites == "release" else (CURRENT, release)
    half = "--ram", EXPERTS // 2 * EXPERT_BYTES, "--threads", 1
    host.potluck_json(tmp_path / "host", "add", moe)
    guest.potluck_json(tmp_path / "guest", "join", host.potluck_json(tmp_path / "host", "invite")["invite"])
    address = stack.enter_context(host.serve(tmp_path / "host", *half)).address
    # The guest knows the model by the name that the host signed, and takes the half that is left.
    stack.enter_context(guest.serve(tmp_path / "guest", *half, "--model", "tiny", "--peer", address))
    status = guest.potluck_json(tmp_path / "guest", "status")
    assert (status["swarm"], status["shares"][0]["uncovered_experts"]) == ("private", 0)
    assert status["shares"][0]["experts"] == EXPERTS // 2


def test_a_release_ignores_the_sets_and_capabilities_of_a_later_one(
    release, nodes, moe, tmp_path, stack, monkeypatch
):
    monkeypatch.setitem(OPERATION_SETS, "later", OperationSet(lambda kernels: "digest", ("later-family",)))
    root = release.potluck_json(tmp_path / "release", "add", moe)["root"]
    donor = stack.enter_context(release.serve(tmp_path / "release", "--ram", "10MB", "--threads", 1))
    later = nodes("later")
    later.network.mesh.identity.capabilities += ("later-messages",)
    later.meet(donor)
    assert later.chat(root, split="experts", ram=0).peers_used == 1
    (peer,) = later.network.view.peers()
    assert (peer.hello.capabilities, peer.hello.build.operation_sets) == (None, {})
    assert [peer["key"] for peer in release.potluck_json(tmp_path / "release", "status")["peers"]] == [
        later.key
    ]
