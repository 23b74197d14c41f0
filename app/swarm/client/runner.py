"""Plans where a reply runs, and starts the executor of that split."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from app.engine.experts import LocalExperts
from app.engine.kernels.buffers import Expert
from app.engine.kernels.operations import Kernels
from app.engine.model import Model
from app.engine.session import ALONE, BaseSession, Session
from app.host.memory import available_ram
from app.jobs import Job
from app.messages.client import ClientCode
from app.schema.requests import RunOptions
from app.schema.results import PlanInfo, Reply
from app.sizes import format_size
from app.swarm.client.batching import Batcher
from app.swarm.client.conversations.conversation import Conversation
from app.swarm.client.conversations.files import CacheFiles
from app.swarm.client.conversations.pool import NO_PROMPT, ConversationPool, Prompt, Wish
from app.swarm.client.conversations.provenance import Level, Provenance
from app.swarm.client.disputes import DisagreementError, WrongResultError
from app.swarm.client.drafters import DrafterLoader
from app.swarm.client.executor import Executor, LocalExecutor
from app.swarm.client.experts.executor import ExpertExecutor
from app.swarm.client.experts.hedging import HedgePolicy
from app.swarm.client.experts.local_host import LocalHost
from app.swarm.client.gpu_sources import GpuSources
from app.swarm.client.group import ReplyGroup, Running
from app.swarm.client.layers.chain_costs import further_row_s
from app.swarm.client.layers.executor import LayerExecutor
from app.swarm.client.layers.local_stage import LocalStages
from app.swarm.client.layers.session import LayerSession
from app.swarm.client.layers.verify import StageVerifier
from app.swarm.client.loader import ModelLoader
from app.swarm.client.trust import DonorTrust
from app.swarm.client.turns import Turns
from app.swarm.client.verify_policy import VerifyPolicy
from app.swarm.disk_experts.cache import DiskExperts, ExpertCache
from app.swarm.events import HelpReceived
from app.swarm.ingest.pull import peek
from app.swarm.models.background_load import BackgroundLoad
from app.swarm.models.chunk_index import ChunkIndex
from app.swarm.models.registry import ModelRegistry
from app.swarm.models.weights import USUAL_POSITIONS, LoadedWeights, PackedModel, Supply
from app.swarm.plan.disk_share import may_use_disk
from app.swarm.plan.local_experts import ram_budget
from app.swarm.plan.planner import Planner, PlanRequest, ram_needed, usable_ram
from app.swarm.plan.split import Plan, choose
from app.swarm.plan.trip import Guessing

# Checks the reply's conversation out. It is given a way to make a session, in case no cache has any of it.
_CheckOut = Callable[[Callable[[], BaseSession]], BaseSession]


def _guessing_seen(executor: Executor, reply: Reply) -> Guessing:
    outlook, row_share = executor.guesser.outlook(), 0.0
    if reply.drafted and isinstance(executor, LayerExecutor) and executor.session.costs:
        row_share = executor.session.costs.row_share
    elif reply.drafted and reply.split == "local" and (seconds := executor.depth.costs.estimate()):
        row_share = further_row_s(seconds) / seconds[0]
    chance = max(outlook.mean_chance, reply.accepted / max(len(reply.tokens) - 1, 1))
    return Guessing(chance, outlook.seconds, row_share)


class ModelRunner:
    """Owns the loaded model and the conversations' caches.

    It is for the thread that `turns` lets run, except that `preview` may be called from any.
    """

    def __init__(self, registry: ModelRegistry, cache_files: CacheFiles, trust: DonorTrust) -> None:
        self._registry, network = registry, registry.network
        self._view, self._search = network.view, network.search
        self._membership = network.membership
        self._planner = Planner(registry)
        self.loader = ModelLoader(registry, self._planner)
        self._drafters = DrafterLoader(registry, self.loader.puller)
        self._trust = trust
        self._previewed: ChunkIndex | None = None
        self._kernels: Kernels | None = None
        self._threads = 0
        self.conversations = ConversationPool(cache_files, network.bans, registry.faulty_gpus)
        self._ram_warned_of: int | None = None
        self._request: PlanRequest | None = None  # of the reply in progress, if it has been alone
        self.turns = Turns()
        self._group: ReplyGroup | None = None

    @property
    def loaded_bytes(self) -> int:
        """What the next reply would use again, or could free."""
        return self.loader.loaded_bytes + self.conversations.idle_bytes

    @property
    def is_running(self) -> bool:
        """Whether a reply has been planned and has not ended. For any thread."""
        return self._group is not None

    def open(self, root: str, job: Job, may_fetch: bool = True) -> PackedModel:
        if not self.loader.holds(root):
            self.unload()
        return self.loader.open(root, job, may_fetch)

    def unload(self) -> None:
        self._request = None
        self.conversations.clear()
        self._drafters.unload()
        self.loader.unload()

    def preview(self, root: str, options: RunOptions, donated: LoadedWeights, job: Job) -> PlanInfo:
        """How a reply would run. It stores nothing, and changes nothing that a reply uses."""
        chunk_index = self._previewed
        if not chunk_index or chunk_index.root != root:
            chunk_index = self._previewed = peek(self._registry, root, job)
        request = PlanRequest(chunk_index, options, USUAL_POSITIONS // 2, donated, self.loaded_bytes)
        request.has_drafter = self._drafters.has_model(root, options.draft or "off")
        request.gpu = self._registry.gpu.for_chat(chunk_index.pack)
        return self._planner.report(chunk_index, self._planner.plan(request, job))

    def preload(self, packed: PackedModel, options: RunOptions, donated: LoadedWeights, job: Job) -> None:
        """Loads the model if a reply would run on this PC alone. It asks nothing of peers or the hub."""
        gpu = self.loader.prepare_gpu(packed, job)
        request = PlanRequest(
            packed, options, USUAL_POSITIONS // 2, donated, self.loader.loaded_bytes, gpu=gpu
        )
        plan = choose(options, *self._planner.facts(request))
        if plan.split == "local" and not isinstance(self.conversations.last_used, LayerSession):
            with self.loader.loading(packed, plan, donated, job, may_fetch=False) as load:
                load.wait()
            if options.saved_chat:
                model, wish = (
                    Model(self.loader.ends(packed, job), ()),
                    Wish(packed.root, NO_PROMPT, options.saved_chat),
                )
                self.conversations.preload(wish, lambda: Session(model, packed.shape))

    @contextlib.contextmanager
    def start(
        self,
        packed: PackedModel,
        options: RunOptions,
        donated: LoadedWeights,
        positions: int,
        job: Job,
        prompt: Prompt = NO_PROMPT,
    ) -> Iterator[Executor]:
        """`positions` is how long the conversation is expected to grow. No `draft` means no guesses.

        While other replies run, this one joins them, with their plan and their options.
        """
        wish, positions = Wish(packed.root, prompt, options.saved_chat), max(positions, 1)
        if not (group := self._group):
            group = self._group = self._new_group(packed, options, donated, positions, wish, job)
        else:
            self._request = None  # the speed of replies that share the PC says nothing about a plan
        with self._registry.gpu.reporting_to(job), group.member(wish, positions, job) as running:
            try:
                group.share_beginning(wish, self.conversations, job)
                with self._start_in(group, running, packed, job) as executor:
                    yield executor
            except DisagreementError as error:
                group.fail(error)
                for key in self._registry.network.bans.liars():
                    self._trust.forget(key)
                raise
            finally:
                if running.conversation:
                    self.conversations.give_back(running.conversation)
                if len(group.replies) == 1:
                    self._group = None
                self._trust.save_if_due()

    def has_room(self, root: str, options: RunOptions, positions: int, prompt: Prompt) -> bool:
        """Whether such a reply could join those that run."""
        wish, group = Wish(root, prompt, options.saved_chat), self._group
        return bool(group and group.has_room(wish, positions, self.conversations, self._view))

    def _new_group(
        self,
        packed: PackedModel,
        options: RunOptions,
        donated: LoadedWeights,
        positions: int,
        wish: Wish,
        job: Job,
    ) -> ReplyGroup:
        if self._kernels is None or self._threads != options.threads:
            self._kernels, self._threads = Kernels(options.threads), options.threads
        # Before planning, so that the plan sees the RAM that the drafter leaves.
        guesser = self._drafters.guesser(packed, options.draft or "off", options.threads, job)
        places, gpu = self.conversations.places_for(wish), self.loader.prepare_gpu(packed, job)
        request = PlanRequest(packed, options, positions, donated, self.loaded_bytes, places, gpu=gpu)
        request.has_drafter = bool(guesser.outlook().chances)
        plan = self._sparing_idle_caches(self._planner.plan(request, job))
        self._request = request
        self._warn_of_ram(options, job)
        last = self.loader.plan
        if plan.lacks_replica and not (last and last.root == packed.root and last.lacks_replica):
            job.notify(ClientCode.WILL_BE_UNCHECKED())
        return ReplyGroup(request, plan, self._kernels, guesser)

    @contextlib.contextmanager
    def _start_in(
        self, group: ReplyGroup, running: Running, packed: PackedModel, job: Job
    ) -> Iterator[Executor]:
        request, plan, is_first = running.request, group.plan(), len(group.replies) == 1
        is_local, options = plan.split == "local", request.options
        # Expert calls carry the rows of all replies, so their checks hold for all.
        verification = group.verification or VerifyPolicy(
            options,
            self._membership.is_private,
            self._trust,
            job if plan.partition else group.job,
        )

        def check_out(new_session: Callable[[], BaseSession]) -> BaseSession:
            weights, cache = ram_needed(request, plan)
            running.conversation = self.conversations.check_out(
                replace(
                    running.wish,
                    by_layer=bool(plan.partition),
                    needs_checked=is_local or verification.is_total,
                    cache_bytes=cache,
                    weight_bytes=max(weights - self.loader.loaded_bytes, 0) if is_first else 0,
                ),
                new_session,
            )
            return running.conversation.session

        build = self._by_layer if plan.partition else self._with_local_layers
        with build(group, packed, request, verification, check_out, job) as executor:
            assert running.conversation
            executor.guesser, executor.depth = (
                group.guesser(),
                self._drafters.depth(plan.split, options.threads),
            )
            executor.guesser.attach(executor.session, group.kernels, job.check)
            executor.is_alone, running.executor = lambda: self.turns.count < 2, executor
            with self._running(executor, running.conversation, is_local, verification):
                yield executor

    @contextlib.contextmanager
    def _running(
        self, executor: Executor, conversation: Conversation, is_local: bool, verification: VerifyPolicy
    ) -> Iterator[None]:
        """Opens and finishes the executor, and keeps track of how far its cache can be trusted."""
        before = conversation.provenance
        gpus = GpuSources(self._registry, conversation.root, executor.unconfirmed)

        def checked_so_far() -> Provenance:
            level: Level = "confirmed" if verification.has_confirmed_all else "unchecked"
            # A stage's check covers all of the conversation, so earlier replies leave no doubt behind.
            keys = () if isinstance(executor, LayerExecutor) else executor.unconfirmed()
            return before.continued("local" if is_local else level, gpus.keys().union(keys))

        conversation.provenance = before if is_local else before.continued("unchecked")
        executor.beginnings = conversation.beginnings
        executor.keep_beginning = lambda: self.conversations.keep_beginning(
            conversation, executor.fork, checked_so_far()
        )
        executor.check_gpus = lambda: gpus.check_if_due(before.unconfirmed)
        try:
            executor.open()
            if self.conversations.restart_if_suspect(conversation):  # opening may have taken minutes
                before = Provenance("local", conversation.provenance.blocked)
            yield
            executor.finish()
            self._registry.gpu.catch_up()
            gpus.check(before.unconfirmed)
            executor.inherited, liars = before.unconfirmed | gpus.keys(), self._registry.network.bans.liars()
            if names := [liars[key] for key in executor.unconfirmed() if key in liars]:
                raise WrongResultError(names)  # another reply has found them out
        except DisagreementError:
            conversation.provenance = before.continued(conversation.provenance.level, gpus.keys())
            self.conversations.drop_peers_work()
            raise
        except BaseException:
            conversation.provenance = checked_so_far().continued(conversation.provenance.level)
            raise
        finally:
            # A cycle would keep the executor's weights.
            executor.keep_beginning = executor.check_gpus = lambda: None
        conversation.provenance = checked_so_far()

    def _sparing_idle_caches(self, plan: Plan) -> Plan:
        """Experts from the disk would take all RAM, though a prompt is then slowest to read again."""
        if not (share := plan.from_disk) or not (idle := self.conversations.idle_bytes):
            return plan
        used = self.loader.cache.used_bytes if self.loader.cache else 0
        lacking = share.ram + idle - usable_ram(available_ram() + used + idle)
        return replace(plan, from_disk=replace(share, ram=share.ram - min(max(lacking, 0), share.ram // 4)))

    def _warn_of_ram(self, options: RunOptions, job: Job) -> None:
        allowed = options.ram
        if (
            allowed
            and allowed != self._ram_warned_of
            and allowed > (free := available_ram() + self.loaded_bytes)
        ):
            self._ram_warned_of = allowed
            job.notify(ClientCode.RAM_NOT_FREE(allowed=format_size(allowed), free=format_size(free)))

    def describe(self, executor: Executor, reply: Reply) -> None:
        """Completes the record of a finished reply, whose speed also corrects later estimates."""
        executor.describe(reply)
        reply.unconfirmed = sorted(executor.unconfirmed() | executor.inherited)
        reply.weight_bytes_fetched = self.loader.puller.fetched_bytes
        reply.disk_bytes_read = self.loader.cache.bytes_read if self.loader.cache else 0
        reply.gpu_bytes = self.loader.gpu_bytes()
        if executor.loading_s and reply.prompt_tokens_per_s:  # waiting for layers is not reading the prompt
            read = reply.prompt_tokens - reply.cached_tokens
            reply.prompt_tokens_per_s = read / (read / reply.prompt_tokens_per_s - executor.loading_s)
        if plan := self.loader.plan:
            reply.expected_tokens_per_s = plan.tokens_per_s
            if self._request:
                self._planner.learn(plan, reply)
            if reply.peers_used:
                self._registry.network.events.publish(HelpReceived(plan.root))
        if request := self._request:
            self._request, request.loaded_bytes = None, self.loaded_bytes
            slowness = executor.slowness if isinstance(executor, LayerExecutor) else 1.0
            self._planner.review(request, reply, _guessing_seen(executor, reply), slowness)

    @contextlib.contextmanager
    def _with_local_layers(
        self,
        group: ReplyGroup,
        packed: PackedModel,
        request: PlanRequest,
        verification: VerifyPolicy,
        check_out: _CheckOut,
        job: Job,
    ) -> Iterator[Executor]:
        """The local and the expert split differ only in who runs the routed experts.

        The local split begins with the first layers while the later ones still load.
        """
        is_first = not group.load
        load = group.load = group.load or group.resources.enter_context(
            self.loader.loading(packed, group.plan(), request.donated, group.job)
        )
        idle = Model(self.loader.ends(packed, group.job), ())
        session = check_out(lambda: Session(idle, packed.shape))
        assert isinstance(session, Session)
        if not group.executor or not group.batcher:
            group.verification = verification
            group.executor = self._shared_executor(
                group, packed, request, load, verification, Session(idle, packed.shape)
            )
            group.resources.callback(group.executor.close)
            group.batcher, load.waited_s = (
                Batcher(self.turns, Model(idle.ends, load.layers()), packed.shape),
                0.0,
            )
        executor, session.model = group.executor.beside(session, job), group.batcher.model
        try:
            with group.batcher.member() as session.passes:
                yield executor
        finally:
            # The session outlives the reply, and must not keep weights that the loader lets go.
            session.model, session.passes, executor.loading_s = idle, ALONE, load.waited_s * is_first

    def _shared_executor(
        self,
        group: ReplyGroup,
        packed: PackedModel,
        request: PlanRequest,
        load: BackgroundLoad,
        verification: VerifyPolicy,
        session: Session,
    ) -> Executor:
        plan, kernels, job = group.plan(), group.kernels, group.job
        supply = self.loader.supply(packed, job)
        if plan.split != "local":
            load.wait()
            local = self._local_host(packed, request, plan, kernels, load.experts, supply)
            view = self._view.limited_to(request.options.only_pcs)
            hedging = HedgePolicy(request.options.hedge_ms)
            return ExpertExecutor(session, kernels, view, self._search, local, verification, hedging, job)
        if cache := self.loader.cache:
            return LocalExecutor(session, kernels, DiskExperts(kernels, load.tables, cache, supply), job)
        return LocalExecutor(session, kernels, LocalExperts(kernels, load.tables), job)

    def _local_host(
        self,
        packed: PackedModel,
        request: PlanRequest,
        plan: Plan,
        kernels: Kernels,
        experts: dict[int, Expert],
        supply: Supply,
    ) -> LocalHost:
        options, (_, facts) = request.options, self._planner.facts(request)
        cache, on_disk = self.loader.cache, facts.on_disk | plan.kept
        if plan.from_disk:
            numbers = np.flatnonzero(plan.from_disk.experts).tolist()
            return LocalHost(self._view, packed, kernels, experts, on_disk, supply, 0, cache, numbers)
        spare_ram = ram_budget(options, facts.free_ram) - int(facts.sizes[plan.kept & ~facts.donated].sum())
        if may_use_disk(options):  # if a donor is lost
            cache = ExpertCache(packed, packed.shape.experts_per_row * int(facts.sizes.max()))
        return LocalHost(self._view, packed, kernels, experts, on_disk, supply, spare_ram, cache)

    @contextlib.contextmanager
    def _by_layer(
        self,
        group: ReplyGroup,
        packed: PackedModel,
        request: PlanRequest,
        verification: VerifyPolicy,
        check_out: _CheckOut,
        job: Job,
    ) -> Iterator[Executor]:
        ends = self.loader.ends(packed, group.job)

        def new_session() -> LayerSession:
            """An empty copy keeps what has been measured of the stages."""
            last = self.conversations.last_used
            return last.copy(0) if isinstance(last, LayerSession) else LayerSession(ends, packed.shape)

        session = check_out(new_session)
        assert isinstance(session, LayerSession)
        session.kept_on, session.replicas_on = (
            self.conversations.names_on,
            self.conversations.replica_names_on,
        )
        view = self._view.limited_to(request.options.only_pcs)
        make_stages = functools.partial(LocalStages, self.loader, packed)
        local = make_stages(group.kernels, job)
        verifier = StageVerifier(
            session, view, self._planner, request, make_stages, group.kernels, verification, job
        )
        executor = LayerExecutor(
            session, view, self._search, self._planner, request, group.plan(), local, verifier, job
        )
        with group.sharing_stages(session, self.turns), contextlib.closing(executor):
            yield executor
