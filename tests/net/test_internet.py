"""The guards and bounds of internet mode, on loopback. tests/slow/test_internet.py has the real thing."""

import contextlib
import os
import queue
import select
import socket
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from nacl.signing import SigningKey

from app.control import commands
from app.net.discovery import peer_manager
from app.net.discovery.address_book import MAX_CANDIDATES, AddressBook
from app.net.discovery.dht import MAX_ITEM_BYTES, Dht, DhtAnswer, DhtEndpoint, PeersFound
from app.net.discovery.dht_records import DhtRecords, SwarmKeys
from app.net.mesh import signal_messages
from app.net.mesh.invite import Invite
from app.net.transport.address import Address, is_public
from app.net.transport.channel import Channel
from app.net.transport.errors import LinkError, ProtocolError
from app.net.transport.handshake import Identity, Purpose
from app.schema import reachability
from app.schema.requests import Discovery
from app.swarm.masks import to_bitmap
from app.swarm.peers.protocol import Announcement, Holding, encode
from app.swarm.peers.topics import DONORS, ModelSize, interests
from tests.support import dht_nodes
from tests.support.in_process import failure, potluck
from tests.support.nodes import eventually
from tests.support.processes import environment, free_port

ROOT, FAR, TICKET = "ab" * 32, Address("45.1.0.2", 41527), bytes(16)


@pytest.mark.parametrize(
    "host",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1"),
        *("224.0.0.251", "255.255.255.255", "::1", "::", "fe80::1", "fd00::1", "ff0e::1", "::ffff:10.0.0.1"),
        *(
            "64:ff9b::a00:1",
            "2002:a00:1::",
            "2a0f::1%eth0",
            "localhost",
            "example.com",
            "0x7f.1",
            "2130706433",
        ),
    ],
)
def test_what_a_stranger_may_not_name(host):
    assert is_public(FAR.host) and is_public("2a0f::1") and not is_public(host)
    for contact in (
        [ROOT, [host, 80]],
        [ROOT, FAR, [[host, 80]]],
        [ROOT, FAR, [], False, "cone", [host, 80]],
    ):
        with pytest.raises(ProtocolError, match="not public"):
            signal_messages.read_contact(encode(contact))


@pytest.fixture
def deaf(stack):
    """An address of the test's own at which no STUN or DHT server answers."""
    udp = stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
    udp.bind(("127.0.0.1", 0))
    return str(Address(*udp.getsockname()))


@pytest.fixture
def online(nodes, deaf):
    def start(name, relay_limit=0):
        node = nodes(name)
        node.network.discovery.apply(Discovery("internet", (deaf,), (deaf,), relay_limit))
        return node

    return start


@pytest.fixture(autouse=True)
def no_mdns(monkeypatch):
    monkeypatch.setattr("app.net.discovery.mdns.Mdns._run", lambda self: None)


@pytest.fixture
def loopback_is_the_internet(monkeypatch):
    monkeypatch.setattr(signal_messages, "is_public", lambda host: host == "127.0.0.1")


class Stranger:
    """Links to a node, and says whatever the test likes."""

    def __init__(self, stack, node, links=True):
        self._stack, self._node = stack, node
        self.identity = Identity(SigningKey.generate(), "stranger", node.network.mesh.identity.build)
        if links:
            self.link = self.dial(Purpose.LINK)
            self.link.send(b"C" + encode(signal_messages.Contact(self.identity.key)))
            self.link.send(b"A" + encode(Announcement()))
            eventually(lambda: node.network.mesh.peer(self.identity.key))

    def dial(self, purpose):
        channel = Channel.dial(self._node.address, self.identity, purpose)
        return self._stack.enter_context(contextlib.closing(channel))

    def ask_for_relay(self):
        channel = self.dial(Purpose.TICKETED)
        channel.send(encode(signal_messages.TicketHeader("relay", TICKET)))
        return channel


@pytest.fixture
def trap(stack):
    return lambda: stack.enter_context(socket.create_server(("127.0.0.1", 0)))


def sprung(*traps):
    return len(select.select(traps, [], [], 0)[0])


@pytest.mark.parametrize("kind", ["call me", "punch", "contact", "test me"])
def test_a_peer_cannot_make_a_node_dial_its_own_network(online, stack, trap, kind):
    node, server = online("node"), trap()
    stranger, place = Stranger(stack, node), server.getsockname()
    key = stranger.identity.key
    note = {
        "call me": [4, key, node.key, [1, TICKET, "lane", [place]]],
        "punch": [4, key, node.key, [2, TICKET, place, False]],
        "contact": [5, [[ROOT, place, [place]]]],
        "test me": [6, TICKET, place[1]],
    }[kind]
    stranger.link.send(b"N" + encode(note))
    if kind == "test me":
        time.sleep(0.3)
    else:
        eventually(lambda: not node.network.view.peers())
    assert not sprung(server)


