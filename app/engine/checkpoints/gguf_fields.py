"""Takes fields out of GGUF's blocks, which come as [row][block][byte]. Each result is [row][field]."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.engine.kernels.buffers import Bytes


def flat(array: NDArray[Any]) -> NDArray[Any]:
    return array.reshape(len(array), -1)


def half(blocks: Bytes, at: int) -> NDArray[np.float16]:
    return flat(np.ascontiguousarray(blocks[..., at : at + 2]).view("<f2"))


def fields(data: Bytes, run: int, bits: int) -> NDArray[Any]:
    """A run of bytes holds as many values in its lowest bits, then as many again in the next."""
    whole = flat(np.ascontiguousarray(data))
    # Each run moves as one item, since NumPy is slow along a short axis.
    parts = [(whole >> shift & (1 << bits) - 1).view(f"V{run}") for shift in range(0, 8, bits)]
    return flat(np.stack(parts, axis=-1)).view(np.uint8)
