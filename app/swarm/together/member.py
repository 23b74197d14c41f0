"""A member's side of a request: its owner's consent, and the donor's disk for what it packs."""

import contextlib
import time
from collections.abc import Iterator, Mapping

import numpy as np

from app.jobs import Job
from app.messages.together import TogetherCode
from app.schema.together import PoolRequest
from app.store.manifest import Manifest
from app.store.store import ModelRecord
from app.swarm.donor.incoming import Incoming
from app.swarm.events import StatusChanged, StoreChanged
from app.swarm.models.sources import WITHOUT_TOKEN, Put
from app.swarm.together.ledger import Entry
from app.swarm.together.participant import NodeParts, Participant
from app.swarm.together.progress import member_state, name_of
from app.swarm.together.protocol import Ended, Hindrance, Report, Standing

_EXPIRES_S = 7 * 24 * 3600.0  # as an unfinished download does
_MAKING_ROOM_S = 20.0  # for the reconciler to finish its batch and evict


class Member(Participant):
    def __init__(self, node: NodeParts, entry: Entry) -> None:
        super().__init__(node, entry)
        self._incoming = node.donor.incoming.by_request[self.request.id] = Incoming(self.journal.digests())
        self._incoming.chunks.update(digest for chunks in self.request.texts.values() for digest, _ in chunks)
        self._disks = np.array([part.disk for part in self.request.parts], np.int64)
        self._shown: PoolRequest | None = None
        if entry.root:
            self._registry.sources.in_joint_download.add(entry.root)

    def answer(self, question: str, agrees: bool) -> None:
        if question == "token":
            self.entry.token = "allowed" if agrees else "denied"
            self._hindrance, self._detail = ("", "") if agrees else ("access", self._detail)
        else:
            self.entry.agreed = agrees
        self.node.ledger.save(self.entry)
        self.talk.own = self._report()
        self.talk.changed.set()
        self._network.events.publish(StatusChanged())

    def describe(self) -> PoolRequest | None:
        own, request = self.talk.own, self.request
        if own.standing not in ("active", "asked", "off"):
            return None
        asker = name_of(self.node.roster, request.asker)
        described = PoolRequest(request.id, request.name, asker, request.total_bytes, member_state(own)[1])
        if own.standing == "asked":
            described.question, described.state = "take_part", TogetherCode.AWAITS_YOUR_ANSWER()
        elif own.hindrance == "token":
            described.question, described.state = "token", TogetherCode.AWAITS_YOUR_TOKEN()
        return described

    def _standing(self) -> Standing:
        policy, agreed, donor = self.node.settings.current.pool_requests, self.entry.agreed, self.node.donor
        is_member = self._network.membership.is_private and self.request.asker not in self._network.bans
        if not is_member or self.request.publisher not in self._registry.trusted_keys():
            return "untrusted"
        if policy == "never" or agreed is False:
            return "never" if policy == "never" else "declined"
        if donor.roots:
            return "chosen_models"
        if not donor.reconciler or donor.reconciler.leaving:
            return "off"
        return "asked" if policy == "ask" and agreed is None else "active"

    def _offer(self) -> Report:
        standing, reconciler, root = self._standing(), self.node.donor.reconciler, self.entry.root or ""
        if standing != "active" or not reconciler or (disk := reconciler.disk_for(root)) is None:
            return Report(self.key, "off" if standing == "active" else standing)
        for request_id, earlier in list(self.node.donor.incoming.by_request.items()):
            if request_id == self.request.id:
                break
            disk -= earlier.to_come + reconciler.chunks.bytes_of(earlier.chunks.copy())
        model, ram = reconciler.models.get(root), reconciler.config.ram
        disk += int(model.footprints[model.kept].sum()) if model else -self.request.overhead
        if self._hindrance == "disk":
            disk = min(disk, int(self._disks[self.held].sum()))
        in_use = sum(other.ram_planned for other in reconciler.in_use_besides(root))
        runs = np.flatnonzero(self.assignment.run_by(self.key)).tolist() if self.assignment else []
        return Report(
            self.key,
            "active",
            ram=min(ram, 1 << 50),
            disk=min(max(disk, 0), 1 << 50),
            loaded=bool(model and model.claims) and root in reconciler.loaded_roots,
            busy=bool(in_use) and sum(self.request.parts[number].ram for number in runs) > ram - in_use,
        )

    def _environment(self) -> Mapping[str, str]:
        return {} if self.entry.token == "allowed" else WITHOUT_TOKEN

    def _without_access(self) -> Hindrance:
        from huggingface_hub import get_token  # slow to import

        return "token" if self.entry.token == "unasked" and get_token() else "access"

    def _make_room(self, disk: int, job: Job) -> Put:
        """If the room does not come, storing fails, and says why."""
        if not (reconciler := self.node.donor.reconciler):
            job.cancel()
        job.check()
        assert reconciler
        self._incoming.to_come, deadline = disk, time.monotonic() + _MAKING_ROOM_S
        reconciler.wake()
        while reconciler.chunks.free < disk and time.monotonic() < deadline:
            if reconciler.chunks.used <= reconciler.chunks.bytes_of(self._incoming.chunks.copy()):
                break  # there is nothing to evict
            job.sleep(0.05)

        def put(digest: str, data: bytes) -> None:
            if reconciler is not self.node.donor.reconciler:  # the donor has paused
                job.cancel()
            job.check()
            self._incoming.chunks.add(digest)
            before = reconciler.chunks.bytes_of([digest])
            reconciler.chunks.put(digest, data)
            self._incoming.to_come = max(
                0, self._incoming.to_come - reconciler.chunks.bytes_of([digest]) + before
            )

        return put

    @contextlib.contextmanager
    def _storing(self, disk: int, job: Job) -> Iterator[Put]:
        claimed = self.journal.digests(np.flatnonzero(self._claimed).tolist())
        stored = reconciler.chunks.bytes_of(claimed) if (reconciler := self.node.donor.reconciler) else 0
        try:
            yield self._make_room(disk - stored + (0 if self.held.any() else self.request.overhead), job)
        finally:
            self._incoming.to_come = 0
            self._network.events.publish(StoreChanged())

    def _adopt(self, manifest: Manifest) -> bool:
        store, request = self._registry.store, self.request
        if self._packing:
            return False
        if store.read(manifest.root) is None:
            job = Job()
            try:
                self._make_room(len(manifest.data), job)(manifest.root, manifest.data)
            finally:
                self._incoming.to_come = 0

        def note_request(record: ModelRecord) -> None:
            record.asked_by, record.asked_at = request.publisher, self.entry.received_at
            record.licence = record.licence or request.licence
            record.may_use_token |= self.entry.token == "allowed"

        store.set_unwanted(manifest.root, False)
        store.update(manifest.root, note_request)
        if reconciler := self.node.donor.reconciler:
            reconciler.reservations.forget_last_reshape()
        self._network.events.publish(StoreChanged())
        return True

    def _after_step(self) -> None:
        if self._registry.clock.time() - self.entry.received_at > _EXPIRES_S:
            self.end("finished" if self.manifest else "withdrawn")
        if self.talk.own.standing == "declined":
            self._drop_model()
        if (described := self.describe()) != self._shown:
            self._shown = described
            self._network.events.publish(StatusChanged())

    def _drop_model(self) -> None:
        """Also keeps the donor from taking it up by itself, once the asker has signed its name."""
        store, heard = self._registry.store, (report.root for report in self.talk.reports.values())
        root = self.entry.root or self.request.root or next(filter(None, heard), None)
        was_here = self.entry.was_here if self.entry.root else bool(root and store.record(root))
        if is_dropped := bool(root and not was_here and root not in store.unwanted()):
            assert root
            store.set_unwanted(root)
            store.forget(root, unless_mine=True)
        if is_dropped or self._incoming.chunks:
            self._incoming.chunks = set()
            self._network.events.publish(StoreChanged())

    def _tidy(self, how: Ended) -> None:
        self.node.donor.incoming.by_request.pop(self.request.id, None)
        if how != "finished" and self.entry.root:
            self._drop_model()
        self._network.events.publish(StoreChanged())
