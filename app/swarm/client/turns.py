"""Decides which of the owner's requests may use the model, and which of their threads runs now."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

MAX_TOGETHER = 4
_LOOK_EVERY_S = 0.1


@dataclass(eq=False)
class _Seat:
    key: Hashable | None
    fits: Callable[[], bool]
    is_ready: Callable[[], bool] = lambda: True  # to go on, while it is paused
    thread: int = field(default_factory=threading.get_ident)
    woken: threading.Event = field(default_factory=threading.Event)


class Turns:
    """Requests are let in in the order in which they come. Several are in at once if their keys are equal.

    Of those that are in, one thread runs at a time, until it waits in `work_until` or `away`. So whatever
    they share needs no lock of its own, and a request that is alone never hands anything over.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queue: deque[_Seat] = deque()
        self._inside: list[_Seat] = []
        self._paused: list[_Seat] = []
        self._running: _Seat | None = None

    @property
    def count(self) -> int:
        """Of those that are in."""
        return len(self._inside)

    @property
    def key(self) -> Hashable | None:
        """Of those that are in."""
        with self._lock:
            return self._inside[0].key if self._inside else None

    @property
    def is_wanted(self) -> bool:
        """By another than the one that runs."""
        return len(self._inside) > 1 or bool(self._queue)

    @contextlib.contextmanager
    def take(
        self,
        on_wait: Callable[[float], None],
        key: Hashable | None = None,
        fits: Callable[[], bool] = lambda: True,
    ) -> Iterator[None]:
        """Without a key, it is alone. `fits` says whether it can join the others, and is asked on any thread.

        `on_wait` is told every so often how long it has waited, and may raise to give up.
        """
        seat, started = _Seat(key, fits), time.monotonic()
        try:
            with self._lock:
                self._queue.append(seat)
                if not self._running:
                    self._hand_to(self._successor())
            while not seat.woken.wait(_LOOK_EVERY_S):
                on_wait(time.monotonic() - started)
            yield
        finally:
            self._leave(seat)

    def work_until(self, is_done: Callable[[], bool], work: Callable[[], None]) -> None:
        """Lets the others go on until all of them wait too, and then does `work` for all."""
        seat = self._running
        while not is_done():
            with self._lock:
                if (successor := self._successor()) and seat:
                    self._pause(seat, is_done)
                    self._hand_to(successor)
            if successor and seat:
                seat.woken.wait()
            else:
                work()

    @contextlib.contextmanager
    def away(self) -> Iterator[None]:
        """For a wait that touches nothing shared."""
        seat = self._running
        if not seat or seat.thread != threading.get_ident():
            yield
            return
        with self._lock:
            seat.woken.clear()
            self._hand_on()
        try:
            yield
        finally:
            with self._lock:
                self._pause(seat, lambda: True)
                if not self._running:
                    self._hand_to(seat)
            seat.woken.wait()

    def _pause(self, seat: _Seat, is_ready: Callable[[], bool]) -> None:
        seat.is_ready = is_ready
        seat.woken.clear()
        self._paused.append(seat)

    def _successor(self) -> _Seat | None:
        if ready := next((seat for seat in self._paused if seat.is_ready()), None):
            return ready
        if not self._queue:
            return None
        first, inside = self._queue[0], self._inside
        is_alike = inside and first.key is not None and first.key == inside[0].key
        return first if not inside or (is_alike and len(inside) < MAX_TOGETHER and first.fits()) else None

    def _hand_to(self, seat: _Seat | None) -> None:
        self._running = seat
        if seat in self._paused:
            self._paused.remove(seat)
        elif seat:
            self._inside.append(self._queue.popleft())
        if seat:
            seat.woken.set()

    def _leave(self, seat: _Seat) -> None:
        with self._lock:
            (self._inside if seat in self._inside else self._queue).remove(seat)
            if self._running in (seat, None):
                self._hand_on()

    def _hand_on(self) -> None:
        """If all the others wait for work, one of them must do it."""
        self._hand_to(self._successor() or next(iter(self._paused), None))
