"""What a failing disk does to a store. None of it needs root; tests/slow/test_disks.py has real drives."""

import builtins
import contextlib
import errno
import io
import os
import shutil
from pathlib import Path
from unittest import mock

from tests.support.nodes import folder_bytes

_BLOCK = 4096


class Disks(contextlib.ExitStack):
    """Lets any folder act as a full drive, for this process and until it is closed. Use one at a time."""

    def __init__(self):
        super().__init__()
        self._sizes = {}  # by folder
        self._open, self._mkdir, self._disk_usage = io.open, os.mkdir, shutil.disk_usage
        for owner, name, stand_in in (
            (io, "open", self._open_file),
            (builtins, "open", self._open_file),
            (os, "mkdir", self._make_folder),
            (shutil, "disk_usage", self._usage),
        ):
            self.enter_context(mock.patch.object(owner, name, stand_in))

    def fill(self, folder, room=0):
        """From now on, only `room` and what is deleted there can be written."""
        self._sizes = self._sizes | {folder: folder_bytes(folder, _BLOCK) + room}

    def free(self, folder):
        self._sizes = {other: size for other, size in self._sizes.items() if other != folder}

    def _room_at(self, path):
        for folder, size in self._sizes.items():
            if Path(os.fsdecode(path)).is_relative_to(folder):
                return max(0, size - folder_bytes(folder, _BLOCK))
        return None

    def _require_room(self, path, size, *filename):
        if (room := self._room_at(path)) is not None and room < size:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), *filename)

    def _open_file(self, path, mode="r", *arguments, **options):
        file = self._open(path, mode, *arguments, **options)
        if not isinstance(path, int) and file.writable():
            binary = getattr(file, "buffer", file)
            raw = getattr(binary, "raw", binary)
            # As in the system, a write that fails names no file.
            raw.write = lambda data: self._require_room(path, len(data)) or io.FileIO.write(raw, data)
        return file

    def _make_folder(self, path, *arguments, **options):
        if not os.path.lexists(path):
            self._require_room(path, _BLOCK, os.fspath(path))
        self._mkdir(path, *arguments, **options)

    def _usage(self, path):
        usage, room = self._disk_usage(path), self._room_at(path)
        return usage if room is None else usage._replace(free=room)


@contextlib.contextmanager
def unplugged(folder):
    """Its drive is away within the block, and comes back without its locks."""
    away = folder.rename(folder.with_name(f"{folder.name}-away"))
    try:
        yield
    finally:
        (away / "donor.lock").unlink(missing_ok=True)
        away.rename(folder)


def expert_chunks(store, root):
    manifest = store.manifest(root)
    return [manifest.digests[i] for i in manifest.chunks_of(p for p in manifest.files if ".experts." in p)]


def rot(store, digests):
    for digest in digests:
        rot_file(store.kept.path(digest) if store.kept.path(digest).exists() else store.donated.path(digest))


def rot_file(path):
    """Flips one bit in its middle, in place."""
    with path.open("r+b") as file:
        file.seek(middle := file.seek(0, os.SEEK_END) // 2)
        (byte,) = file.read(1)
        file.seek(middle)
        file.write(bytes([byte ^ 1]))
