"""Reads small ranges of the tensors that stay on disk."""

from collections.abc import Callable

import numpy as np

from app.engine.pack import tensor_path
from app.store.manifest import Manifest
from app.store.store import Store


class RangeReader:
    """A chunk is read whole and checked when it is first needed. After that, only the range is read."""

    def __init__(self, store: Store, manifest: Manifest, read_verified: Callable[[int], bytes]) -> None:
        self._store, self._manifest, self.read_verified = store, manifest, read_verified
        self._is_checked = np.zeros(len(manifest.digests), np.bool_)
        self._ends: dict[str, np.ndarray] = {}  # of each tensor's chunks, within it

    def __call__(self, name: str, start: int, size: int) -> bytes:
        chunks, sizes = self._manifest.files[tensor_path(name)], self._manifest.sizes
        if (ends := self._ends.get(name)) is None:
            ends = self._ends[name] = np.cumsum(sizes[list(chunks)], dtype=np.int64)
        data = b""
        while len(data) < size:
            at = start + len(data)
            place = int(ends.searchsorted(at, "right"))
            index, left = int(chunks[place]), int(ends[place]) - at
            data += self._read(index, int(sizes[index]) - left, min(size - len(data), left))
        return data

    def _read(self, index: int, start: int, size: int) -> bytes:
        if self._is_checked[index] and (
            data := self._store.read_range(self._manifest.digests[index], start, size)
        ):
            return data
        data = self.read_verified(index)
        self._is_checked[index] = True
        return data[start : start + size]
