"""A PC on a release is a member of a newer PC's private swarm, and the other way round."""

import contextlib
import json

from app.control import commands
from tests.support.nodes import LiveNode, eventually
from tests.support.pairing import pair


def test_a_member_on_the_release_is_listed_and_gets_the_secret_that_it_missed(release, nodes, moe, tmp_path):
    founder, home = nodes("founder"), tmp_path / "old"
    pair(founder, removed := nodes("removed"))
    release.potluck_json(home, "join", founder.call(commands.MakeInvite()).invite)
    root = release.potluck_json(home, "add", moe)["root"]
    with release.serve(home, "--ram", "100MB", "--threads", 1):
        (old,) = eventually(
            lambda: [pc for pc in founder.status().pool.pcs if pc.old_release and pc.ram_used]
        )
        assert (old.ram, old.paired) == (10**8, False)
    eventually(lambda: len(founder.status().peers) == 1)

    founder.call(commands.RemoveMember(removed.key))
    with release.serve(home, "--ram", "100MB", "--threads", 1):
        eventually(lambda: [peer.key for peer in founder.status().peers] == [old.key])
        assert founder.chat(root, split="experts", ram=0).peers_used == 1


def test_a_swarm_that_the_release_founded_takes_paired_pcs_and_opens_after_the_upgrade(
    release, nodes, tmp_path
):
    first, second, home = nodes("first"), nodes("second"), tmp_path / "old"
    with release.serve(home, "--ram", 0):
        first.call(commands.Join(release.potluck_json(home, "invite")["invite"]))
        pair(first, second)
        eventually(lambda: len(second.status().peers) == 2)
        assert [pc.old_release for pc in second.status().pool.pcs if pc.founder] == [True]
        # Discovery is off and the port changes, so only the stored addresses lead back to the members.
        eventually(lambda: len(json.loads((home / "swarm.json").read_bytes())["members"]) == 2)
    with contextlib.closing(LiveNode(home)) as upgraded:
        eventually(lambda: [pc.founder for pc in upgraded.status().pool.pcs] == [True, False, False])
