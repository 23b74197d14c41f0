"""GGUF's tensors. The usual types are taken apart into the very codes and scales that they hold."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, dequantize
from numpy.typing import NDArray

from app.engine.checkpoints.gguf_header import Entry
from app.engine.checkpoints.stored import Stored
from app.engine.kernels.buffers import Bytes, Floats
from app.engine.quantized_layout import Coded, from_fp4
from app.errors import PotluckError
from app.messages.engine import EngineCode

# Each function takes [row][block][byte].


def _flat(array: NDArray[Any]) -> NDArray[Any]:
    return array.reshape(len(array), -1)


def _half(blocks: Bytes, at: int) -> NDArray[np.float16]:
    return _flat(np.ascontiguousarray(blocks[..., at : at + 2]).view("<f2"))


def _fields(data: Bytes, run: int, bits: int) -> NDArray[Any]:
    """A run of bytes holds as many values in its lowest bits, then as many again in the next."""
    runs = data.reshape(len(data), -1, 1, run)
    return _flat(runs >> np.arange(0, 8, bits, dtype=np.uint8)[:, None] & (1 << bits) - 1)


def _q5_0(blocks: Bytes) -> Coded:
    fifth = np.unpackbits(_flat(blocks[..., 2:6]), axis=1, bitorder="little")
    return Coded(_fields(blocks[..., 6:], 16, 4) | fifth << 4, (_half(blocks, 0),))


def _with_offsets(blocks: Bytes) -> Coded:
    """Q4_K and Q5_K. Of eight scales and eight offsets, of 6 bits each, the last four are in two parts."""
    codes, nibbles = _fields(blocks[..., -128:], 32, 4), blocks[..., 12:16]
    if blocks.shape[-1] > 144:
        codes |= _fields(blocks[..., 16:48], 32, 1) << 4
    factors = tuple(
        _flat(np.concatenate([early & 63, early >> 6 << 4 | late], axis=-1))
        for early, late in ((blocks[..., 4:8], nibbles & 15), (blocks[..., 8:12], nibbles >> 4))
    )
    return Coded(codes, factors, (_half(blocks, 0), _half(blocks, 2)))


def _q6_k(blocks: Bytes) -> Coded:
    codes = _fields(blocks[..., :128], 64, 4) | _fields(blocks[..., 128:192], 32, 2) << 4
    factors = _flat(blocks[..., 192:208])
    return Coded(codes, (factors[:, ::2], factors[:, 1::2]), (_half(blocks, 208).astype(np.float32),))


def _tq1_0(blocks: Bytes) -> Coded:
    """A byte is a fraction whose digits in base 3 are the codes."""

    def digits(start: int, end: int, count: int) -> Bytes:
        shifted = blocks[..., None, start:end] * (3 ** np.arange(count, dtype=np.uint8))[:, None]
        return ((shifted > 85).astype(np.uint8) + (shifted > 170)).reshape(*blocks.shape[:2], -1)

    codes = np.concatenate([digits(0, 32, 5), digits(32, 48, 5), digits(48, 52, 4)], axis=-1)
    return Coded(_flat(codes), (), (_half(blocks, 52).astype(np.float32),))


def _as_llama_cpp_mxfp4(blocks: Bytes) -> Bytes:
    """[block][byte]. After the scale, byte j gets the codes j and j + 16 instead of 2j and 2j + 1."""
    codes = _fields(blocks[:, 1:], 1, 4)
    return np.concatenate([blocks[:, :1], codes[:, :16] | codes[:, 16:] << 4], axis=1)


_EXACT: dict[str, tuple[str, Callable[[Bytes], Coded]]] = {
    "Q8_0": ("q8", lambda blocks: Coded(_flat(blocks[..., 2:] ^ 128), (_half(blocks, 0),))),
    "Q4_0": ("q4_0", lambda blocks: Coded(_fields(blocks[..., 2:], 16, 4), (_half(blocks, 0),))),
    "Q5_0": ("q5", _q5_0),
    "Q4_K": ("q4_k", _with_offsets),
    "Q5_K": ("q5_k", _with_offsets),
    "Q6_K": ("q6_k", _q6_k),
    "MXFP4": ("mxfp4", lambda blocks: from_fp4(_fields(blocks[..., 1:], 16, 4), blocks[..., 0])),
    "TQ1_0": ("tq", _tq1_0),
    "TQ2_0": ("tq", lambda b: Coded(_fields(b[..., :64], 32, 2), (), (_half(b, 64).astype(np.float32),))),
}
_FLOATS = ("F32", "F16", "BF16")


@functools.cache
def _can_dequantize(kind: GGMLQuantizationType) -> bool:
    try:
        dequantize(np.zeros((1, GGML_QUANT_SIZES[kind][1]), np.uint8), kind)
    except NotImplementedError:
        return False
    return True


class GgufTensor(Stored):
    def __init__(self, entry: Entry) -> None:
        super().__init__(entry.name, entry.shape, entry.span)
        self._kind, (block, self._block_bytes) = entry.kind, GGML_QUANT_SIZES[entry.kind]
        self._codes_in_order = entry.codes_in_order
        if entry.kind.name in _EXACT:
            self.exact = _EXACT[entry.kind.name][0]
        elif entry.kind.name not in _FLOATS:
            self.widened = "q6" if 8 * self._block_bytes <= 4 * block else "q8"

    def _raw(self, first: int, count: int) -> Bytes:
        raw = np.frombuffer(self.span.read_rows(first, count, self.rows), np.uint8)
        if self._codes_in_order:
            raw = _as_llama_cpp_mxfp4(raw.reshape(-1, self._block_bytes))
        return raw.reshape(count, -1)

    def check(self) -> None:
        if not _can_dequantize(self._kind):
            raise PotluckError(EngineCode.GGUF_TYPE_NOT_IMPLEMENTED(tensor=self.name, kind=self._kind.name))

    def floats(self, first: int, count: int) -> Floats:
        return dequantize(self._raw(first, count), self._kind)

    def coded(self, first: int, count: int) -> Coded:
        return _EXACT[self._kind.name][1](self._raw(first, count).reshape(count, -1, self._block_bytes))
