"""The owner's own use of models: a few requests at a time, on one model that stays loaded for a while."""

import contextlib
import functools
import secrets
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence

from msgspec.structs import replace

from app.chat.benchmark import run_benchmark
from app.chat.complete import Completion
from app.chat.gauge import Gauge
from app.chat.generate import score_tokens
from app.chat.preparation import Preparation
from app.chat.recovery import Recovery
from app.chat.tokenizer import ChatTokenizer
from app.config.settings import Settings
from app.errors import CancelledError, PotluckError
from app.host.awake import Awake
from app.jobs import Job
from app.messages.chat import ChatCode
from app.schema.completions import CompletionRequest, Dialogue, Ending, ToolCall, Turn
from app.schema.requests import ChatMessage, RunOptions, Sampling, Think
from app.schema.results import Accepted, Benchmark, Completed, Delta, PlanInfo, Reply, Scores, TakenBack
from app.swarm.client.conversations.files import CacheFiles
from app.swarm.client.conversations.pool import NO_PROMPT, Prompt
from app.swarm.client.executor import Executor
from app.swarm.client.runner import ModelRunner
from app.swarm.client.trust import DonorTrust
from app.swarm.models.registry import ModelRegistry
from app.swarm.models.weights import LoadedWeights, PackedModel, fetch_nothing

_USUAL_REPLY_TOKENS = 256
_BRIEF_S = 0.5  # a wait that is not worth a notice
_UNLOAD_AFTER_S = 600.0  # so that a pause in a chat does not cost a reload


def _give_up_after(seconds: float) -> Callable[[float], None]:
    def on_wait(waited_s: float) -> None:
        if waited_s > seconds:
            raise CancelledError

    return on_wait


