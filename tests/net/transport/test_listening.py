"""On which addresses a node listens, and whose calls it takes. tests/slow/test_callers.py has real routes."""

import contextlib
import errno
import socket
from types import SimpleNamespace

import ifaddr
import psutil
import pytest

from app.net.mesh.caller_filter import CallerFilter
from app.net.mesh.targets import Targets
from app.net.transport.address import Address, is_far, local_networks
from app.net.transport.listener import Listener
from tests.support.clock import FakeClock
from tests.support.nodes import eventually

HOME = ["192.168.1.20/24", "2a0f:1:2:3::20/64"]
TAILSCALE = ["100.101.102.103/32", "fd7a:115c:a1e0::1/128"]


@pytest.fixture
def adapters(monkeypatch):
    def attach(*addresses):
        parts = [text.split("/") for text in addresses]
        ips = [ifaddr.IP((ip, 0, 0) if ":" in ip else ip, int(prefix), "eth") for ip, prefix in parts]
        monkeypatch.setattr(ifaddr, "get_adapters", lambda: [ifaddr.Adapter("eth", "eth", ips)])

    return attach


@pytest.mark.parametrize(
    ("own", "accepted", "dropped"),
    [
        ([], ["127.0.0.1", "::1", "169.254.3.4", "fe80::1%2"], ["45.1.0.2", "2a0f::1", "::2"]),
        (HOME, ["192.168.1.9", "192.168.7.9", "10.8.0.2", "172.17.0.2", "fd00::9"], ["172.32.0.1"]),
        (HOME, ["2a0f:1:2:3:aaaa::9"], ["2a0f:1:2:4::9", "2002:c0a8:109::1", "64:ff9b::c0a8:109", "2001::9"]),
        (HOME, [], ["100.64.0.9", "203.0.113.9", "2001:db8::9"]),
        (HOME + TAILSCALE, ["100.64.0.9", "fd7a:115c:a1e0::9"], ["100.128.0.9"]),
        (["2a0f:1:2:3::20/128"], ["2a0f:1:2:3::9"], ["2a0f:1:2:4::9"]),  # from DHCPv6
        (["45.1.0.2/24", "26.1.2.3/8"], ["45.1.0.9", "26.9.9.9"], ["45.1.1.9"]),  # a campus, and a VPN
    ],
)
def test_which_callers_are_on_this_pcs_own_networks(adapters, own, accepted, dropped):
    adapters(*own)
    assert list(filter(CallerFilter().accepts, accepted + dropped)) == accepted
    assert not any(map(is_far, accepted))


def test_the_own_networks_follow_the_adapters(adapters):
    callers = CallerFilter(clock := FakeClock())
    for own, is_accepted in ((HOME, False), (HOME + TAILSCALE, True), (HOME, False)):
        adapters(*own)
        clock.advance(2)
        assert callers.accepts("100.64.0.9") == is_accepted


def test_a_self_assigned_address_is_offered_last_and_only_while_connected(monkeypatch):
    hosts = {"Bluetooth": "169.254.1.1", "Ethernet": "169.254.2.2", "Wi-Fi": "192.168.1.20"}
    found = [ifaddr.Adapter("{guid}", "A card", [ifaddr.IP(ip, 16, name)]) for name, ip in hosts.items()]
    states = {name: SimpleNamespace(isup=name != "Bluetooth") for name in hosts}
    monkeypatch.setattr(ifaddr, "get_adapters", lambda: found)
    monkeypatch.setattr(psutil, "net_if_stats", lambda: states)
    assert [str(network.ip) for network in local_networks()] == ["192.168.1.20", "169.254.2.2"]


def test_a_self_assigned_address_is_dialled_last(nodes, stack):
    targets, dialled = Targets(nodes("pc").network.mesh), []
    stack.callback(targets.close)
    targets._link = lambda target, address: dialled.append(address.host)  # so that no packet is sent
    targets.seek("a PC on 0.1", [Address("169.254.1.1", 1), Address("192.168.1.20", 1)])
    eventually(lambda: len(dialled) >= 2)
    assert dialled[:2] == ["192.168.1.20", "169.254.1.1"]


@pytest.fixture
def listen(stack):
    """Returns a listener that answers `hi`, and the hosts that it was asked about."""

    def start(host, port=0, accepts=True):
        def serve(connection):
            with connection:
                connection.sendall(b"hi")

        asked = []
        listener = Listener(Address(host, port), serve, lambda host: asked.append(host) or accepts)
        stack.enter_context(contextlib.closing(listener)).start()
        return listener, asked

    return start


def answer(host, listener):
    with socket.create_connection((host, listener.address.port), 20) as connection:
        return connection.recv(2)


@pytest.mark.parametrize("wildcard", ["0.0.0.0", "::"])
@pytest.mark.parametrize(("accepts", "expected"), [(True, b"hi"), (False, b"")])
def test_both_families_are_heard_and_judged_by_their_plain_address(listen, wildcard, accepts, expected):
    listener, asked = listen(wildcard, accepts=accepts)
    assert [answer(host, listener) for host in ("127.0.0.1", "::1")] == [expected] * 2
    assert asked == ["127.0.0.1", "::1"]


def test_a_named_address_is_the_only_one(listen):
    with pytest.raises(ConnectionRefusedError):
        answer("::1", listen("127.0.0.1")[0])


@pytest.mark.parametrize("number", [errno.EAFNOSUPPORT, errno.EADDRINUSE])
def test_ipv4_works_where_ipv6_cannot_be_had(listen, monkeypatch, number):
    def create_server(address, *, family, create=socket.create_server, **options):
        if family == socket.AF_INET6:
            raise OSError(number, "no IPv6")
        return create(address, family=family, **options)

    monkeypatch.setattr(socket, "create_server", create_server)
    listener, _ = listen("0.0.0.0")
    assert answer("127.0.0.1", listener) == b"hi" and not listener.has_ipv6


def test_a_donor_is_reached_over_ipv6(nodes, origin):
    donor = nodes("donor", origin, listen=":0").serve(origin.root, ram=10**9)
    chatter = nodes("chatter", f"[::1]:{donor.address.port}")
    reply = chatter.chat(origin.root, split="experts", ram=0)
    assert (reply.logits_sha256, reply.peers_used) == (origin.chat("tiny").logits_sha256, 1)
    assert eventually(chatter.network.view.peers)[0].addresses == [("::1", donor.address.port)]
