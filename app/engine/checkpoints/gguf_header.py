"""A GGUF file's metadata and list of tensors, from any source of bytes.

The gguf package's reader maps a whole file, believes any count, and takes seconds for a vocabulary.
So only its constants are used.
"""

import itertools
import math
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gguf import GGUF_DEFAULT_ALIGNMENT, GGMLQuantizationType, GGUFReader, GGUFValueType

from app.engine.checkpoints.gguf_types import BLOCK_SIZES, KINDS, OTHER_NAMES, Kind, LaterType
from app.engine.checkpoints.stored import Blob, Span, not_gguf, truncated
from app.errors import PotluckError
from app.messages.engine import EngineCode

_MAX_HEADER_BYTES = 64 << 20  # a vocabulary of 260,000 tokens takes a quarter of that
_MAX_ENTRIES = 1 << 16  # keys or tensors; the largest models have a few thousand tensors
_MAX_LIST = 1 << 21
_MAX_DIMENSIONS = 8
_READ_AHEAD = 1 << 16
_VERSIONS = 2, 3  # which have one layout
_OLLAMA_MXFP4 = 4  # a number that llama.cpp gave up before GGUF existed
_LENGTH = struct.Struct("<Q")


@dataclass(frozen=True)
class Entry:
    name: str
    shape: tuple[int, ...]  # outermost first
    kind: Kind
    span: Span
    codes_in_order: bool = False  # Ollama's first MXFP4: a byte holds two neighbours, not codes 16 apart


@dataclass(frozen=True)
class Header:
    metadata: dict[str, Any]
    entries: list[Entry]


def read_header(blob: Blob) -> Header:
    reader = _Reader(blob)
    reader.check_version()
    tensor_count, key_count = reader.count(_MAX_ENTRIES), reader.count(_MAX_ENTRIES)
    metadata = {reader.text(): reader.value() for _ in range(key_count)}
    tensors = {reader.text(): reader.tensor() for _ in range(tensor_count)}
    alignment = metadata.get("general.alignment", GGUF_DEFAULT_ALIGNMENT)
    has_duplicates = (len(metadata), len(tensors)) != (key_count, tensor_count)
    if has_duplicates or not isinstance(alignment, int) or alignment < 1:
        raise reader.damaged()
    data_start = reader.offset + -reader.offset % alignment
    meant = {LaterType.Q2_0.value: LaterType.PQ2_0} if _is_q2_0_too_short(tensors.values()) else {}
    entries = [
        _entry(blob, name, sides, meant.get(kind, kind), data_start + offset)
        for name, (sides, kind, offset) in tensors.items()
    ]
    return Header(metadata, entries)


def _is_q2_0_too_short(tensors: Iterable[tuple[list[int], int, int]]) -> bool:
    """PrismML's first files give Q2_0's number to PQ2_0, whose tensors are a little smaller."""
    block, block_bytes = BLOCK_SIZES[LaterType.Q2_0]
    return any(
        kind == LaterType.Q2_0 and offset + math.prod(sides) // block * block_bytes > following[2]
        for (sides, kind, offset), following in itertools.pairwise(sorted(tensors, key=lambda it: it[2]))
    )


def _entry(blob: Blob, name: str, sides: list[int], number: int, offset: int) -> Entry:
    if codes_in_order := number == _OLLAMA_MXFP4:
        number = GGMLQuantizationType.MXFP4
    if number in OTHER_NAMES:
        raise PotluckError(EngineCode.GGUF_TYPE_NOT_IMPLEMENTED(tensor=name, kind=OTHER_NAMES[number]))
    if (kind := KINDS.get(number)) is None:
        raise PotluckError(EngineCode.GGUF_TYPE_UNKNOWN(name=blob.name, kind=number))
    block, block_bytes = BLOCK_SIZES[kind]
    if not sides or sides[0] % block:
        raise PotluckError(EngineCode.HEADER_DAMAGED_TENSOR(name=blob.name, tensor=name))
    size = math.prod(sides) // block * block_bytes
    if offset + size > blob.size:
        raise truncated(blob)
    return Entry(name, tuple(reversed(sides)), kind, Span(blob, offset, size), codes_in_order)


class _Reader:
    """Takes little-endian values in order. It reads ahead, since each read may be a request to the hub."""

    def __init__(self, blob: Blob) -> None:
        self._blob, self._bytes, self.offset = blob, blob.read(0, _READ_AHEAD), 0

    def damaged(self) -> PotluckError:
        return PotluckError(EngineCode.HEADER_DAMAGED_AT(name=self._blob.name, offset=self.offset))

    def check_version(self) -> None:
        if not self._bytes.startswith(b"GGUF"):
            raise not_gguf(self._blob, self._bytes)
        stored = self._take(8)[4:]
        if (version := int.from_bytes(stored, "little")) == 1:
            raise PotluckError(EngineCode.GGUF_TOO_OLD(name=self._blob.name))
        if int.from_bytes(stored, "big") in _VERSIONS:
            raise PotluckError(EngineCode.GGUF_BIG_ENDIAN(name=self._blob.name))
        if version not in _VERSIONS:
            raise self.damaged()

    def _take(self, count: int) -> bytes:
        start, end, known = self.offset, self.offset + count, len(self._bytes)
        if end > known:
            if end > _MAX_HEADER_BYTES:
                raise self.damaged()
            self._bytes += self._blob.read(known, max(end - known, known // 2))
            if end > len(self._bytes):
                raise truncated(self._blob)
        self.offset = end
        return self._bytes[start:end]

    def _integer(self, size: int) -> int:
        return int.from_bytes(self._take(size), "little")

    def count(self, limit: int, size: int = 8) -> int:
        if (count := self._integer(size)) > limit:
            raise self.damaged()
        return count

    def text(self) -> str:
        return self._take(self._integer(8)).decode(errors="replace")

    def _texts(self, count: int) -> list[str]:
        """A vocabulary has half a million, so those that have been read already take a short way."""
        texts: list[str] = []
        while len(texts) < count:
            texts.append(self.text())
            data, offset, last = self._bytes, self.offset, len(self._bytes) - _LENGTH.size
            for _ in range(count - len(texts)):
                if offset > last or (end := offset + 8 + _LENGTH.unpack_from(data, offset)[0]) > last:
                    break
                texts.append(data[offset + 8 : end].decode(errors="replace"))
                offset = end
            self.offset = offset
        return texts

    def value(self) -> Any:
        kind = self._integer(4)
        if kind == GGUFValueType.ARRAY:
            return self._values(self._integer(4), self.count(_MAX_LIST))
        (value,) = self._values(kind, 1)
        # The shortest decimal that gives this float32 is the one that the config most likely had.
        return float(str(np.float32(value))) if kind == GGUFValueType.FLOAT32 else value

    def _values(self, kind: int, count: int) -> list[Any]:
        if kind == GGUFValueType.STRING:
            return self._texts(count)
        if kind not in GGUFReader.gguf_scalar_to_np:
            raise self.damaged()
        dtype = np.dtype(GGUFReader.gguf_scalar_to_np[GGUFValueType(kind)])
        values: list[Any] = np.frombuffer(self._take(count * dtype.itemsize), dtype).tolist()
        return values

    def tensor(self) -> tuple[list[int], int, int]:
        """Its sides from the innermost, the number of its type, and its offset in the data."""
        sides = [self._integer(8) for _ in range(self.count(_MAX_DIMENSIONS, 4))]
        return sides, self._integer(4), self._integer(8)
