"""The known-answer test, whose digest shows a peer that this machine computes as it does."""

import hashlib
import math

import numpy as np

from app.engine.formats import FORMATS
from app.engine.kernels.buffers import (
    Activations,
    Expert,
    ExpertBatch,
    ExpertTable,
    FloatRows,
    Floats,
    Matrices,
)
from app.engine.kernels.cache import Heads, LayerCache
from app.engine.kernels.library import library
from app.engine.kernels.operations import Kernels
from app.engine.rope import Rope, rotation_table

ARITHMETIC_VERSION = 1


def compiler() -> str:
    return str(library().potluck_compiler().decode().strip())


def source_hash() -> str:
    return str(library().potluck_source_hash().decode())


def _noise(label: str, *shape: int) -> Floats:
    raw = hashlib.shake_128(label.encode()).digest(2 * math.prod(shape))
    return np.frombuffer(raw, "<i2").reshape(shape).astype(np.float32) / np.float32(1 << 15)


def known_answer(kernels: Kernels) -> str:
    """Takes a batch and then a single row through every kernel, with every width of weight."""
    width, rows = 64, 9
    q4, q5, q6, q8 = (kernels.pack(_noise(n, width, width), FORMATS[n]) for n in ("q4", "q5", "q6", "q8"))
    norm = FloatRows(_noise("norm", width).view(np.uint8), 1, width)
    router = FloatRows(_noise("router", 3, width).view(np.uint8), 3, width)
    table = ExpertTable(3, width, {0: Expert(q4, q5, q6), 1: Expert(q8, q4, q8), 2: Expert(q6, q8, q4)})
    cache = LayerCache(Heads(4, 4, 16, 0.05), rotation_table(Rope().turns_per_position(16), 64))
    stream, qkv, attended = Activations(rows, width), Activations(rows, 3 * width), Activations(rows, width)
    batch = ExpertBatch(rows, width, 2)
    digest = hashlib.sha256()
    for position, count in ((0, rows), (rows, 1)):
        kernels.embed(q6, range(position, position + count), 3, stream)
        kernels.normalize(stream, count, norm, 1e-5, batch.inputs)
        kernels.multiply(Matrices(q4, q5, q8), batch.inputs, count, qkv)
        kernels.attend(cache, qkv, position, count, attended)
        kernels.multiply(Matrices(q6), attended, count, stream, 0.3, add=True)
        kernels.normalize(stream, count, norm, 1e-5, batch.inputs)
        kernels.route(router, batch, count)
        kernels.run_experts(table, batch, count)
        kernels.add_totals(batch, count, 0.7, stream)
        digest.update(batch.totals.values.tobytes() + stream.values.tobytes())
    return digest.hexdigest()[:32]
