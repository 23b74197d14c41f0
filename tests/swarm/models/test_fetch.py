"""Chunks between peers, and the donated disk."""

import contextlib
import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.cli.progress import describe_progress
from app.control import client, commands
from app.errors import PotluckError
from app.jobs import Progress
from app.messages.store import StoreCode
from app.store import blobs
from app.store.quota import footprint
from app.swarm.donor.donated_models import REOPEN_S
from app.swarm.models.fetch_policy import GRACE_S, OVERDUE_S, ChunkQueue
from app.swarm.peers.protocol import GetChunk, GetManifest
from app.throttle import Throttle
from tests.support.clock import FakeClock
from tests.support.nodes import eventually, flip_a_bit, folder_bytes

PIECES, PIECE = 60, 20_000
OVERHEAD = 100_000  # folders, the record and the manifest


@pytest.fixture
def root(origin, tmp_path):
    (tmp_path / "files").mkdir()
    for number in range(PIECES):
        (tmp_path / f"files/{number}").write_bytes(os.urandom(PIECE))
    return origin.call(commands.Publish(str(tmp_path / "files"))).root


def held(node, root):
    return set(node.store.manifest(root).digests) & node.store.inventory()


def get_as_time_passes(node, root, clock, once):
    """The clock stands still until `once` holds, and then leaps on until the fetch has ended."""
    with ThreadPoolExecutor(1) as pool:
        fetching = pool.submit(node.call, commands.Get(root))
        try:
            eventually(once)
        finally:
            eventually(lambda: fetching.done() or clock.advance(GRACE_S + OVERDUE_S))
        return fetching.result()


def test_a_model_outlives_its_origin_although_a_donor_lies(nodes, origin, root, tmp_path):
    donors = []
    for name in "abc":
        donors.append(nodes(name, origin, *donors).serve(root, ram=0, disk=OVERHEAD + 41 * footprint(PIECE)))
    parts = [held(donor, root) for donor in donors]
    assert all(len(part) < 0.7 * PIECES for part in parts)
    assert all(len(one | other) == PIECES for one in parts for other in parts if one is not other)
    origin.close()
    donors[0].corrupt(GetChunk, lambda count, data: flip_a_bit(data))
    newcomer = nodes("newcomer", *donors)
    newcomer.call(commands.Get(root, str(tmp_path / "out")))
    assert all(
        path.read_bytes() == (tmp_path / "out" / path.name).read_bytes()
        for path in (tmp_path / "files").iterdir()
    )
    assert all(donor.status().bytes_served for donor in donors)
    newcomer.close()
    assert list(nodes("newcomer").status().blocked) == [donors[0].key]


def test_donors_that_start_together_still_spread_the_chunks(nodes, origin, root):
    donors = []
    for name in "abc":
        donors.append(nodes(name, origin, *donors))
    starts = [
        threading.Thread(
            target=d.serve, args=(root,), kwargs={"ram": 0, "disk": OVERHEAD + 22 * footprint(PIECE)}
        )
        for d in donors
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, starts))
    assert eventually(lambda: len(set().union(*(held(donor, root) for donor in donors))) == PIECES)


@pytest.mark.parametrize("kind", [GetChunk, GetManifest])
@pytest.mark.parametrize(
    "fault", [flip_a_bit, lambda data: data[:-1], lambda data: b"", lambda data: bytes(30 << 20)]
)
def test_wrong_short_and_endless_bytes_are_never_stored(nodes, origin, root, kind, fault):
    origin.corrupt(kind, lambda count, data: fault(data))
    victim = nodes("victim", origin, clock=(clock := FakeClock()))
    with pytest.raises(PotluckError, match=r"no peer|No peer"):
        get_as_time_passes(victim, root, clock, once=lambda: victim.network.bans.entries)
    assert victim.store.inventory() <= {root}
    assert list(victim.status().blocked) == [origin.key]


