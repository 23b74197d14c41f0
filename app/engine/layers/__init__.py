"""The halves that layers are made of. Each names its tensors as transformers does, and runs them."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from app.engine.formats import padded
from app.engine.kernels.buffers import Activations, FloatRows
from app.engine.kernels.cache import CacheLayout
from app.engine.model import Run
from app.engine.state import Step
from app.engine.tensors import Role, Source, TensorSpec, Weights


class Sublayer(Protocol):
    def tensors(self) -> Iterator[TensorSpec]: ...

    def load(self, weights: Weights) -> Run: ...


class Mixer(Sublayer, Protocol):
    """The half that looks back at earlier positions, and so has a cache."""

    @property
    def heads(self) -> CacheLayout: ...


def norm_tensor(name: str, width: int, from_zero: bool = False) -> TensorSpec:
    """`from_zero` is for a checkpoint that stores the weight less one."""
    source = Source(name, (width,), edit=(lambda row: row + 1) if from_zero else None)
    return TensorSpec(name, 1, width, Role.EXACT, (source,))


def unit_weights(width: int) -> FloatRows:
    """For a norm that has none."""
    return FloatRows(np.ones(padded(width), np.float32).view(np.uint8), 1, width)


def add_normed(step: Step, output: Activations, norm: FloatRows, epsilon: float, factor: float = 1) -> None:
    """Normalizes `output` in place, adds it to the stream, and multiplies the sum by `factor`."""
    step.kernels.normalize_heads(output, step.rows, 0, 1, norm, epsilon)
    step.kernels.add(output, step.rows, step.work.stream, factor)
