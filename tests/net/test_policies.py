"""The policies that go by the clock, on a clock that the test moves."""

import contextlib
import itertools
import socket
from types import SimpleNamespace

import pytest

from app.messages.net import LinkCode
from app.net.discovery.address_book import AddressBook
from app.net.discovery.dht import PutEnded
from app.net.discovery.dht_records import RENEW_S, DhtRecords, SwarmKeys
from app.net.discovery.peer_manager import PeerManager
from app.net.mesh.signal_messages import Contact
from app.net.nat.dialer import Dialer
from app.net.nat.signaling import Signaling
from app.net.transport.address import Address
from app.net.transport.rate_limit import RateLimit
from tests.support.clock import FakeClock
from tests.support.nodes import eventually

FAR, TAG = Address("45.1.0.2", 41527), b"abcd"
SEALED_BY_0_1 = (
    "ccf2e451ff2830ccbaae76cd6c4cba161b5876180a1bffeeee8bc601d004aade35df0698e5788de7efc7eee81de65de94b15"
    "7c07d9bc84f71cd1d8d560645e0601f7a411a4674d7f293faed880515961af0d82db19b6e8d45c453ab1230793832964fff4"
    "2ed8f6db87ce542c3a73ac9fd3a928934350bf42599b39bbd454750de4649c5765bbae0df1b2b0ba6a9e6b4671a82d0ad7"
)


def test_a_rate_limit_allows_its_burst_and_then_its_rate():
    limit = RateLimit(2, 5, clock := FakeClock())

    def allowed():
        return sum(limit.take() for _ in range(100))

    assert allowed() == 5
    clock.advance(1.5)
    assert allowed() == 3
    clock.advance(3600)
    assert allowed() == 5


@pytest.mark.parametrize(("failures", "shortest_s", "longest_s"), [(1, 0.5, 1), (4, 4, 8), (1000, 150, 300)])
def test_the_wait_doubles_with_each_failure_up_to_a_bound(failures, shortest_s, longest_s):
    candidate = AddressBook().note(FAR, 0)
    candidate.failures, candidate.failed_at = failures, 0
    assert not candidate.is_due(shortest_s - 0.01, 300) and candidate.is_due(longest_s, 300)


def test_an_address_that_nobody_mentions_is_forgotten():
    book = AddressBook()
    book.note(FAR, 0)
    assert (len(book.all(3599)), len(book.all(3601))) == (1, 0)


@pytest.fixture
def attempt(nodes):
    """Has a peer manager look once at one address. Returns whether it dialled, and the manager."""
    clock, book, mesh = FakeClock(), AddressBook(), nodes("node").network.mesh
    signaling, dialled = Signaling(mesh, None, lambda ticket: None), []
    manager = PeerManager(signaling, Dialer(signaling, clock), book, dialled.append, lambda: None, clock)

    def run(address, after_s=0):
        clock.advance(after_s)
        dialled.clear()
        candidate = book.note(address, clock.monotonic(), [TAG])
        manager.advance({TAG}, (), 300)
        eventually(lambda: candidate.tried_at is None)
        return bool(dialled), manager

    return run


def test_a_peer_that_cannot_be_dialled_is_tried_ever_more_rarely(attempt):
    with contextlib.closing(socket.socket()) as refusing:
        refusing.bind(("127.0.0.1", 0))
        address = Address(*refusing.getsockname())
        tries = [attempt(address, after_s)[0] for after_s in (0, 0.4, 0.7, 0.9, 1.2)]
    assert tries == [True, False, True, False, True]


def test_a_peer_of_another_version_is_named_and_left_alone_for_ten_minutes(attempt, nodes):
    other = nodes("other")
    build = other.network.mesh.identity.build
    other.network.mesh.identity.build = type(build)(2, "", "", "", "")
    has_dialled, manager = attempt(other.address)
    (problem,) = manager.problems()
    assert has_dialled and dict(problem.arguments)["problem"].code is LinkCode.NEWER_ARITHMETIC
    assert [attempt(other.address, after_s)[0] for after_s in (599, 2)] == [False, True]


