"""A GGUF file's metadata and list of tensors, read by the gguf package from any source of bytes."""

import functools
import math
import tempfile
from dataclasses import dataclass
from typing import Any

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, GGUFReader, GGUFValueType

from app.engine.checkpoints.stored import Blob, Span, truncated, wrong_kind
from app.errors import PotluckError

_MAX_HEADER_BYTES = 64 << 20  # a vocabulary of 260,000 tokens takes a quarter of that
_MAX_READS = 200_000  # of single values; the largest models have 1,200 tensors
_READ_AHEAD = 1 << 16


@dataclass(frozen=True)
class Entry:
    name: str
    shape: tuple[int, ...]  # outermost first
    kind: GGMLQuantizationType
    span: Span


class Header(GGUFReader):
    """The package's own reader maps a whole file, believes any count, and takes seconds for a vocabulary."""

    def __init__(self, blob: Blob) -> None:
        self._blob, self._bytes, self._reads = blob, blob.read(0, _READ_AHEAD), 0
        self._arrays: dict[int, list[Any]] = {}
        self.entries: list[Entry] = []
        if not self._bytes.startswith(b"GGUF"):
            raise wrong_kind(blob, self._bytes[:9], "a GGUF file")
        try:
            with tempfile.TemporaryFile() as stand_in:
                stand_in.write(b"\0")
                super().__init__(stand_in)  # type: ignore[arg-type]
                del self.data
            if self.byte_order != "I":
                raise ValueError("it is big-endian")
        except (ValueError, KeyError, IndexError, OverflowError) as error:
            raise PotluckError(
                f"{blob.name} has a damaged header ({error!s:.200}). Download it again."
            ) from None

    @functools.cached_property
    def metadata(self) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name, field in self.fields.items():
            if field.types == [GGUFValueType.ARRAY]:
                values[name] = self._arrays[int(field.parts[-1][0])]
            elif field.types == [GGUFValueType.STRING]:
                values[name] = field.parts[-1].tobytes().decode(errors="replace")
            elif field.types == [GGUFValueType.FLOAT32]:
                values[name] = float(str(field.parts[-1][0]))  # the decimal that was most likely meant
            else:
                values[name] = field.contents()
        return values

    def _slice(self, start: int, count: int) -> bytes:
        if (end := start + count) > len(self._bytes):
            if end > _MAX_HEADER_BYTES:
                raise ValueError("it is too large")
            self._bytes += self._blob.read(
                len(self._bytes), max(end - len(self._bytes), len(self._bytes) // 2)
            )
            if end > len(self._bytes):
                raise truncated(self._blob)
        return self._bytes[start:end]

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
        self._reads += 1
        if self._reads > _MAX_READS:
            raise ValueError("it has too many entries")
        return np.frombuffer(self._slice(int(offset), int(count) * np.dtype(dtype).itemsize), dtype)

    def _get_field_parts(
        self, orig_offs: int, raw_type: int
    ) -> tuple[int, list[Any], list[int], list[GGUFValueType]]:
        if raw_type != GGUFValueType.ARRAY:
            return super()._get_field_parts(orig_offs, raw_type)
        kind, count = (
            GGUFValueType(self._get(orig_offs, np.uint32)[0]),
            int(self._get(orig_offs + 4, np.uint64)[0]),
        )
        at, values = orig_offs + 12, []
        if kind == GGUFValueType.STRING:
            if count > 1 << 21:
                raise ValueError("a list is too long")
            for _ in range(count):
                size = int.from_bytes(self._slice(at, 8), "little")
                values.append(self._slice(at + 8, size).decode(errors="replace"))
                at += 8 + size
        else:
            numbers = self._get(at, self.gguf_scalar_to_np[kind], count)
            at, values = at + numbers.nbytes, numbers.tolist()
        self._arrays[orig_offs] = values
        return at - orig_offs, [np.array([orig_offs])], [0], [GGUFValueType.ARRAY]

    def _build_tensors(self, start_offs: int, fields: list[Any]) -> None:
        for field in fields:
            *_, sides, kind, offset = (part.tolist() for part in field.parts)
            if kind[0] not in GGML_QUANT_SIZES:
                raise PotluckError(
                    f"{self._blob.name} has tensors of type {kind[0]}, which is not one of llama.cpp's. "
                    "Use another quantisation, or the model's safetensors."
                )
            block, block_bytes = GGML_QUANT_SIZES[kind[0]]
            if not sides or sides[0] % block:
                raise ValueError(f"the shape of {field.name} does not fit its type")
            span = Span(self._blob, int(start_offs) + offset[0], math.prod(sides) // block * block_bytes)
            if span.offset + span.size > self._blob.size:
                raise truncated(self._blob)
            self.entries.append(
                Entry(field.name, tuple(reversed(sides)), GGMLQuantizationType(kind[0]), span)
            )
