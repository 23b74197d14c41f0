"""What the node does for each command of the control socket. Each command has a thread of its own."""

import _thread
import contextlib
import functools
import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from app.control import commands
from app.errors import PotluckError
from app.jobs import Job
from app.messages.gpu import GpuCode
from app.net.mesh.invite import Invite
from app.node.controller import Controller
from app.node.on_demand import OnDemand
from app.node.pool_commands import PoolCommand, PoolCommands
from app.node.status import StatusReporter
from app.node.store_mover import StoreMover
from app.schema import results
from app.store import downloads, maintenance
from app.store.claims import Claim
from app.swarm.events import StoreChanged
from app.swarm.models.registry import ModelRegistry
from app.swarm.together.service import Together

if TYPE_CHECKING:
    from app.chat.service import ChatService
    from app.node.search import ModelSearch
    from app.shim.mounts import Mounts
    from app.swarm.client.conversations.files import CacheFiles

Send = Callable[[commands.Event], None]
_StoreCommand = (
    commands.Add
    | commands.Publish
    | commands.Get
    | commands.Remove
    | commands.Mount
    | commands.AttachClaim
    | commands.VerifyStore
    | commands.DiscardDownload
)
_ModelCommand = (
    commands.Chat | commands.Complete | commands.PlanChat | commands.Preload | commands.Score | commands.Bench
)
_GaugeCommand = (
    commands.CountTokens
    | commands.DescribeModel
    | commands.GetTraits
    | commands.CountTexts
    | commands.FitDocuments
)


