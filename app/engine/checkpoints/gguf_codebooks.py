"""GGUF's IQ3, IQ2 and IQ1 types, whose blocks hold indexes into a codebook.

Each reader takes [row][block][byte].
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from gguf import quants
from numpy.typing import NDArray

from app.engine.checkpoints.gguf_fields import fields, flat, half
from app.engine.formats import WeightFormat
from app.engine.kernels.buffers import Bytes
from app.engine.quantized_layout import Coded

_BITS_OF_BYTE = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
# The signs of 8 columns as a plane of nibbles: byte j has those of the columns j and 4 + j.
_SPREAD_SIGNS = (_BITS_OF_BYTE[:, :4] | _BITS_OF_BYTE[:, 4:] << 4).view("<u4")[:, 0]
# Where 7 signs are stored, the eighth makes the number of negative columns even.
_EIGHT_SIGNS = (np.arange(128) | _BITS_OF_BYTE[:128].sum(axis=1).astype(int) % 2 << 7).astype(np.uint8)

# For each type: its bits and scaling, and what is left of its scale when the factors and values are integers.
_FORMS: dict[str, tuple[Any, Any, float]] = {
    "IQ3_S": (3, "factors", 1),
    "IQ3_XXS": (3, "factors", 1 / 2),
    "IQ2_S": (2, "split_odd", 1 / 8),
    "IQ2_XS": (2, "split_odd", 1 / 8),
    "IQ2_XXS": (2, "factors", 1 / 8),
    "IQ1_M": (1, "split_odd", 1 / 8),
    "IQ1_S": (1, "odd_in_indexes", 1 / 8),
}


@functools.cache
def codebook_format(kind: str) -> WeightFormat:
    (bits, scaling, unit), theirs = _FORMS[kind], getattr(quants, kind)
    theirs.init_grid()
    levels = np.array(theirs.grid_map)
    codebook = np.searchsorted(levels, theirs.grid).astype(np.uint8).tobytes()
    if bits == 1:  # the sign is that of an eighth which is added
        positive, negative = 8 * levels + 1, 8 * levels - 1
    else:
        positive = levels // 2 if kind == "IQ3_XXS" else levels
        negative = -positive
    table = np.pad([positive, negative], ((0, 0), (0, 8 - len(levels)))).ravel().tolist()
    return WeightFormat(bits, 32, tuple(table), scaling, 8, codebook, float(unit))


def _by_group(data: NDArray[Any], count: int) -> NDArray[Any]:
    return data.reshape(len(data), -1, count)


def _with_signs(indexes: NDArray[Any], signs: NDArray[Any]) -> Bytes:
    """Takes the low byte of each index, and a byte of signs for each 8 columns. Both are by group."""
    spread = _SPREAD_SIGNS[signs]
    plane = spread[..., :1] | spread[..., 1:2] << 1 | spread[..., 2:3] << 2 | spread[..., 3:] << 3
    low_bytes = _by_group(_planes(indexes), indexes.shape[-1])
    return flat(np.concatenate([low_bytes, plane.view(np.uint8)], axis=-1))


def _planes(indexes: NDArray[Any]) -> Bytes:
    """A plane has the low bytes of four indexes in the order 0, 2, 1, 3."""
    return _by_group(indexes.astype(np.uint8), 4)[..., [0, 2, 1, 3]].reshape(len(indexes), -1)


def _joined(parts: NDArray[Any], width: int) -> NDArray[Any]:
    """Fields of this width along the last axis as one byte, with the first lowest."""
    joined = np.zeros(parts.shape[:-1], np.uint8)
    for place in range(parts.shape[-1]):
        joined |= parts[..., place].astype(np.uint8) << place * width
    return joined


def _high_byte(high: NDArray[Any], width: int) -> NDArray[Any]:
    """The high bits of a group's even indexes in the low nibble, and those of the odd ones in the high."""
    return _joined(np.concatenate([high[..., ::2], high[..., 1::2]], axis=-1), width)


