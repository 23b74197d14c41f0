"""One running Potluck: wires the parts together, and answers commands."""

import _thread
import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from app.api.lifecycle import ApiLifecycle
from app.chat.service import ChatService
from app.config.settings import Profile, Settings, load_settings, save_settings
from app.control import commands
from app.control.server import ControlServer
from app.errors import BusyError, PotluckError, as_message, explain
from app.events import Event
from app.files import try_lock
from app.host.awake import Awake
from app.jobs import Job
from app.logs import end_log, start_log
from app.messages.common import NO_MESSAGE
from app.messages.config import ConfigCode
from app.messages.donor import DonorCode, pause_reason
from app.messages.message import Message
from app.messages.node import NodeCode
from app.net.mesh.invite import Invite
from app.node.coverage import coverage
from app.node.network_mode import NetworkMode
from app.node.update_check import UpdateCheck
from app.schema import results
from app.schema.requests import RunOptions
from app.shim.mounts import Mounts
from app.store import downloads, maintenance, mirrors
from app.store.claims import Claim
from app.store.store import Store
from app.swarm.donor.service import DonorService
from app.swarm.donor.supervisor import Supervisor
from app.swarm.donor.usage import UsageLog
from app.swarm.events import StatusChanged, StoreChanged
from app.swarm.ingest import add, export, publish
from app.swarm.models.registry import ModelRegistry
from app.swarm.peers.network import Network
from app.swarm.peers.view import describe_peer

_AT_ALL_TIMES = {"contribute": True, "paused_until": 0, "schedule": "always"} | dict.fromkeys(
    ("on_battery", "on_metered", "when_busy"), True
)
_ORIGIN_S = 10.0  # `serve` may be started together with the PC that has its model
_OVERVIEW_EVERY_S = 0.25
_COUNTERS_EVERY_S = 2.0


