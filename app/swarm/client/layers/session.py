"""A conversation whose layers run in stages. It lasts from one reply to the next, as do their caches."""

import time
from collections import deque
from collections.abc import Callable, Sequence

from app.engine.drafting.guesser import Guesser
from app.engine.kernels.buffers import Floats
from app.engine.kernels.operations import Kernels
from app.engine.model import EmbedAndHead
from app.engine.session import BaseSession
from app.engine.stage import Microbatch, fill_stream, stream_bytes
from app.engine.state import MAX_EARLIER_TOKENS, Experts, Extent, KVCache, MakeRoom, Shape, Step, resume_point
from app.swarm.client.batching import Member
from app.swarm.client.layers.activation_log import ActivationLog
from app.swarm.client.layers.chain_costs import ChainCosts
from app.swarm.client.layers.lookahead import Lookahead
from app.swarm.client.layers.pipeline import Keeping, Pipeline
from app.swarm.client.layers.replica_cache import CacheName, ReplicaCache
from app.swarm.plan.split import Places


class LayerSession(BaseSession):
    """A feed raises StageLostError when a stage fails, and may be repeated on another pipeline.

    The logs may hold guessed rows beyond `length`. Up to there, they hold only what real tokens gave.
    """

    def __init__(self, ends: EmbedAndHead, shape: Shape) -> None:
        super().__init__(ends, shape)
        self.places: Places = ()
        self.length = 0  # how many real positions have been through every layer
        # By boundary. One between two new stages has none until they have read the conversation.
        self.saved_logs: dict[int, ActivationLog] = {}
        self.local_caches: dict[range, KVCache] = {}  # of the stages on this PC, by their layers
        self.costs: ChainCosts | None = None  # of the stages
        self.new_places: set[tuple[str, range]] = set()  # whatever they remember is not to be used
        self.stages_copy = True  # release 0.1 keeps one cache for each chatter
        self.kept_on: Callable[[str], tuple[bytes, ...]] = lambda key: ()  # the chatter's other conversations
        self.replica_caches: dict[range, ReplicaCache] = {}  # by the layers of the stage that each checks
        self.replicas_on: Callable[[str], tuple[bytes, ...]] = lambda key: ()  # as `kept_on`, for those
        self._original = CacheName()
        self._source: CacheName | None = None  # from which donors have yet to copy this conversation
        self._make_room: MakeRoom | None = None
        self._pipeline: Pipeline | None = None
        self._extents: Sequence[Extent] = ()

    @property
    def name(self) -> bytes:
        """Under which donors keep their caches."""
        return self._original.name

    @property
    def logs(self) -> Sequence[ActivationLog]:
        """One before each stage, and one after the last."""
        assert self._pipeline
        return self._pipeline.logs

    @property
    def bytes(self) -> int:
        """The logs count in full, since a temporary folder is often in RAM."""
        logs = self.length * sum(log.row_bytes for log in self.saved_logs.values())
        checks = sum(cache.bytes for cache in self.replica_caches.values())
        return logs + sum(it.bytes for it in self.local_caches.values()) + checks

    def extent(self) -> Extent:
        forgets = self._shape.forgets_within(self.length)
        return Extent(self.length, (self._mark, self.length) if forgets else None)

    def limit_growth(self, make_room: MakeRoom | None) -> None:
        self._make_room = make_room
        for cache in self.local_caches.values():
            cache.make_room = make_room

    def _copy_caches(self, length: int) -> None:
        self.length, self._make_room = min(self.length, length), None
        self.saved_logs = {boundary: log.copy(self.length) for boundary, log in self.saved_logs.items()}
        self.local_caches = {layers: cache.copy(self.length) for layers, cache in self.local_caches.items()}
        self.replica_caches = {layers: it.copy(self.length) for layers, it in self.replica_caches.items()}
        self.new_places = set(self.new_places)
        self._original, self._source = CacheName(), self._original if self.length else None

    def fork(self) -> "LayerSession":
        """Between two pipelines. The copy gets the donors' caches, which they then copy for this session."""
        other = self.copy(len(self.tokens))
        self._original, self._source, other._original = other._original, self._original, self._original
        other._source = None
        return other

    def move_to(self, places: Places) -> None:
        """Stages that stay keep their caches, and boundaries that stay keep their logs."""
        if list(places) == list(self.places):
            return
        self.new_places = {place for place in places if place not in self.places or place in self.new_places}
        self.places, self.costs = places, None
        boundaries = {0, *(layers.stop for _, layers in places)}
        self.saved_logs = {
            boundary: log for boundary, log in self.saved_logs.items() if boundary in boundaries
        }
        self.local_caches = {
            layers: self.local_caches.get(layers) or KVCache(self._shape, layers)
            for key, layers in places
            if not key
        }
        self.limit_growth(self._make_room)

    def open(self, pipeline: Pipeline) -> list[Extent]:
        """For a pipeline of some or all of the stages. Returns what of their caches can be used."""
        self._original = self._original.retire()
        source = self._source.name if self._source and self._source.is_unchanged else None
        places = [place for place in self.places if any(place[1] == it.layers for it in pipeline.stages)]
        # A stage may be ahead of the logs, with guesses or with rows whose results never came.
        settled = [0 if place in self.new_places else min(self.length, len(self.tokens)) for place in places]
        keeping = [Keeping(n, source, self.kept_on(key)) for n, (key, _) in zip(settled, places, strict=True)]
        extents = pipeline.open(self.name, keeping)
        self._source = None
        return [Extent(min(it.length, n), it.stops) for it, n in zip(extents, settled, strict=True)]

    def attach(self, pipeline: Pipeline, extents: Sequence[Extent]) -> None:
        """From now on, feeds go through this open pipeline of all the stages."""
        self._pipeline, self._extents, self.stages_copy = pipeline, extents, pipeline.copies_caches
        pipeline.member = self.passes if isinstance(self.passes, Member) else None
        self.length = 0 if self.new_places else min(self.length, len(self.tokens))
        boundaries = [0, *(layers.stop for _, layers in self.places)]
        self.saved_logs, self.new_places = dict(zip(boundaries, pipeline.logs, strict=True)), set()

    def detach(self) -> None:
        if self._pipeline:
            self._pipeline.close()
        self._pipeline = None

    def note_through(self, length: int) -> None:
        self.length, self._extents = length, [Extent(length, (length,) if self._needs_marks else None)]

    def _resume_point(self, limit: int) -> int:
        return resume_point(limit, self._extents)

    def _run_layers(self, step: Step, wanted: int) -> None:
        assert self._pipeline
        end = step.position + step.rows
        self.note_through(step.position)  # the logs beyond are about to change
        self.logs[0].write(step.position, stream_bytes(step.work, step.rows, 0))
        self._pipeline.run(Microbatch(step.position, step.rows, step.marks))
        self.note_through(end)
        fill_stream(step.work, wanted, self._shape.layers, self.logs[-1].read(end - wanted, wanted))
        step.rows = wanted

    def embed(
        self, kernels: Kernels, experts: Experts, earlier: Sequence[int], tokens: Sequence[int]
    ) -> None:
        """Writes the rows of the tokens, which follow all the `earlier` ones, to the first log."""
        step = Step(kernels, self._work, self._kv, experts, len(earlier), len(tokens))
        step.earlier = earlier[-MAX_EARLIER_TOKENS:]
        self._ends.embed(step, tokens)
        self.logs[0].write(step.position, stream_bytes(step.work, step.rows, 0))

    def predict(self, kernels: Kernels, experts: Experts, position: int, rows: int) -> Floats:
        """The logits of those rows of the last log."""
        step = Step(kernels, self._work, self._kv, experts, position, rows)
        fill_stream(step.work, rows, self._shape.layers, self.logs[-1].read(position, rows))
        self._report_states(step)
        self._predict(step)
        return self._logits.values[:rows, : self._shape.vocabulary]


