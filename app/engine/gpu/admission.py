"""The tests that a device must pass before it gets any work: the same bits as the CPU, and a speed."""

import time
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from app.engine.factored_self_test import codebook_forms
from app.engine.formats import FORMATS, GROUP, WeightFormat, padded
from app.engine.gpu.process import GpuEndedError
from app.engine.gpu.tensors import Gpu
from app.engine.kernels.buffers import Activations, Bytes, Matrices, Matrix
from app.engine.kernels.operations import Kernels

_COLUMNS = 35 * GROUP  # more groups than a workgroup reads at once, and an unfinished span
_BATCH = 11  # a full job and a part of one
_SIDE, _MATRICES = 4096, 16  # a product of a model of 7 billion weights; together, more than a card's cache
_MEASURE_S = 0.5  # a card raises its clocks only under load


class Speed(msgspec.Struct, frozen=True):
    rate: Annotated[float, msgspec.Meta(gt=0, le=1e18)]  # bytes of weights a second
    request_s: Annotated[float, msgspec.Meta(ge=0, le=1e3)]  # what each request takes besides

    def effective_rate(self, bytes_per_request: float) -> float:
        return bytes_per_request / (self.request_s + bytes_per_request / self.rate)

    @property
    def usual_rate(self) -> float:
        return self.effective_rate(FORMATS["q4"].bytes_for(_SIDE, _SIDE))


def _scales(noise: "np.random.Generator", form: WeightFormat, count: int) -> NDArray[Any]:
    """For three tiles: ordinary scales, the smallest that a device is given, and the largest."""
    shape = count, GROUP * (1 + form.has_offsets)
    if form.scaling == "powers":
        return np.array([noise.integers(low, low + 8, shape) for low in (118, 92, 161)], np.uint8)
    is_wide = form.scaling in ("wide", "sixteens")
    powers = [noise.integers(low, low + 8, shape) for low in ((-10, -36, 32) if is_wide else (-10, -24, 7))]
    sizes = np.ldexp(1 + noise.random((3, *shape)), np.array(powers)) * noise.choice((-1, 1), (3, *shape))
    return np.array(sizes, "<f4" if is_wide else "<f2")


def hard_matrix(noise: "np.random.Generator", form: WeightFormat, columns: int = _COLUMNS) -> Matrix:
    """Any codes and factors. Scales of many sizes make every fused, reordered or misrounded sum differ."""
    tiles = noise.integers(0, 256, (3, form.bytes_for(GROUP, columns)), np.uint8)
    starts = np.arange(0, tiles.shape[1], form.bytes_for(GROUP, GROUP * (form.span or 1)))
    scales = _scales(noise, form, len(starts)).view(np.uint8)
    tiles[:, starts[:, None] + np.arange(scales.shape[-1])] = scales
    return Matrix(tiles.ravel(), 3 * GROUP, columns, form)


def _hard_inputs(noise: "np.random.Generator", kernels: Kernels) -> Activations:
    """The second row is as small as activations can be, which brings a product next to the subnormals."""
    x = Activations(_BATCH, _COLUMNS)
    x.values[:] = noise.uniform(-1, 1, x.values.shape) * np.ldexp(
        1.0, noise.integers(-3, 3, _COLUMNS // GROUP)
    ).repeat(GROUP)
    x.values[1] = noise.uniform(-1, 1, _COLUMNS) * 2.0**-59
    x.values[2] *= 2.0**37
    x.values[3, GROUP:] = 0
    kernels.quantize(x, _BATCH)
    return x


def on_device(gpu: Gpu, matrix: Matrix) -> Matrix:
    """All of it. It keeps the original, in case the device fails."""
    data: Bytes = matrix.data
    placed = gpu.place(
        matrix, padded(matrix.rows) // GROUP, lambda start, size: data[start : start + size].tobytes()
    )
    if not placed:
        raise GpuEndedError if gpu.process.ending else ValueError("a device cannot take this matrix")
    return Matrix(placed, matrix.rows, matrix.columns, matrix.form, matrix.bias)


def every_form() -> list[WeightFormat]:
    return [*(form for form in FORMATS.values() if form.bits != 32), *codebook_forms()]


def computes_rightly(gpu: Gpu, check: Callable[[], None] = lambda: None) -> bool:
    """Against the CPU's kernels, whose own known answer every peer checks."""
    noise, kernels = np.random.default_rng(0), Kernels(1)
    x = _hard_inputs(noise, kernels)
    for form in every_form():
        check()
        matrix = hard_matrix(noise, form)
        expected, actual, placed = (
            Activations(_BATCH, matrix.rows),
            Activations(_BATCH, matrix.rows),
            on_device(gpu, matrix),
        )
        kernels.multiply(Matrices(matrix), x, _BATCH, expected)
        for first, rows in ((0, _BATCH), (0, 1), (1, 1)):
            kernels.multiply(Matrices(placed), x.from_row(first), rows, actual.from_row(first))
            if gpu.process.ending:  # and so the CPU has computed it
                raise GpuEndedError
            if actual.values.tobytes() != expected.values.tobytes():
                return False
    return True


def measure_speed(gpu: Gpu) -> Speed:
    """With one row, as a token is generated. The best pass counts, since others may use the PC meanwhile."""
    kernels, form, x = Kernels(1), FORMATS["q4"], Activations(1, _SIDE)

    def seconds(rows: int, count: int, patience_s: float) -> float:
        data = np.full(form.bytes_for(rows, _SIDE), 0x33, np.uint8)
        matrices = [Matrices(on_device(gpu, Matrix(data, rows, _SIDE, form))) for _ in range(count)]
        out, passes = Activations(1, rows), list[float]()
        while sum(passes) < patience_s:
            started = time.perf_counter()
            for matrix in matrices:
                kernels.multiply(matrix, x, 1, out)
            passes.append(time.perf_counter() - started)
        return min(passes) / count

    large_s = seconds(_SIDE, 1 if gpu.device.kind == "software" else _MATRICES, _MEASURE_S)
    request_s = min(seconds(GROUP, _MATRICES, _MEASURE_S / 10), 0.9 * large_s)
    if gpu.process.ending:
        raise GpuEndedError
    return Speed(form.bytes_for(_SIDE, _SIDE) / (large_s - request_s), request_s)
