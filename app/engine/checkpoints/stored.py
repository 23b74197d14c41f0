"""A checkpoint's files and tensors, wherever their bytes come from."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from app.engine.kernels.buffers import Floats
from app.engine.quantized_layout import Coded
from app.errors import PotluckError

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
    return PotluckError(f"{blob.name} is truncated. Download or copy it again.")


def absurd(name: str) -> PotluckError:
    return PotluckError(f"{name} holds NaN, infinite or absurdly large weights. Download the model again.")


def wrong_kind(blob: Blob, start: bytes, expected: str) -> PotluckError:
    """Says what a file really is, from its first nine bytes."""
    if start.startswith(b"version "):
        return PotluckError(f"{blob.name} is a Git LFS pointer, not the weights. Run `git lfs pull` there.")
    if start.startswith((b"PK\3\4", b"\x80\2", b"\x80\4", b"\x80\5")):
        return PotluckError(
            f"{blob.name} is a pickle or a zip archive, which Potluck never opens, since it can run code. "
            "Get the model as safetensors or GGUF."
        )
    if start.startswith(b"GGUF"):
        return PotluckError(f"{blob.name} is a GGUF file, not {expected}. Add that file by itself.")
    if start[5:9] == b"\0\0\0{":
        return PotluckError(
            f"{blob.name} is a safetensors file, not {expected}. Add the folder with its config.json."
        )
    return PotluckError(f"{blob.name} is not {expected}. Download it again.")


@dataclass(frozen=True)
class Span:
    """A tensor's bytes."""

    blob: Blob
    offset: int
    size: int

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
    widened = ""  # or else, if it is quantized, the format that loses next to nothing more

    def __init__(self, name: str, shape: tuple[int, ...], span: Span) -> None:
        self.name, self.shape, self.span = name, shape, span
        self.rows = math.prod(shape[:-1])

    def check(self) -> None:
        """Raises if it is stored in a way that cannot be read."""

    def floats(self, first: int, count: int) -> Floats:
        raise NotImplementedError

    def coded(self, first: int, count: int) -> Coded:
        raise NotImplementedError
