from app.jobs import Job
from app.messages.net import LinkCode
from app.swarm.peers.protocol import Announcement, Holding, encode
from app.swarm.peers.search import DISCOVERY_S
from app.swarm.peers.topics import ModelSize
from app.swarm.peers.wantlist import Wantlist
from tests.support.clock import FakeClock
from tests.support.nodes import eventually

FIRST, SECOND = "ab" * 32, "cd" * 32


def announce(node, **chunks):
    roots = {"first": FIRST, "second": SECOND}
    holdings = tuple(Holding(roots[name], "pack", 1, 1, chunks=bits) for name, bits in chunks.items())
    node.network.mesh.announce(encode(Announcement(holdings)))


def test_a_model_is_watched_apart_from_the_others(nodes):
    holder = nodes("holder")
    view = nodes("watcher", holder).network.view
    first, second = view.watch_holders(FIRST), view.watch_holders(SECOND)
    assert first.take() and second.take()

    announce(holder, first=b"\1", second=b"\1")
    eventually(lambda: first.pending and second.pending)
    assert first.take() and second.take()

    announce(holder, first=b"\1", second=b"\3")
    eventually(second.take)
    ((peer, holding),) = view.holders(SECOND)
    assert holding.chunks == b"\3" and not first.pending

    view.ban(peer, LinkCode.WRONG_RESULT())
    eventually(lambda: first.pending and second.pending)
    assert view.holders(FIRST) == [] and view.peer(peer.key) is None


def test_a_wanted_model_is_looked_for_during_half_an_hour():
    wantlist = Wantlist(clock := FakeClock())
    assert wantlist.add(FIRST, ModelSize()) and not wantlist.add(FIRST, ModelSize())
    clock.advance(1000)
    assert wantlist.add(SECOND, ModelSize(chunks=4))
    assert list(wantlist.sizes({})) == [SECOND, FIRST]
    clock.advance(1000)
    assert list(wantlist.sizes({})) == [SECOND] and wantlist.add(FIRST, ModelSize())


def test_only_a_node_that_has_just_begun_looking_waits_for_a_model(nodes):
    network = nodes("pc", clock=(clock := FakeClock())).network
    network.discovery.note_beginning()
    began, looks = clock.monotonic(), []

    def never_found():
        looks.append(clock.monotonic() - began)
        clock.advance(DISCOVERY_S * 0.75)

    assert not network.search.wait_for(never_found, Job())
    assert looks == [0, DISCOVERY_S * 0.75, DISCOVERY_S * 1.5]
    assert not network.search.wait_for(never_found, Job()) and len(looks) == 4
