"""Feeds tokens to a model, and reuses the cache for whatever it has already read."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from app.engine.kernels.buffers import Activations, Floats
from app.engine.kernels.cache import LayerState
from app.engine.kernels.operations import Kernels
from app.engine.model import EmbedAndHead, Model, run_layers
from app.engine.state import (
    MAX_BATCH,
    MAX_EARLIER_TOKENS,
    Experts,
    Extent,
    KVCache,
    MakeRoom,
    Shape,
    Step,
    Workspace,
    resume_point,
)

SCORED_AT_ONCE = 64  # a row of logits can be a megabyte
# The next prompt may differ in the tokens that open the reply, so layers that forget save their state
# this many tokens before a prompt's end.
MARK_BACK = 16
_Session = TypeVar("_Session", bound="BaseSession")


def common_length(one: Sequence[int], other: Sequence[int]) -> int:
    """Of the beginning that they share."""
    differences = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


class Buffers:
    """What a session needs only while it is fed, so that idle ones need not each have their own."""

    def __init__(self, shape: Shape) -> None:
        self.work, self.logits = Workspace(shape), Activations(SCORED_AT_ONCE, shape.vocabulary)


class Passes:
    """How a session's steps get through the model. These run at once; a subclass may wait for others'."""

    def run_layers(self, model: Model, step: Step, wanted: int) -> None:
        run_layers(model.layers, step, wanted)

    def predict(self, ends: EmbedAndHead, step: Step, logits: Activations) -> None:
        ends.predict(step, logits)


ALONE = Passes()


class BaseSession:
    """A subclass says where the layers run. The logits that it returns are overwritten by the next call."""

    def __init__(self, ends: EmbedAndHead, shape: Shape) -> None:
        self._ends, self._shape = ends, shape
        self._buffers: Buffers | None = None
        self._kv = KVCache(shape, ())
        self._needs_marks = shape.needs_marks
        self._mark = 0
        self.passes = ALONE
        self.tokens: list[int] = []  # deleting the last of them takes them back
        # Given a position, and the last layer's output for the rows from there on, guessed ones too.
        self.on_states: Callable[[int, Floats], None] | None = None

    @property
    def ends(self) -> EmbedAndHead:
        return self._ends

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def mark(self) -> int:
        """The position to which layers that forget can go back, once they have read past it."""
        return self._mark

    @property
    def bytes(self) -> int:
        """Of the conversation on this machine."""
        raise NotImplementedError

    def extent(self) -> Extent:
        """From where the conversation can go on, as far as this machine knows."""
        raise NotImplementedError

    def limit_growth(self, make_room: MakeRoom | None) -> None:
        """Of the caches on this machine."""
        raise NotImplementedError

    def reach(self, limit: int) -> int:
        """How many of its first `limit` tokens it would not have to read again."""
        return resume_point(limit, [self.extent()])

    def copy(self: _Session, length: int) -> _Session:
        """Another conversation, which begins with so many of this one's tokens."""
        other = copy.copy(self)
        other.tokens, other._mark = self.tokens[:length], self._mark if self._mark <= length else 0
        other.on_states, other._buffers, other.passes = None, None, ALONE
        other._copy_caches(length)
        return other

    def use_buffers(self, buffers: Buffers | None) -> Buffers | None:
        """Returns those that it had. With None, it makes its own once it needs them."""
        before, self._buffers = self._buffers, buffers
        return before

    def _own_buffers(self) -> Buffers:
        self._buffers = self._buffers or Buffers(self._shape)
        return self._buffers

    @property
    def _work(self) -> Workspace:
        return self._own_buffers().work

    @property
    def _logits(self) -> Activations:
        return self._own_buffers().logits

    def _copy_caches(self, length: int) -> None:
        """Replaces the caches with copies of their beginnings."""
        raise NotImplementedError

    def _resume_point(self, limit: int) -> int:
        return self.reach(limit)

    def _run_layers(self, step: Step, wanted: int) -> None:
        raise NotImplementedError

    def _predict(self, step: Step) -> None:
        self.passes.predict(self._ends, step, self._logits)

    def rewind_to(self, prompt: Sequence[int]) -> int:
        """Keeps what the cache has in common with the prompt, short of its last token. Returns how much."""
        common = self._resume_point(common_length(self.tokens, prompt[:-1]))
        del self.tokens[common:]
        wanted = len(prompt) - MARK_BACK
        if self._needs_marks and not wanted <= self._mark <= common:  # or else the old mark still serves
            self._mark = max(common, wanted)
        return common

    def feed(
        self,
        tokens: Sequence[int],
        kernels: Kernels,
        experts: Experts,
        check: Callable[[], None] = lambda: None,
        guesses: int = 0,
    ) -> Floats:
        """The logits after the last of the tokens. `guesses` is as in `feed_guesses`."""
        row: Floats = self._read(tokens, 1, kernels, experts, check, guesses)[0]
        return row

    def feed_each(
        self,
        tokens: Sequence[int],
        kernels: Kernels,
        experts: Experts,
        check: Callable[[], None] = lambda: None,
    ) -> Iterator[Floats]:
        """The logits after each of the tokens."""
        self._mark = 0
        for start in range(0, len(tokens), SCORED_AT_ONCE):
            batch = tokens[start : start + SCORED_AT_ONCE]
            yield from self._read(batch, len(batch), kernels, experts, check)

    def feed_guesses(
        self,
        tokens: Sequence[int],
        guesses: int,
        kernels: Kernels,
        experts: Experts,
        check: Callable[[], None] = lambda: None,
    ) -> Floats:
        """The logits after each of the tokens, of which there are at most MAX_GUESSES + 1.

        The last `guesses` of `self.tokens` are then unconfirmed, and any number of those can be deleted
        without the cost of reading again. They may include tokens of earlier calls.
        """
        return self._read(tokens, len(tokens), kernels, experts, check, guesses)

    def _read(
        self,
        tokens: Sequence[int],
        wanted: int,
        kernels: Kernels,
        experts: Experts,
        check: Callable[[], None],
        guesses: int = 0,
    ) -> Floats:
        """What the layers have forgotten is read again first."""
        known = len(self.tokens)
        end = known + len(tokens)
        self._kv.reserve(end)
        position = self._resume_point(known)
        while position < end:
            stop = min(position + MAX_BATCH, known if position < known else end)
            stop = self._mark if position < self._mark < stop else stop
            marks = self._needs_marks and position == self._mark
            step = Step(kernels, self._work, self._kv, experts, position, stop - position, marks, check)
            batch = (
                self.tokens[position:stop] if position < known else tokens[position - known : stop - known]
            )
            back = range(max(position - MAX_EARLIER_TOKENS, 0), position)
            step.earlier = [self.tokens[at] if at < known else tokens[at - known] for at in back]
            step.guesses = guesses if stop == end else 0
            self._ends.embed(step, batch)
            self._run_layers(step, step.rows if self.on_states else wanted if stop == end else 1)
            self._report_states(step)
            position = stop
        step.keep_last(wanted)
        self._predict(step)
        self.tokens += tokens
        return self._logits.values[:wanted, : self._shape.vocabulary]

    def _report_states(self, step: Step) -> None:
        """For every step that has been through the last layer, before the head overwrites anything."""
        if self.on_states:
            self.on_states(step.position, step.work.joined(step.rows, self._shape.layers))


class Session(BaseSession):
    """With every layer on this machine, though perhaps not their routed experts."""

    def __init__(self, model: Model, shape: Shape) -> None:
        shape = shape.with_windows_keeping_all(False)  # no other PC counts on this cache
        super().__init__(model.ends, shape)
        self.model, self._kv = model, KVCache(shape, range(shape.layers))

    @property
    def bytes(self) -> int:
        return self._kv.bytes

    def extent(self) -> Extent:
        return self._kv.extent()

    def limit_growth(self, make_room: MakeRoom | None) -> None:
        self._kv.make_room = make_room

    def save(self) -> Iterator[LayerState]:
        """With `tokens`, `mark` and the extent's length, this is all of the conversation."""
        return self._kv.save(self._kv.length)

    def restore(self, tokens: Sequence[int], mark: int, length: int, states: Iterable[LayerState]) -> None:
        """For a session that has read nothing. If `states` raises, the session is of no further use."""
        self._kv.restore(length, states)
        self.tokens, self._mark = list(tokens), mark

    def _copy_caches(self, length: int) -> None:
        self._kv = self._kv.copy(length)

    def _run_layers(self, step: Step, wanted: int) -> None:
        self.passes.run_layers(self.model, step, wanted)
