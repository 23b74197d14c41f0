"""Mirrors: a model's files under their own names, with holes for the chunks that nobody has read.

A chunk is marked as present only after it is written, and a mark is never taken back. A mirror that is in
doubt is deleted, and its successor has another name, so no program meets old marks with new holes.
"""

import contextlib
import os
import secrets
import shutil
import struct
import threading
import time
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import filelock
import msgspec
import numpy as np
import psutil

from app.errors import PotluckError
from app.files import naming, read_record, try_lock, write_record
from app.messages.hub import HubCode
from app.messages.store import StoreCode
from app.store.blobs import require_space, spare_space
from app.store.manifest import Manifest
from app.store.store import Store

INDEX_FORMAT = 1
# As in preload/shim.h.
_HEADER, _ENTRY = struct.Struct("=IIIIq"), struct.Struct("=IIIIq")
_RECORD_FILE = "mirror.json"
_BLOCK_BYTES = 4096
_OWN_FILES = 6


class _Record(msgspec.Struct):
    time: int  # the modification time of every file; another time shows that somebody wrote to it
    bytes: int = 0  # on the disk
    unflushed_since: str = ""  # the boot in which marks may have reached the disk before their chunks
    format: int = 1


def _this_boot() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii")
    except OSError:
        return str(psutil.boot_time())


class Mirror:
    """One process at a time holds a mirror, which keeps it from being evicted."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        if not store.is_writable:
            raise PotluckError(HubCode.MIRROR_READ_ONLY(folder=store.folder))
        self._store, self._manifest = store, manifest
        self._paths = list(manifest.files)
        self._firsts = np.array([chunks.start for chunks in manifest.files.values()])
        self._owners = np.repeat(np.arange(len(self._paths)), [len(c) for c in manifest.files.values()])
        before = np.append(0, np.cumsum(manifest.sizes))
        self._ends = before[1:] - before[self._firsts][self._owners]
        self._folders = {"", *(str(p) for path in self._paths for p in PurePosixPath(path).parents)} - {"."}
        self._writing, self._written = threading.Lock(), set[str]()
        self._exclusive = self._take_over() or self._create()
        try:
            self._save(flushed=False)
        except BaseException:
            self._exclusive.release()
            raise

    @property
    def files(self) -> Path:
        return self.folder / "files"

    def _take_over(self) -> filelock.BaseFileLock | None:
        for folder, lock in _idle(self._store, f"{self._manifest.root}-*"):
            self.folder = folder
            with contextlib.suppress(OSError, PotluckError):
                record = read_record(self.folder / _RECORD_FILE, _Record)
                self._time, self.present = record.time, np.fromfile(self.folder / "present", np.bool_)[:-1]
                if record.unflushed_since in ("", _this_boot()) and self._is_intact():
                    self._written.update(self._paths if record.unflushed_since else ())
                    return lock
            _delete(self.folder, lock)
        return None

    def _is_intact(self) -> bool:
        if len(self.present) != len(self._ends) or (self.folder / "index").read_bytes() != self._index():
            return False
        for path, size in self._manifest.file_sizes.items():
            found = (self.files / path).stat()
            if found.st_size != size or (self._is_whole(path) and found.st_mtime != self._time):
                return False
        return True

    def _create(self) -> filelock.BaseFileLock:
        self.folder = self._store.folder / "mirrors" / f"{self._manifest.root}-{secrets.token_hex(4)}"
        self._time = int(time.time()) // 2 * 2  # some file systems count in twos
        self.present = np.zeros(len(self._ends), np.bool_)
        with self._store.locked():
            self.folder.mkdir()
            lock = try_lock(self.folder / "lock")
        assert lock
        try:
            for folder in sorted(self._folders):
                (self.files / folder).mkdir()
            for path, size in self._manifest.file_sizes.items():
                with (self.files / path).open("xb") as file:
                    file.truncate(size)
                os.utime(self.files / path, (self._time, self._time))
            with naming(self.folder):
                (self.folder / "index").write_bytes(self._index())
                # One more byte, since an empty file has no mapping.
                (self.folder / "present").write_bytes(bytes(len(self._ends) + 1))
        except BaseException:
            _delete(self.folder, lock)
            raise
        return lock

    def _index(self) -> bytes:
        entries, names = bytearray(), bytearray()
        for name in sorted([*self._folders, *self._paths], key=str.encode):
            chunks, size = self._manifest.files.get(name, range(0)), self._manifest.file_sizes.get(name, 0)
            entries += _ENTRY.pack(len(names), name in self._folders, chunks.start, len(chunks), size)
            names += name.encode() + b"\0"
        header = _HEADER.pack(INDEX_FORMAT, len(entries) // _ENTRY.size, len(self._ends), 0, self._time)
        return b"".join([header, entries, self._ends.astype(np.int64).tobytes(), names])

    def _is_whole(self, path: str) -> bool:
        chunks = self._manifest.files[path]
        return bool(self.present[chunks.start : chunks.stop].all())

    def file_of(self, chunk: int) -> range:
        return self._manifest.files[self._paths[self._owners[chunk]]]

    def put(self, chunk: int, data: bytes) -> None:
        """`data` has been checked against the chunk's name."""
        path = self._paths[self._owners[chunk]]
        with self._writing:
            if self.present[chunk]:
                return
            if len(data) != self._manifest.sizes[chunk]:
                raise PotluckError(StoreCode.WRONG_CHUNK_SIZE())
            if spare_space(self.folder) < len(data):
                trim(self._store, 0)
                require_space(self.folder, len(data))
            self._written.add(path)
            with naming(self.folder), (self.files / path).open("r+b") as file:
                file.seek(int(self._ends[chunk]) - len(data))
                file.write(data)
            os.utime(self.files / path, (self._time, self._time))
            with naming(self.folder), (self.folder / "present").open("r+b") as marks:
                marks.seek(chunk)
                marks.write(b"\1")
            self.present[chunk] = True

    def _save(self, flushed: bool) -> None:
        entries = len(self._paths) + len(self._folders) + _OWN_FILES
        taken = int(self._manifest.sizes[self.present].sum()) + entries * _BLOCK_BYTES
        write_record(self.folder / _RECORD_FILE, _Record(self._time, taken, "" if flushed else _this_boot()))

    def close(self) -> None:
        with self._writing, contextlib.suppress(OSError):  # on failure the record stays unflushed
            for path in self._written:
                with (self.files / path).open("r+b") as file:
                    os.fsync(file.fileno())
            self._save(flushed=True)
        self._exclusive.release()


