"""The donor's own thread: whenever anything changes, it plans, evicts, announces and loads."""

import contextlib
import threading

import msgspec

from app.engine.kernels.operations import lower_thread_priority
from app.errors import CancelledError
from app.jobs import Job
from app.messages.donor import DonorCode, RefusalCode
from app.net.mesh.link import MAX_ANNOUNCEMENT_BYTES
from app.store.quota import DonatedChunks
from app.swarm.donor.config import DonorConfig
from app.swarm.donor.donated_models import DonatedModels
from app.swarm.donor.incoming import IncomingModels
from app.swarm.donor.model_state import ModelState
from app.swarm.donor.reservations import Reservation, Reservations
from app.swarm.donor.share_loader import ShareLoader
from app.swarm.donor.share_plan import replan
from app.swarm.donor.status import WHOLE_DONOR, DonorStatus
from app.swarm.events import HoldersChanged, StatusChanged, StoreChanged
from app.swarm.models.registry import ModelRegistry
from app.swarm.peers.protocol import Announcement, Holding, Refusal, encode

_SETTLE_S = 0.15  # for neighbours to announce a conflicting plan before anything is fetched for this one
_RETRY_S = 3.0  # after a failure, which no event may report the end of
DISK_CHECK_S = 5.0
_MAX_ANNOUNCED_BYTES = 1 << 50  # the most that a `Holding` can state