def _signs_and_factors(data: Bytes) -> tuple[Bytes, Bytes]:
    """Of IQ3_XXS and IQ2_XXS, which have 32 bits for a group: four times 7 signs, and then its factor."""
    words = _by_group(np.ascontiguousarray(data).view("<u4"), 1)
    signs = _EIGHT_SIGNS[words >> np.arange(0, 28, 7, dtype=np.uint32) & 127]
    return signs, (2 * (words[..., 0] >> 28) + 1).astype(np.uint8)


def _iq3_s(blocks: Bytes) -> Coded:
    codes = _with_signs(_by_group(blocks[..., 2:66], 8), _by_group(blocks[..., 74:106], 4))
    high = _high_byte(_by_group(fields(blocks[..., 66:74], 1, 1), 8), 1)
    return Coded(codes, (2 * fields(blocks[..., 106:], 1, 4) + 1, high), (half(blocks, 0),))


def _iq3_xxs(blocks: Bytes) -> Coded:
    signs, factors = _signs_and_factors(blocks[..., 66:])
    return Coded(_with_signs(_by_group(blocks[..., 2:66], 8), signs), (factors,), (half(blocks, 0),))


def _iq2_s(blocks: Bytes) -> Coded:
    codes = _with_signs(_by_group(blocks[..., 2:34], 4), _by_group(blocks[..., 34:66], 4))
    high = _high_byte(_by_group(fields(blocks[..., 66:74], 1, 2), 4), 2)
    return Coded(codes, (flat(blocks[..., 74:]), high), (half(blocks, 0),))


def _iq2_xs(blocks: Bytes) -> Coded:
    words = _by_group(np.ascontiguousarray(blocks[..., 2:66]).view("<u2"), 4)
    scales = flat(blocks[..., 66:]), _high_byte(words >> 8 & 1, 2)
    return Coded(_with_signs(words, _EIGHT_SIGNS[words >> 9]), scales, (half(blocks, 0),))


def _iq2_xxs(blocks: Bytes) -> Coded:
    groups = _by_group(blocks[..., 2:], 8)
    signs, factors = _signs_and_factors(groups[..., 4:])
    return Coded(_with_signs(groups[..., :4], signs), (factors,), (half(blocks, 0),))


def _iq1_m(blocks: Bytes) -> Coded:
    """Each of its last four words has four factors, and above them a quarter of the float16 scale."""
    words, high = np.ascontiguousarray(blocks[..., 48:]).view("<u2"), fields(blocks[..., 32:48], 1, 4)
    scale = sum(words[..., quarter] >> 12 << 4 * quarter for quarter in range(1, 4)) + (words[..., 0] >> 12)
    factors = _joined(_by_group(words[..., None] >> np.arange(0, 12, 3, dtype=np.uint16) & 7, 2), 4)
    parts = (_by_group(high, 4)[..., odd::2] for odd in (0, 1))
    high_bytes = (_joined(part & 7, 3) | _joined(part >> 3, 1) << 6 for part in parts)
    return Coded(_planes(blocks[..., :32]), (factors, *high_bytes), (scale.view("<f2"),))


def _iq1_s(blocks: Bytes) -> Coded:
    words = _by_group(np.ascontiguousarray(blocks[..., 34:]).view("<u2"), 1)
    high, rest = words >> np.arange(0, 12, 3, dtype=np.uint16) & 7, (words[..., 0] >> 12).astype(np.uint8)
    high_bytes = (_joined(high[..., odd::2], 3) | rest >> 2 * odd << 6 for odd in (0, 1))
    return Coded(_planes(blocks[..., 2:34]), tuple(high_bytes), (half(blocks, 0),))


CODEBOOK_TYPES: dict[str, Callable[[Bytes], Coded]] = {
    "IQ3_S": _iq3_s,
    "IQ3_XXS": _iq3_xxs,
    "IQ2_S": _iq2_s,
    "IQ2_XS": _iq2_xs,
    "IQ2_XXS": _iq2_xxs,
    "IQ1_M": _iq1_m,
    "IQ1_S": _iq1_s,
}