def _all(store: Store, pattern: str = "*") -> list[Path]:
    return [folder for folder in (store.folder / "mirrors").glob(pattern) if folder.is_dir()]


def _idle(store: Store, pattern: str = "*") -> Iterator[tuple[Path, filelock.BaseFileLock]]:
    """The mirrors that no process holds, each with its lock taken, least recently used first."""
    for folder in sorted(_all(store, pattern), key=_last_used):
        with store.locked():
            lock = try_lock(folder / "lock") if folder.exists() else None
        if lock:
            yield folder, lock


def _last_used(folder: Path) -> float:
    try:
        return (folder / _RECORD_FILE).stat().st_mtime
    except OSError:
        return 0


def _delete(folder: Path, lock: filelock.BaseFileLock) -> None:
    (folder / _RECORD_FILE).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
    lock.release()
    shutil.rmtree(folder, ignore_errors=True)  # Windows keeps a lock's file while it is held


def _bytes_of(folder: Path) -> int:
    with contextlib.suppress(OSError, PotluckError):
        if not (record := read_record(folder / _RECORD_FILE, _Record)).unflushed_since:
            return record.bytes
    total = 0
    with contextlib.suppress(OSError):
        for found in map(Path.stat, folder.rglob("*")):
            total += 512 * getattr(found, "st_blocks", found.st_size // 512)
    return total


def used(store: Store) -> int:
    with contextlib.suppress(OSError):  # the drive may be failing
        return sum(map(_bytes_of, _all(store)))
    return 0


def trim(store: Store, room: int) -> None:
    """Deletes the mirrors of removed models, and others until all fit in `room`. Those in use stay."""
    sizes = {folder: _bytes_of(folder) for folder in _all(store)}
    orphans = {folder for folder in sizes if not store.record(folder.name.partition("-")[0])}
    excess = sum(size for folder, size in sizes.items() if folder not in orphans) - room
    if store.is_writable and (orphans or (sizes and excess > 0)):
        for folder, lock in _idle(store):
            if folder in orphans or excess > 0:
                excess -= 0 if folder in orphans else sizes.get(folder, 0)
                _delete(folder, lock)
            lock.release()
