"""Feeds tokens to a model, and reuses the cache for whatever it has already read."""

from collections.abc import Callable, Iterator, Sequence

from app.engine.kernels.buffers import Activations, Floats
from app.engine.kernels.operations import Kernels
from app.engine.state import MAX_BATCH, Experts, Model, Shape, State, Step

_SCORED_AT_ONCE = 64  # a row of logits can be a megabyte


class Session:
    """The arrays of logits that it returns are overwritten by the next call."""

    def __init__(self, model: Model, shape: Shape) -> None:
        self.model, self._shape = model, shape
        self._state = State(shape)
        self._logits = Activations(_SCORED_AT_ONCE, shape.vocabulary)
        self.tokens: list[int] = []

    def rewind_to(self, prompt: Sequence[int]) -> int:
        """Keeps what the cache has in common with the prompt, short of its last token. Returns how much."""
        common, limit = 0, min(len(self.tokens), len(prompt) - 1)
        while common < limit and self.tokens[common] == prompt[common]:
            common += 1
        del self.tokens[common:]
        return common

    def feed(
        self,
        tokens: Sequence[int],
        kernels: Kernels,
        experts: Experts,
        check: Callable[[], None] = lambda: None,
    ) -> Floats:
        """The logits after the last of the tokens."""
        self._state.reserve(len(self.tokens) + len(tokens))
        for start in range(0, len(tokens), MAX_BATCH):
            logits = self._step(tokens[start : start + MAX_BATCH], 1, kernels, experts, check)
        row: Floats = logits[0]
        return row

    def feed_each(
        self,
        tokens: Sequence[int],
        kernels: Kernels,
        experts: Experts,
        check: Callable[[], None] = lambda: None,
    ) -> Iterator[Floats]:
        """The logits after each of the tokens."""
        self._state.reserve(len(self.tokens) + len(tokens))
        for start in range(0, len(tokens), _SCORED_AT_ONCE):
            batch = tokens[start : start + _SCORED_AT_ONCE]
            yield from self._step(batch, len(batch), kernels, experts, check)

    def _step(
        self,
        tokens: Sequence[int],
        wanted: int,
        kernels: Kernels,
        experts: Experts,
        check: Callable[[], None],
    ) -> Floats:
        step = Step(kernels, self._state, experts, len(self.tokens), len(tokens), wanted, check)
        self.model.forward(step, tokens, self._logits)
        # Only now, so that a step that failed halfway leaves the cache as it was.
        self.tokens += tokens
        return self._logits.values[:wanted, : self._shape.vocabulary]
