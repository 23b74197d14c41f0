"""The operations that models are made of. Shapes are checked here, before C sees them."""

import ctypes
import enum
import os
import weakref
from collections.abc import Sequence

import numpy as np

from app.engine.formats import GROUP, WeightFormat, padded
from app.engine.kernels.buffers import (
    Activations,
    Bytes,
    ExpertBatch,
    ExpertTable,
    FloatRows,
    Floats,
    Matrices,
    Matrix,
    Router,
    address_of,
    matrix_of_rows,
    zeros,
)
from app.engine.kernels.cache import DeltaCache, LayerCache
from app.engine.kernels.compressed import Entries, Listed, StreamWeigher
from app.engine.kernels.cores import usable_cores
from app.engine.kernels.library import kernel_sets, library
from app.errors import PotluckError
from app.messages.engine import EngineCode

MAX_THREADS = 256
_MISFIT = "the operands do not fit together"


class Activation(enum.IntEnum):
    SILU = 0
    SQUARED_RELU = 1
    SIGMOID = 2
    GELU = 3


def chosen_kernel_set(wanted: str = "") -> str:
    wanted = (wanted or os.environ.get("POTLUCK_KERNELS", "")).strip().lower()
    available = kernel_sets()
    if wanted and wanted not in available:
        raise PotluckError(EngineCode.KERNELS_NOT_FOR_CPU(name=wanted, available=available))
    return wanted or available[0]


def lower_thread_priority() -> None:
    """For the rest of its life, the calling thread yields to the PC's owner."""
    library().potluck_lower_priority()


