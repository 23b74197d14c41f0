"""A checkpoint's files and tensors, wherever their bytes come from."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from app.engine.formats import FORMATS, Hadamard, WeightFormat
from app.engine.kernels.buffers import Floats
from app.engine.quantized_layout import Coded
from app.errors import PotluckError
from app.messages.engine import EngineCode

LARGEST_WEIGHT = 65504.0  # any more could outgrow a float16 scale


class Blob(Protocol):
    """A file, on this disk or on the hub. Any thread may read it."""

    @property
    def name(self) -> str: ...

    @property
    def size(self) -> int: ...

    def read(self, offset: int, count: int) -> bytes:
        """Less only at the end of the file."""


@dataclass(frozen=True)
class FileBlob:
    path: Path

    @property
    def name(self) -> str:
        return str(self.path)

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def read(self, offset: int, count: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(offset)
            return file.read(count)


def truncated(blob: Blob) -> PotluckError:
    return PotluckError(EngineCode.TRUNCATED(name=blob.name))


def not_finite(tensor: str) -> PotluckError:
    return PotluckError(EngineCode.WEIGHTS_NOT_FINITE(tensor=tensor))


def not_gguf(blob: Blob, start: bytes) -> PotluckError:
    """Says what the file is instead, from its first nine bytes."""
    code = EngineCode.SAFETENSORS_NOT_GGUF if start[5:9] == b"\0\0\0{" else EngineCode.NOT_GGUF
    return PotluckError((_no_model_file(start) or code)(name=blob.name))


def not_safetensors(blob: Blob, start: bytes) -> PotluckError:
    code = EngineCode.GGUF_NOT_SAFETENSORS if start.startswith(b"GGUF") else EngineCode.NOT_SAFETENSORS
    return PotluckError((_no_model_file(start) or code)(name=blob.name))


def _no_model_file(start: bytes) -> EngineCode | None:
    if start.startswith(b"version "):
        return EngineCode.LFS_POINTER
    return EngineCode.PICKLE if start.startswith((b"PK\3\4", b"\x80\2", b"\x80\4", b"\x80\5")) else None


@dataclass(frozen=True)
class Span:
    """A tensor's bytes."""

    blob: Blob
    offset: int
    size: int

    def of_rows(self, first: int, count: int, rows: int) -> "Span":
        each = self.size // rows
        return Span(self.blob, self.offset + first * each, count * each)

    def read_rows(self, first: int, count: int, rows: int) -> bytes:
        """Some of its `rows` equal parts."""
        each = self.size // rows
        data = self.blob.read(self.offset + first * each, count * each)
        if len(data) != count * each:
            raise truncated(self.blob)
        return data


class Stored:
    """Its rows are counted through all leading dimensions."""

    exact = ""  # the format that holds its values unchanged, if it is quantized
    widened = ""  # one that loses next to nothing, if there is no exact one or release 0.1 had none
    hadamard: Hadamard | None = None  # if its weights are rotated

    def __init__(self, name: str, shape: tuple[int, ...], span: Span) -> None:
        self.name, self.shape, self.span = name, shape, span
        self.rows = math.prod(shape[:-1])

    def exact_format(self) -> WeightFormat:
        return FORMATS[self.exact]

    def check(self) -> None:
        """Raises if it is stored in a way that cannot be read."""

    def spans(self, first: int, count: int) -> list[Span]:
        """The bytes that these rows take, for downloads to fetch ahead: the weights, then any scales."""
        return [self.span.of_rows(first, count, self.rows)]

    def floats(self, first: int, count: int) -> Floats:
        raise NotImplementedError

    def coded(self, first: int, count: int) -> Coded:
        raise NotImplementedError
