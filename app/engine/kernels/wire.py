"""An expert batch as bytes, so that another machine can compute it."""

import numpy as np
from numpy.typing import NDArray

from app.engine.kernels.buffers import ExpertBatch, address_of
from app.engine.kernels.library import library

_WIRE_BLOCK_BYTES = 36  # the codes and the scale; the receiver adds up the codes itself

RowNumbers = NDArray[np.int64]


def export_inputs(batch: ExpertBatch, rows: RowNumbers) -> bytes:
    return batch.inputs.blocks[rows, :, :_WIRE_BLOCK_BYTES].tobytes()


def import_call(batch: ExpertBatch, rows: int, inputs: bytes, experts: bytes, gates: bytes) -> None:
    """Raises ValueError unless the bytes are exactly `rows` rows."""
    blocks = rows * batch.inputs.blocks.shape[1]
    if not 0 < rows <= batch.capacity or len(inputs) != blocks * _WIRE_BLOCK_BYTES:
        raise ValueError("the inputs do not fit the model")
    routing = batch.routing
    routing.experts[:rows] = np.frombuffer(experts, np.uint16).reshape(rows, routing.per_row)
    routing.gates[:rows] = np.frombuffer(gates, np.float32).reshape(rows, routing.per_row)
    library().potluck_import_blocks(inputs, blocks, address_of(batch.inputs.blocks))


def export_totals(batch: ExpertBatch, rows: int) -> bytes:
    totals = batch.totals.values[:rows]
    wire = np.empty(totals.nbytes, np.uint8)
    bytes_each = library().potluck_export_totals(batch.totals.address, totals.size, address_of(wire))
    return wire[: totals.size * bytes_each].tobytes()


def merge_totals(batch: ExpertBatch, rows: RowNumbers, wire: bytes) -> None:
    """Adds exported totals to the given rows, which ascend. Raises ValueError if the length is wrong."""
    width = batch.inputs.stride
    bytes_each, rest = divmod(len(wire), len(rows) * width)
    if rest or not 1 <= bytes_each <= 8 or rows[0] < 0 or rows[-1] >= batch.capacity:
        raise ValueError("the totals do not fit the call")
    library().potluck_merge_totals(wire, bytes_each, address_of(rows), len(rows), width, batch.totals.address)
