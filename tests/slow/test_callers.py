"""Until the internet is turned on, only callers from this PC's own networks get as far as the handshake."""

import sys

import pytest

from app.control import commands
from tests.support.nodes import eventually
from tests.support.routers import Pc, World

PORT, DONATE, LAN = 41527, ("--ram", 0), ["--discover", "lan"]
# Sends the handshake's first message from one address to another, and prints whether an answer came.
CALL = """
import os, socket, sys
with socket.create_connection((sys.argv[2], 41527), 20, (sys.argv[1], 0) if sys.argv[1] else None) as call:
    try:
        call.sendall(b"\\0\\x20" + os.urandom(32))
        print(bool(call.recv(1)))
    except ConnectionError:
        print(False)
"""


def is_answered(host, target, source=""):
    return {"True\n": True, "False\n": False}[host.run(sys.executable, "-S", "-c", CALL, source, target)]


@pytest.fixture
def world():
    """The donor and the outsider have public addresses of both families. The backbone routes between them."""
    with World(dht_nodes=0) as made:
        made.donor, made.outsider = made.public(), made.public()
        for number, host in enumerate((made.donor, made.outsider)):
            made.switch.configure(f"address add 2a0f:{number}::1/64 dev {host.uplink[1]} nodad")
            host.configure(
                f"address add 2a0f:{number}::2/64 dev eth0 nodad", f"route add default via 2a0f:{number}::1"
            )
        yield made


def test_a_donor_with_default_settings_answers_its_own_networks_alone(world, tmp_path):
    donor, outsider, neighbour = world.donor, world.outsider, world.switch
    pc = Pc(world, donor, tmp_path / "donor", *DONATE, flags=LAN)
    assert pc.status().listening == f"0.0.0.0:{PORT}"
    assert is_answered(donor, "::1") and is_answered(donor, "127.0.0.1")
    assert is_answered(neighbour, donor.ip) and is_answered(neighbour, "2a0f::2")
    assert not is_answered(outsider, donor.ip) and not is_answered(outsider, "2a0f::2")
    assert outsider.ip in pc.profile.log_file.read_text()

    donor.configure("address add fe80::2/64 dev eth0 nodad")
    neighbour.configure(f"address add fe80::1/64 dev {donor.uplink[1]} nodad")
    assert is_answered(neighbour, f"fe80::2%{donor.uplink[1]}")

    # Another subnet of the house counts. Tailscale's range does so only while this PC is in it.
    for source in ("10.9.0.2", "100.70.0.2"):
        outsider.configure(f"address add {source}/32 dev eth0")
        neighbour.configure(f"route add {source} via {outsider.ip}")
    assert is_answered(outsider, donor.ip, "10.9.0.2") and not is_answered(outsider, donor.ip, "100.70.0.2")
    donor.configure("address add 100.80.0.2/32 dev eth0")
    eventually(lambda: is_answered(outsider, donor.ip, "100.70.0.2"))
    donor.configure("address del 100.80.0.2/32 dev eth0")
    eventually(lambda: not is_answered(outsider, donor.ip, "100.70.0.2"))

    pc.call(commands.Connect("lan", peers=[outsider.ip]))
    assert is_answered(outsider, donor.ip) and not is_answered(outsider, "2a0f::2")


def test_outsiders_are_answered_while_the_internet_is_on(world, tmp_path):
    servers = [*world.flags[2:], "--dht-bootstrap", world.stun[0]]
    pc = Pc(world, world.donor, tmp_path / "donor", *DONATE, flags=servers, POTLUCK_DISCOVER="")
    for audience, expected in (("network", False), ("open", True), ("network", False)):
        pc.call(commands.Configure({"audience": audience}))
        assert [is_answered(world.outsider, host) for host in (world.donor.ip, "2a0f::2")] == [expected] * 2


@pytest.mark.parametrize("names_its_address", [True, False])
def test_listening_on_a_public_address_by_name_lets_outsiders_in(world, tmp_path, names_its_address):
    listen = f"{world.donor.ip if names_its_address else '0.0.0.0'}:{PORT}"
    Pc(world, world.donor, tmp_path / "donor", *DONATE, "--listen", listen, flags=LAN)
    assert is_answered(world.outsider, world.donor.ip) == names_its_address
    advice = f"use --listen {world.donor.ip}:{PORT}"
    assert (advice in (world.folder / "donor.errors").read_text()) != names_its_address


def test_a_pc_with_ipv6_turned_off_donates_over_ipv4(world, tmp_path):
    world.donor.run("sh", "-c", "echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6")
    Pc(world, world.donor, tmp_path / "donor", *DONATE, flags=LAN)
    assert is_answered(world.switch, world.donor.ip)