def test_a_topic_is_announced_again_ever_more_rarely():
    clock, times = FakeClock(), []
    dht = SimpleNamespace(joined_at=1.0, announce=lambda key, port: times.append(clock.time()))
    records = DhtRecords(dht, SwarmKeys(None), print, print, clock)
    for _ in range(2200):
        records.offer(FAR, {"members": True})
        clock.advance(1)
    assert [later - earlier for earlier, later in itertools.pairwise(times)] == [
        4,
        32,
        256,
        RENEW_S,
        RENEW_S,
    ]


def test_a_contact_is_left_under_a_former_listing_for_ten_minutes():
    clock, keys, stored, moved = FakeClock(), SwarmKeys(None), {}, Address("45.9.0.2", 41527)

    def put(key, salt, data):
        stored[salt] = keys.unseal(data)
        records.hear(PutEnded(salt, True))

    records = DhtRecords(SimpleNamespace(has_joined=True, put=put), keys, print, print, clock)
    for after_s, listing, port in ((0, FAR, 1), (1, moved, 2), (598, moved, 3), (2, moved, 4)):
        clock.advance(after_s)
        records.publish(Contact("ab" * 32, listing, port=port))
    assert stored == {
        keys.salt(FAR): Contact("ab" * 32, FAR, port=3),
        keys.salt(moved): Contact("ab" * 32, moved, port=4),
    }


@pytest.mark.parametrize(
    ("listed", "is_ended"), [(FAR, False), (None, False), (Address(FAR.host, 5000), True)]
)
def test_a_silent_peers_contact_is_reread_and_its_link_ended_only_if_it_has_moved(listed, is_ended):
    clock, book, reread, ended = FakeClock(), AddressBook(), [], []
    told = Contact("ab" * 32, FAR, punch_address=FAR)
    peer = SimpleNamespace(key=told.key, contact=told, is_far=True, hang_up=lambda: ended.append(True))
    mesh = SimpleNamespace(identity=SimpleNamespace(secret=b"private"), peers=lambda: [peer])
    signaling = SimpleNamespace(mesh=mesh, contact=Contact("cd" * 32))
    manager = PeerManager(signaling, None, book, reread.append, lambda: None, clock)
    book.note_contact(Contact(told.key, FAR, punch_address=listed), clock.monotonic(), is_listed=True)
    for peer.is_stalled in (False, True):
        assert not reread and not ended
        for _ in range(600):
            manager.advance((), (), 300)
            clock.advance(1)
    assert (reread, bool(ended)) == ([FAR] * 100, is_ended)


def test_a_lost_peer_is_tried_again_though_no_topic_lists_it(monkeypatch):
    clock, book, tried, told = FakeClock(), AddressBook(), [], Contact("ab" * 32, FAR, punch_address=FAR)
    peers = [SimpleNamespace(key=told.key, contact=told, is_far=True, is_stalled=False)]
    mesh = SimpleNamespace(identity=SimpleNamespace(secret=b"private"), peers=lambda: peers)
    manager = PeerManager(
        SimpleNamespace(mesh=mesh, contact=Contact("cd" * 32)), None, book, id, print, clock
    )
    monkeypatch.setattr(manager, "_start", lambda candidate: tried.append(candidate.listing))
    for after_s in (0, 299, 2):
        clock.advance(after_s)
        manager.advance((), (), 300)
        peers.clear()
    assert tried == [FAR]


def test_the_dht_keys_are_those_of_release_0_1():
    keys = SwarmKeys(b"sixteen bytes...")
    assert (keys.salt(FAR).hex(), keys.tag("members").hex()) == (
        "33b7054f760ccd16a69319828f6ee26f",
        "325f45e7",
    )
    assert keys.unseal(bytes.fromhex(SEALED_BY_0_1)) == Contact("ab" * 32, FAR, punch_address=FAR)