@dataclass(frozen=True)
class CommandHandlers:
    registry: ModelRegistry
    chats: OnDemand["ChatService"]
    mounts: OnDemand["Mounts"]
    controller: Controller
    mover: StoreMover
    reporter: StatusReporter
    search: OnDemand["ModelSearch"]
    pool: PoolCommands
    together: Together
    cache_files: OnDemand["CacheFiles"]
    _quitting: threading.Event = field(default_factory=threading.Event)

    def handle(self, command: commands.Command[Any], job: Job, send: Send) -> Any:
        if isinstance(command, _StoreCommand):
            with self.mover.store_in_place(job):
                return self._change_store(command, job, send)
        if isinstance(command, _ModelCommand):
            self.mover.wait_for_move(job)
            return self._run_model(command, job, send)
        if isinstance(command, _GaugeCommand):
            self.mover.wait_for_move(job)
            return self._measure(command, job)
        if isinstance(command, PoolCommand):
            return self.pool.handle(command, job, send)
        return self._manage_node(command, job, send)

    def _change_store(self, command: _StoreCommand, job: Job, send: Send) -> Any:
        # Slow to import, and most commands need none of them.
        from app.chat.given_template import give_template
        from app.swarm.ingest import add, export, publish

        registry = self.registry
        match command:
            case commands.Add(source, name, precision, threads, environment, keep, template):
                if command.resumes:
                    name, precision, keep = downloads.choices_for(registry.store.folder / "downloads", source)
                options = add.AddOptions(name, precision, threads, keep)
                pack = functools.partial(add.add, registry, source, options, job, environment)
                known_as = source if (name, precision, keep) == (None, None, None) else ""
                if command.together:
                    pack, known_as = (
                        functools.partial(self.together.add, source, options, environment, job),
                        "",
                    )
                return give_template(registry, template, known_as, pack) if template else pack()
            case commands.Publish(folder, name):
                return publish.publish(registry, Path(folder), name, job)
            case commands.Get(model, folder):
                return export.get(registry, model, Path(folder) if folder else None, job)
            case commands.Remove(model):
                root = self.together.drop(model)
                if root is None or (root and registry.store.record(root)):
                    root = registry.remove(model, job)
                if chats := self.chats.if_built:
                    chats.unload()
                if root:
                    self.cache_files.get().delete_model(root)
                self.controller.evict_removed_models()
                return results.Removed(root)
            case commands.Mount(model, lazy):
                self.mounts.get().hold(model, lazy, send, job)
            case commands.AttachClaim(token):
                return registry.attach(Claim.from_token(token))
            case commands.VerifyStore():
                chunks, damaged = maintenance.verify(registry.store, job)
                registry.network.events.publish(StoreChanged())
                here, _ = registry.listing()
                incomplete = [model.name for model in here if model.signer == "you" and not model.complete]
                return results.Verified(chunks, damaged, incomplete)
            case commands.DiscardDownload(repository):
                downloads.discard(registry.store.folder / "downloads", repository)
                registry.store.sweep_soon()
                registry.network.events.publish(StoreChanged())
        return None

    def _run_model(self, command: _ModelCommand, job: Job, send: Send) -> Any:
        chats = self.chats.get()
        if not isinstance(command, commands.Bench) and command.options.only_pcs:
            command.options = self.pool.with_keys(command.options, job)
        match command:
            case commands.Chat(model, prompt, sampling, max_tokens, options, think):
                if command.as_recommended and model:
                    sampling = chats.gauge.recommended(model, think != "off") or sampling
                with self.controller.within_consent(options, job):
                    return chats.reply(
                        model or self.registry.default_model(),
                        prompt,
                        sampling,
                        max_tokens,
                        options,
                        lambda text: send(commands.Text(text)),
                        job,
                        think,
                        command.ending,
                        send if command.takes_back else None,
                    )
            case commands.Complete(model, request, options, route):
                accept = send if route else lambda accepted: None
                take_back = send if command.takes_back else None
                complete = functools.partial(
                    chats.complete, model, request, options, send, accept, job, take_back
                )
                with self.controller.within_consent(options, job):
                    return self.controller.api_requests.record(model, route, complete)
            case commands.PlanChat(model, options):
                return chats.preview(model, options, job)
            case commands.Preload(model, options):
                return chats.preload(model, options, job)
            case commands.Score(model, text, options):
                return chats.score(model, text, options, job)
            case commands.Bench(model, threads):
                return chats.bench(model, threads, job)

    def _measure(self, command: _GaugeCommand, job: Job) -> Any:
        chats = self.chats.get()
        match command:
            case commands.CountTokens():
                return chats.preparation.count(command.model, command.request, job)
            case commands.DescribeModel():
                return chats.preparation.describe(command.model, job)
            case commands.GetTraits(model):
                return chats.gauge.traits(model, job)
            case commands.CountTexts(model, texts):
                return chats.gauge.count(model, texts, job)
            case commands.FitDocuments(model, system, question, documents, patience):
                model = model or self.registry.default_model()
                return chats.gauge.fit(model, system, question, documents, patience, job)

    def _manage_node(self, command: commands.Command[Any], job: Job, send: Send) -> Any:
        registry, network, controller = self.registry, self.registry.network, self.controller
        match command:
            case commands.Connect():
                if command.gpu not in ("", mode := self.registry.gpu.mode):
                    job.notify(GpuCode.MODE_IGNORED(mode=mode))
                controller.connect(command, job)
            case commands.ListModels():
                network.search.meet_donors(job)
                registry.importable.check(job)
                return self.reporter.models()
            case commands.Search():
                return self.search.get().search(command, job)
            case commands.CheckModel():
                return self.search.get().check(command, job)
            case commands.GetStatus():
                network.search.meet_peers(job)
                return self.reporter.status()
            case commands.Diagnose():
                self.registry.gpu.examine(job)
                network.search.diagnose(job)
                return self.reporter.status()
            case commands.Watch():
                with contextlib.suppress(PotluckError, OSError):  # the status reports it
                    if controller.make_resident():  # a window has found a node that one command started
                        registry.gpu.look_later()
                        controller.apply_settings()
                self.reporter.watch(send, job)
            case commands.Hold():
                send(commands.Held())
                while True:
                    job.sleep(60)
            case commands.Configure(changes):
                settings = controller.configure(changes, job)
                self.cache_files.get().trim()
                return settings
            case commands.ForgetChat(chat):
                self.cache_files.get().delete_chat(chat)
                if chats := self.chats.if_built:
                    chats.forget(chat)
            case commands.CancelTogether(request_id):
                self.together.cancel(request_id)
            case commands.AnswerRequest(request_id, question, agrees):
                self.together.answer(request_id, question, agrees)
            case commands.MoveStore(folder):
                self.mover.move(Path(folder), job)
            case commands.Join(link, trust):
                invite = Invite.parse(link)
                if trust:
                    registry.trust(invite.publisher, "from an invite")
                network.membership.join(invite)
                controller.apply_settings()
                network.discovery.note_beginning()
            case commands.Leave():
                network.membership.leave()
                controller.apply_settings()
            case commands.Trust(key, label):
                registry.trust(key, label)
            case commands.SetMetered(metered):
                controller.supervisor.sensors.metered = metered
            case commands.Quit():
                if not self._quitting.is_set():  # a second signal would interrupt the shutdown
                    self._quitting.set()
                    _thread.interrupt_main(signal.SIGTERM)
        return None
