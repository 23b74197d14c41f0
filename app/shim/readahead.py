"""Brings chunks from the store into a mirror, and reads ahead of a program that reads in order."""

import threading
from collections.abc import Callable, Sequence

import numpy as np

from app.errors import PotluckError
from app.messages.store import StoreCode
from app.store.manifest import Manifest
from app.store.mirrors import Mirror
from app.store.store import Store
from app.swarm.ingest.lazy_fetch import LazyFetcher

# A program that reads a header and one tensor then fetches at most 8 MiB that it does not need.
_LEAST_AHEAD, _MOST_AHEAD, _AHEAD_PER_BYTE_READ = 1 << 20, 4 << 20, 0.25
_BATCH_BYTES = 32 << 20  # a large mapping is fetched in such parts, so that other readers get a turn
_MAX_RUNS = 256
_NEARLY_WHOLE_BYTES = 8 << 20


class Readahead:
    def __init__(self, store: Store, manifest: Manifest, mirror: Mirror, fetcher: LazyFetcher) -> None:
        self._store, self._manifest, self._mirror, self._fetcher = store, manifest, mirror, fetcher
        self._before = np.append(0, np.cumsum(manifest.sizes))  # the bytes before each chunk
        self._runs: dict[int, int] = {}  # sequential reads: from the next chunk of each to its first
        self._touched: set[range] = set()  # the files that have been read from
        self._lock = threading.Lock()

    def _within(self, start: int, stop: int, size: float) -> range:
        """The chunks from `start` on that fit in `size` bytes."""
        end = int(np.searchsorted(self._before, self._before[start] + int(size), side="right")) - 1
        return range(start, min(end, stop))

    def _ahead_of(self, chunks: range) -> range:
        """The chunks to read ahead.

        They go into the store but not the mirror. So the program asks for them, which moves the window on.
        """
        file = self._mirror.file_of(chunks[-1])
        with self._lock:
            self._touched.add(file)
            reached = next((chunk for chunk in self._runs if chunk in chunks), None)
            began = chunks.start if reached is None else max(self._runs.pop(reached), file.start)
            self._runs[chunks.stop] = began
            if len(self._runs) > _MAX_RUNS:
                del self._runs[next(iter(self._runs))]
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
        coming = self._fetcher.ask(chunks)
        self._fetcher.ask(next_chunks)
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
        for future in self._fetcher.ask([chunk]).values():  # it was damaged, and has been dropped
            future.result()
        if data := self._store.read(digest):
            return data
        raise PotluckError(StoreCode.DISK_LOSES_DATA(folder=self._store.folder))

    def close_gaps(self) -> None:
        """Programs skip padding, but a file without holes is read faster. Nothing is fetched for this."""
        for file in list(self._touched):
            absent = self._absent(file)
            if self._manifest.sizes[absent].sum() <= _NEARLY_WHOLE_BYTES:
                for chunk in absent:
                    if data := self._store.read(self._manifest.digests[chunk]):
                        self._mirror.put(chunk, data)
