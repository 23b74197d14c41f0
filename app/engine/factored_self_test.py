"""The known answers of the operation sets that hold factored and rotated weights. They must never change."""

import hashlib
from collections.abc import Iterable

import msgspec
import numpy as np

from app.engine.formats import FORMATS, Hadamard, WeightFormat
from app.engine.kernels.buffers import Activations, Bytes, Expert, ExpertBatch, ExpertTable, Matrices, Matrix
from app.engine.kernels.operations import Kernels

_ROWS, _COLUMNS, _BATCH = 32, 544, 9  # more groups than a product unpacks at once


def _noise(label: str, count: int) -> Bytes:
    return np.frombuffer(hashlib.shake_128(label.encode()).digest(count), np.uint8)


def _matrix(form: WeightFormat, rows: int = _ROWS, columns: int = _COLUMNS) -> Matrix:
    data = _noise("weights", form.bytes_for(rows, columns)).copy()
    data[1::2] &= 0xB7  # so that every float16 is small and finite
    return Matrix(data, rows, columns, form)


def _digest(kernels: Kernels, forms: Iterable[WeightFormat]) -> str:
    digest, x, out = hashlib.sha256(), Activations(_BATCH, _COLUMNS), Activations(_BATCH, _ROWS)
    for matrix in map(_matrix, forms):
        kernels.embed(matrix, range(0, 3 * _BATCH, 3), 0.3, x)
        kernels.quantize(x, _BATCH)
        digest.update(x.values.tobytes())
        for rows in (1, _BATCH):
            kernels.multiply(Matrices(matrix), x, rows, out)
            digest.update(out.values[:rows].tobytes())
    return digest.hexdigest()[:32]


def factored_answer(kernels: Kernels) -> str:
    names = "q1_0", "q2_0", "base3", "q2_k", "q3_k", "q4_1", "q5_1", "iq4_nl", "iq4_xs"
    return _digest(kernels, (FORMATS[name] for name in names))


def codebook_forms() -> tuple[WeightFormat, ...]:
    """With codebooks of noise, since each pack brings its own."""
    table = tuple((_noise("table", 16).view(np.int8) >> 2).tolist())
    quads, octets = (_noise("codebook", 1 << 14) % levels for levels in (8, 4))
    return (
        WeightFormat(3, 32, table, "factors", 8, quads[: 4 << 8].tobytes(), 0.5),
        WeightFormat(3, 32, table, "factors", 8, quads[: 4 << 9].tobytes(), 1),
        WeightFormat(2, 32, table, "factors", 8, octets[: 8 << 8].tobytes(), 0.125),
        WeightFormat(2, 32, table, "split_odd", 8, octets[: 8 << 9].tobytes(), 0.125),
        WeightFormat(2, 32, table, "split_odd", 8, octets[: 8 << 10].tobytes(), 0.125),
        WeightFormat(1, 32, table, "split_odd", 8, octets.tobytes(), 0.125),
        WeightFormat(1, 32, table, "odd_in_indexes", 8, octets.tobytes(), 0.125),
    )


def codebooks_answer(kernels: Kernels) -> str:
    return _digest(kernels, codebook_forms())


def hadamard_answer(kernels: Kernels) -> str:
    width, how = 128, Hadamard(64, _noise("signs", 16).tobytes(), (2, 0, 3, 1))
    matrix = _matrix(msgspec.structs.replace(FORMATS["pq2_0"], hadamard=how), width, width)
    batch, out = ExpertBatch(_BATCH, width, 1), Activations(_BATCH, width)
    batch.routing.gates[:] = 2**-10
    kernels.embed(matrix, range(_BATCH), 0.3, batch.inputs)
    kernels.quantize(batch.inputs, _BATCH)
    kernels.multiply(Matrices(matrix), batch.inputs, _BATCH, out)
    kernels.run_experts(ExpertTable(1, width, {0: Expert(matrix, matrix, matrix)}), batch, _BATCH)
    results = batch.inputs.values, out.values, batch.totals.values
    return hashlib.sha256(b"".join(result.tobytes() for result in results)).hexdigest()[:32]
