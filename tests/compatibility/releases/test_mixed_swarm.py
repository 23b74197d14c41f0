"""A private swarm whose PCs are partly on a release, and partly on the current code."""

import re
from types import SimpleNamespace

import pytest
from gguf import GGMLQuantizationType as Kind

from app.control import commands
from app.errors import PotluckError
from tests.support.families import make_family
from tests.support.nodes import eventually
from tests.support.quantized_ggufs import write_quantized_llama
from tests.support.releases import CURRENT

GREEDY = "--prompt", "Hello there", "--max-tokens", 12, "--temperature", 0, "--threads", 1


@pytest.fixture
def swarm(release, nodes, tmp_path, stack):
    """The founder is on the current code, and has invited a PC on the release."""
    founder, home = nodes("founder"), tmp_path / "old"
    release.potluck_json(home, "join", invite := founder.call(commands.MakeInvite()).invite)
    old = stack.enter_context(release.serve(home, "--ram", "100MB", "--threads", 1))
    (member,) = eventually(lambda: [pc for pc in founder.status().pool.pcs if pc.old_release and pc.online])
    return SimpleNamespace(founder=founder, old=old, old_key=member.key, invite=invite)


@pytest.mark.parametrize("split", ["experts", "layers"])
def test_members_of_either_version_chat_on_each_other(release, swarm, moe, tmp_path, stack, split):
    root = swarm.founder.add(moe).root
    expected = CURRENT.potluck_json(swarm.founder.home, "chat", root, *GREEDY, "--split", "local")
    swarm.founder.serve(ram=10**8)
    eventually(lambda: swarm.founder.network.view.holders(root))
    words = "chat", root, *GREEDY, "--split", split, "--ram", 0

    CURRENT.potluck_json(tmp_path / "new", "join", swarm.invite)
    on_old = CURRENT.potluck_json(
        tmp_path / "new", *words, "--peer", swarm.old.address, "--only", swarm.old_key
    )
    assert release.potluck_json(swarm.old.home, "status")["calls_served"] >= 12
    calls = swarm.founder.status().calls_served
    on_new = release.potluck_json(swarm.old.home, *words)
    eventually(lambda: swarm.founder.status().calls_served >= calls + 12)
    for reply in (on_old, on_new):
        assert (reply["logits_sha256"], reply["split"]) == (expected["logits_sha256"], split)
    assert release.potluck_json(swarm.old.home, "status")["swarm"] == "private"


@pytest.mark.parametrize("novelty", ["family", "format"])
def test_the_older_pc_is_named_as_the_one_to_update(swarm, tmp_path, novelty):
    if novelty == "family":
        source = make_family(tmp_path / "novel", "gemma3")
    else:
        source = write_quantized_llama(tmp_path / "novel.gguf", Kind.IQ2_XS)
    (old,) = swarm.founder.network.view.peers()
    root = swarm.founder.add(source).root
    with pytest.raises(PotluckError, match=rf"{re.escape(str(old))}: .* Ask its owner to update Potluck"):
        swarm.founder.chat(root, split="layers", ram=0)
    assert len(swarm.founder.chat(root, split="local").tokens) == 12