class GuessingChain:
    """Takes the tokens after a prompt through one pipeline, with guesses behind them."""

    def __init__(
        self, session: LayerSession, pipeline: Pipeline, guesser: Guesser, kernels: Kernels, experts: Experts
    ) -> None:
        assert session.costs
        self._session, self._pipeline, self._engine = session, pipeline, (kernels, experts)
        self._costs = pipeline.costs = session.costs
        self._lookahead = Lookahead(self, guesser, self._costs, time.perf_counter)
        self._entered = list(session.tokens)  # with the guesses
        self._logits: deque[Floats] = deque()  # of the guesses that have come out
        self.work, self.wait, self.confirm = pipeline.work, pipeline.wait, pipeline.confirm

    def advance(self, token: int) -> Floats:
        session, position = self._session, len(self._session.tokens)
        if not self._lookahead.feed(position, token) or not self._logits:
            rows, started = self.arrived - position, time.perf_counter()
            self._logits = deque(session.predict(*self._engine, position, rows))
            self._costs.head.note(rows, time.perf_counter() - started)
        session.tokens.append(token)
        session.note_through(position + 1)
        return self._logits.popleft()

    @property
    def arrived(self) -> int:
        return self._pipeline.arrived

    def enter(self, position: int, tokens: Sequence[int]) -> None:
        self._session.embed(*self._engine, self._entered, tokens)
        self._entered += tokens
        self._pipeline.enter(Microbatch(position, len(tokens)))

    def rewind(self, position: int) -> None:
        del self._entered[position:]
        self._pipeline.rewind(position)
