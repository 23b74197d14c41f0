"""What the asker and the members both do for a request: agree on parts, pack them, and get the manifest."""

import contextlib
import itertools
import logging
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np
from msgspec.structs import replace

from app.config.live_settings import LiveSettings
from app.engine.kernels.operations import lower_thread_priority
from app.engine.pack import PACK_FILE, Pack
from app.errors import CancelledError, PotluckError, explain
from app.host.awake import Awake
from app.jobs import Job
from app.messages.common import NO_MESSAGE
from app.messages.message import Message
from app.messages.together import TogetherCode
from app.store.blobs import DiskFullError
from app.store.hub.errors import RefusedError
from app.store.manifest import Manifest, digest_of
from app.store.quota import QuotaError
from app.store.store import StoreGoneError
from app.swarm.donor.service import DonorService
from app.swarm.events import StatusChanged
from app.swarm.masks import Mask, from_bitmap, to_bitmap, union
from app.swarm.members.roster import Roster
from app.swarm.models.registry import ModelRegistry
from app.swarm.models.sources import Put
from app.swarm.together.assignment import Assignment, assign
from app.swarm.together.conversation import Conversation
from app.swarm.together.ledger import Entry, Ledger
from app.swarm.together.packing import Files, HubPacker, Journal
from app.swarm.together.protocol import MAX_DETAIL_CHARACTERS, Ended, Hindrance, Report

BATCH_BYTES = 192 << 20  # of the pack, claimed at a time; a member that joins late gets what is unclaimed
RETRY_S = 60.0  # after the hub or the disk has failed
_STEP_S = 1.0
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NodeParts:
    registry: ModelRegistry
    donor: DonorService
    roster: Roster
    settings: LiveSettings
    awake: Awake
    ledger: Ledger


