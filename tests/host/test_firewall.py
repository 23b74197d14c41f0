"""Reading Windows Firewall's rules, and donating from behind one. tests/slow has the real packet filter."""

import contextlib

import pytest

from app.cli.wording import remarks
from app.host.firewall import inbound_rules, judge, netsh_arguments
from app.net.mesh.link import CALL_BACK
from app.net.transport.channel import Channel
from app.net.transport.errors import LinkError
from tests.support.nodes import eventually

PROGRAM = r"C:\Users\김 & Co\AppData\Local\Programs\Potluck\potluck.exe"
ON = {"EnableFirewall": 1}


def rule(action, *fields, active="TRUE", direction="In", program=PROGRAM):
    facts = [f"Action={action}", f"Active={active}", f"Dir={direction}", *fields, f"App={program.lower()}"]
    return "|".join(["v2.10", *facts, "Name=Potluck", ""])


@pytest.mark.parametrize(
    ("rules", "switches", "state"),
    [
        ([], ON, "unasked"),
        ([], {}, ""),
        ([], ON | {"DefaultInboundAction": 0}, ""),
        ([rule("Allow")], ON, ""),
        ([rule("Allow", "Protocol=6", "Profile=Private", "Profile=Public")], ON, ""),
        ([rule("Allow", "Profile=Public")], ON, "unasked"),
        ([rule("Allow", "Protocol=17")], ON, "unasked"),
        ([rule("Allow", active="FALSE"), rule("Allow", direction="Out")], ON, "unasked"),
        ([rule("Allow", program=r"C:\other.exe"), "", "v2.10|="], ON, "unasked"),
        ([rule("Allow"), rule("Block", "Profile=Private")], ON, "blocked"),
        ([rule("Allow"), rule("Block", "Profile=Public")], ON, ""),
        ([rule("Allow")], ON | {"DoNotAllowExceptions": 1}, "blocked"),
        ([rule("Block")], {"EnableFirewall": 0}, ""),
    ],
)
def test_what_the_rules_mean_on_a_private_network(rules, switches, state):
    assert judge(inbound_rules(rules, PROGRAM), "Private", switches) == state


def test_mending_changes_only_the_rules_of_this_program():
    assert f'set rule name=all dir=in program="{PROGRAM}" new action=allow' in netsh_arguments(PROGRAM, True)
    assert f'add rule name=Potluck dir=in program="{PROGRAM}" action=allow' in netsh_arguments(PROGRAM, False)


@pytest.fixture
def firewalled(nodes, origin):
    """A donor that refuses every connection, and has called a chatter."""
    donor, chatter = nodes("donor", origin).serve(origin.root, ram=10**9), nodes("chatter")
    donor.network.mesh._listener.close()
    donor.meet(chatter)
    eventually(chatter.network.view.peers)
    return donor, chatter


def test_a_donor_that_cannot_be_dialled_dials_its_channels_and_says_why(firewalled, origin):
    donor, chatter = firewalled
    assert donor.status().firewall != "blocked"
    for _ in range(2):
        reply = chatter.chat(origin.root, split="experts", ram=0)
        assert (reply.logits_sha256, reply.peers_used) == (origin.chat("tiny").logits_sha256, 1)
    assert donor.status().firewall == "blocked" and "firewall" in " ".join(remarks(donor.status()))
    chatter.close()
    eventually(lambda: donor.status().firewall != "blocked")


def test_a_call_that_nobody_asked_for_is_closed(firewalled):
    donor, chatter = firewalled
    call = Channel.dial(chatter.address, donor.network.mesh.identity, "return")
    with contextlib.closing(call), pytest.raises(LinkError, match="closed the connection"):
        call.receive(1000, 20)


def test_only_the_peer_that_asked_is_served(firewalled, nodes):
    donor, chatter = firewalled
    stranger, calls = nodes("stranger"), []
    stranger.network.mesh.reverse_dialer.take = calls.append
    link = chatter.network.view.peers()[0].freshest_link
    for request in (b"", b"\0\0\0", stranger.address.port.to_bytes(2, "big") + b"\0"):
        link.tell(CALL_BACK, request)
    with contextlib.closing(eventually(lambda: calls)[0]), pytest.raises(LinkError, match="closed"):
        calls[0].receive(1000, 20)
    assert len(calls) == 1 and chatter.network.view.peers()[0].key == donor.key
