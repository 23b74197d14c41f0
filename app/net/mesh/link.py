"""The lasting connection between two peers, which carries announcements and measures latency."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from app.net.mesh.signal_messages import Contact
from app.net.transport.address import is_far
from app.net.transport.channel import Channel
from app.net.transport.errors import LinkError

MAX_ANNOUNCEMENT_BYTES = 1 << 20
PING_EVERY_S = 5.0
_FIRST_PING_S = 0.2  # after the first announcements, which would delay its answer
_PROBE_EVERY_S = 0.5
SILENCE_S = 3 * PING_EVERY_S
_OVERDUE_S = PING_EVERY_S + 1.5  # of silence, by which a ping has gone unanswered
_PAUSE_S = 0.01  # after each message, which bounds the work that a peer can cause
_MAX_UNSENT_NOTES = 64
ANNOUNCEMENT, CALL_BACK, CONTACT, NOTE, SECRET, DUPLICATE_KEY = b"A", b"B", b"C", b"N", b"S", b"T"
CARD = b"M"
_PING, _PONG = b"?", b"!"


class Link:
    def __init__(self, channel: Channel, current: Callable[[], Sequence[tuple[bytes, bytes]]]) -> None:
        """`current` gives messages, as kind and body, that are sent again whenever they change."""
        self.channel, self._current = channel, current
        self.is_far = channel.way != "direct" or is_far(channel.host)
        self.contact: Contact | None = None  # the peer's, while it uses the internet
        self.card = b""  # what the peer says of itself; the mesh does not read it
        self.neighbour_keys: set[str] = set()  # the keys that the peer says it is linked to
        self.latency_s = channel.round_trip_s
        self._wake = threading.Event()
        self._ended = self._owes_pong = False
        self._pinged_at = time.perf_counter() - PING_EVERY_S + _FIRST_PING_S
        self.heard_at = time.perf_counter()
        self._ping_every_s = PING_EVERY_S
        self._notes: deque[bytes] = deque(maxlen=_MAX_UNSENT_NOTES)

    @property
    def is_stalled(self) -> bool:
        """It may yet recover, and ends by itself only after SILENCE_S."""
        return time.perf_counter() - self.heard_at > _OVERDUE_S + self.latency_s

    def wake(self) -> None:
        """Call it when what `current` gives has changed."""
        self._wake.set()

    def probe(self) -> None:
        """Pings sooner than usual."""
        self._ping_every_s = _PROBE_EVERY_S
        self._wake.set()

    def tell(self, kind: bytes, body: bytes) -> None:
        self._notes.append(kind + body)
        self._wake.set()

    def run(self, hear: Callable[[bytes, bytes], None]) -> None:
        """Passes on the kind and body of each message until the link fails, which raises LinkError."""
        sender = threading.Thread(target=self._send_loop, name="link", daemon=True)
        sender.start()
        try:
            while True:
                message = self.channel.receive(MAX_ANNOUNCEMENT_BYTES, SILENCE_S)
                self.heard_at = time.perf_counter()
                if message == _PING:
                    self._owes_pong = True
                    self._wake.set()
                elif message == _PONG:
                    self.latency_s += (time.perf_counter() - self._pinged_at - self.latency_s) / 2
                else:
                    hear(message[:1], message[1:])
                time.sleep(_PAUSE_S)
        finally:
            self._ended = True
            self._wake.set()
            self.channel.hang_up()
            sender.join()

    def _send_loop(self) -> None:
        """On a thread of its own, so that a slow peer holds up nobody else."""
        told = {CONTACT: b"", CARD: b""}
        with contextlib.suppress(LinkError):
            while not self._ended:
                if self._owes_pong:
                    self._owes_pong = False
                    self.channel.send(_PONG)
                if time.perf_counter() - self._pinged_at >= self._ping_every_s:
                    self._pinged_at, self._ping_every_s = time.perf_counter(), PING_EVERY_S
                    self.channel.send(_PING)
                for kind, body in self._current():
                    if body != told.get(kind):
                        told[kind] = body
                        self.channel.send(kind + body)
                        time.sleep(2 * _PAUSE_S)
                while self._notes:
                    self.channel.send(self._notes.popleft())
                self._wake.wait(self._pinged_at + self._ping_every_s - time.perf_counter())
                self._wake.clear()
        self.channel.hang_up()