class ChatService:
    def __init__(
        self,
        registry: ModelRegistry,
        donated: Callable[[str], LoadedWeights],
        awake: Awake,
        settings: Callable[[], Settings],
        cache_files: CacheFiles,
        trust: DonorTrust,
    ) -> None:
        """`donated` gives what of a root this PC runs for others."""
        self._registry, self._donated, self._awake = registry, donated, awake
        self._settings, self.trust = settings, trust
        self._runner = ModelRunner(registry, cache_files, trust)
        self._turns = self._runner.turns
        self._timer: threading.Timer | None = None
        self.preparation = Preparation(registry)
        self.gauge = Gauge(registry, self.preparation)
        self._preloading: Job | None = None

    @property
    def plan(self) -> PlanInfo | None:
        return self._runner.loader.plan

    @property
    def loaded_bytes(self) -> int:
        return self._runner.loaded_bytes

    def preview(self, reference: str, options: RunOptions, job: Job) -> PlanInfo:
        if not (root := self._registry.find(reference)):
            raise self._registry.unknown(reference)
        return self._runner.preview(root, self._with_settings(options), self._donated(root), job)

    def preload(self, reference: str, options: RunOptions, job: Job) -> None:
        """Gets ready for a reply with what is on this disk. It gives way to any other work.

        Whatever goes wrong is left for the reply to mend or report.
        """
        if earlier := self._preloading:
            earlier.cancel()
        if not (root := self._registry.find(reference)):
            return
        with (
            contextlib.suppress(PotluckError, OSError, MemoryError),
            self._turns.take(_give_up_after(_BRIEF_S)),
            self._in_use(),
        ):
            self._preloading = job
            packed = self._runner.open(root, job, may_fetch=False)
            self.preparation.tokenizer(packed, fetch_nothing, job)
            self._runner.preload(packed, self._with_settings(options), self._donated(root), job)

    def _with_settings(self, options: RunOptions) -> RunOptions:
        settings = self._settings()
        checked_only = options.checked_only or settings.checked_only
        return replace(options, draft=options.draft or settings.draft, checked_only=checked_only)

    def unload(self) -> None:
        """Unless it is in use."""
        with contextlib.suppress(CancelledError), self._turns.take(_give_up_after(0)):
            self._runner.unload()
            self.preparation.unload()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._runner.conversations.clear()
        self.trust.save()

    def forget(self, chat: str) -> None:
        self._runner.conversations.delete_chat(chat)

    @contextlib.contextmanager
    def turn(
        self,
        job: Job,
        key: Hashable | None = None,
        fits: Callable[[], bool] = lambda: True,
        on_wait: Callable[[], None] = lambda: None,
    ) -> Iterator[None]:
        """`key` and `fits` are as in `Turns.take`. `on_wait` is called once, if it has to wait."""
        due = [(0.0, on_wait), (_BRIEF_S, lambda: job.notify(ChatCode.WAITING_FOR_REPLY()))]

        def while_waiting(waited_s: float) -> None:
            job.check()
            self._stop_preloading()
            if due and waited_s > due[0][0]:
                due.pop(0)[1]()

        self._stop_preloading()
        with self._turns.take(while_waiting, key, fits), self._in_use():
            job.waiting = self._turns.away
            yield

    def _stop_preloading(self) -> None:
        if preloading := self._preloading:
            preloading.cancel()  # what it has loaded stays

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[None]:
        try:
            if self._timer:
                self._timer.cancel()
            if self._turns.count == 1:
                self._runner.loader.puller.fetched_bytes = 0
            yield
        finally:
            self._preloading = None
            if self._turns.count == 1:
                self._timer = threading.Timer(_UNLOAD_AFTER_S, self.unload)
                self._timer.daemon = True
                self._timer.start()

    def _open(self, reference: str, options: RunOptions, job: Job) -> tuple[PackedModel, ChatTokenizer]:
        root = self._runner.loader.puller.resolve(reference, options.threads, job)
        packed = self._runner.open(root, job)
        return packed, self.preparation.tokenizer(packed, self._runner.loader.supply(packed, job), job)

    @contextlib.contextmanager
    def _executor(
        self, packed: PackedModel, options: RunOptions, positions: int, job: Job, prompt: Prompt = NO_PROMPT
    ) -> Iterator[Executor]:
        donated = self._donated(packed.root)
        with (
            self._awake.held(),
            self._runner.start(packed, options, donated, positions, job, prompt) as executor,
        ):
            yield executor

    def _generate(
        self,
        root: str,
        request: CompletionRequest,
        options: RunOptions,
        recovery: Recovery,
        job: Job,
        accept: Callable[[Accepted], None] | None = None,
    ) -> tuple[Reply, tuple[list[ToolCall], Completion]]:
        """`accept` is called, perhaps again, when no fault of the request's is left to be found."""
        if request.sampling.seed is None:
            request = replace(request, sampling=replace(request.sampling, seed=secrets.randbits(32)))
        return recovery.run(lambda: self._attempt(root, request, options, recovery, job, accept))

    def _attempt(
        self,
        root: str,
        request: CompletionRequest,
        options: RunOptions,
        recovery: Recovery,
        job: Job,
        accept: Callable[[Accepted], None] | None,
    ) -> tuple[Reply, tuple[list[ToolCall], Completion]]:
        packed, tokenizer, fetched_bytes = self.preparation.open(root, request, job)
        completion = Completion(request, tokenizer, packed.shape, recovery.send)
        positions = len(completion.prompt) + min(completion.limit, _USUAL_REPLY_TOKENS)
        prompt, options = Prompt(completion.prompt, completion.shared_length), self._with_settings(options)
        key = root, replace(options, saved_chat="")
        fits = functools.partial(self._runner.has_room, root, options, positions, prompt)

        def accept_while_waiting() -> None:
            """Without a plan it is not refused yet: it may only lack the RAM that is in use now."""
            if accept:
                with contextlib.suppress(PotluckError):
                    if not self._runner.is_running or self._turns.key != key:
                        self.preview(root, options, job)
                    accept(Accepted(len(completion.prompt)))

        with self.turn(job, key, fits, accept_while_waiting):
            packed = self._runner.open(root, job)
            with self._executor(packed, options, positions, job, prompt) as executor:
                if accept:
                    accept(Accepted(len(completion.prompt)))
                recovery.note_start()
                reply, calls = completion.run(executor, job, recovery.tokens)
            self._runner.describe(executor, reply)
            reply.weight_bytes_fetched += fetched_bytes
            return reply, (calls, completion)

    def reply(
        self,
        reference: str,
        prompt: Sequence[ChatMessage] | str,
        sampling: Sampling,
        max_tokens: int | None,
        options: RunOptions,
        on_text: Callable[[str], None],
        job: Job,
        think: Think | None = None,
        ending: Ending = "reply",
        take_back: Callable[[TakenBack], None] | None = None,
    ) -> Reply:
        """For a person. A string is continued as it is; messages go through the chat template."""
        given = (
            prompt
            if isinstance(prompt, str)
            else Dialogue([Turn(m.role, m.content) for m in prompt], think=think, ending=ending)
        )
        request = CompletionRequest(given, sampling, max_tokens, drop_oldest=True, inline_thoughts=True)
        if not (root := self._registry.find(reference)):
            with self.turn(job):  # so that a model is downloaded once
                root = self._runner.loader.puller.resolve(reference, options.threads, job)
        recovery = Recovery(lambda delta: on_text(delta.text), take_back, job)
        return self._generate(root, request, options, recovery, job)[0]

    def complete(
        self,
        reference: str,
        request: CompletionRequest,
        options: RunOptions,
        send: Callable[[Delta], None],
        accept: Callable[[Accepted], None],
        job: Job,
        take_back: Callable[[TakenBack], None] | None = None,
    ) -> Completed:
        """For another program, which cannot make the node download a model from the hub."""
        root = self.preparation.locate(reference, job)
        recovery = Recovery(send, take_back, job)
        reply, (calls, completion) = self._generate(root, request, options, recovery, job, accept)
        return Completed(
            "tool_calls" if calls and reply.finish == "stop" else reply.finish,
            reply.prompt_tokens,
            reply.cached_tokens,
            len(reply.tokens),
            calls,
            reply.checked,
            completion.thought_tokens,
            completion.stop_text,
            reply.prompt_tokens_per_s,
            reply.tokens_per_s,
        )

    def score(self, reference: str, text: str, options: RunOptions, job: Job) -> Scores:
        with self.turn(job):
            packed, tokenizer = self._open(reference, options, job)
            tokens = tokenizer.encode(text)
            if len(tokens) < 2:
                raise PotluckError(ChatCode.NOTHING_TO_SCORE())
            if len(tokens) > packed.shape.context:
                raise PotluckError(ChatCode.TOO_MANY_TOKENS(count=len(tokens), limit=packed.shape.context))
            options = replace(self._with_settings(options), draft=None)
            with self._executor(packed, options, len(tokens), job) as executor:
                return score_tokens(executor, tokens, job)

    def bench(self, reference: str | None, threads: int, job: Job) -> Benchmark:
        with self.turn(job):
            packed = (
                self._open(reference, RunOptions("local", threads=threads), job)[0] if reference else None
            )
            return run_benchmark(self._registry, self._runner, packed, threads, job)
