"""A run of layers that takes and gives the residual stream as bytes. Donors and chatters both use it."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from app.engine.kernels.operations import Kernels
from app.engine.model import Layer
from app.engine.state import Experts, KVCache, LaterRows, Shape, Step, Workspace

MAX_MICROBATCH = 128  # rows
_SHORT_ROWS = 16  # as many as a chatter keeps in the stages while it guesses
_CATCH_UP = 4  # a pass waits for others to catch up only in the first quarter of its layers
_SERIALS = itertools.count()


@dataclass(frozen=True)
class Microbatch:
    position: int
    rows: int
    marks: bool = False
    guesses: int = 0  # as in Step. To drop wrong guesses, start the next microbatch at the first of them.


def stream_bytes(work: Workspace, rows: int, boundary: int) -> bytes:
    """Each row has the stream, and then the side inputs that cross the boundary."""
    return work.joined(rows, boundary).tobytes()


def fill_stream(work: Workspace, rows: int, boundary: int, values: bytes) -> None:
    """Any bytes give a defined result, since every operation replaces NaN and clamps what it stores."""
    given, start = np.frombuffer(values, np.float32).reshape(rows, -1), 0
    for part in work.crossing(boundary):
        part.values[:rows, : part.width] = given[:, start : start + part.width]
        start += part.width


@dataclass(frozen=True)
class StageWeights:
    kernels: Kernels
    layers: Sequence[Layer]
    experts: Experts


@dataclass(eq=False)
class StageRun:
    """One microbatch on its way through the layers of its cache. It may pause after any of them."""

    weights: StageWeights
    kv: KVCache
    microbatch: Microbatch
    values: bytes  # its input, and in the end its output
    done: int = 0  # layers
    serial: int = field(default_factory=lambda: next(_SERIALS))  # tells which of two is older

    @property
    def is_short(self) -> bool:
        """A token with its guesses. Its time goes on reading the weights, which others can share."""
        return self.microbatch.rows <= _SHORT_ROWS

    @property
    def is_through(self) -> bool:
        return self.done == len(self.kv.layers)


def next_pass(runs: Sequence[StageRun], conversations: int, model_layers: int) -> list[StageRun]:
    """Which of the runs, all of one model and the most urgent first, go through their next layer together.

    Tokens that left another stage together arrive one by one, so the first waits for those that are just
    behind it. It waits only for this stage's part of the `conversations` that use it, since one batch of all
    would leave the other stages idle. It never waits for one that has not arrived.
    """
    first, layers = runs[0], runs[0].kv.layers
    alike = [run for run in runs if run.kv.layers == layers and run.is_short == first.is_short]
    chosen = [run for run in alike if run.done == first.done]
    if first.is_short and first.done <= max(len(layers) // _CATCH_UP, 1):
        wanted = -(-conversations // round(model_layers / len(layers))) - len(chosen)
        if behind := [run for run in alike if run.done < first.done][: max(wanted, 0)]:
            chosen = [run for run in behind if run.done == min(other.done for other in behind)]
    rows = itertools.accumulate(run.microbatch.rows for run in chosen)
    return [run for run, total in zip(chosen, rows, strict=True) if total <= MAX_MICROBATCH]


class StageBatch:
    """Takes runs through a layer as one. Each gets the bits that it would get alone, as in `Batch`."""

    def __init__(self, shape: Shape) -> None:
        self.shape, self._work = shape, Workspace(shape, MAX_MICROBATCH)
        self._from_row = functools.cache(functools.partial(LaterRows, self._work))
        self._runs: list[StageRun] = []  # whose rows are in the workspace, and not in their `values`
        self._step: Step | None = None

    def run_layer(self, runs: list[StageRun]) -> None:
        """They are of one `next_pass`. After an error, none of them can go on."""
        first = runs[0]
        try:
            if runs != self._runs:
                self.put_aside()
                self._take(runs)
            assert self._step
            layer = first.weights.layers[first.done]
            layer.mix(self._step)
            layer.feed_forward(self._step)
        except BaseException:
            self._runs, self._step = [], None
            raise
        for run in runs:
            run.done += 1
            if run.is_through:
                run.kv.length = run.microbatch.position + run.microbatch.rows
        if first.is_through:
            self.put_aside()

    def _take(self, runs: list[StageRun]) -> None:
        kernels, experts, parts, rows = runs[0].weights.kernels, runs[0].weights.experts, [], 0
        for run in runs:
            batch, work = run.microbatch, self._from_row(rows) if rows else self._work
            fill_stream(work, batch.rows, run.kv.layers[0] + run.done, run.values)
            place = batch.position, batch.rows, batch.marks
            parts.append(Step(kernels, work, run.kv, experts, *place, guesses=batch.guesses))
            parts[-1].begin()
            rows += batch.rows
        self._runs, self._step = runs, replace(parts[0], rows=rows, parts=parts) if parts[1:] else parts[0]

    def put_aside(self) -> None:
        """Gives the runs their rows back, so that the workspace is free and holds on to no cache."""
        for run, step in zip(self._runs, self._step.each() if self._step else (), strict=True):
            run.values = stream_bytes(step.work, step.rows, run.kv.layers[0] + run.done)
        self._runs, self._step = [], None
