"""Private swarms, and identities."""

import contextlib
import shutil
import socket

import pytest

from app.control import commands
from app.errors import PotluckError
from app.net.mesh.invite import Invite
from app.net.transport.address import Address
from tests.support.in_process import failure, potluck_json
from tests.support.nodes import Tap, eventually
from tests.support.processes import Serving


def linked(node):
    return {peer.key for peer in node.network.view.peers()}


def test_an_invite_is_all_that_a_friend_needs(origin, tmp_path):
    origin.serve(ram=10**9)
    link = potluck_json(origin.home, "invite")["invite"]
    assert len(link) < 140
    assert "not a whole invite" in failure(tmp_path / "friend", "join", link[:-3])
    potluck_json(tmp_path / "friend", "join", f'"{link[:50]}\n{link[50:].upper()}".')
    reply = potluck_json(
        tmp_path / "friend",
        "chat",
        "tiny",
        "--split",
        "experts",
        "--prompt",
        "Hello there",
        "--raw",
        "--max-tokens",
        12,
        "--temperature",
        0,
    )
    assert (reply["logits_sha256"], reply["peers_used"]) == (origin.chat("tiny").logits_sha256, 1)
    assert potluck_json(tmp_path / "friend", "status")["swarm"] == "private"
    potluck_json(tmp_path / "friend", "leave")
    assert potluck_json(tmp_path / "friend", "status", "--peer", origin.address)["peers"] == []


@pytest.mark.parametrize("has_a_swarm_of_its_own", [False, True])
def test_an_outsider_gets_not_one_byte(nodes, origin, has_a_swarm_of_its_own):
    early = nodes("early", origin)
    eventually(lambda: linked(early))
    origin.call(commands.MakeInvite())
    eventually(lambda: not linked(early))
    outsider, tap = nodes("outsider"), Tap(origin.address)
    if has_a_swarm_of_its_own:
        outsider.call(commands.MakeInvite())
    outsider.meet(tap)
    origin.meet(outsider)
    assert outsider.call(commands.ListModels()).network == []
    assert "another swarm" in str(outsider.status().problems[0])
    assert {len(stream) for stream in tap.captured} == {0, 50 if has_a_swarm_of_its_own else 34}
    assert origin.status().peers == []


def test_recorded_traffic_cannot_be_replayed(nodes, origin):
    member, tap = nodes("member"), Tap(origin.serve(ram=10**9).address)
    invite = Invite.parse(origin.call(commands.MakeInvite()).invite)
    member.call(
        commands.Join(
            Invite(invite.secret, invite.founder, invite.publisher, (Address.parse(tap.address),)).link()
        )
    )
    member.chat(origin.root, split="experts")
    member.close()
    eventually(lambda: not origin.status().replies)  # calls that were answered in C are counted at the end
    before = origin.status()
    for recording in [bytes(stream) for stream in tap.captured if stream[:2] == b"\0\x30"]:
        with socket.create_connection(origin.address) as replay, contextlib.suppress(ConnectionError):
            replay.sendall(recording)
            answer = replay.makefile("rb").read()
            # At most one record: the greeting, under a key that the recorder lacks.
            assert len(answer) in (0, 2 + int.from_bytes(answer[:2]))
    after = origin.status()
    assert (after.calls_served, after.bytes_served) == (before.calls_served, before.bytes_served) != (0, 0)


def test_replacing_the_invite_keeps_the_members_and_shuts_out_the_blocked(nodes, origin):
    old, stays, blocked = origin.call(commands.MakeInvite()).invite, nodes("stays"), nodes("blocked")
    for member in (stays, blocked):
        member.call(commands.Join(old))
    blocked.meet(stays)
    eventually(lambda: linked(stays) == {origin.key, blocked.key} and len(linked(origin)) == 2)
    origin.call(commands.Block(blocked.key))
    new = origin.call(commands.MakeInvite(replace=True)).invite
    eventually(lambda: linked(stays) == {origin.key} and not linked(blocked))
    with pytest.raises(PotluckError, match="Only the PC that founded"):
        stays.call(commands.MakeInvite(replace=True))
    stays.network.mesh.send_secret(bytes(16))
    assert Invite.parse(stays.call(commands.MakeInvite()).invite).secret == Invite.parse(new).secret
    late = nodes("late")
    late.call(commands.Join(old))
    assert late.status().peers == []
    late.call(commands.Join(new))
    assert [peer.key for peer in late.status().peers] == [origin.key]


def test_a_members_address_is_pinned_to_its_key(nodes, origin):
    link, member, impostor = origin.call(commands.MakeInvite()).invite, nodes("member"), nodes("impostor")
    impostor.node.network.membership.join(Invite(Invite.parse(link).secret, impostor.key[:32], "", ()))
    member.call(commands.Join(link))
    eventually(lambda: linked(member))
    origin.close()
    impostor.network.mesh.listen(origin.address)
    eventually(lambda: "another key" in "".join(map(str, member.status().problems)))
    assert not linked(member)


@pytest.mark.parametrize("through_a_third", [False, True])
def test_of_two_pcs_with_one_identity_one_takes_a_new_one(nodes, tmp_path, through_a_third):
    first = nodes("first")
    shared = first.key
    (tmp_path / "clone").mkdir()
    shutil.copy(first.home / "identity.key", tmp_path / "clone")
    clone = nodes("clone", *([] if through_a_third else [first]))
    third = nodes("third", *([first, clone] if through_a_third else []))
    eventually(lambda: first.key != clone.key)
    assert shared in (first.key, clone.key)
    eventually(
        lambda: linked(third) == {first.key, clone.key} if through_a_third else linked(clone) == {first.key}
    )
    keys = first.key, clone.key
    first.close()
    clone.close()
    assert (nodes("first").key, nodes("clone").key) == keys


def test_a_pc_is_never_its_own_peer(origin):
    origin.meet(origin.serve(ram=10**9))
    assert "is this PC itself" in str(origin.status().problems[0])
    with pytest.raises(PotluckError, match="Nobody runs 24"):
        origin.chat("tiny", split="experts", ram=0)


def test_an_announcement_expires_when_its_donor_falls_silent(nodes, origin, monkeypatch):
    monkeypatch.setattr("app.net.mesh.link.SILENCE_S", 1)
    watcher = nodes("watcher", origin)
    (peer,) = eventually(watcher.network.view.peers)
    origin.network.mesh._listener.close()
    assert watcher.network.view.holders(origin.root)
    eventually(lambda: not watcher.network.view.holders(origin.root))
    assert peer.key == origin.key


def test_a_wrong_clock_does_not_matter(nodes, origin, tmp_path):
    link, chatter = origin.call(commands.MakeInvite()).invite, nodes("chatter")
    potluck_json(tmp_path / "donor", "join", link)
    with Serving(tmp_path / "donor", "--model", "tiny", fault="clock") as donor:
        chatter.call(commands.Join(link))
        chatter.meet(donor)
        assert chatter.chat(origin.root, split="experts").logits_sha256 == origin.chat("tiny").logits_sha256
