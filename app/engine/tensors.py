"""What a family asks of a checkpoint, and what it gets from a pack."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass

from app.engine.formats import WeightFormat
from app.engine.kernels.buffers import Bytes, Expert, FloatRows, Matrix


class Role(enum.Enum):
    """What a tensor does, which decides how many bits it deserves."""

    EXACT = enum.auto()  # norms and routers: small, and an error there changes everything after
    EMBEDDING = enum.auto()
    HEAD = enum.auto()
    QUERY = enum.auto()
    KEY = enum.auto()
    VALUE = enum.auto()
    OUTPUT = enum.auto()
    GATE = enum.auto()
    UP = enum.auto()
    DOWN = enum.auto()


@dataclass(frozen=True)
class Source:
    """Where in a checkpoint a tensor's rows are, counting rows through all leading dimensions."""

    names: tuple[str, ...]  # spellings, of which the checkpoint has one
    shape: tuple[int, ...]
    first_row: int = 0


@dataclass(frozen=True)
class TensorSpec:
    name: str
    rows: int
    columns: int
    role: Role
    source: Source
    expert: int | None = None  # layer * experts per layer + expert, for a routed expert

    @classmethod
    def whole(cls, name: str, role: Role, *shape: int) -> "TensorSpec":
        """A tensor that is the checkpoint's tensor of the same name."""
        return cls(name, shape[0] if len(shape) > 1 else 1, shape[-1], role, Source((name,), shape))


class Weights:
    """Loaded tensors, by name."""

    def __init__(
        self, specs: Mapping[str, TensorSpec], formats: Mapping[str, WeightFormat], data: Mapping[str, Bytes]
    ) -> None:
        self._specs, self._formats, self._data = specs, formats, data

    def matrix(self, name: str) -> Matrix:
        spec = self._specs[name]
        return Matrix(self._data[name], spec.rows, spec.columns, self._formats[name])

    def floats(self, name: str) -> FloatRows:
        spec = self._specs[name]
        return FloatRows(self._data[name], spec.rows, spec.columns)

    def expert(self, gate: str, up: str, down: str) -> Expert:
        return Expert(self.matrix(gate), self.matrix(up), self.matrix(down))
