"""Brings chunks from the store into a mirror, and reads ahead of a program that reads in order."""

import threading
from collections.abc import Callable, Sequence

import numpy as np

from app.errors import PotluckError
from app.store.manifest import Manifest
from app.store.mirrors import Mirror
from app.store.store import Store
from app.swarm.ingest.lazy_fetch import LazyFetcher

# A header's read-ahead and a tensor's together stay within 8 MiB.
_LEAST_AHEAD, _MOST_AHEAD, _AHEAD_PER_BYTE_READ = 1 << 20, 4 << 20, 0.25
_BATCH_BYTES = 32 << 20  # of a large mapping, between two turns of other readers
_MAX_STREAKS = 256
_NEARLY_WHOLE_BYTES = 8 << 20


class Readahead:
    def __init__(self, store: Store, manifest: Manifest, mirror: Mirror, demand: LazyFetcher) -> None:
        self._store, self._manifest, self._mirror, self._demand = store, manifest, mirror, demand
        self._before = np.append(0, np.cumsum(manifest.sizes))  # the bytes before each chunk
        self._streaks: dict[int, int] = {}  # by the chunk that would come next: the chunk that began it
        self._touched: set[range] = set()
        self._lock = threading.Lock()

    def _within(self, start: int, stop: int, size: float) -> range:
        """The chunks from `start` on that fit in `size` bytes."""
        end = int(np.searchsorted(self._before, self._before[start] + int(size), side="right")) - 1
        return range(start, min(end, stop))

    def _ahead_of(self, chunks: range) -> range:
        """They go only into the store, so that reaching them is a request, which moves the window on."""
        file = self._mirror.file_of(chunks[-1])
        with self._lock:
            self._touched.add(file)
            reached = next((chunk for chunk in self._streaks if chunk in chunks), None)
            began = chunks.start if reached is None else max(self._streaks.pop(reached), file.start)
            self._streaks[chunks.stop] = began
            if len(self._streaks) > _MAX_STREAKS:
                del self._streaks[next(iter(self._streaks))]
        read = int(self._before[chunks.start] - self._before[began])
        size = min(max(read * _AHEAD_PER_BYTE_READ, _LEAST_AHEAD), _MOST_AHEAD)
        return self._within(chunks.stop, file.stop, size)

    def _absent(self, chunks: range) -> list[int]:
        return [chunk for chunk in chunks if not self._mirror.present[chunk]]

    def fill(self, chunks: range, advance: Callable[[int], None]) -> None:
        """`advance` hears of the bytes as they are written, and raises if they are no longer wanted."""
        ahead, batch = self._ahead_of(chunks), self._within(chunks.start, chunks.stop, _BATCH_BYTES)
        while batch:
            following = self._within(batch.stop, chunks.stop, _BATCH_BYTES)
            self._copy(self._absent(batch), self._absent(following or ahead), advance)
            batch = following

    def _copy(
        self, chunks: Sequence[int], next_chunks: Sequence[int], advance: Callable[[int], None]
    ) -> None:
        coming = self._demand.ask(chunks)
        self._demand.ask(next_chunks)
        for chunk in chunks:
            if chunk in coming:
                coming[chunk].result()
            if not self._mirror.present[chunk]:
                self._mirror.put(chunk, self._read(chunk))
            advance(int(self._manifest.sizes[chunk]))

    def _read(self, chunk: int) -> bytes:
        digest = self._manifest.digests[chunk]
        if data := self._store.read(digest):
            return data
        for future in self._demand.ask([chunk]).values():  # it was damaged, and has been dropped
            future.result()
        if data := self._store.read(digest):
            return data
        raise PotluckError(
            f"The disk of {self._store.folder} does not keep what is written. Check the drive."
        )

    def close_gaps(self) -> None:
        """Programs skip padding, but a file without holes is read faster. Nothing is fetched for this."""
        for file in list(self._touched):
            absent = self._absent(file)
            if self._manifest.sizes[absent].sum() <= _NEARLY_WHOLE_BYTES:
                for chunk in absent:
                    if data := self._store.read(self._manifest.digests[chunk]):
                        self._mirror.put(chunk, data)
