"""A model's files and their chunks. The SHA-256 of a manifest is the model's root."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Literal

import msgspec
import numpy as np

from app.config.keys import Hex32
from app.errors import PotluckError

MANIFEST_FORMAT = 1
MAX_CHUNK_BYTES = 1 << 20
MAX_MANIFEST_BYTES = 256 << 20
MAX_CHUNKS = 3_000_000
MAX_FILES = 1_000_000
MAX_PATH_BYTES = 1024

Kind = Literal["pack", "folder"]
Chunk = tuple[Hex32, Annotated[int, msgspec.Meta(ge=1, le=MAX_CHUNK_BYTES)]]  # SHA-256, size

# What some system would refuse, or take for a device, a drive or another folder.
_UNSAFE_PART = re.compile(
    r'|.*[\x00-\x1f\x7f<>:"\\|?*].*|.*[. ]|(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\..*)?',
    re.IGNORECASE | re.DOTALL,
)


class _File(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    path: str
    chunks: list[Chunk]


class _Document(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    kind: Kind
    files: Annotated[list[_File], msgspec.Meta(min_length=1, max_length=MAX_FILES)]


class _Versioned(msgspec.Struct):
    format: int


def digest_of(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()


def as_chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Where the chunks end depends only on the bytes, not on how they arrive."""
    waiting = b""
    for piece in pieces:
        waiting += piece
        whole = len(waiting) - len(waiting) % MAX_CHUNK_BYTES
        yield from (waiting[at : at + MAX_CHUNK_BYTES] for at in range(0, whole, MAX_CHUNK_BYTES))
        waiting = waiting[whole:]
    if waiting:
        yield waiting


def check_paths(paths: Iterable[str]) -> None:
    """Raises ValueError unless every system could hold all of these as files inside one folder."""
    seen: dict[str, tuple[str, bool]] = {}  # as a careless file system spells it -> spelling, is a file
    for path in paths:
        parts = path.split("/")
        if len(path.encode()) > MAX_PATH_BYTES or any(len(part.encode()) > 255 for part in parts):
            raise ValueError(f"the name {path!r:.80} is too long")
        if any(_UNSAFE_PART.fullmatch(part) for part in parts):
            raise ValueError(f"the name {path!r:.80} is not safe on every system")
        for depth in range(1, len(parts) + 1):
            entry = "/".join(parts[:depth]), depth == len(parts)
            first = seen.setdefault(unicodedata.normalize("NFD", entry[0]).casefold(), entry)
            if first is not entry and (first != entry or entry[1]):
                raise ValueError(f"the names {first[0]!r:.80} and {path!r:.80} would be the same file")


class Manifest:
    """Chunks are numbered through all files, in order."""

    def __init__(self, data: bytes) -> None:
        try:
            if len(data) > MAX_MANIFEST_BYTES:
                raise ValueError("it is too large")
            if msgspec.json.decode(data, type=_Versioned).format != MANIFEST_FORMAT:
                raise PotluckError("This model was made by a newer Potluck. Update this one.")
            document = msgspec.json.decode(data, type=_Document)
            chunks = [chunk for file in document.files for chunk in file.chunks]
            if len(chunks) > MAX_CHUNKS:
                raise ValueError(f"it has more than {MAX_CHUNKS:,} chunks")
            check_paths(file.path for file in document.files)
        except (msgspec.MsgspecError, ValueError, RecursionError) as error:
            raise PotluckError(
                f"The model's manifest is refused: {error}. Ask its publisher to mend it."
            ) from None
        self.data, self.root, self.kind = data, digest_of(data), document.kind
        self.digests = [digest for digest, _ in chunks]
        self.sizes = np.array([size for _, size in chunks], np.int64)
        self.total_bytes = int(self.sizes.sum())
        self.files: dict[str, range] = {}
        self.file_sizes: dict[str, int] = {}
        start = 0
        for file in document.files:
            self.files[file.path] = range(start, start := start + len(file.chunks))
            self.file_sizes[file.path] = sum(size for _, size in file.chunks)

    @classmethod
    def of(cls, kind: Kind, files: Mapping[str, Sequence[Chunk]]) -> "Manifest":
        entries = [_File(path, list(files[path])) for path in sorted(files)]
        return cls(msgspec.json.encode(_Document(MANIFEST_FORMAT, kind, entries)))

    def chunks_of(self, paths: Iterable[str]) -> list[int]:
        return [index for path in paths for index in self.files[path]]
