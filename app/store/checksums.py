"""Fast checksums of chunks that have passed SHA-256, so that reading them again need not repeat it.

They guard against a failing disk only: what comes from outside is always checked with SHA-256. A checksum
that is absent or does not match costs one SHA-256, so their files may be lost or damaged at any time.
"""

import contextlib
from pathlib import Path

import numpy as np
import xxhash

from app.files import write_whole
from app.store.manifest import Manifest, digest_of

SUFFIX = ".xxh3"
_UNKNOWN = 0
_ENTRY = np.dtype("<u8")


class Checksums:
    """By digest, for any number of threads. A model's file has an entry for each chunk of its manifest."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._known: dict[str, int] = {}
        self._changes = 0
        self._saved_at: dict[str, int] = {}  # by root, for the models whose files have been read

    def note(self, digest: str, data: bytes | memoryview) -> None:
        """`data` has been checked against `digest`."""
        self._known[digest] = xxhash.xxh3_64_intdigest(data)
        self._changes += 1

    def passes(self, digest: str, data: memoryview) -> bool:
        if self._known.get(digest) == xxhash.xxh3_64_intdigest(data):
            return True
        if is_right := digest_of(data) == digest:
            self.note(digest, data)
        return is_right

    def load(self, manifest: Manifest) -> None:
        if manifest.root not in self._saved_at:
            self._saved_at[manifest.root] = 0
            entries = np.frombuffer(self._stored(manifest), _ENTRY).tolist()
            for digest, checksum in zip(manifest.digests, entries, strict=False):
                if checksum != _UNKNOWN:
                    self._known.setdefault(digest, checksum)

    def save(self, manifest: Manifest) -> None:
        """If there is anything new, and the disk takes it."""
        self.load(manifest)
        changes = self._changes
        if self._saved_at.get(manifest.root) == changes:
            return
        self._saved_at[manifest.root] = changes
        entries = np.array([self._known.get(digest, _UNKNOWN) for digest in manifest.digests], _ENTRY)
        if entries.tobytes() != self._stored(manifest):
            with contextlib.suppress(OSError):
                write_whole(self._path(manifest.root), entries.tobytes())

    def files(self) -> list[Path]:
        return list(self._folder.glob(f"*{SUFFIX}"))

    def sweep(self, roots: set[str]) -> None:
        """Deletes the files of all other models."""
        for path in self.files():
            if path.stem not in roots:
                self._saved_at.pop(path.stem, None)
                with contextlib.suppress(OSError):
                    path.unlink()

    def _path(self, root: str) -> Path:
        return self._folder / f"{root}{SUFFIX}"

    def _stored(self, manifest: Manifest) -> bytes:
        size = len(manifest.digests) * _ENTRY.itemsize
        with contextlib.suppress(OSError), self._path(manifest.root).open("rb") as file:
            if len(data := file.read(size)) == size:
                return data
        return b""
