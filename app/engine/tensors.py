"""What a family asks of a checkpoint, and what it gets from a pack."""

import enum
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.engine.formats import WeightFormat
from app.engine.kernels.buffers import Bytes, FloatRows, Floats, Matrices, Matrix, Placed, matrix_of_rows


class Role(enum.Enum):
    """What a tensor does, which decides how many bits it deserves."""

    EXACT = enum.auto()  # norms and routers: small, and an error there changes everything after
    EMBEDDING = enum.auto()
    LOOKUP = enum.auto()  # a table that stays on disk, and whose rows are read as they are needed
    HEAD = enum.auto()
    QUERY = enum.auto()
    KEY = enum.auto()
    VALUE = enum.auto()
    OUTPUT = enum.auto()
    GATE = enum.auto()
    UP = enum.auto()
    DOWN = enum.auto()


Rows = NDArray[np.int64]
ReadRange = Callable[[str, int, int], bytes]  # so many bytes of a tensor, from an offset
Tensors = Mapping[str, Bytes | Placed]


@dataclass(frozen=True, slots=True)
class Source:
    """Where in a checkpoint a tensor's rows are, counting rows through all leading dimensions."""

    name: str
    shape: tuple[int, ...]
    first_row: int = 0
    pick: Callable[[], Rows] | None = None  # the rows from there on, unless they follow each other
    edit: Callable[[Floats], Floats] | None = None  # makes the tensor out of `slab` rows
    slab: int = 1


@dataclass(frozen=True, slots=True)
class TensorSpec:
    name: str
    rows: int
    columns: int
    role: Role
    sources: tuple[Source, ...]  # of which the checkpoint has one
    expert: int | None = None  # for a routed expert: its number through all the layers that have some

    @classmethod
    def whole(cls, name: str, role: Role, *shape: int, also: Sequence[str] = ()) -> "TensorSpec":
        """A tensor that is the checkpoint's tensor of the same name, or of one of the others."""
        sources = tuple(Source(spelling, shape) for spelling in (name, *also))
        return cls(name, shape[0] if len(shape) > 1 else 1, shape[-1], role, sources)

    @classmethod
    def linear(
        cls, stem: str, role: Role, rows: int, columns: int, bias: bool = False
    ) -> Iterator["TensorSpec"]:
        yield cls.whole(f"{stem}.weight", role, rows, columns)
        if bias:
            yield cls.whole(bias_name(f"{stem}.weight"), Role.EXACT, rows)

    @classmethod
    def picked(
        cls,
        name: str,
        stem: str,
        role: Role,
        shape: tuple[int, int],
        pick: Callable[[], Rows],
        bias: bool = False,
    ) -> Iterator["TensorSpec"]:
        """Some rows of the checkpoint's linear layer `stem`."""
        rows = len(pick())
        yield cls(name, rows, shape[1], role, (Source(f"{stem}.weight", shape, pick=pick),))
        if bias:
            source = Source(f"{stem}.bias", shape[:1], edit=lambda row: row[:, pick()])
            yield cls(bias_name(name), 1, rows, Role.EXACT, (source,))

    @property
    def layer(self) -> int | None:
        """None for what comes before and after the layers."""
        return int(self.name.split(".", 3)[2]) if self.name.startswith("model.layers.") else None


def bias_name(name: str) -> str:
    return f"{name.removesuffix('.weight')}.bias"


def _in_ram(data: Bytes | Placed) -> Bytes:
    assert not isinstance(data, Placed)
    return data


class Weights:
    """Loaded tensors, by name."""

    def __init__(
        self,
        specs: Mapping[str, TensorSpec],
        formats: Mapping[str, WeightFormat],
        data: Tensors,
        read: ReadRange | None = None,
    ) -> None:
        """`read` reaches the tables that are not in `data`."""
        self._specs, self._formats, self._data = specs, formats, data
        self._read = read or (lambda name, start, size: _in_ram(data[name])[start : start + size].tobytes())

    def look_up(self, name: str, rows: Sequence[int]) -> tuple[Matrix, list[int]]:
        read = functools.partial(self._read, name)
        return matrix_of_rows(read, self._specs[name].columns, self._formats[name], rows)

    def matrix(self, name: str) -> Matrix:
        spec = self._specs[name]
        return Matrix(
            self._data[name], spec.rows, spec.columns, self._formats[name], self.any(bias_name(name))
        )

    def matrices(self, *names: str) -> Matrices:
        return Matrices(*map(self.matrix, names))

    def floats(self, name: str) -> FloatRows:
        spec = self._specs[name]
        return FloatRows(_in_ram(self._data[name]), spec.rows, spec.columns)

    def any(self, name: str) -> FloatRows | None:
        """For floats that only some models have."""
        return self.floats(name) if name in self._specs else None