class Node:
    """A `lasting` node donates as its settings say. Another lives for one command, and never does."""

    def __init__(self, profile: Profile, lasting: bool) -> None:
        profile.create()
        lock = try_lock(profile.data / "node.lock")
        if lock is None:
            raise BusyError(NodeCode.ALREADY_RUNNING())
        self._profile, self._lasting, self._exclusive = profile, lasting, lock
        try:
            self._saved = self._in_file = load_settings(profile)
            self._on_peers: dict[Job, str] = {}  # each with the circle that was agreed to
            self._flags: dict[str, Any] = {}
            self._serving = self._closed = False
            self._quitting = threading.Event()
            self._trouble = NO_MESSAGE
            self._changing = threading.RLock()
            self.network = Network(profile.config, profile.data)
            self._network_mode = NetworkMode(self.network)
            self._releases = UpdateCheck(lambda: self.network.events.publish(StatusChanged()))
            moved, awake = self._saved.store, Awake()
            self.registry = ModelRegistry(
                Store(Path(moved or profile.data / "store"), not moved), self.network, profile.config
            )
            self.donor_service = DonorService(self.registry, UsageLog(profile.data), awake)
            self.supervisor = Supervisor(self.donor_service, self.apply_settings)
            self._chat_service = ChatService(self.registry, self.donor_service.loaded, awake)
            self._mounts = Mounts(self.registry, profile.data, self._tidy_mirrors)
            self._api = ApiLifecycle(profile, self._agreed_placement)
            self._limit_transfers()
            if lasting:
                self.supervisor.start()
            self._control = ControlServer(profile, self.handle)
        except BaseException:
            lock.release()
            raise
        self._log = start_log(profile.log_file)

    def finish_work(self) -> None:
        self._control.finish_work()

    def close(self) -> None:
        self._control.close()
        with self._changing:
            self._api.close()
            self.supervisor.close()
            self._releases.set_wanted(False)
            self._closed = True
            self.donor_service.stop()
        self.network.close()
        self.registry.sources.close()
        self.donor_service.usage.save()
        end_log(self._log)
        self._exclusive.release()

    @property
    def settings(self) -> Settings:
        return self._saved.changed(self._flags)

    def connect(self, wish: commands.Connect, job: Job) -> None:
        with self._changing:
            self._network_mode.connect(wish, self.settings, job)

    def serve(self, flags: dict[str, Any], models: Sequence[str], job: Job) -> None:
        """Donates, whatever the settings say, and returns when the first share is held."""
        self._network_mode.listen()
        roots = [self._locate(model, job) for model in models]
        with self._changing:
            self._flags, self._serving = flags | _AT_ALL_TIMES, True
            if self._saved.audience == "me":
                self._flags["audience"] = "network"
            self.donor_service.roots = tuple(dict.fromkeys(roots))
            self.apply_settings()
            donor = self.donor_service.donor
        while donor and donor is self.donor_service.donor and not donor.ready.wait(0.2):
            job.check()

    def _locate(self, model: str, job: Job) -> str:
        if not self.network.search.wait_for(lambda: self.registry.locate(model), job, _ORIGIN_S):
            raise self.registry.unknown(model)
        return self.registry.locate(model) or ""

    def _limit_transfers(self) -> None:
        self.network.upload.set_rate(self.settings.upload_limit)
        self.network.download.set_rate(self.settings.download_limit)

    def apply_settings(self) -> None:
        with self._changing:
            if self._closed:
                return
            settings, self._trouble = self.settings, NO_MESSAGE
            self._limit_transfers()
            try:
                if self._lasting:
                    self._api.apply(settings)
                    self._releases.set_wanted(settings.look_for_releases)
                    if settings.contribute and settings.audience != "me":
                        self._network_mode.listen()
                    self.supervisor.apply(
                        settings, not self._serving and self._network_mode.goes_by_network(settings)
                    )
                self._network_mode.apply(settings, may_relay=self._lasting and not self.supervisor.resting)
            except (PotluckError, OSError) as error:
                self._trouble = explain(error)
                raise
            finally:
                for job, circle in list(self._on_peers.items()):
                    if circle != self._circle() and not job.cancelled:
                        job.notify(NodeCode.PEERS_CHANGED())
                        job.cancel()
                self.network.discovery.set_visible(self.donor_service.donor is not None)
                self.network.events.publish(StatusChanged())

    def _circle(self) -> str:
        return self._network_mode.circle(self.settings, self.supervisor.conditions.network)

    def _agreed_placement(self) -> RunOptions:
        """For a client that cannot be asked: peers are used where the owner has agreed once and for all."""
        return RunOptions(use_peers=self._circle() in self.settings.chat_circles)

    def _tidy_mirrors(self) -> None:
        self.donor_service.tidy_mirrors(self.settings.disk)

    @contextlib.contextmanager
    def _within_consent(self, placement: RunOptions, job: Job) -> Iterator[None]:
        """Consent was for the peers of that moment, and a reply must not fail over to others."""
        if placement.use_peers:
            self._on_peers[job] = self._circle()
        try:
            yield
        finally:
            self._on_peers.pop(job, None)

    def _configure(self, changes: dict[str, Any]) -> Settings:
        with self._changing:
            saved = self._saved
            with contextlib.suppress(PotluckError):  # so that an edit by hand is not overwritten
                if (
                    self._profile.settings_file.exists()
                    and (read := load_settings(self._profile)) != self._in_file
                ):
                    saved = self._in_file = read
            changed = saved.changed(changes)
            if (changed.store, changed.format) != (saved.store, saved.format):
                raise PotluckError(ConfigCode.FIXED_SETTING())
            if changed.contribute > saved.contribute or changed.audience == "network" != saved.audience:
                # That choice is consent to the network on which it is made.
                self.supervisor.look()
                if network := self.supervisor.conditions.network:
                    changed = changed.changed({"networks": changed.networks | {network: True}})
            names = set(map(Settings.spelling, changes))
            self._saved, self._flags = changed, {k: v for k, v in self._flags.items() if k not in names}
            try:
                if changes:
                    save_settings(self._profile, changed)
                    self._in_file = changed
            finally:  # a full disk must not keep a donor from being switched off
                self.apply_settings()
            if "disk" in names:
                self.donor_service.tidy(changed.disk)
            return self.settings

    def _move_store(self, folder: Path, job: Job) -> None:
        def switch() -> None:
            moved = msgspec.structs.replace(self._saved, store=str(folder))
            store = Store(folder, create=False)
            save_settings(self._profile, moved)
            self._saved = self._in_file = moved
            self.registry.switch_to(store)

        with self._chat_service.turn(job), self._changing:
            self.donor_service.stop()
            try:
                maintenance.move(self.registry.store, folder, switch, job)
            finally:
                self.apply_settings()

    def _verify_store(self, job: Job) -> results.Verified:
        chunks, damaged = maintenance.verify(self.registry.store, job)
        self.network.events.publish(StoreChanged())
        here, _ = self.registry.listing()
        return results.Verified(
            chunks, damaged, [m.name for m in here if m.signer == "you" and not m.complete]
        )

    def _remove(self, model: str, job: Job) -> results.Removed:
        root = self.registry.remove(model, job)
        self._chat_service.unload()
        with self._changing:
            self.donor_service.tidy()
        return results.Removed(root)

    def _troubles(self) -> list[Message]:
        donor = self.donor_service.donor
        return [*filter(None, [self._trouble]), *(donor.problems.values() if donor else ())]

    def problems(self) -> list[Message]:
        return [
            *self._troubles(),
            *filter(None, [self._api.trouble]),
            *map(as_message, self.network.discovery.problems()),
        ]

    def status(self) -> results.Status:
        mesh, donor, resting = self.network.mesh, self.donor_service.donor, self.supervisor.resting
        activity = donor.activity if donor else "Not contributing"
        return results.Status(
            key=mesh.identity.key,
            listening=str(mesh.address) if mesh.address else None,
            discover=self._network_mode.mode(self.settings),
            kernels=mesh.identity.build.isa,
            store=str(self.registry.store.folder),
            settings=self.settings,
            contributing=donor is not None,
            activity=DonorCode.PAUSED(reason=pause_reason(resting)) if resting else as_message(activity),
            ram_used=self.donor_service.ram_used,
            disk_used=(donor.disk_used if donor else 0) + mirrors.used(self.registry.store),
            calls_served=self.donor_service.usage.calls,
            bytes_served=self.donor_service.usage.bytes,
            shares=self.donor_service.shares(),
            peers=[describe_peer(peer) for peer in self.network.view.peers()],
            blocked={key: as_message(ban.reason) for key, ban in self.network.bans.entries.items()},
            problems=self.problems(),
            swarm="private" if self.network.membership.is_private else "open",
            reachability=self.network.discovery.reachability(),
            trouble=next(iter(self._troubles()), NO_MESSAGE),
            firewall=self.network.discovery.firewall(),
            newer_release=self._releases.newer,
            resting=resting,
            metered=self.supervisor.sensors.metered,
            replies=self.donor_service.replies,
            network=self.supervisor.conditions.network,
            circle=self._circle(),
            checks_passed=dict(self._chat_service.checks_passed),
            cache_bytes=self.donor_service.cache_bytes,
            plan=self._chat_service.plan,
            api_url=self._api.url,
            api_trouble=self._api.trouble,
        )

    def _watch(self, job: Job, send: Callable[[commands.Event], None]) -> None:
        with self._changing, contextlib.suppress(PotluckError, OSError):  # the status tells of it
            if not self._lasting:  # a window has come to a node that was started for one command
                self._lasting = True
                self.supervisor.start()
                self.apply_settings()
        donor_service, changes = self.donor_service, self.network.events.subscribe(Event)
        told, replies, counted_at = None, 0, 0.0
        while True:
            changed = changes.take()
            if changed:
                models = self.registry.models()
                pictures = coverage(self.registry, {r: o.holding() for r, o in donor_service.offers.items()})
            if (
                changed
                or replies != donor_service.replies
                or time.monotonic() - counted_at > _COUNTERS_EVERY_S
            ):
                overview = commands.Overview(self.status(), models, pictures, donor_service.usage.days())
                replies, counted_at = overview.status.replies, time.monotonic()
                if overview != told:
                    send(told := overview)
            job.sleep(_OVERVIEW_EVERY_S)

    def handle(self, command: commands.Command[Any], job: Job, send: Callable[[commands.Event], None]) -> Any:
        registry, membership = self.registry, self.network.membership
        match command:
            case commands.Connect():
                self.connect(command, job)
            case commands.Add(source, name, precision, threads, environment, keep):
                return add.add(
                    registry, source, add.AddOptions(name, precision, threads, keep), job, environment
                )
            case commands.Publish(folder, name):
                return publish.publish(registry, Path(folder), name, job)
            case commands.Get(model, folder):
                return export.get(registry, model, Path(folder) if folder else None, job)
            case commands.Remove(model):
                return self._remove(model, job)
            case commands.Chat(model, prompt, sampling, max_tokens, placement):
                with self._within_consent(placement, job):
                    return self._chat_service.reply(
                        model or registry.default_model(),
                        prompt,
                        sampling,
                        max_tokens,
                        placement,
                        lambda text: send(commands.Text(text)),
                        job,
                    )
            case commands.PlanChat(model, placement):
                return self._chat_service.preview(model, placement, job)
            case commands.Complete(model, order, placement):
                with self._within_consent(placement, job):
                    return self._chat_service.complete(model, order, placement, send, job)
            case commands.Mount(model, lazy):
                self._mounts.hold(model, lazy, send, job)
            case commands.Score(model, text, placement):
                return self._chat_service.score(model, text, placement, job)
            case commands.Bench(model, threads):
                return self._chat_service.bench(model, threads, job)
            case commands.ListModels():
                self.network.search.meet_donors(job)
                return registry.models()
            case commands.GetStatus():
                self.network.search.meet_peers(job)
                return self.status()
            case commands.Diagnose():
                self.network.search.diagnose(job)
                return self.status()
            case commands.Watch():
                self._watch(job, send)
            case commands.Configure(changes):
                return self._configure(changes)
            case commands.AttachClaim(token):
                return registry.attach(Claim.from_token(token))
            case commands.VerifyStore():
                return self._verify_store(job)
            case commands.MoveStore(folder):
                self._move_store(Path(folder), job)
            case commands.Block(key, blocked):
                self.network.bans.set_blocked(key, blocked)
            case commands.MakeInvite(replace):
                invite = membership.invite(registry.publisher(), replace)
                self.apply_settings()  # the swarm decides how peers are sought, and what needs consent
                return results.Invitation(invite.link())
            case commands.Join(link, trust):
                invite = Invite.parse(link)
                if trust:
                    registry.trust(invite.publisher, "from an invite")
                membership.join(invite)
                self.apply_settings()
                self.network.discovery.note_beginning()
            case commands.Leave():
                membership.leave()
                self.apply_settings()
            case commands.Trust(key, label):
                registry.trust(key, label)
            case commands.Quit():
                if not self._quitting.is_set():  # a second signal would cut the tidying short
                    self._quitting.set()
                    _thread.interrupt_main(signal.SIGTERM)
            case commands.SetMetered(metered):
                self.supervisor.sensors.metered = metered
            case commands.DiscardDownload(repository):
                downloads.discard(registry.store.folder / "downloads", repository)
                registry.store.sweep_soon()
                self.network.events.publish(StoreChanged())
        return None