def test_a_source_that_stalls_does_not_hold_up_the_others(nodes, origin, root):
    stalled, release = nodes("stalled", origin).serve(root, ram=0), threading.Event()
    stalled.corrupt(GetChunk, lambda count, data: release.wait(60) and data)
    newcomer = nodes("newcomer", origin, stalled, clock=(clock := FakeClock()))
    get_as_time_passes(newcomer, root, clock, once=lambda: len(newcomer.store.inventory()) > PIECES // 2)
    assert len(held(newcomer, root)) == PIECES and stalled.status().bytes_served > 0
    release.set()


def test_the_nearest_peer_is_asked_first(nodes, origin, tmp_path):
    (tmp_path / "one").mkdir()
    (tmp_path / "one/chunk").write_bytes(b"data")
    root = origin.call(commands.Publish(str(tmp_path / "one"))).root
    near = nodes("near", origin).serve(root, ram=0)
    newcomer = nodes("newcomer", origin, near)
    for peer in eventually(
        lambda: len(newcomer.network.view.holders(root)) == 2 and newcomer.network.view.peers()
    ):
        peer.links[0].latency_s = 0 if peer.key == near.key else 100
    newcomer.call(commands.Get(root))
    assert near.status().bytes_served == 4


def test_a_fetch_reports_progress_can_be_cancelled_and_resumes(nodes, origin, root):
    origin.call(commands.Configure({"upload_limit": "1MB"}))
    newcomer, reports = nodes("newcomer", origin), []
    with contextlib.closing(client.Request(newcomer.profile, commands.Get(root))) as request:

        def hear(event):
            reports.append(event)
            if isinstance(event, Progress) and event.done > 10 * PIECE:
                request.cancel()

        with pytest.raises(PotluckError, match="Stopped"):
            request.wait(hear)
    assert "of 1.2 MB" in describe_progress(reports[-1]) and "/s, 0:0" in describe_progress(reports[-1])
    have, reports = len(held(newcomer, root)), []
    origin.call(commands.Configure({"upload_limit": 0}))
    assert 10 < have < PIECES and not newcomer.call(commands.ListModels()).models[0].complete
    newcomer.call(commands.Get(root), reports.append)
    assert reports[-1].done == reports[-1].total == (PIECES - have) * PIECE


def test_a_throttle_spaces_transfers_out():
    clock = FakeClock()
    throttle, started = Throttle(1000, clock), clock.monotonic()
    for _ in range(50):
        throttle.spend(200, clock.advance)
    assert clock.monotonic() - started == pytest.approx(10, abs=0.06)


def test_the_quota_holds_at_every_moment_and_spares_the_owners_models(nodes, origin, root, moe, monkeypatch):
    donor, quota, peaks = nodes("donor", origin), 500_000, []
    own = donor.add(moe)
    before, take = folder_bytes(donor.store.folder), donor.store.donated.take
    # Usage peaks just before a finished draft is moved into place.
    monkeypatch.setattr(
        donor.store.donated, "take", lambda *a: (peaks.append(folder_bytes(donor.store.folder)), take(*a))
    )
    donor.serve(root, own.root, ram=0, disk=quota)
    assert 0.7 * quota < max(peaks) - before <= quota

    donor.call(commands.Configure({"disk": 200_000}))
    eventually(lambda: 50_000 < folder_bytes(donor.store.folder) - before <= 200_000)
    donor.call(commands.Configure({"contribute": False, "disk": 0}))
    assert folder_bytes(donor.store.donated.folder) == 0
    assert [(model.name, model.complete) for model in donor.call(commands.ListModels()).models] == [
        ("tiny", True)
    ]


def test_a_restarted_donor_fetches_nothing_again_and_needs_no_network(nodes, origin):
    donor = nodes("donor", origin).serve(origin.root, ram=200_000, disk=300_000)
    share, chunks = donor.share(origin.root), donor.store.inventory()
    donor.close()
    origin.close()
    donor = nodes("donor").serve(origin.root, ram=200_000, disk=300_000)
    assert (donor.share(origin.root), donor.store.inventory()) == (share, chunks)


def test_what_the_owner_uses_is_no_longer_evicted(nodes, origin):
    donor = nodes("donor", origin).serve(origin.root, ram=0)
    assert donor.chat(origin.root).weight_bytes_fetched == 0
    donor.call(commands.Configure({"contribute": False, "disk": 0}))
    assert donor.call(commands.ListModels()).models[0].complete


def test_a_quota_that_is_too_small_is_named(nodes, origin):
    assert "donated disk is full" in str(
        nodes("donor", origin).serve(origin.root, disk=100).status().problems[0]
    )


def test_a_full_drive_is_not_blamed_on_the_quota_and_the_model_is_tried_again(nodes, origin, monkeypatch):
    donor = nodes("donor", origin, clock=(clock := FakeClock()))
    with monkeypatch.context() as changed:
        usage = shutil.disk_usage(donor.home)._replace(free=0)
        changed.setattr(blobs.shutil, "disk_usage", lambda folder: usage)
        assert [p.code for p in donor.serve(origin.root, disk=10**9).status().problems] == [
            StoreCode.DISK_FULL
        ]
    clock.advance(REOPEN_S)
    donor.node.donor_service.reconciler.interrupt()
    eventually(lambda: donor.share(origin.root) and not donor.status().problems)


def test_only_one_process_donates_from_a_store(nodes, origin):
    (home := origin.home.with_name("second")).mkdir()
    (home / "settings.json").write_text(f'{{"store": "{origin.store.folder.as_posix()}"}}')
    with pytest.raises(PotluckError, match="Another Potluck is donating"):
        nodes("second").serve()


@pytest.mark.skipif(sys.platform == "win32", reason="counts blocks")
def test_the_quota_counts_whole_blocks(nodes, origin, tmp_path):
    (tmp_path / "crumbs").mkdir()
    for number in range(400):
        (tmp_path / f"crumbs/{number}").write_bytes(os.urandom(300))
    donor = nodes("donor", origin)

    def blocks():
        return sum(path.stat().st_blocks * 512 for path in donor.store.folder.rglob("*"))

    before = blocks()
    donor.serve(origin.call(commands.Publish(str(tmp_path / "crumbs"))).root, disk=500_000)
    assert 400_000 < blocks() - before <= 500_000


def test_looking_at_the_settings_evicts_nothing(nodes, origin):
    donor = nodes("donor", origin)
    donor.call(commands.Configure({"disk": 0}))
    chunks = donor.serve(origin.root, ram=0, disk=10**9).store.inventory()
    donor.close()
    (donor := nodes("donor")).call(commands.Configure())
    assert donor.store.inventory() == chunks != set()


def test_slow_sources_do_not_fetch_each_others_chunks(nodes, origin, root, monkeypatch):
    sources, clock = [origin, *(nodes(name, origin).serve(root, ram=0) for name in "ab")], FakeClock()
    for source in sources:  # so that every request is overdue by the time that it is answered
        source.corrupt(GetChunk, lambda count, data: clock.advance(OVERDUE_S + 0.1) or data)
    newcomer, asked, take = nodes("newcomer", *sources, clock=clock), [], ChunkQueue.take
    monkeypatch.setattr(ChunkQueue, "take", lambda *facts: (asked.append(i) or i for i in take(*facts)))
    eventually(lambda: len(newcomer.network.view.holders(root)) == len(sources))
    newcomer.call(commands.Get(root))
    # Only once everything has been asked for may an idle source repeat what another is late with.
    early = asked[: PIECES - len(sources)]
    assert len(set(early)) == len(early) and len(set(asked)) == PIECES