class Kernels:
    """A kernel set on a pool of threads. It serves one caller at a time."""

    def __init__(self, threads: int = 0, name: str = "", background: bool = False) -> None:
        self.name = chosen_kernel_set(name)
        self.threads = min(threads or usable_cores(), MAX_THREADS)
        self._c = library()
        self._engine: int = self._c.potluck_start(self.name.encode(), self.threads, background)
        if not self._engine:
            raise MemoryError
        # At exit another thread may still be computing.
        weakref.finalize(self, self._c.potluck_stop, self._engine).atexit = False

    @property
    def address(self) -> int:
        return self._engine

    def embed(self, table: Matrix, tokens: Sequence[int], factor: float, out: Activations) -> None:
        rows = len(tokens)
        if rows > out.capacity or table.columns != out.width or min(tokens) < 0 or max(tokens) >= table.rows:
            raise ValueError(_MISFIT)
        if table.placed:  # it is the head too
            table, tokens = matrix_of_rows(table.placed.read, table.columns, table.form, tokens)
        ids = np.array(tokens, np.int32)
        self._c.potluck_embed(self._engine, table.address, ids.ctypes.data, rows, factor, out.address)

    def normalize(
        self, x: Activations, rows: int, weight: FloatRows, epsilon: float, out: Activations
    ) -> None:
        """RMS normalization, which also quantizes its result."""
        if rows > x.capacity or rows > out.capacity or not x.width == weight.columns == out.width:
            raise ValueError(_MISFIT)
        self._c.potluck_normalize(self._engine, x.address, rows, weight.address, epsilon, out.address)

    def multiply(
        self,
        weights: Matrices,
        x: Activations,
        rows: int,
        out: Activations,
        factor: float = 1,
        add: bool = False,
    ) -> None:
        """Sets `out` to `factor` times the product with the quantized `x`, or adds that to it."""
        if (
            rows > x.capacity
            or rows > out.capacity
            or weights.columns != x.width
            or weights.rows != out.stride
        ):
            raise ValueError(_MISFIT)
        if not self._c.potluck_multiply(
            self._engine, weights.address, weights.count, x.address, rows, factor, add, out.address
        ):
            raise MemoryError

    def multiply_heads(self, stack: Matrix, heads: int, x: Activations, rows: int, out: Activations) -> None:
        """`stack` has a matrix for each head, which takes that head's columns of the quantized `x`."""
        shapes_fit = x.width == heads * stack.columns and out.width == stack.rows
        if rows > min(x.capacity, out.capacity) or not shapes_fit:
            raise ValueError(_MISFIT)
        if stack.columns % GROUP or stack.rows % (heads * GROUP):
            raise ValueError(_MISFIT)
        if not self._c.potluck_multiply_heads(
            self._engine, stack.address, heads, x.address, rows, out.address
        ):
            raise MemoryError

    def quantize(self, x: Activations, rows: int) -> None:
        if rows > x.capacity:
            raise ValueError(_MISFIT)
        self._c.potluck_quantize(self._engine, x.address, rows)

    def normalize_heads(
        self, x: Activations, rows: int, first: int, count: int, weight: FloatRows, epsilon: float
    ) -> None:
        """In place, and without quantizing: `count` runs as wide as the weight, from column `first` on."""
        if rows > x.capacity or not 0 <= first <= x.width - count * weight.columns:
            raise ValueError(_MISFIT)
        self._c.potluck_normalize_heads(
            self._engine, x.address, rows, first, count, weight.columns, weight.address, epsilon
        )

    def gate(self, function: Activation, gates: Activations, rows: int, x: Activations) -> None:
        """Multiplies `x` by the function of the gates, without quantizing it."""
        if rows > min(gates.capacity, x.capacity) or gates.width != x.width:
            raise ValueError(_MISFIT)
        self._c.potluck_gate(self._engine, function, gates.address, rows, x.address)

    def add(self, y: Activations, rows: int, x: Activations, factor: float = 1) -> None:
        """Sets `x` to `factor` times the sum of the two, without quantizing it."""
        if rows > min(y.capacity, x.capacity) or y.width != x.width:
            raise ValueError(_MISFIT)
        self._c.potluck_add(self._engine, y.address, rows, factor, x.address)

    def soft_cap(self, x: Activations, rows: int, cap: float) -> None:
        """Brings `x` within ±cap, by tanh."""
        if rows > x.capacity:
            raise ValueError(_MISFIT)
        self._c.potluck_soft_cap(self._engine, cap, rows, x.address)

    def attend(
        self,
        cache: LayerCache,
        qkv: Activations,
        position: int,
        rows: int,
        out: Activations,
        sinks: FloatRows | None = None,
        selected: Bytes | None = None,
    ) -> None:
        """Stores the rows' keys and values from `position` on, attends, and quantizes the result.

        `selected` marks the positions that each row sees: at least one, and none after its own.
        """
        if selected is not None and (selected.shape != (rows, cache.capacity) or cache.heads.window or sinks):
            raise ValueError(_MISFIT)
        cache.struct.selected = None if selected is None else address_of(selected)
        if rows > qkv.capacity or rows > out.capacity or not cache.has_room(position, rows):
            raise ValueError(_MISFIT)
        if qkv.width != cache.input_width or out.width != cache.output_width:
            raise ValueError(_MISFIT)
        if sinks and sinks.columns != cache.heads.count:
            raise ValueError(_MISFIT)
        operands = ctypes.addressof(cache.struct), sinks and sinks.address, qkv.address
        if not self._c.potluck_attend(self._engine, *operands, position - cache.first, rows, out.address):
            raise MemoryError

    def attend_listed(self, entries: Entries, listed: Listed, sinks: FloatRows, x: Floats) -> None:
        """`x` is one row of queries, which are rotated already. Each head's result takes its place."""
        if len(x) != entries.heads * entries.size or sinks.columns != entries.heads:
            raise ValueError(_MISFIT)
        if listed.dtype != np.int32 or not 0 <= listed.min() <= listed.max() < len(entries.scales):
            raise ValueError(_MISFIT)
        operands = address_of(listed), len(listed), sinks.address, address_of(x), address_of(x)
        if not self._c.potluck_attend_listed(self._engine, entries.address, *operands):
            raise MemoryError

    def sum_positive(self, x: Activations, rows: int, weights: Floats) -> Floats:
        """For each row, the weighted sum of its positive values. The weights are padded like a row."""
        if rows > x.capacity or len(weights) != x.stride:
            raise ValueError(_MISFIT)
        sums = np.empty(rows, np.float32)
        self._c.potluck_sum_positive(self._engine, x.address, rows, address_of(weights), address_of(sums))
        return sums

    def read_streams(
        self, how: StreamWeigher, streams: Activations, rows: int, weights: Activations, out: Activations
    ) -> None:
        """Makes the streams' weights, and sets `out` to their weighted sum, without quantizing it."""
        widths_fit = streams.width == how.total == how.count * out.width and weights.width == how.made
        if rows > min(streams.capacity, weights.capacity, out.capacity) or not widths_fit:
            raise ValueError(_MISFIT)
        operands = how.address, streams.address, rows, weights.address, out.address
        if not self._c.potluck_read_streams(self._engine, *operands):
            raise MemoryError

    def mix_streams(self, output: Activations, weights: Activations, rows: int, streams: Activations) -> None:
        """Each stream becomes its share of `output` and of all the streams."""
        count, rest = divmod(streams.width, output.width)
        if rows > min(streams.capacity, weights.capacity, output.capacity):
            raise ValueError(_MISFIT)
        if rest or weights.width != count * (count + 2):
            raise ValueError(_MISFIT)
        if not self._c.potluck_mix_streams(
            self._engine, output.address, weights.address, rows, streams.address
        ):
            raise MemoryError

    def recur(
        self, cache: DeltaCache, weights: Sequence[FloatRows], x: Activations, rows: int, out: Activations
    ) -> None:
        """Takes the rows through a gated delta layer with these filters, rates and biases. Overwrites `x`."""
        heads, layer = cache.heads, cache.struct(*weights)
        if rows > min(x.capacity, out.capacity) or (x.width, out.width) != (
            heads.input_width,
            heads.output_width,
        ):
            raise ValueError(_MISFIT)
        self._c.potluck_recur(self._engine, ctypes.addressof(layer), x.address, rows, out.address)
        cache.position += rows

    def route(self, router: Router, batch: ExpertBatch, rows: int) -> None:
        """Chooses each row's best experts, and weighs them."""
        weights = router.weights
        if rows > batch.capacity or weights.columns != batch.width or batch.routing.per_row > weights.rows:
            raise ValueError(_MISFIT)
        if router.keeps_experts and batch.routing.experts[:rows].max() >= weights.rows:
            raise ValueError(_MISFIT)
        if not self._c.potluck_route(
            self._engine, router.address, batch.inputs.address, rows, batch.routing.address
        ):
            raise MemoryError

    def run_experts(self, table: ExpertTable, batch: ExpertBatch, rows: int) -> None:
        """Sets the batch's totals to the sum over those of its chosen experts that the table holds."""
        if rows > batch.capacity or table.width != batch.width:
            raise ValueError(_MISFIT)
        inputs, routing, totals = batch.inputs.address, batch.routing.address, batch.totals.address
        if not self._c.potluck_run_experts(
            self._engine, table.address, table.count, inputs, rows, routing, totals
        ):
            raise MemoryError

    def answer(
        self, table: ExpertTable, batch: ExpertBatch, rows: int, call: tuple[bytes, bytes, bytes]
    ) -> bytes:
        """From a call's inputs, experts and gates to its totals. Empty if the table lacks an expert."""
        sizes = batch.call_sizes
        if not 0 < rows <= batch.capacity or table.width != batch.width:
            raise ValueError(_MISFIT)
        if (len(call[0]), len(call[1]), len(call[2])) != (rows * sizes[0], rows * sizes[1], rows * sizes[2]):
            raise ValueError(_MISFIT)
        operands = batch.inputs.address, rows, batch.routing.address, batch.totals.address
        each = self._c.potluck_answer(
            self._engine, table.address, table.count, *operands, *call, batch.wire_address
        )
        return bytes(batch.wire[: each * rows * batch.inputs.stride])

    def add_totals(self, batch: ExpertBatch, rows: int, factor: float, x: Activations) -> None:
        if rows > batch.capacity or rows > x.capacity or batch.width != x.width:
            raise ValueError(_MISFIT)
        self._c.potluck_add_totals(self._engine, batch.totals.address, rows, factor, x.address)

    def exp(self, x: Floats) -> Floats:
        result = np.array(x, np.float32, order="C")
        self._c.potluck_exponentiate(self._engine, address_of(result), result.size)
        return result

    def read_through(self, memory: Bytes) -> None:
        """Reads each whole MiB and does nothing with it, to measure the memory's bandwidth."""
        self._c.potluck_read_through(self._engine, address_of(memory), memory.nbytes >> 20)

    def pack(self, weights: Floats, form: WeightFormat) -> Matrix:
        if form.scaling_number or form.bits == 32:
            raise ValueError(_MISFIT)
        rows, columns = weights.shape
        if rows != padded(rows) or columns != padded(columns):
            weights = np.pad(weights, ((0, padded(rows) - rows), (0, padded(columns) - columns)))
        weights = np.ascontiguousarray(weights, np.float32)
        packed = Matrix(zeros((form.bytes_for(rows, columns),), np.uint8), rows, columns, form)
        self._c.potluck_pack(self._engine, packed.address, address_of(weights), address_of(packed.data))
        return packed