class Participant:
    """Has a thread that talks and decides, and another while it packs. Others read fields replaced whole."""

    def __init__(self, node: NodeParts, entry: Entry) -> None:
        self.node, self.entry, self.request = node, entry, entry.request
        self._registry, self._network = node.registry, node.registry.network
        self.key = self._network.mesh.identity.key
        self.talk = Conversation(
            self._network.view, self.request, Report(self.key, "off"), entry.pcs.values()
        )
        self.journal = Journal(self._registry, self.request)
        self._packer = HubPacker(self._registry, self.request, self.journal)
        self.sizes = np.array([part.bytes for part in self.request.parts], np.int64)
        self.held = self._claimed = self.announced = np.zeros(len(self.sizes), np.bool_)
        self.manifest: Manifest | None = None
        self.assignment: Assignment | None = None
        self.absent: list[str] = []  # PCs that are gone, and without which the model cannot run
        self.failure = NO_MESSAGE  # why the request has failed
        self._hindrance: Hindrance = ""
        self._detail, self._retry_at, self._packed_bytes, self._started = "", 0.0, 0, False
        self._job, self._pack_job = Job(), Job()
        self._packing: threading.Thread | None = None
        self._wanted_end: Ended | None = None
        self._thread = threading.Thread(target=self._run, name="together", daemon=True)

    def start(self) -> None:
        self.talk.own = self._report()
        self._thread.start()

    def stop(self) -> None:
        """For the node's end. The request goes on at its next start."""
        self._job.cancel()
        self.talk.changed.set()
        self._thread.join()

    def end(self, how: Ended, failure: Message = NO_MESSAGE) -> None:
        """Any thread may call it. Another than the participant's own waits until it has tidied up."""
        if not self._wanted_end:
            self._wanted_end, self.failure = how, failure
        if threading.current_thread() is not self._thread:
            self.stop()

    def hashes(self) -> bytes:
        if self.manifest:
            return self.manifest.data
        held = map(self.journal.files, np.flatnonzero(self.held).tolist())
        return Manifest.of(
            "pack", self.request.texts | {p: c for files in held for p, c in files.items()}
        ).data

    def _offer(self) -> Report:
        """This PC's standing, and what it gives."""
        raise NotImplementedError

    def _adopt(self, manifest: Manifest) -> bool:
        """Makes it one of this PC's models. False if that must be tried again later."""
        raise NotImplementedError

    def _storing(self, disk: int, job: Job) -> contextlib.AbstractContextManager[Put]:
        raise NotImplementedError

    def _environment(self) -> Mapping[str, str]:
        raise NotImplementedError

    def _after_step(self) -> None:
        raise NotImplementedError

    def _tidy(self, how: Ended) -> None:
        raise NotImplementedError

    def _may_pack(self) -> bool:
        return True

    def _without_access(self) -> Hindrance:
        return "access"

    def _report(self) -> Report:
        return replace(
            self._offer(),
            hindrance=self._hindrance,
            detail=self._detail,
            held=to_bitmap(self.held),
            claimed=to_bitmap(self._claimed & ~self.held),
            packed_bytes=max(0, self._packed_bytes - int(self.sizes[self._claimed & self.held].sum())),
            started=self._started,
            root=self.manifest.root if self.manifest else None,
        )

    def _run(self) -> None:
        lower_thread_priority()
        while not (self._job.cancelled or self._wanted_end):
            began = time.thread_time()
            self.talk.changed.clear()
            try:
                self._step()
            except CancelledError:
                break
            except Exception as error:
                self._note_trouble(error)
            with contextlib.suppress(CancelledError):  # however often members speak, this takes little CPU
                self._job.sleep(min(0.02 + 4 * (time.thread_time() - began), _STEP_S))
            self.talk.changed.wait(0 if self._wanted_end or self._job.cancelled else _STEP_S)
        self._stop_packing()
        self._packer.close()
        if how := self._wanted_end:
            self._conclude(how)
        self.talk.close()

    def _conclude(self, how: Ended) -> None:
        self.entry.ended = how
        self.talk.own = Report(self.key, how, detail=str(self.failure)[:MAX_DETAIL_CHARACTERS])
        self.node.ledger.save(self.entry)
        self.journal.discard()
        try:
            self._tidy(how)
        except (PotluckError, OSError) as error:
            log.warning("%s", explain(error))
        self._registry.sources.in_joint_download.discard(self.entry.root or "")
        self.talk.sync(Job())
        self._network.events.publish(StatusChanged())

    def _step(self) -> None:
        talk = self.talk
        if self._packing and not self._packing.is_alive():
            self._stop_packing()
        if self._hindrance in ("disk", "hub") and time.monotonic() > self._retry_at:
            self._hindrance, self._detail = "", ""
        self._take_stock()
        talk.own = self._report()
        talk.sync(self._job)
        self._started |= any(report.started for report in talk.reports.values())
        self._follow_endings()
        if talk.own.standing != "active" or self._wanted_end:
            self._stop_packing()
            self.assignment = None
        else:
            self._remember_pcs()
            self._get_manifest()
            self._assign()
            if not self._packing:
                self._claim_and_pack()
        self._after_step()

    def _take_stock(self) -> None:
        store, manifest = self._registry.store, self.manifest
        if manifest and not self.journal.knows_all:
            pieces = [store.read(manifest.digests[index]) for index in manifest.files.get(PACK_FILE, ())]
            if pieces and all(pieces):
                self.journal.learn(manifest, Pack(b"".join(filter(None, pieces)), manifest.file_sizes))
        self.held = self.journal.parts_within(store.inventory())
        if manifest:
            holders = self._network.view.holders(manifest.root)
            chunks = union((holding.chunks for _, holding in holders), len(manifest.digests))
            self.announced = self.journal.parts_within(set(itertools.compress(manifest.digests, chunks)))

    def _follow_endings(self) -> None:
        """Only the asker ends a request for all. A member that has failed only says why to the asker."""
        asker = self.talk.reports.get(self.request.asker)
        if asker and asker.standing in get_args(Ended):
            self.end("finished" if asker.standing == "finished" else "withdrawn")

    def _remember_pcs(self) -> None:
        if (active := self.talk.last_active).keys() != self.entry.pcs.keys():
            self.entry.pcs = {k: Report(k, "active", ram=r.ram, disk=r.disk) for k, r in active.items()}
            self.node.ledger.save(self.entry)

    def _dependable(self, report: Report) -> Report:
        """A member whose full disk has no room for the manifest can neither serve nor run what it holds."""
        is_stuck = self.manifest and report.hindrance == "disk" and not report.loaded
        return replace(report, held=b"", disk=0) if is_stuck and report.key != self.request.asker else report

    def _assign(self) -> None:
        """Without the PCs that are gone if the others suffice. Otherwise their parts wait for them."""
        talk, request = self.talk, self.request
        pcs = {key: r for key, r in talk.last_active.items() if key not in self._network.bans}
        pcs[self.key] = talk.own
        pcs = {key: self._dependable(report) for key, report in pcs.items()}
        asker = pcs.pop(request.asker, Report(request.asker, "active"))
        present = [report for key, report in pcs.items() if key == self.key or talk.is_awaited(key)]
        assignment, absent = assign(request.parts, asker, present, self.announced), []
        if not (assignment.is_feasible and present) and len(present) < len(pcs):
            with_all = assign(request.parts, asker, list(pcs.values()), self.announced)
            if with_all.is_feasible:
                assignment, absent = with_all, sorted(pcs.keys() - {report.key for report in present})
        self.assignment, self.absent = assignment, absent

    def _claim_and_pack(self) -> None:
        """Of two members that claim the same part, at least one sees the other's claim, and steps back."""
        talk, assignment = self.talk, self.assignment
        has_heard_all = all(key in talk.reports or not talk.is_awaited(key) for key in talk.last_active)
        is_due = self._started and has_heard_all and self.request.origin and self._may_pack()
        if not (assignment and assignment.is_feasible and is_due):
            return
        if not len(own := np.flatnonzero(assignment.packed_by(self.key) & ~self.held)):
            return
        own = own[np.argsort(~assignment.run_by(self.key)[own], kind="stable")]
        limit = min(BATCH_BYTES, talk.own.ram // 2)  # the checkpoint's bytes wait in RAM
        batch = own[: max(1, int(np.searchsorted(np.cumsum(self.sizes[own]), limit, side="right")))]
        self._claimed = np.isin(np.arange(len(self.sizes)), batch)
        talk.own = self._report()
        talk.sync(self._job)
        others = [self._dependable(r) for key, r in talk.last_active.items() if talk.is_awaited(key)]
        if union((bits for r in others for bits in (r.held, r.claimed)), len(self.sizes))[batch].any():
            self._stop_packing()
            talk.changed.set()
            return
        self._pack_job = Job()
        self._packing = threading.Thread(target=self._pack, args=(batch.tolist(),), name="pack", daemon=True)
        self._packing.start()

    def _pack(self, parts: Sequence[int]) -> None:
        def count(size: int) -> None:
            with counting:
                self._packed_bytes += size

        lower_thread_priority()
        job, counting, disk = self._pack_job, threading.Lock(), sum(self.request.parts[n].disk for n in parts)
        try:
            with self.node.awake.held(), self._storing(disk, job) as put:
                self._packer.pack(
                    parts, self._environment(), put, count, self.node.settings.current.cores, job
                )
        except CancelledError:
            pass
        except Exception as error:
            self._note_trouble(error)
        finally:
            threading.Timer(0.01, self.talk.changed.set).start()  # by then this thread has ended

    def _stop_packing(self) -> None:
        if self._packing:
            self._pack_job.cancel()
            self._packing.join()
            with contextlib.suppress(StoreGoneError, OSError):
                self.held = self.journal.parts_within(self._registry.store.inventory())
        self._packing, self._claimed, self._packed_bytes = None, np.zeros_like(self.held), 0
        self.talk.own = self._report()

    def _note_trouble(self, error: Exception) -> None:
        log.warning("%s", explain(error), exc_info=not isinstance(error, PotluckError | OSError))
        self._detail, self._retry_at = str(explain(error))[:MAX_DETAIL_CHARACTERS], time.monotonic() + RETRY_S
        if isinstance(error, RefusedError):
            self._hindrance = self._without_access()
        else:
            is_the_disk = isinstance(error, DiskFullError | QuotaError | StoreGoneError | OSError)
            self._hindrance = "disk" if is_the_disk else "hub"

    def _get_manifest(self) -> None:
        if self.manifest or (self._hindrance == "disk" and self.entry.root):
            return
        if not (manifest := self._stored_manifest() or self._from_others()):
            return
        if self.request.root not in (None, manifest.root) or not self._agrees_with(manifest):
            self.end("failed", TogetherCode.WRONG_ROOT(name=self.request.name))
            return
        self._registry.sources.in_joint_download.add(manifest.root)
        if self.entry.root != manifest.root:
            self.entry.root, self.entry.was_here = (
                manifest.root,
                bool(self._registry.store.record(manifest.root)),
            )
            self.node.ledger.save(self.entry)
        if self._adopt(manifest):
            self.manifest = manifest
            self._take_stock()
            self.talk.own = self._report()
            self.talk.changed.set()

    def _stored_manifest(self) -> Manifest | None:
        root = self.entry.root or self.request.root
        return self._registry.store.manifest(root) if root else None

    def _from_others(self) -> Manifest | None:
        """From a member that has it, or else assembled from the hashes of those that hold the parts."""
        reports = [report for key, report in self.talk.last_active.items() if self.talk.is_online(key)]
        for report in reports:
            data = self.talk.hashes_of(report.key, self._job) if report.root else None
            if data and digest_of(data) == report.root:
                return Manifest(data)
        holders = [report for report in reports if report.held]
        if not (self.held | union((report.held for report in holders), len(self.held))).all():
            return None
        files: Files = {}
        for data in (*(self.talk.hashes_of(report.key, self._job) for report in holders), self.hashes()):
            files |= _files_of(Manifest(data)) if data else {}
        files |= self.request.texts
        tensor_bytes = sum(
            size for path in files.keys() - self.request.texts.keys() for _, size in files[path]
        )
        return Manifest.of("pack", files) if tensor_bytes == self.request.total_bytes else None

    def _agrees_with(self, manifest: Manifest) -> bool:
        """With the files that the asker signed, and with every tensor that this PC packed itself."""
        files, own = _files_of(manifest), (self.journal.files(n) for n in range(len(self.held)))
        known = itertools.chain(self.request.texts.items(), *(packed.items() for packed in own))
        return manifest.kind == "pack" and all(files.get(path) == chunks for path, chunks in known)

    def parts_of(self, bitmap: bytes) -> Mask:
        return from_bitmap(bitmap, len(self.sizes))


def _files_of(manifest: Manifest) -> Files:
    chunks = list(zip(manifest.digests, manifest.sizes.tolist(), strict=True))
    return {path: chunks[span.start : span.stop] for path, span in manifest.files.items()}