class Reconciler:
    """Other threads only give it a new config or a reservation, and read `models` and `status`."""

    def __init__(
        self, registry: ModelRegistry, config: DonorConfig, speed: int, incoming: IncomingModels
    ) -> None:
        self._network, self._clock = registry.network, registry.clock
        self._config, self._speed = config, speed
        self.status = DonorStatus(self._network.events)
        self._models = DonatedModels(registry, speed, self.status, incoming)
        self._loader = ShareLoader(self._models, self.status)
        self._changes = self._network.events.subscribe(HoldersChanged, StoreChanged)
        self.reservations = Reservations(self._changes.wake, self._network.precedence)
        self.ready = threading.Event()  # the first share is held, or has failed
        self.leaving = ""  # why it only finishes the replies in progress
        self._disk_for_shares = 0
        self.loaded_roots: frozenset[str] = frozenset()  # of the models whose planned shares all run
        self._stopping = False
        self._job = Job()
        self._thread = threading.Thread(target=self._run, name="reconciler", daemon=True)
        self._thread.start()

    @property
    def models(self) -> dict[str, ModelState]:
        return self._models.by_root

    @property
    def disk_used(self) -> int:
        return self._models.disk_used

    @property
    def chunks(self) -> DonatedChunks:
        return self._models.chunks

    @property
    def config(self) -> DonorConfig:
        return self._config

    def in_use_besides(self, root: str) -> list[ModelState]:
        return [m for m in self.models.values() if m.root != root and self.reservations.is_in_use(m.root)]

    def disk_for(self, root: str) -> int | None:
        """What a model that is asked for could get: all but what chats use. None before the first plan."""
        if (room := self._models.room) is None:
            return None
        return max(0, room - sum(model.donated_bytes(model.needed()) for model in self.in_use_besides(root)))

    def wake(self) -> None:
        """Plans again, once the work in progress is done."""
        self._changes.wake()

    @property
    def cache_room(self) -> int:
        """Caches cannot go on the graphics card."""
        config = self._config
        return max(
            0, config.ram - max(sum(model.ram_planned for model in self.models.values()), config.gpu.added)
        )

    @property
    def speed(self) -> int:
        """At which it reads the weights of a full share."""
        config = self._config
        return int(config.gpu.share_rate(config.ram, self._speed))

    def reshape(self, wanted: Reservation) -> Refusal | None:
        """If the donor agrees, the caller holds the reservation for as long as the chatter waits."""
        models, config = self.models, self._config
        if not ((model := models.get(wanted.root)) and (packed := model.packed) and config.reshapes):
            return Refusal.of(RefusalCode.FIXED_SHARE)
        chunks, peers = (
            packed.chunks_of_layers(packed.layer_mask(wanted.layers)),
            self._models.on_peers(wanted.root),
        )
        if not model.obtainable(peers)[chunks].all():
            return Refusal.of(RefusalCode.LAYERS_UNAVAILABLE)
        last_copies = model.present & ~model.on_peers(peers) & ~model.at_source
        if model.donated_bytes(chunks | last_copies) > self._disk_for_shares:
            return Refusal.of(RefusalCode.NO_DISK)
        if not self.reservations.reshape(wanted, models, config.ram):
            return Refusal.of(RefusalCode.NO_RAM, busy=True)
        self.interrupt()
        return None

    def configure(self, config: DonorConfig) -> None:
        self._config, self.leaving = config, ""
        self.interrupt()

    def step_aside(self, reason: str) -> None:
        if reason != self.leaving:
            self.leaving = reason
            self.interrupt()

    def interrupt(self) -> None:
        """Drops the work in progress, and plans again."""
        self._job.cancel()
        self._changes.wake()

    def stop(self) -> None:
        self._stopping = True
        self.interrupt()
        self._thread.join()

    def _run(self) -> None:
        lower_thread_priority()
        with contextlib.suppress(CancelledError):
            self._network.search.meet_peers(self._job)
        try:
            while True:
                self._changes.take()
                self._job = Job()
                if self._stopping:
                    return
                with contextlib.suppress(CancelledError):
                    self._step_or_wait(self._job)
        finally:
            self._models.close()
            self._announce()

    def _step_or_wait(self, job: Job) -> None:
        started = self._clock.monotonic()
        try:
            if self._step(job):
                return
            self.status.clear_problem(WHOLE_DONOR)
            # However often neighbours announce, planning takes a small part of a core.
            job.sleep(min(4 * (self._clock.monotonic() - started), 1.0))
            self._await_change()
        except CancelledError:
            raise
        except Exception as error:
            self.status.note_problem(WHOLE_DONOR, error)
            for model in self.models.values():
                model.forget_unloaded()  # so that other donors take it
            self._announce()
            self.ready.set()
            job.sleep(_RETRY_S)

    def _await_change(self) -> None:
        """No event says that the owner has freed space, or that the store's drive has gone."""
        while True:
            self._changes.wait(_RETRY_S if self.status.problems else DISK_CHECK_S)
            if self._changes.pending or self.status.problems:
                return
            self.chunks.renew_lock()
            if self.chunks.has_more_room():
                return

    def _step(self, job: Job) -> bool:
        """Plans, then does one batch of work. False when there is nothing to do."""
        if self.leaving:
            self._announce()
            return False
        config = self._config
        self._disk_for_shares = disk = self._models.refresh(config, job)
        models = list(self.models.values())
        in_use = (m.donated_bytes(m.needed()) for m in models if self.reservations.is_in_use(m.root))
        disk = max(disk - self._models.incoming_bytes(), min(disk, sum(in_use)))
        changed = replan(models, self._models.on_peers, self.reservations, config, disk, self.speed)
        self._models.evict_unplanned()
        self._announce()
        if changed:
            self.loaded_roots = frozenset()
        if changed and (peers := self._network.view.peers()):
            job.sleep(_SETTLE_S + 2 * min(peers[-1].latency_s, 1.0))
            return True
        if self._loader.load_shares(config.gpu, job):
            return True
        self.loaded_roots = frozenset(model.root for model in models)
        if any(model.running.any() for model in models):
            self.ready.set()
        if self._loader.fetch_spares(job):
            return True
        self.status.set_activity(DonorCode.READY() if models else DonorCode.NO_MODEL())
        self.ready.set()
        return False

    def _announce(self) -> None:
        ram = min(self._config.ram * self._config.reshapes, _MAX_ANNOUNCED_BYTES)
        cache_room = min(self.cache_room, _MAX_ANNOUNCED_BYTES)
        holdings = [
            msgspec.structs.replace(model.holding(ram, cache_room), speed=self.speed)
            for model in self.models.values()
        ]
        if reason := self.leaving:
            holdings = [_leaving(holding, reason) for holding in holdings]
        while len(announcement := encode(Announcement(tuple(holdings)))) >= MAX_ANNOUNCEMENT_BYTES:
            holdings.pop()
        if announcement != self._network.mesh.announcement:
            self._network.mesh.announce(announcement)
            self._network.events.publish(StatusChanged())


def _leaving(holding: Holding, reason: str) -> Holding:
    """Its experts still run, but nobody should plan on them."""
    return msgspec.structs.replace(
        holding, share=b"", slow_share=b"", spare=b"", chunks=b"", pinned=b"", ram=0, leaving=reason
    )
