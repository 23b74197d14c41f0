"""The residual stream at one boundary between stages, for a whole conversation."""

import contextlib
import errno
import hashlib
import io
import operator
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from typing import IO

from app.engine.stage import MAX_MICROBATCH
from app.engine.state import Shape

_IN_MEMORY_BYTES = 8 << 20


class ActivationLog:
    """For any number of threads. It moves to a temporary file as it grows, if there is room for one."""

    def __init__(self, shape: Shape, boundary: int, first: int = 0) -> None:
        """It holds no position before `first`."""
        self._shape, self._boundary, self.row_bytes = shape, boundary, shape.row_bytes(boundary)
        self.first = first
        self.confirmed = 0  # positions that a second machine has reproduced from the log before this one
        self._file: IO[bytes] = io.BytesIO()
        self._may_move, self._lock = True, threading.Lock()

    def write(self, position: int, values: bytes) -> None:
        offset = (position - self.first) * self.row_bytes
        with self._lock:
            self.confirmed = min(self.confirmed, position)
            try:
                _write_at(self._file, offset, values)
            except OSError:
                self._move_to_memory()
                _write_at(self._file, offset, values)
            if self._may_move and offset + len(values) > _IN_MEMORY_BYTES:
                self._move_to_file()

    def _move_to_file(self) -> None:
        assert isinstance(self._file, io.BytesIO)
        self._may_move = False
        with contextlib.suppress(OSError), contextlib.ExitStack() as on_failure:
            file = on_failure.enter_context(tempfile.TemporaryFile(buffering=0))
            _write_at(file, 0, self._file.getvalue())
            self._file = file
            weakref.finalize(self, on_failure.pop_all().close)

    def _move_to_memory(self) -> None:
        with self._file as file:
            self._file = io.BytesIO()
            file.seek(0)
            shutil.copyfileobj(file, self._file)

    def read(self, position: int, rows: int) -> bytes:
        with self._lock:
            self._file.seek((position - self.first) * self.row_bytes)
            return self._file.read(rows * self.row_bytes)

    def _pieces(self, start: int, end: int) -> Iterator[tuple[int, bytes]]:
        return (
            (at, self.read(at, min(MAX_MICROBATCH, end - at))) for at in range(start, end, MAX_MICROBATCH)
        )

    def copy(self, length: int) -> "ActivationLog":
        """Of the first positions."""
        other = ActivationLog(self._shape, self._boundary)
        for piece in self._pieces(0, length):
            other.write(*piece)
        other.confirmed = min(self.confirmed, length)
        return other

    def agrees_with(self, other: "ActivationLog", start: int, end: int) -> bool:
        return all(map(operator.eq, self._pieces(start, end), other._pieces(start, end)))

    def digest(self, rows: range) -> bytes:
        digest = hashlib.sha256()
        for _, values in self._pieces(rows.start, rows.stop):
            digest.update(values)
        return digest.digest()


def _write_at(file: IO[bytes], offset: int, values: bytes) -> None:
    file.seek(offset)
    if file.write(values) != len(values):
        raise OSError(errno.ENOSPC, "the file took only a part")
