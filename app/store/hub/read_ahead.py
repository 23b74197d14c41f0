"""Fetches the bytes of many tensors in a few large ranges, a little ahead of the threads that pack them.

A task is the packing of one tensor. All tasks' extents are known beforehand, so neighbours are joined into
ranges, the ranges are fetched in the order of their first use, and each is freed after its last.
"""

import bisect
import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from app.jobs import Job
from app.store.hub.remote_file import RemoteFile

RANGE_BYTES = 48 << 20
# The ranges in memory. More are fetched only while the oldest task cannot go on without them.
_BUDGET_RANGES = 4
_FETCHERS = 4
# Gaps between extents are fetched too, smallest first, until they add this much.
_GAP_SHARE = 0.01


class FileSpan(NamedTuple):
    file: RemoteFile
    start: int
    end: int


@dataclass(eq=False)
class _Range:
    file: RemoteFile
    start: int
    end: int
    users: set[int] = field(default_factory=set)
    data: bytearray | None = None  # from when it is requested until it is freed
    filled: int = 0
    is_requested: bool = False
    awaits_hashing: bool = False

    @property
    def size(self) -> int:
        return self.end - self.start


def _join(extents: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Runs that cover the extents of one file."""
    runs: list[tuple[int, int]] = []
    for start, end in sorted(extents):
        if runs and start <= runs[-1][1]:
            runs[-1] = runs[-1][0], max(end, runs[-1][1])
        else:
            runs.append((start, end))
    gaps = sorted((runs[i][0] - runs[i - 1][1], i) for i in range(1, len(runs)))
    allowance = _GAP_SHARE * sum(end - start for start, end in runs)
    closed = bisect.bisect_right(list(itertools.accumulate(size for size, _ in gaps)), allowance)
    cuts = [0, *sorted(i for _, i in gaps[closed:]), len(runs)]
    return [(runs[first][0], runs[after - 1][1]) for first, after in itertools.pairwise(cuts) if runs]


class _Fetching(Job):
    """Ends with its parent, or earlier."""

    def __init__(self, parent: Job) -> None:
        super().__init__(parent.report)
        self._parent = parent

    def check(self) -> None:
        self._parent.check()
        super().check()

    def sleep(self, seconds: float) -> None:
        self._parent.sleep(seconds)
        self.check()


class ReadAhead:
    def __init__(self, tasks: Sequence[Sequence[FileSpan]], hashed: RemoteFile | None, job: Job) -> None:
        """Tasks must be started in their order. A task's first extent is its largest, such as the weights.

        All of the file `hashed` is fetched, also what no task needs, so that `digest` can be taken.
        """
        self._tasks, self._job = tasks, _Fetching(job)
        self._ranges = self._cut(hashed)
        self._starts = {file: [r.start for r in ranges] for file, ranges in self._ranges.items()}
        self._queue = self._in_order_of_use(hashed)[::-1]
        self._unhashed = self._ranges[hashed][::-1] if hashed else []
        self._hash, self._hashing = hashed.facts.new_hash() if hashed else None, threading.Lock()
        if hashed and self._hash:
            self._hash.update(hashed.header)
        for part in self._unhashed:
            part.awaits_hashing = True
        self._changed, self._current = threading.Condition(), threading.local()
        self._is_finished, self._oldest = [False] * len(tasks), 0
        self._awaited: dict[int, _Range] = {}  # by task
        self._resident = self._under_way = 0
        self._error: BaseException | None = None
        for _ in range(_FETCHERS if all(file.honours_ranges for file in self._ranges) else 1):
            threading.Thread(target=self._fetch_all, name="hub read-ahead", daemon=True).start()

    def _cut(self, hashed: RemoteFile | None) -> dict[RemoteFile, list[_Range]]:
        wanted = {hashed: [(len(hashed.header), hashed.facts.size)]} if hashed else {}
        for file, start, end in itertools.chain.from_iterable(self._tasks):
            if (start := max(start, len(file.header))) < end:
                wanted.setdefault(file, []).append((start, end))
        return {
            file: [
                _Range(file, at, min(at + RANGE_BYTES, end))
                for start, end in _join(extents)
                for at in range(start, end, RANGE_BYTES)
            ]
            for file, extents in wanted.items()
        }

    def _covering(self, file: RemoteFile, start: int, end: int) -> list[_Range]:
        starts = self._starts.get(file, [])
        first, after = max(bisect.bisect_right(starts, start) - 1, 0), bisect.bisect_left(starts, end)
        return [part for part in self._ranges.get(file, [])[first:after] if part.end > start]

    def _in_order_of_use(self, hashed: RemoteFile | None) -> list[_Range]:
        """A task's scales come before its weights, since it needs them from its first row on."""
        never = (len(self._tasks), True)
        turn: dict[_Range, tuple[int, bool]] = {}
        turn_as_weights: dict[_Range, tuple[int, bool]] = {}
        for number, extents in enumerate(self._tasks):
            for index, extent in enumerate(extents):
                for part in self._covering(*extent):
                    part.users.add(number)
                    turn[part] = min(turn.get(part, never), (number, index == 0))
                    if index == 0:
                        turn_as_weights.setdefault(part, (number, True))
        for file, ranges in self._ranges.items():
            # Hashing needs a range no later than the weights after it.
            # A server that ignores ranges can send them only in the file's order.
            later = turn if not file.honours_ranges else turn_as_weights if file is hashed else {}
            deadline = never
            for part in reversed(ranges):
                deadline = min(deadline, later.get(part, never))
                turn[part] = min(turn.get(part, never), deadline)
        return sorted(turn, key=lambda part: (turn[part], part.start))

    def close(self) -> None:
        self._job.cancel()
        with self._changed:
            self._changed.notify_all()

    def _fetch_all(self) -> None:
        try:
            while part := self._next_to_fetch():
                self._fetch(part)
                self._hash_ready_ranges()
                with self._changed:
                    self._under_way -= 1
                    self._free_if_unused(part)
                    self._changed.notify_all()
        except BaseException as error:
            with self._changed:
                self._error = self._error or error
                self._changed.notify_all()

    def _next_to_fetch(self) -> _Range | None:
        def may_fetch() -> bool:
            if not self._queue or self._resident + self._queue[-1].size <= _BUDGET_RANGES * RANGE_BYTES:
                return True
            awaited = self._awaited.get(self._oldest)
            is_stuck = self._oldest == len(self._tasks) or bool(awaited and not awaited.is_requested)
            return is_stuck and not self._under_way

        with self._changed:
            self._wait_until(may_fetch)
            if not self._queue:
                return None
            part = self._queue.pop()
            part.data, part.is_requested = bytearray(part.size), True
            self._resident += part.size
            self._under_way += 1
            return part

    def _fetch(self, part: _Range) -> None:
        def fill(piece: bytes) -> None:
            with self._changed:
                assert part.data is not None
                part.data[part.filled : part.filled + len(piece)] = piece
                part.filled += len(piece)
                self._changed.notify_all()

        part.file.transfer(part.start, part.end, fill, self._job)

    def _hash_ready_ranges(self) -> None:
        with self._hashing:
            while self._unhashed and (part := self._unhashed[-1]).filled == part.size:
                assert self._hash and part.data is not None
                self._hash.update(part.data)
                with self._changed:
                    self._unhashed.pop().awaits_hashing = False
                    self._free_if_unused(part)

    def digest(self) -> str:
        """Of the hashed file, once every task is finished."""
        with self._changed:
            self._wait_until(lambda: not self._unhashed)
        assert self._hash
        return self._hash.hexdigest()

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            if self._error:
                raise self._error
            self._job.check()
            self._changed.wait(0.1)

    def _free_if_unused(self, part: _Range) -> None:
        if part.data is not None and part.filled == part.size and not (part.users or part.awaits_hashing):
            part.data = None
            self._resident -= part.size
            self._changed.notify_all()

    def _release(self, number: int, ranges: Sequence[_Range]) -> None:
        for part in ranges:
            part.users.discard(number)
            self._free_if_unused(part)

    @contextlib.contextmanager
    def task(self, number: int) -> Iterator[None]:
        """Within it, this thread's reads are served from the ranges."""
        self._current.number = number
        try:
            yield
        finally:
            self._current.number = None
            with self._changed:
                for extent in self._tasks[number]:
                    self._release(number, self._covering(*extent))
                self._is_finished[number] = True
                while self._oldest < len(self._tasks) and self._is_finished[self._oldest]:
                    self._oldest += 1
                if self._oldest in self._awaited or self._oldest == len(self._tasks):
                    self._changed.notify_all()

    def read(self, file: RemoteFile, start: int, end: int) -> bytes | None:
        """None if this thread's task did not announce these bytes, or has left them behind."""
        if (number := getattr(self._current, "number", None)) is None:
            return None
        pieces, at = [file.header[start:end]], max(start, min(end, len(file.header)))
        with self._changed:
            self._release_passed(number, file, start)
            for part in self._covering(file, at, end) if at < end else ():
                if part.start > at or number not in part.users:
                    return None
                stop = min(end, part.end)
                self._await(number, part, stop - part.start)
                assert part.data is not None
                pieces.append(bytes(memoryview(part.data)[at - part.start : stop - part.start]))
                at = stop
        return b"".join(pieces) if at == end else None

    def _await(self, number: int, part: _Range, filled: int) -> None:
        if part.filled < filled:
            self._awaited[number] = part
            self._changed.notify_all()
            try:
                self._wait_until(lambda: part.filled >= filled)
            finally:
                del self._awaited[number]

    def _release_passed(self, number: int, file: RemoteFile, position: int) -> None:
        """A tensor that is too large to hold is read from front to back, with small steps back at most."""
        for own, start, end in self._tasks[number][:1]:
            if own is file and start <= position < end and end - start > 2 * RANGE_BYTES:
                passed = self._covering(file, start, position)
                behind = position - RANGE_BYTES // 4
                self._release(number, [part for part in passed if start <= part.start and part.end <= behind])
