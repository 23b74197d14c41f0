"""Gathers what `potluck status` and the window show. It waits for no lock of the node's."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from app.config.live_settings import LiveSettings
from app.config.settings import installed_ram
from app.control.commands import Overview
from app.errors import PotluckError
from app.events import Event
from app.jobs import Job
from app.messages.common import NO_MESSAGE
from app.messages.donor import DonorCode, pause_reason
from app.messages.message import Message, printable
from app.messages.node import NodeCode
from app.node.controller import Controller
from app.node.coverage import coverage
from app.node.on_demand import OnDemand
from app.node.store_mover import StoreMover
from app.schema.help import Help, HelpReport
from app.schema.results import Models, Status
from app.store import mirrors
from app.swarm.donor.service import DonorService
from app.swarm.gpu.offer import DONOR
from app.swarm.members.card import MAX_AMOUNT, Offer
from app.swarm.members.roster import Roster
from app.swarm.models.registry import ModelRegistry
from app.swarm.peers.view import describe_peer
from app.swarm.together.service import Together

if TYPE_CHECKING:
    from app.chat.service import ChatService
    from app.node.capacity import CapacityReporter

Result = TypeVar("Result")
_OVERVIEW_EVERY_S = 0.25
_COUNTERS_EVERY_S = 2.0  # they grow without an event


@dataclass(frozen=True)
class StatusReporter:
    settings: LiveSettings
    registry: ModelRegistry
    donor_service: DonorService
    chats: OnDemand["ChatService"]
    controller: Controller
    mover: StoreMover
    roster: Roster
    capacity: OnDemand["CapacityReporter"]
    together: Together

    def _from_store(self, read: Callable[[], Result]) -> Result:
        """Reads again if a move ended meanwhile, and deleted the folder that was being read."""
        store = self.registry.store
        try:
            return read()
        except (PotluckError, OSError):
            if self.registry.store is store:
                raise
            return read()

    def models(self) -> Models:
        return self._from_store(self.registry.models)

    def _activity(self) -> Message:
        if donor := self.donor_service.reconciler:
            activity = donor.status.activity
        elif self.mover.is_moving:
            return NodeCode.MOVING_STORE()
        else:
            activity = NodeCode.NOT_CONTRIBUTING()
        paused = self.controller.supervisor.pause_reason
        return DonorCode.PAUSED(reason=pause_reason(paused)) if paused else activity

    def offer(self) -> Offer:
        """What this PC gives, as its peers are told. It reads no file."""
        settings, service = self.settings.current, self.donor_service
        donor, paused = service.reconciler, self.controller.supervisor.pause_reason
        if not donor and not paused:
            return Offer(installed_ram=installed_ram())
        ram, disk = (min(given, MAX_AMOUNT) for given in (settings.ram + service.gpu.added, settings.disk))
        disk_used = donor.disk_used if donor else 0
        used = service.ram_used + self.registry.gpu.outside_ram(DONOR)
        return Offer(ram, used, disk, disk_used, installed_ram(), paused, service.replies, service.gpu.added)

    def _help(self) -> HelpReport:
        report = self.donor_service.usage.help.report()
        if not report.now and not report.history:
            return report
        models = self.registry.names_to_show()

        def named(entry: Help) -> Help:
            name = self.roster.name_of(entry.key) or entry.name
            return replace(entry, name=name, model=models.labels(entry.root)[0][0])

        return replace(report, now=list(map(named, report.now)), history=list(map(named, report.history)))

    def _troubles(self) -> list[Message]:
        donor = self.donor_service.reconciler
        return [*filter(None, [self.controller.trouble]), *(donor.status.problems.values() if donor else ())]

    def problems(self) -> list[Message]:
        """Far cheaper than a whole status, which reads the store."""
        network = self.registry.network
        return [
            *self._troubles(),
            *filter(None, [self.controller.api.trouble, self.registry.gpu.problem]),
            *network.discovery.problems(self.roster.explains),
            *network.view.problems(),
            *self.settings.warnings(),
        ]

    def status(self) -> Status:
        network, controller, service = self.registry.network, self.controller, self.donor_service
        settings, mesh, donor = self.settings.current, network.mesh, service.reconciler
        supervisor, api = controller.supervisor, controller.api
        chats = self.chats.if_built
        mirror_bytes = self._from_store(lambda: mirrors.used(self.registry.store))
        return Status(
            key=mesh.identity.key,
            listening=str(mesh.address) if mesh.address else None,
            discover=controller.network_mode.mode(settings),
            kernels=mesh.identity.build.isa,
            store=printable(str(self.registry.store.folder)),
            settings=settings,
            contributing=donor is not None,
            activity=self._activity(),
            ram_used=service.ram_used,
            disk_used=(donor.disk_used if donor else 0) + mirror_bytes,
            calls_served=service.usage.calls,
            bytes_served=service.usage.bytes,
            shares=service.shares(),
            peers=[describe_peer(peer) for peer in network.view.peers()],
            blocked={key: ban.message for key, ban in network.bans.entries.items()},
            problems=self.problems(),
            swarm="private" if network.membership.is_private else "open",
            reachability=network.discovery.reachability(),
            trouble=next(iter(self._troubles()), NO_MESSAGE),
            firewall=network.discovery.firewall(),
            newer_release=controller.update_check.newer,
            resting=supervisor.pause_reason,
            metered=supervisor.sensors.metered,
            replies=service.replies,
            network=supervisor.conditions.network,
            circle=controller.circle(),
            checks_passed=dict(chats.trust.passed) if chats else {},
            cache_bytes=service.cache_bytes,
            plan=chats.plan if chats else None,
            api_url=api.url,
            api_trouble=api.trouble,
            api_network_urls=api.network_urls(),
            api_requests=controller.api_requests.newest_first(),
            blocked_names={key: ban.name for key, ban in network.bans.entries.items() if ban.name},
            faulty=network.bans.liars() | self.registry.faulty_gpus(),
            help=self._from_store(self._help),
            pool=self.roster.pool(),
            together=self.together.progress(),
            requests=self.together.requests(),
            gpu=self.registry.gpu.status(),
        )

    def watch(self, send: Callable[[Overview], None], job: Job) -> None:
        """Sends an overview now and after every change, until the job is cancelled."""
        service, changes = self.donor_service, self.registry.network.events.subscribe(Event)
        sent, replies, counted_at = None, 0, 0.0
        while True:
            if changed := changes.take():
                models = self.models()
                footprints = self.capacity.get().footprints(models)
                grids = coverage(self.registry, {r: state.holding() for r, state in service.models.items()})
            if changed or replies != service.replies or time.monotonic() - counted_at > _COUNTERS_EVERY_S:
                capacity = self.capacity.get().capacity((status := self.status()).pool)
                overview = Overview(status, models, grids, service.usage.days(), capacity, footprints)
                replies, counted_at = overview.status.replies, time.monotonic()
                if overview != sent:
                    send(sent := overview)
            job.sleep(_OVERVIEW_EVERY_S)
