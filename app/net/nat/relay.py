"""A volunteer's part: joins two neighbours that both dialled it. It never dials anybody for them."""

import contextlib
import threading
from dataclasses import dataclass, field

from app.messages.net import LinkCode
from app.net.transport.channel import Channel
from app.net.transport.errors import LinkError
from app.throttle import Throttle

MAX_ENDS = 64  # a circuit takes two
MAX_ENDS_PER_KEY = 16
MEETING_S = 6.0
_IDLE_S = 150.0  # longer than a channel for requests may be idle
_READ_BYTES = 65536


@dataclass(eq=False)
class _CircuitEnd:
    channel: Channel
    opposite: Channel | None = None
    joined: threading.Event = field(default_factory=threading.Event)


class Relay:
    def __init__(self) -> None:
        self._throttle = Throttle()
        self._ends: set[_CircuitEnd] = set()
        self._waiting: dict[bytes, _CircuitEnd] = {}
        self._lock = threading.Lock()

    @property
    def is_on(self) -> bool:
        return self._throttle.rate > 0

    def set_limit(self, limit: int) -> None:
        """Bytes a second, over all circuits. At 0 they end."""
        with self._lock:
            for end in () if limit else self._ends:
                end.channel.hang_up()
            self._throttle.set_rate(limit)

    def carry(self, channel: Channel, ticket: bytes) -> None:
        """Passes on what the channel brings to whoever shows the same ticket, until either ends."""
        end = _CircuitEnd(channel)
        with self._lock:
            taken = sum(other.channel.peer.key == channel.peer.key for other in self._ends)
            if not self.is_on or len(self._ends) >= MAX_ENDS or taken >= MAX_ENDS_PER_KEY:
                raise LinkError(LinkCode.RELAY_UNAVAILABLE())
            self._ends.add(end)
            if (first := self._waiting.pop(ticket, None)) is None:
                self._waiting[ticket] = end
        try:
            if first:
                self._join(first, end)
            if end.joined.wait(MEETING_S) and end.opposite:
                self._pass_on(channel, end.opposite)
        finally:
            with self._lock:
                self._ends.remove(end)
                if self._waiting.get(ticket) is end:
                    del self._waiting[ticket]
            if end.opposite:
                end.opposite.hang_up()

    @staticmethod
    def _join(first: _CircuitEnd, second: _CircuitEnd) -> None:
        first.opposite, second.opposite = second.channel, first.channel
        try:
            for end in (first, second):
                end.channel.send(b"")
                with contextlib.suppress(OSError):
                    end.channel.raw_socket().settimeout(_IDLE_S)
        finally:
            first.joined.set()
            second.joined.set()

    def _pass_on(self, source: Channel, sink: Channel) -> None:
        with contextlib.suppress(OSError):
            # Under a low limit, small pieces keep one download from stalling every other circuit.
            while data := source.raw_socket().recv(min(max(self._throttle.rate // 64, 256), _READ_BYTES)):
                self._throttle.spend(len(data))
                sink.raw_socket().sendall(data)