def test_a_flood_of_contacts_brings_only_a_few_dials(online, stack, trap, loopback_is_the_internet):
    stranger, traps = (
        Stranger(stack, online("node")),
        [trap() for _ in range(3 * signal_messages.MAX_CONTACTS)],
    )
    contacts = [
        signal_messages.Contact(f"{n:064x}", at := Address(*t.getsockname()), (at,))
        for n, t in enumerate(traps)
    ]
    started = time.monotonic()
    for first in range(0, len(contacts), signal_messages.MAX_CONTACTS):
        stranger.link.send(
            b"N"
            + encode(
                signal_messages.Neighbours(tuple(contacts[first : first + signal_messages.MAX_CONTACTS]))
            )
        )
    eventually(lambda: sprung(*traps) >= peer_manager.MAX_ATTEMPTS)
    time.sleep(0.8)
    # A trap holds an attempt for the 5 s of a handshake.
    assert sprung(*traps) <= peer_manager.MAX_ATTEMPTS * (1 + (time.monotonic() - started) // 5)


def test_a_flood_of_requests_brings_only_a_few_dials(online, stack, trap, loopback_is_the_internet):
    node, traps = online("node"), [trap() for _ in range(60)]
    stranger, started = Stranger(stack, node), time.monotonic()
    for server in traps:
        request = signal_messages.CallMe(os.urandom(16), Purpose.REQUESTS, (Address(*server.getsockname()),))
        stranger.link.send(b"N" + encode(signal_messages.Signal(stranger.identity.key, node.key, request)))
    stranger.link.send(b"Nthe end")
    eventually(lambda: not node.network.view.peers())
    eventually(lambda: sprung(*traps) >= 20)
    assert sprung(*traps) <= 20 + 3 * (time.monotonic() - started)


def test_the_address_book_is_bounded():
    book = AddressBook()
    book.note(FAR, 0).tried_at = 1
    for port in range(1, 2 * MAX_CANDIDATES):
        book.note(Address("45.2.0.2", port), port)
    assert len(book.all(0)) == MAX_CANDIDATES and book.all(0)[0].listing == FAR


def test_a_relay_joins_two_neighbours_within_its_limit_and_cannot_read_them(online, stack, monkeypatch):
    node, passed = online("relay", relay_limit=100_000), bytearray()
    caller, callee = Stranger(stack, node), Stranger(stack, node)
    ends = caller.ask_for_relay(), callee.ask_for_relay()
    assert [end.receive(0, 10) for end in ends] == [b"", b""]
    monkeypatch.setattr(
        socket.socket,
        "sendall",
        lambda self, data, send=socket.socket.sendall: (passed.extend(data), send(self, data)),
    )
    far = queue.SimpleQueue()
    threading.Thread(target=lambda: far.put(ends[1].tunnel(callee.identity, None))).start()
    near, far = ends[0].tunnel(caller.identity, Purpose.REQUESTS), far.get(timeout=10)
    assert (near.peer.key, far.peer.key) == (callee.identity.key, caller.identity.key)
    started = time.monotonic()
    near.send(message := b"a secret. " * 5000)
    assert far.receive(len(message), 10) == message and time.monotonic() - started > 0.4
    assert len(passed) > len(message) and b"secret" not in passed
    node.network.discovery.internet.set_relay_limit(0)
    with pytest.raises(LinkError, match="closed"):
        far.receive(1, 10)


@pytest.mark.parametrize(("relay_limit", "links"), [(0, True), (100_000, False)])
def test_only_a_volunteer_relays_and_only_for_its_neighbours(online, stack, relay_limit, links):
    node = online("node", relay_limit)
    for end in [Stranger(stack, node, links).ask_for_relay() for _ in range(2)]:
        with pytest.raises(LinkError, match="closed"):
            end.receive(0, 10)


def test_a_contact_goes_through_a_real_dht_and_only_its_swarm_can_read_it(stack):
    seed = Address("127.0.0.1", free_port())
    running = dht_nodes.start([str(seed)])
    dht = stack.enter_context(contextlib.closing(Dht([seed], b"not a state", lambda: None)))
    dht.move_to(DhtEndpoint(("127.0.0.1",), 0, answers=True))
    eventually(lambda: dht.joined_at)
    keys, listings, contacts = SwarmKeys(b"sixteen bytes..."), [], []
    records = DhtRecords(dht, keys, lambda *listing: listings.append(listing), contacts.append)
    dht.answers.on(DhtAnswer, records.hear)
    v6 = Address("2a0f:1111:2222:3333:4444:5555:6666:7777", 65535)
    fullest = signal_messages.Contact(
        ROOT, v6, (v6, v6), True, "symmetric", v6, 65535, True, (signal_messages.Helper(ROOT, v6),) * 3
    )
    assert len(keys.seal(fullest)) <= MAX_ITEM_BYTES
    records.publish(fullest)
    eventually(lambda: records.ask_for_contact(v6) or time.sleep(0.1) or contacts)
    assert contacts[0] == fullest
    for others in (SwarmKeys(None), SwarmKeys(b"another secret..")):
        assert others.topic(ROOT) != keys.topic(ROOT) and others.salt(v6) != keys.salt(v6)
        with pytest.raises(ProtocolError, match="does not decrypt"):
            others.unseal(keys.seal(fullest))

    # The DHT lists this machine under its loopback address, which is never dialled.
    heard = []
    dht.answers.on(PeersFound, lambda found: heard.extend(found.addresses))
    records.offer(FAR, {"members": True})
    eventually(lambda: records.look_for({"members": 0.1}) or heard)
    assert (heard[0], listings) == (("127.0.0.1", FAR.port), [])
    assert running[0].is_dht_running()


def holding(*experts):
    return {ROOT: Holding(ROOT, "pack", 1, 1, chunks=b"\1", share=to_bitmap(np.isin(np.arange(48), experts)))}


def test_a_node_offers_the_parts_that_it_holds_and_wants_those_that_its_neighbours_lack():
    size = {ROOT: ModelSize(chunks=1, experts=48, experts_per_layer=16)}
    rest = [number for number in range(48) if number % 16 != 5]
    offer = interests(holding(5, 21, 37), size, [])
    assert offer.headlines + offer.details == (DONORS, ROOT, f"{ROOT} experts 5", f"{ROOT} chunks 0")
    neighbours = [(str(key), holding(*rest)) for key in range(8)]
    assert interests({}, size, neighbours).wanted == (ROOT, f"{ROOT} experts 5")
    found = interests({}, size, [*neighbours, ("a", holding(5, 21, 37)), ("b", holding(5, 21, 37))])
    assert (found.wanted, found.needed) == ((), {*"012345ab"})


def test_the_internet_can_be_turned_on_and_off_while_a_node_runs(online, deaf, stack, monkeypatch):
    def threads():
        return sorted(t.name for t in threading.enumerate() if t.name in ("internet", "dht", "netcheck"))

    monkeypatch.setattr("app.net.nat.stun._WAITS_S", (0.05,))
    eventually(lambda: not threads())
    node = online("node")
    for _ in range(2):
        for _ in range(2):
            node.network.discovery.apply(Discovery("internet", (deaf,), (deaf,)))
        eventually(lambda: node.network.discovery.reachability().obstacles == ["local_only", "no_stun"])
        assert threads() == ["dht", "internet", "netcheck"]
        Stranger(stack, node)
        node.network.discovery.apply(Discovery("lan"))
        eventually(lambda: not threads())
        assert node.network.discovery.reachability().state == "off" and node.network.view.peers()


def test_an_invites_outside_address_is_not_dialled_while_the_internet_is_off(nodes, trap, monkeypatch):
    monkeypatch.setattr("app.net.mesh.membership.is_far", lambda host: True)
    node, server = nodes("node"), trap()
    node.call(commands.Join(Invite(bytes(16), ROOT, ROOT, (Address(*server.getsockname()),)).link()))
    assert node.status().problems == [] and not sprung(server)


def test_a_node_off_the_internet_loads_none_of_its_libraries(tmp_path):
    program = (
        "import sys; from tests.support.nodes import LiveNode; import app.cli.main, pathlib;"
        "LiveNode(pathlib.Path(sys.argv[1])).serve().close();"
        "print({'libtorrent', 'miniupnpc', 'aioice', 'numpy'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, tmp_path], env=environment(tmp_path), capture_output=True
    )
    assert done.stdout.strip() == b"{'numpy'}", done.stderr


def test_the_doctor_on_a_pc_that_keeps_to_itself(tmp_path):
    text = " ".join(potluck(tmp_path, "doctor").stdout.split())
    assert str(reachability.STATES["off"]) in text and "--discover internet" in text
    assert "not an address" in failure(tmp_path, "doctor", "--stun", "http://a")
