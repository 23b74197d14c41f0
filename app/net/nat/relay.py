"""A volunteer's part: joins two neighbours that both dialled it. It never dials anybody for them."""

import contextlib
import threading
from dataclasses import dataclass, field

from app.net.transport.channel import Channel
from app.net.transport.errors import LinkError
from app.throttle import Throttle

MAX_SEATS = 64  # a circuit takes two
MAX_SEATS_PER_KEY = 16
MEETING_S = 6.0
_IDLE_S = 150.0  # longer than a lane may be idle
_READ_BYTES = 65536


@dataclass(eq=False)
class _Seat:
    channel: Channel
    opposite: Channel | None = None
    joined: threading.Event = field(default_factory=threading.Event)


class Relay:
    def __init__(self) -> None:
        self._throttle = Throttle()
        self._seats: set[_Seat] = set()
        self._waiting: dict[bytes, _Seat] = {}
        self._lock = threading.Lock()

    @property
    def is_on(self) -> bool:
        return self._throttle.rate > 0

    def set_limit(self, limit: int) -> None:
        """Bytes a second, over all circuits. At 0 they end."""
        with self._lock:
            for seat in () if limit else self._seats:
                seat.channel.hang_up()
            self._throttle.set_rate(limit)

    def seat(self, channel: Channel, ticket: bytes) -> None:
        """Passes on what the channel brings to whoever shows the same ticket, until either ends."""
        seat = _Seat(channel)
        with self._lock:
            taken = sum(other.channel.peer.key == channel.peer.key for other in self._seats)
            if not self.is_on or len(self._seats) >= MAX_SEATS or taken >= MAX_SEATS_PER_KEY:
                raise LinkError("asked for a relay that is off or full")
            self._seats.add(seat)
            if (first := self._waiting.pop(ticket, None)) is None:
                self._waiting[ticket] = seat
        try:
            if first:
                self._join(first, seat)
            if seat.joined.wait(MEETING_S) and seat.opposite:
                self._pass_on(channel, seat.opposite)
        finally:
            with self._lock:
                self._seats.remove(seat)
                if self._waiting.get(ticket) is seat:
                    del self._waiting[ticket]
            if seat.opposite:
                seat.opposite.hang_up()

    @staticmethod
    def _join(first: _Seat, second: _Seat) -> None:
        first.opposite, second.opposite = second.channel, first.channel
        try:
            for seat in (first, second):
                seat.channel.send(b"")
                with contextlib.suppress(OSError):
                    seat.channel.bare().settimeout(_IDLE_S)
        finally:
            first.joined.set()
            second.joined.set()

    def _pass_on(self, source: Channel, sink: Channel) -> None:
        with contextlib.suppress(OSError):
            # Under a low limit, small pieces keep one download from stalling every other circuit.
            while data := source.bare().recv(min(max(self._throttle.rate // 64, 256), _READ_BYTES)):
                self._throttle.spend(len(data))
                sink.bare().sendall(data)
