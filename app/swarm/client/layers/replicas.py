"""The second machines on which a stage's inputs are run again: other donors, or this PC from its disk."""

import abc
import contextlib
import math
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from app.engine.kernels.operations import Kernels
from app.engine.stage import Microbatch
from app.engine.state import MAX_BATCH, KVCache, resume_point
from app.host.memory import available_ram
from app.jobs import Job
from app.swarm.client.layers.activation_log import ActivationLog
from app.swarm.client.layers.assign import assigned
from app.swarm.client.layers.liars import Suspect
from app.swarm.client.layers.local_stage import LocalStages
from app.swarm.client.layers.pipeline import DonorStage, Keeping, LocalStage, Pipeline
from app.swarm.client.layers.replica_cache import ReplicaCache
from app.swarm.peers.view import Neighbour, PeerView
from app.swarm.plan.partition import Partition
from app.swarm.plan.planner import PlanRequest

BATCH_ROWS = 16  # costs a replica about two single rows. A lie is found about this many tokens later.


@dataclass(frozen=True)
class Subject:
    """A stage that is being checked, with all that its replica needs."""

    view: PeerView
    request: PlanRequest
    stage: DonorStage
    inputs: ActivationLog
    outputs: ActivationLog
    is_urgent: bool  # each token waits for the replica
    job: Job  # of the check


def marked_batches(start: int, end: int, mark: int) -> Iterator[Microbatch]:
    """Layers that forget keep their state at the mark, as the stage's do."""
    while start < end:
        stop = min(start + MAX_BATCH, end, mark if start < mark else end)
        yield Microbatch(start, stop - start, start == mark)
        start = stop


class Replica(abc.ABC):
    """For the checker's thread."""

    batch_rows: float = BATCH_ROWS  # fewer are worth repeating only at the end of the reply
    most_rows: float = MAX_BATCH  # in one `repeat`

    def __init__(self, subject: Subject, cache: ReplicaCache) -> None:
        self._subject, self.cache, self._shape = subject, cache, subject.request.chunk_index.shape

    @abc.abstractmethod
    def open(self) -> int:
        """Returns the position from which it goes on."""

    @abc.abstractmethod
    def repeat(self, start: int, end: int, mark: int) -> ActivationLog:
        """Its outputs for those positions."""

    @abc.abstractmethod
    def suspects(self) -> list[Suspect]:
        """The donors that took part in the last `repeat`."""

    @abc.abstractmethod
    def keep_alive(self) -> None: ...

    @abc.abstractmethod
    def close(self) -> None: ...


class DonorReplica(Replica):
    def __init__(
        self,
        subject: Subject,
        cache: ReplicaCache,
        partition: Partition,
        peers: dict[str, Neighbour],
        kept_on: Callable[[str], tuple[bytes, ...]],
    ) -> None:
        places = [stage.place for stage in partition.stages]
        if places != list(cache.places) or subject.is_urgent:
            shape = subject.request.chunk_index.shape
            cache = ReplicaCache(places, logs=[ActivationLog(shape, it.stop) for _, it in places[:-1]])
        super().__init__(subject, cache)
        self._partition, self._peers, self._kept_on = partition, peers, kept_on
        stages = [DonorStage(layers, peers[key]) for key, layers in places]
        self._logs = [subject.inputs, *cache.logs, self._outputs_from(0)]
        self._pipeline = Pipeline(
            subject.view, subject.request.chunk_index, stages, self._logs, subject.job, not subject.is_urgent
        )

    def _outputs_from(self, first: int) -> ActivationLog:
        return ActivationLog(self._shape, self._subject.stage.layers.stop, first)

    def open(self) -> int:
        subject, cache = self._subject, self.cache
        with assigned(subject.view, subject.request.chunk_index, self._partition, self._peers, subject.job):
            if subject.is_urgent:  # as an ordinary stage, whose lasting cache would replace a conversation's
                self._pipeline.open(secrets.token_bytes(16))
                return 0
            cache.name, source, cache.source = cache.name.retire(), cache.source, None
            with source.lock if source else contextlib.nullcontext():
                copy_of = source.name if source and source.is_unchanged else None
                keeping = [Keeping(cache.length, copy_of, self._kept_on(key)) for key, _ in cache.places]
                return resume_point(cache.length, self._pipeline.open(cache.name.name, keeping))

    def repeat(self, start: int, end: int, mark: int) -> ActivationLog:
        self._logs[-1] = self._outputs_from(start)
        for batch in marked_batches(start, end, mark):
            self._pipeline.run(batch)
        return self._logs[-1]

    def suspects(self) -> list[Suspect]:
        return self._pipeline.donors_with_logs()

    def keep_alive(self) -> None:
        self._pipeline.work()

    def close(self) -> None:
        self._pipeline.close()


class DiskReplica(Replica):
    """Layers that do not fit the RAM are read one at a time, for many rows at once."""

    def __init__(
        self,
        subject: Subject,
        cache: ReplicaCache,
        make_stages: Callable[[Kernels, Job], LocalStages],
        fits: bool,
    ) -> None:
        super().__init__(subject, ReplicaCache() if cache.places else cache)
        kernels = Kernels(subject.request.options.threads, background=not subject.is_urgent)
        self._local, self._fits, layers = make_stages(kernels, subject.job), fits, subject.stage.layers
        self._parts = [layers] if fits else [range(n, n + 1) for n in layers]
        growth = self._shape.cache_bytes(layers, subject.request.positions) - self.cache.bytes
        self._keeps_caches = fits or growth < available_ram() // 2
        if not fits:
            self.batch_rows, self.most_rows = MAX_BATCH if self._keeps_caches else math.inf, math.inf
        self._stage: LocalStage | None = None  # if all of the layers stay loaded

    def open(self) -> int:
        earlier = self.cache.local if self._keeps_caches else {}
        self.cache.local = {part: earlier.get(part) or KVCache(self._shape, part) for part in self._parts}
        return resume_point(self.cache.length, [cache.extent() for cache in self.cache.local.values()])

    def repeat(self, start: int, end: int, mark: int) -> ActivationLog:
        subject, log = self._subject, self._subject.inputs
        start = start if self._keeps_caches else 0
        for part in self._parts:
            kept = self.cache.local[part] if self._keeps_caches else None
            stage = self._stage or self._local.stage(part, kept)
            self._stage = stage if self._fits else None
            stage.done, logs = 0, (log, log := ActivationLog(self._shape, part.stop, start))
            pipeline = Pipeline(subject.view, subject.request.chunk_index, [stage], logs, subject.job)
            for batch in marked_batches(start, end, mark):
                pipeline.run(batch)
            del stage, pipeline  # before the next layer is read
        return log

    def suspects(self) -> list[Suspect]:
        return []

    def keep_alive(self) -> None:
        pass

    def close(self) -> None:
        self._stage = None
