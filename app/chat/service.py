"""The owner's own use of models: one request at a time, on a model that stays loaded for a while."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence

from app.chat.complete import Completion
from app.chat.context import fit_to_context
from app.chat.generate import score_tokens, write_reply
from app.chat.reasoning import ReplyStream
from app.chat.tokenizer import ChatTokenizer
from app.engine import bench
from app.engine.kernels.operations import Kernels
from app.engine.pack import CHAT_FILE, TOKENIZER_FILE
from app.engine.self_test import known_answer
from app.engine.session import Session
from app.errors import InputError, PotluckError
from app.host.awake import Awake
from app.jobs import Job
from app.messages.chat import ChatCode
from app.schema.completions import CompletionRequest
from app.schema.requests import ChatMessage, RunOptions, Sampling
from app.schema.results import Benchmark, Completed, Delta, PlanInfo, Reply, Scores
from app.swarm.client.executor import Executor
from app.swarm.client.runner import ModelRunner
from app.swarm.models.registry import ModelRegistry
from app.swarm.models.weights import LoadedWeights, PackedModel

_USUAL_REPLY_TOKENS = 256
_UNLOAD_AFTER_S = 600.0  # a pause for thought should not cost a reload


class ChatService:
    def __init__(
        self, registry: ModelRegistry, donated: Callable[[str], LoadedWeights], awake: Awake
    ) -> None:
        """`donated` gives what of a root this PC runs for others."""
        self._registry, self._donated, self._awake = registry, donated, awake
        self._runner = ModelRunner(registry)
        self.checks_passed = self._runner.passed_checks
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._root = ""
        self._language: ChatTokenizer | None = None

    @property
    def plan(self) -> PlanInfo | None:
        return self._runner.loader.plan

    def preview(self, reference: str, wishes: RunOptions, job: Job) -> PlanInfo:
        if not (root := self._registry.find(reference)):
            raise self._registry.unknown(reference)
        return self._runner.preview(root, wishes, self._donated(root), job)

    def unload(self) -> None:
        """Unless it is in use."""
        if self._lock.acquire(blocking=False):
            self._runner.unload()
            self._language = None
            self._lock.release()

    @contextlib.contextmanager
    def turn(self, job: Job) -> Iterator[None]:
        if not self._lock.acquire(timeout=0.5):
            job.notify(ChatCode.WAITING_FOR_REPLY())
            while not self._lock.acquire(timeout=0.1):
                job.check()
        try:
            if self._timer:
                self._timer.cancel()
            self._runner.loader.puller.fetched_bytes = 0
            yield
        finally:
            self._timer = threading.Timer(_UNLOAD_AFTER_S, self.unload)
            self._timer.daemon = True
            self._timer.start()
            self._lock.release()

    def _open(self, reference: str, wishes: RunOptions, job: Job) -> tuple[PackedModel, ChatTokenizer]:
        root = self._runner.loader.puller.resolve(reference, wishes.threads, job)
        if root != self._root:
            self._root, self._language = root, None
        packed = self._runner.open(root, job)
        if self._language is None:
            tokenizer, chat = (
                self._runner.loader.read(packed, path, job) for path in (TOKENIZER_FILE, CHAT_FILE)
            )
            self._language = ChatTokenizer(tokenizer, chat, packed.shape.vocabulary)
        return packed, self._language

    @contextlib.contextmanager
    def _executor(
        self, packed: PackedModel, wishes: RunOptions, positions: int, job: Job
    ) -> Iterator[Executor]:
        donated = self._donated(packed.root)
        with self._runner.start(packed, wishes, donated, positions, job) as executor, self._awake.held():
            yield executor

    def reply(
        self,
        reference: str,
        prompt: Sequence[ChatMessage] | str,
        sampling: Sampling,
        max_tokens: int | None,
        wishes: RunOptions,
        say: Callable[[str], None],
        job: Job,
    ) -> Reply:
        """A string is continued as it is; messages go through the chat template."""
        with self.turn(job):
            packed, language = self._open(reference, wishes, job)
            if isinstance(prompt, str):
                tokens, left_out = language.encode(prompt), 0
            else:
                tokens, left_out = fit_to_context(prompt, language.encode_chat, packed.shape.context)
            if not tokens:
                raise PotluckError(ChatCode.EMPTY_PROMPT())
            room = _room_after(tokens, packed.shape.context - 1) + 1
            stream = ReplyStream(language, tokens, is_chat=not isinstance(prompt, str))
            limit = room if max_tokens is None else min(max_tokens, room)
            positions = len(tokens) + min(limit, _USUAL_REPLY_TOKENS)
            with self._executor(packed, wishes, positions, job) as executor:
                reply = write_reply(executor, tokens, sampling, limit, language.stop_tokens, stream, say, job)
            reply.left_out = left_out
            self._runner.describe(executor, reply)
            return reply

    def complete(
        self,
        reference: str,
        order: CompletionRequest,
        wishes: RunOptions,
        send: Callable[[Delta], None],
        job: Job,
    ) -> Completed:
        registry = self._registry
        if not (
            registry.locate(reference)
            or registry.network.search.wait_for(lambda: registry.locate(reference), job)
        ):
            raise InputError(registry.unknown(reference).message, "model_not_found")
        root = registry.find(reference) or reference
        if (manifest := registry.store.manifest(root)) and manifest.kind != "pack":
            raise InputError(ChatCode.NOT_A_PACK())
        with self.turn(job):
            packed, language = self._open(root, wishes, job)
            completion = Completion(order, language, packed.shape, send)
            positions = len(completion.prompt) + min(completion.limit, _USUAL_REPLY_TOKENS)
            with self._executor(packed, wishes, positions, job) as executor:
                return completion.run(executor, job)

    def score(self, reference: str, text: str, wishes: RunOptions, job: Job) -> Scores:
        with self.turn(job):
            packed, language = self._open(reference, wishes, job)
            tokens = language.encode(text)
            if len(tokens) < 2:
                raise PotluckError(ChatCode.NOTHING_TO_SCORE())
            _room_after(tokens, packed.shape.context)
            with self._executor(packed, wishes, len(tokens), job) as executor:
                return score_tokens(executor, tokens, job)

    def bench(self, reference: str | None, threads: int, job: Job) -> Benchmark:
        with self.turn(job), contextlib.ExitStack() as stack:
            kernels, wishes = Kernels(threads), RunOptions("local", threads=threads)
            bandwidth = bench.memory_bandwidth(kernels)
            if reference:
                packed, _ = self._open(reference, wishes, job)
                executor = stack.enter_context(self._runner.start(packed, wishes, LoadedWeights(), 0, job))
                name, pack = self._registry.name_of(packed.root), packed.pack
                session, experts = executor.session, executor.experts
                session.tokens.clear()
            else:
                pack, model, experts = bench.random_model(kernels, "q4")
                name, session = "Random weights in the shape of Granite 1B", Session(model, pack.shape)
            speeds = bench.measure(session, pack.shape, kernels, experts, job.check)
            facts = name, pack.precision, kernels.name, kernels.threads, known_answer(kernels)
            return Benchmark(*facts, *speeds, bench.bytes_per_token(pack), bandwidth)


def _room_after(tokens: Sequence[int], context: int) -> int:
    if len(tokens) > context:
        raise PotluckError(ChatCode.TOO_MANY_TOKENS(count=len(tokens), limit=context))
    return context - len(tokens)
