"""One running Potluck: builds its parts, connects them, and closes them in the reverse order."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from app.clock import SYSTEM_CLOCK, Clock
from app.config.live_settings import LiveSettings
from app.config.settings import Profile
from app.control.server import ControlServer
from app.errors import BusyError
from app.files import try_lock
from app.host.awake import Awake
from app.host.memory import available_ram
from app.host.open_files import raise_open_file_limit
from app.jobs import Job
from app.logs import end_log, start_log
from app.messages.client import ClientCode
from app.messages.node import NodeCode
from app.node.controller import Controller
from app.node.handlers import CommandHandlers
from app.node.on_demand import OnDemand
from app.node.pool_commands import PoolCommands
from app.node.status import StatusReporter
from app.node.store_mover import StoreMover
from app.sizes import format_size
from app.store.store import Store
from app.swarm.donor.service import DonorService
from app.swarm.donor.usage import UsageLog
from app.swarm.events import HelpReceived
from app.swarm.members.own_card import OwnCard
from app.swarm.members.roster import Roster
from app.swarm.models.registry import ModelRegistry
from app.swarm.peers.network import Network
from app.swarm.together.ledger import Ledger
from app.swarm.together.participant import NodeParts
from app.swarm.together.service import Together

if TYPE_CHECKING:
    from app.chat.service import ChatService
    from app.node.capacity import CapacityReporter
    from app.node.search import ModelSearch
    from app.shim.mounts import Mounts
    from app.swarm.client.conversations.files import CacheFiles

_FIND_MODEL_S = 10.0  # `serve` may be started together with the PC that has its model


class Node:
    """A `resident` node donates as its settings say. Any other lives for one command, and never donates."""

    def __init__(self, profile: Profile, resident: bool, clock: Clock = SYSTEM_CLOCK) -> None:
        raise_open_file_limit()
        profile.create()
        if (lock := try_lock(profile.data / "node.lock")) is None:
            raise BusyError(NodeCode.ALREADY_RUNNING())
        with contextlib.ExitStack() as parts:
            parts.callback(lock.release)
            parts.callback(end_log, start_log(profile.log_file))
            self.settings = settings = LiveSettings(profile)
            moved, awake, usage = settings.current.store, Awake(), UsageLog(profile.data, clock)
            store = Store(Path(moved or profile.data / "store"), create=not moved)
            parts.callback(usage.save)

            self.network = network = Network(profile.config, profile.data, clock)
            self.roster = roster = Roster(network, profile.config, clock)
            parts.callback(roster.save)
            network.events.on(HelpReceived, lambda event: usage.help.note_received(event.root))
            self.registry = registry = ModelRegistry(store, network, profile.config, clock)
            parts.callback(registry.sources.close)
            parts.callback(registry.gpu.close)
            parts.callback(network.close)
            self.donor_service = donor_service = DonorService(registry, usage, awake)
            cache_files = OnDemand(lambda: self._build_cache_files(profile))
            self.chats = chats = OnDemand(lambda: self._build_chats(profile, awake, cache_files.get()))
            parts.callback(self._close_chats)
            mounts = OnDemand(lambda: self._build_mounts(profile.data))

            self.controller = controller = Controller(profile, settings, network, donor_service, clock)
            parts.callback(controller.close)
            ledger = Ledger(profile.data / "requests")
            self.together = together = Together(
                NodeParts(registry, donor_service, roster, settings, awake, ledger)
            )
            parts.callback(together.close)
            mover = StoreMover(registry, settings, controller, chats)
            self.reporter = StatusReporter(
                settings,
                registry,
                donor_service,
                chats,
                controller,
                mover,
                roster,
                OnDemand(self._build_capacity),
                together,
            )
            roster.own_offer = self.reporter.offer
            parts.callback(OwnCard(network, roster, registry.publisher, registry.gpu).close)
            search = OnDemand(lambda: self._build_search(clock))
            pool = PoolCommands(registry, roster, controller, settings, profile.config, clock)
            handlers = CommandHandlers(
                registry, chats, mounts, controller, mover, self.reporter, search, pool, together, cache_files
            )
            if resident:
                controller.make_resident()
                registry.gpu.look_later()
            self._control = ControlServer(profile, handlers.handle, resident)
            parts.callback(self._control.close)
            self._parts = parts.pop_all()

    def _build_cache_files(self, profile: Profile) -> "CacheFiles":
        from app.swarm.client.conversations.files import CacheFiles
        from app.swarm.client.conversations.names import CACHE_FOLDER

        return CacheFiles(profile.data / CACHE_FOLDER, lambda: self.settings.current)

    def _build_chats(self, profile: Profile, awake: Awake, cache_files: "CacheFiles") -> "ChatService":
        from app.chat.service import ChatService
        from app.swarm.client.trust import DonorTrust

        trust = DonorTrust(profile.data, self.registry.clock)
        return ChatService(
            self.registry, self.donor_service.loaded, awake, lambda: self.settings.current, cache_files, trust
        )

    def _build_capacity(self) -> "CapacityReporter":
        from app.node.capacity import CapacityReporter

        def chat_bytes() -> int:
            return chats.loaded_bytes if (chats := self.chats.if_built) else 0

        return CapacityReporter(self.registry, self.donor_service, chat_bytes)

    def _build_search(self, clock: Clock) -> "ModelSearch":
        from app.node.search import ModelSearch

        return ModelSearch(self.reporter, clock)

    def _close_chats(self) -> None:
        if chats := self.chats.if_built:
            chats.close()

    def _build_mounts(self, data: Path) -> "Mounts":
        from app.shim.mounts import Mounts

        return Mounts(
            self.registry, data, lambda: self.donor_service.trim_mirrors(self.settings.current.disk)
        )

    def finish_work(self) -> None:
        """Waits for the commands of other clients, and then takes no more."""
        self._control.finish_work()

    def close(self) -> None:
        self._parts.close()

    def serve(self, flags: dict[str, Any], models: Sequence[str], job: Job) -> None:
        """Donates, whatever the settings say, and returns when the first share is held."""
        if (ram := flags.get("ram", self.settings.current.ram)) > (free := available_ram()):
            job.notify(ClientCode.RAM_NOT_FREE(allowed=format_size(ram), free=format_size(free)))
        if flags.get("gpu_memory", self.settings.current.gpu_memory) or self.registry.gpu.mode == "force":
            self.registry.gpu.examine(job, is_asked=False)
            job.notify(self.registry.gpu.status().summary)
        self.controller.network_mode.listen()
        self.controller.serve(flags, [self._locate(model, job) for model in models])
        donor = self.donor_service.reconciler
        while donor and donor is self.donor_service.reconciler and not donor.ready.wait(0.2):
            job.check()

    def _locate(self, model: str, job: Job) -> str:
        if not self.network.search.wait_for(lambda: self.registry.locate(model), job, _FIND_MODEL_S):
            raise self.registry.unknown(model)
        return self.registry.locate(model) or ""
