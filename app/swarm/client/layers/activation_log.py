"""The residual stream at one boundary between stages, for a whole conversation."""

import tempfile
import weakref

from app.engine.state import Shape

_IN_MEMORY_BYTES = 8 << 20


class ActivationLog:
    def __init__(self, shape: Shape, boundary: int) -> None:
        self.row_bytes = shape.row_bytes(boundary)
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def write(self, position: int, values: bytes) -> None:
        self._file.seek(position * self.row_bytes)
        self._file.write(values)

    def read(self, position: int, rows: int) -> bytes:
        self._file.seek(position * self.row_bytes)
        return self._file.read(rows * self.row_bytes)
