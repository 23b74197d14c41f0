"""Memory that the kernels read and write. Each object owns what its `address` points to."""

import abc
import contextlib
import copy
import ctypes
import functools
import math
import mmap
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from app.engine.formats import GROUP, Hadamard, WeightFormat, padded
from app.engine.kernels.library import CActivations, CExpert, CHadamard, CMatrix, CRouter, CRouting

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Scalar = TypeVar("Scalar", bound=np.generic)

NO_EXPERT = 0xFFFF
MAX_GROUPS = 64
BLOCK_BYTES = 48
WIRE_BLOCK_BYTES = 36  # the codes and the scale; the receiver adds up the codes itself
_ALIGNMENT = 64
_MAX_ENTRIES, _PERMUTED_ENTRIES = 2048, 512  # of a codebook
_OWN_MAPPING_BYTES = 1 << 16
_NO_BYTES = np.zeros(0, np.uint8)


def zeros(shape: Sequence[int], dtype: type[Scalar], dense: bool = False) -> NDArray[Scalar]:
    """Aligned, and if large, given back to the system when dropped.

    `dense` promises that all of it will be used, which makes huge pages worth their size.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _OWN_MAPPING_BYTES:
        raw = np.zeros(size + _ALIGNMENT, np.uint8)
        start = -raw.ctypes.data % _ALIGNMENT
        return raw[start : start + size].view(dtype).reshape(shape)
    try:
        if sys.platform == "win32":
            memory = mmap.mmap(-1, size)
        else:
            memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    except (OSError, OverflowError):
        raise MemoryError from None
    if sys.platform == "linux" and dense:
        with contextlib.suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, dtype).reshape(shape)


def address_of(array: NDArray[Any]) -> int:
    if not array.flags.c_contiguous:
        raise ValueError("kernels need contiguous memory")
    return array.ctypes.data


@functools.lru_cache(maxsize=32)
def _arranged(codebook: bytes, columns: int) -> Bytes:
    """The `codebook` of c/kernels.h. Matrices share it, so that it stays in the CPU's cache."""
    quads = np.frombuffer(codebook, "<u4").reshape(-1, columns // 4)
    spread = quads[:, 0] if columns == 4 else quads[:, 0] | quads[:, 1] << 4
    memory = zeros((4 * _MAX_ENTRIES + 2 * _PERMUTED_ENTRIES,), np.uint8)
    memory.view(np.uint32)[: len(spread)] = spread
    dense = (spread | spread >> (12 if columns == 4 else 14))[:_PERMUTED_ENTRIES]
    memory[4 * _MAX_ENTRIES :].reshape(2, -1)[:, : len(dense)] = np.stack([dense, dense >> 8]) & 255
    return memory


@functools.lru_cache(maxsize=32)
class _Transform:
    """Matrices share it, which tells the kernels to transform their common input once."""

    def __init__(self, how: Hadamard) -> None:
        size = np.float32(1 / math.sqrt(how.size))
        self._factors = np.where(
            np.unpackbits(np.frombuffer(how.signs, np.uint8), bitorder="little"), -size, size
        )
        self._order = np.array(how.order or range(how.columns // GROUP), np.int32)
        self.struct = CHadamard(address_of(self._factors), address_of(self._order), how.size)


class Placed(abc.ABC):
    """Stands for a tensor's bytes, of which the first are on a graphics card and not in RAM."""

    nbytes: int
    address: int  # of c/gpu.h's structure

    @abc.abstractmethod
    def read(self, start: int, size: int) -> bytes: ...


def matrix_of_rows(
    read: Callable[[int, int], bytes], columns: int, form: WeightFormat, rows: Sequence[int]
) -> tuple["Matrix", list[int]]:
    """A matrix of just the tiles that hold those rows of a table, and the rows' numbers in it."""
    size = form.bytes_for(GROUP, columns)
    tiles = np.frombuffer(b"".join(read(row // GROUP * size, size) for row in rows), np.uint8)
    places = [GROUP * tile + row % GROUP for tile, row in enumerate(rows)]
    return Matrix(tiles, GROUP * len(rows), columns, form), places


class Matrix:
    """Packed weights."""

    def __init__(
        self,
        data: Bytes | Placed,
        rows: int,
        columns: int,
        form: WeightFormat,
        bias: "FloatRows | None" = None,
    ) -> None:
        if form.bits == 32 or data.nbytes != form.bytes_for(rows, columns):
            raise ValueError("the bytes do not fit this shape and format")
        if bias and bias.columns != rows:
            raise ValueError("the bias does not fit the matrix")
        self.rows, self.columns, self.form, self.bias = rows, columns, form, bias
        self.placed: Placed | None = data if isinstance(data, Placed) else None
        self.data: Bytes = _NO_BYTES if isinstance(data, Placed) else data
        layout = form.bits, form.table, form.scaling_number, form.span or 0
        self.struct = CMatrix(
            address_of(self.data), padded(rows), padded(columns), *layout, bias and bias.address
        )
        if self.placed:
            self.struct.placed = self.placed.address
        if form.codebook:
            self._codebook = _arranged(form.codebook, form.entry_columns)
            self.struct.codebook = address_of(self._codebook)
            self.struct.index_bits, self.struct.unit = form.index_bits, form.unit
        if form.hadamard:
            self._transform = _Transform(form.hadamard)
            self.struct.hadamard = ctypes.addressof(self._transform.struct)
        self.address = ctypes.addressof(self.struct)


class Matrices:
    """Matrices that read the same input. Their products stand side by side, each padded."""

    def __init__(self, *parts: Matrix) -> None:
        (self.columns,) = {part.columns for part in parts}
        self.parts, self.count = parts, len(parts)
        self.rows = sum(padded(part.rows) for part in parts)
        self._structs = (CMatrix * len(parts))(*(part.struct for part in parts))
        self.address = ctypes.addressof(self._structs)


class FloatRows:
    """Weights that are kept as float32: a norm's single row, or a router."""

    def __init__(self, data: Bytes, rows: int, columns: int) -> None:
        self.values = data.view(np.float32).reshape(rows, padded(columns))
        self.rows, self.columns = rows, columns
        self.address = address_of(self.values)


@dataclass(frozen=True)
class Choice:
    """How a router turns its logits into experts and their weights."""

    sigmoid: bool = False  # scores each expert by itself, instead of by a softmax
    normalized: bool = True  # the weights of the chosen add up to 1
    groups: int = 1
    kept_groups: int = 1
    factor: float = 1.0
    softplus: bool = False  # with `sigmoid`: a score is the square root of the softplus instead

    def fits(self, experts: int, per_row: int) -> bool:
        size, rest = divmod(experts, self.groups)
        smallest = 2 if self.kept_groups < self.groups else 1  # groups are ranked by their two best experts
        groups_fit = not rest and size >= smallest and 0 < self.kept_groups <= self.groups <= MAX_GROUPS
        return groups_fit and per_row <= size * self.kept_groups


class Router:
    def __init__(
        self,
        weights: FloatRows,
        how: Choice,
        bias: FloatRows | None = None,
        correction: FloatRows | None = None,
        scales: FloatRows | None = None,
        keeps_experts: bool = False,
    ) -> None:
        """`scales` has a factor for each expert's gate. With `keeps_experts`, it weighs a batch's own."""
        if not how.fits(weights.rows, 1):
            raise ValueError("the groups do not fit the experts")
        if any(row and row.columns != weights.rows for row in (bias, correction, scales)):
            raise ValueError("the biases do not fit the router")
        self.weights, self.how, self.bias, self.correction = weights, how, bias, correction
        pointers = (row and row.address for row in (weights, bias, correction))
        self.scales, self.keeps_experts = scales, keeps_experts
        self._struct = CRouter(
            *pointers, weights.rows, *astuple(how), scales and scales.address, keeps_experts
        )
        self.address = ctypes.addressof(self._struct)


class Expert:
    """A gated feed-forward network. Its activation is SiLU, GELU, or with a `limit` gpt-oss's clamped one."""

    def __init__(
        self,
        gate: Matrix,
        up: Matrix,
        down: Matrix,
        limit: float = 0,
        steepness: float = 1,
        gelu: bool = False,
        plain_up: bool = False,  # with a limit: nothing is added to the clamped up value
    ) -> None:
        if not (gate.rows, gate.columns) == (up.rows, up.columns) == (down.columns, down.rows):
            raise ValueError("an expert's matrices do not fit together")
        if gate.form.hadamard != up.form.hadamard:
            raise ValueError("an expert's gate and up must be rotated alike")
        self.gate, self.up, self.down, self.limit, self.steepness = gate, up, down, limit, steepness
        self.gelu, self.plain_up = gelu, plain_up
        self._struct = CExpert((gate.struct, up.struct, down.struct), limit, steepness, gelu, plain_up)
        self.address = ctypes.addressof(self._struct)


class ExpertTable:
    """Those of a layer's experts that are on this machine."""

    def __init__(self, count: int, width: int, held: Mapping[int, Expert]) -> None:
        shapes = {(expert.gate.rows, expert.gate.columns) for expert in held.values()}
        if len(shapes) > 1 or any(columns != width for _, columns in shapes):
            raise ValueError("a layer's experts must have one shape")
        self.count, self.width, self.held = count, width, dict(held)
        self._pointers = (ctypes.c_void_p * count)()
        for index, expert in held.items():
            self._pointers[index] = expert.address
        self.address = ctypes.addressof(self._pointers)


class Activations:
    """Up to `capacity` rows, as floats and as quantized blocks."""

    def __init__(self, capacity: int, width: int) -> None:
        self.capacity, self.width, self.stride = capacity, width, padded(width)
        self.values = zeros((capacity, self.stride), np.float32)
        self.blocks = zeros((capacity, self.stride // GROUP, BLOCK_BYTES), np.uint8)
        self._locate()

    def _locate(self) -> None:
        self.blocks_address = address_of(self.blocks)
        self._struct = CActivations(address_of(self.values), self.blocks_address, self.width)
        self.address = ctypes.addressof(self._struct)

    def from_row(self, first: int) -> "Activations":
        """The same memory, without its first rows."""
        view = copy.copy(self)
        view.capacity, view.values, view.blocks = (
            self.capacity - first,
            self.values[first:],
            self.blocks[first:],
        )
        view._locate()
        return view


class RouterChoices:
    """The experts that each row chose, and their weights."""

    def __init__(self, capacity: int, per_row: int) -> None:
        self.capacity, self.per_row = capacity, per_row
        self.experts = zeros((capacity, per_row), np.uint16)
        self.gates = zeros((capacity, per_row), np.float32)
        self._struct = CRouting(address_of(self.experts), address_of(self.gates), per_row)
        self.address = ctypes.addressof(self._struct)


class Totals:
    """Sums of expert outputs, in units of 2 ** -24."""

    def __init__(self, capacity: int, width: int) -> None:
        self.capacity, self.width = capacity, width
        self.values = zeros((capacity, padded(width)), np.int64)
        self.address = address_of(self.values)


class ExpertBatch:
    """What goes into a layer's experts and what comes out, wherever they run."""

    def __init__(self, capacity: int, width: int, per_row: int, inputs: Activations | None = None) -> None:
        self.capacity, self.width = capacity, width
        self.inputs = inputs or Activations(capacity, width)
        self.routing = RouterChoices(capacity, per_row)
        self.totals = Totals(capacity, width)
        # Room for the batch in the form that crosses the network; untouched, it costs no memory.
        self.wire = zeros((self.totals.values.nbytes,), np.uint8).data
        self.wire_address = address_of(np.asarray(self.wire))
        self.call_sizes = (
            self.inputs.stride // GROUP * WIRE_BLOCK_BYTES,
            2 * per_row,
            4 * per_row,
        )  # of one row
