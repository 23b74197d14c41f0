"""One running Potluck: wires the parts together, and answers commands."""

import logging
import logging.handlers
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from app import reports
from app.chat.desk import Desk
from app.control import commands
from app.control.server import ControlServer
from app.errors import BusyError, PotluckError, explain
from app.files import try_lock
from app.jobs import Job
from app.net.address import DEFAULT_PORT, Address
from app.net.invite import Invite
from app.options import Discovery
from app.settings import Profile, Settings, load_settings, save_settings
from app.store import catalogue, upkeep
from app.store.claims import Claim
from app.store.store import Store
from app.swarm import adding, copying
from app.swarm.contribution import Contribution
from app.swarm.library import Library
from app.swarm.network import Network, describe_peer

_LOG_BYTES = 1 << 20
_ORIGIN_S = 10.0  # `serve` may be started together with the PC that has its model
_OVERVIEW_EVERY_S = 0.25


class Node:
    """A `lasting` node donates as its settings say. Another lives for one command, and never does."""

    def __init__(self, profile: Profile, lasting: bool, threads: int = 0) -> None:
        profile.create()
        lock = try_lock(profile.data / "node.lock")
        if lock is None:
            raise BusyError(
                "Potluck is already running for this user. Quit it first, or change it with `potluck set`."
            )
        self._profile, self._lasting, self._exclusive = profile, lasting, lock
        self._log = logging.handlers.RotatingFileHandler(
            profile.data / "potluck.log", maxBytes=_LOG_BYTES, backupCount=1, encoding="utf-8", delay=True
        )
        try:
            self._saved = load_settings(profile)
            self._flags: dict[str, Any] = {}
            self._wish: commands.Connect | None = None
            self._trouble = ""
            self._changing = threading.RLock()
            self.network = Network(profile.config, profile.data)
            moved = self._saved.store
            self.library = Library(
                Store(Path(moved or profile.data / "store"), not moved), self.network, profile.config
            )
            self.contribution = Contribution(self.library, threads)
            self._desk = Desk(self.library, self.contribution.experts_of)
            self._limit_transfers()
            self._control = ControlServer(profile, self.handle)
        except BaseException:
            lock.release()
            raise
        self._log.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        logging.getLogger("app").addHandler(self._log)
        logging.getLogger("app").setLevel(logging.INFO)

    def finish_work(self) -> None:
        self._control.finish_work()

    def close(self) -> None:
        self._control.close()
        with self._changing:
            self.contribution.stop()
        self.network.close()
        logging.getLogger("app").removeHandler(self._log)
        self._log.close()
        self._exclusive.release()

    @property
    def settings(self) -> Settings:
        return self._saved.changed(self._flags)

    def connect(self, wish: commands.Connect, job: Job) -> None:
        mesh = self.network.mesh
        listen, peers = (
            Address.parse(wish.listen) if wish.listen else None,
            [Address.parse(p) for p in wish.peers],
        )
        with self._changing:
            if listen and mesh.address is None:
                mesh.listen(listen)
            elif listen and listen != mesh.address:
                job.notify(f"The running node listens on {mesh.address}, so --listen is not honoured.")
            if self._wish is None:
                self._wish = wish
                self._discover()
            elif wish.discover_was_given and wish.discover != (mode := self._discovery.mode):
                job.notify(f"The running node has --discover {mode}, so {wish.discover} is not honoured.")
            for flag, asked, used in (
                ("--stun", wish.stun, self._wish.stun),
                ("--dht-bootstrap", wish.dht_bootstrap, self._wish.dht_bootstrap),
            ):
                if asked and asked != used:
                    job.notify(f"The running node has other servers, so {flag} is not honoured.")
            for address in peers:
                if mesh.seek(str(address), [address]):
                    self.network.began_searching()
        if wish.kernels and wish.kernels != mesh.identity.build.isa:
            job.notify(
                f"The running node uses {mesh.identity.build.isa}, so POTLUCK_KERNELS is not honoured."
            )
        if wish.strict_builds and not mesh.identity.strict:
            job.notify("The running node takes other builds, so POTLUCK_STRICT_BUILDS is not honoured.")

    @property
    def _discovery(self) -> Discovery:
        wish, settings = self._wish or commands.Connect("off"), self.settings
        relay_limit = settings.relay_limit if settings.relay and self._lasting else 0
        return Discovery(wish.discover, wish.stun, wish.dht_bootstrap, relay_limit)

    def _discover(self) -> None:
        if self._wish:
            if self._discovery.mode == "internet":
                self._listen()
            self.network.discover(self._discovery)

    def serve(self, flags: dict[str, Any], models: Sequence[str], job: Job) -> None:
        """Donates, whatever the settings say, and returns when the first share is held."""
        self._listen()
        roots = [self._locate(model, job) for model in models]
        with self._changing:
            self._flags, self.contribution.roots = flags | {"contribute": True}, tuple(dict.fromkeys(roots))
            self.apply_settings()
            donor = self.contribution.donor
        while donor and donor is self.contribution.donor and not donor.ready.wait(0.2):
            job.check()

    def _locate(self, model: str, job: Job) -> str:
        if not self.network.search(lambda: self.library.locate(model), job, _ORIGIN_S):
            raise self.library.unknown(model)
        return self.library.locate(model) or ""

    def _listen(self) -> None:
        if self.network.mesh.address is None:
            try:
                self.network.mesh.listen(Address("0.0.0.0", DEFAULT_PORT))
            except PotluckError:
                self.network.mesh.listen(Address("0.0.0.0", 0))

    def _limit_transfers(self) -> None:
        self.network.upload.set_rate(self.settings.upload_limit)
        self.network.download.set_rate(self.settings.download_limit)

    def apply_settings(self) -> None:
        with self._changing:
            settings, self._trouble = self.settings, ""
            self._limit_transfers()
            try:
                self._discover()
                if settings.contribute and self._lasting:
                    self._listen()
                    self.contribution.start(settings)
                else:
                    self.contribution.stop()
            except (PotluckError, OSError) as error:
                self._trouble = explain(error)
                raise
            finally:
                self.network.set_visible(self.contribution.donor is not None)
                self.network.changes.notify()

    def _configure(self, changes: dict[str, Any]) -> Settings:
        with self._changing:
            changed = self._saved.changed(changes)
            if (changed.store, changed.format) != (self._saved.store, self._saved.format):
                raise PotluckError("That setting cannot be set. Move the store with `potluck store move`.")
            if changes:
                save_settings(self._profile, changed)
            names = set(map(Settings.spelling, changes))
            self._saved, self._flags = changed, {k: v for k, v in self._flags.items() if k not in names}
            self.apply_settings()
            if "disk" in names:
                self.contribution.tidy(changed.disk)
            return self.settings

    def _move_store(self, folder: Path, job: Job) -> None:
        def switch() -> None:
            moved = msgspec.structs.replace(self._saved, store=str(folder))
            store = Store(folder, create=False)
            save_settings(self._profile, moved)
            self._saved = moved
            self.library.switch_to(store)

        with self._changing, self._desk.turn(job):
            self.contribution.stop()
            try:
                upkeep.move(self.library.store, folder, switch, job)
            finally:
                self.apply_settings()

    def _verify_store(self, job: Job) -> reports.Verified:
        chunks, damaged = upkeep.verify(self.library.store, job)
        self.network.changes.notify()
        here, _ = self.library.listing()
        return reports.Verified(
            chunks, damaged, [m.name for m in here if m.signer == "you" and not m.complete]
        )

    def _remove(self, model: str, job: Job) -> reports.Removed:
        root = self.library.remove(model, job)
        self._desk.unload()
        with self._changing:
            self.contribution.tidy()
        return reports.Removed(root)

    def models(self) -> reports.Models:
        entries = [reports.CatalogueEntry(m.name, m.licence, m.download_bytes) for m in catalogue.CATALOGUE]
        return reports.Models(*self.library.listing(), entries)

    def problems(self) -> list[str]:
        donor = self.contribution.donor
        return [
            *filter(None, [self._trouble]),
            *(donor.problems.values() if donor else ()),
            *self.network.problems(),
        ]

    def status(self) -> reports.Status:
        mesh, donor, server = self.network.mesh, self.contribution.donor, self.contribution.server
        return reports.Status(
            key=mesh.identity.key,
            listening=str(mesh.address) if mesh.address else None,
            discover=self._discovery.mode,
            kernels=mesh.identity.build.isa,
            store=str(self.library.store.folder),
            settings=self.settings,
            contributing=donor is not None,
            activity=donor.activity if donor else "Not contributing",
            ram_used=sum(offer.ram_used for offer in donor.offers.values()) if donor else 0,
            disk_used=donor.disk_used if donor else 0,
            calls_served=server.compute.calls if server else 0,
            bytes_served=server.bytes_served if server else 0,
            shares=self.contribution.shares(),
            peers=[describe_peer(peer) for peer in self.network.peers()],
            blocked={key: ban.reason for key, ban in self.network.reputation.bans.items()},
            problems=self.problems(),
            swarm="private" if self.network.membership.is_private else "open",
            reachability=self.network.reachability(),
        )

    def _watch(self, job: Job, send: Callable[[commands.Event], None]) -> None:
        told, seen = None, None
        while True:
            server = self.contribution.server
            now = self.network.changes.count, server and (server.compute.calls, server.bytes_served)
            if now != seen and (overview := commands.Overview(self.status(), self.models())) != told:
                send(told := overview)
            seen = now
            job.sleep(_OVERVIEW_EVERY_S)

    def handle(self, command: commands.Command[Any], job: Job, send: Callable[[commands.Event], None]) -> Any:
        library = self.library
        match command:
            case commands.Connect():
                self.connect(command, job)
            case commands.Add(source, name, precision, threads, environment):
                return adding.add(library, source, name, precision, threads, job, environment)
            case commands.Publish(folder, name):
                return adding.publish(library, Path(folder), name, job)
            case commands.Get(model, folder):
                return copying.get(library, model, Path(folder) if folder else None, job)
            case commands.Remove(model):
                return self._remove(model, job)
            case commands.Chat(model, prompt, sampling, max_tokens, placement):
                model = model or library.default_model()
                return self._desk.reply(
                    model,
                    prompt,
                    sampling,
                    max_tokens,
                    placement,
                    lambda text: send(commands.Text(text)),
                    job,
                )
            case commands.Score(model, text, placement):
                return self._desk.score(model, text, placement, job)
            case commands.Bench(model, threads):
                return self._desk.bench(model, threads, job)
            case commands.ListModels():
                self.network.meet_donors(job)
                return self.models()
            case commands.GetStatus():
                self.network.meet_peers(job)
                return self.status()
            case commands.Diagnose():
                self.network.diagnose(job)
                return self.status()
            case commands.Watch():
                self._watch(job, send)
            case commands.Configure(changes):
                return self._configure(changes)
            case commands.AttachClaim(token):
                return library.attach(Claim.from_token(token))
            case commands.VerifyStore():
                return self._verify_store(job)
            case commands.MoveStore(folder):
                self._move_store(Path(folder), job)
            case commands.Block(key, blocked):
                self.network.set_blocked(key, blocked)
            case commands.MakeInvite(replace):
                return reports.Invitation(self.network.membership.invite(library.publisher(), replace).link())
            case commands.Join(link):
                self.network.membership.join(Invite.parse(link))
                self.network.began_searching()
            case commands.Leave():
                self.network.membership.leave()
        return None
