"""Measures the links to donors: their delay, their bandwidth, and which other donors they reach."""

import contextlib
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

from app.clock import SYSTEM_CLOCK, Clock
from app.messages.client import ClientCode
from app.net.transport.errors import LinkError, ProtocolError
from app.swarm.peers.protocol import (
    ENVELOPE_BYTES,
    MAX_ECHO_BYTES,
    MAX_ECHO_KEYS,
    Data,
    Echo,
    encode,
    read_answer,
)
from app.swarm.peers.view import Neighbour, PeerView

_FRESH_S = 120.0
_PATIENCE_S = 2.0
_NEAR_BANDWIDTH, _FAR_BANDWIDTH = 50e6, 2e6  # until it has been measured
_MAX_BANDWIDTH = 200e6  # what one core can encrypt and hash


@dataclass(frozen=True)
class LinkEstimate:
    latency_s: float
    bandwidth: float
    unlinked: frozenset[str] = frozenset()  # the other donors that it has no link to
    made_at: float = 0.0


class LinkProbe:
    """For any thread: a preview may plan while a reply does."""

    def __init__(self, view: PeerView, clock: Clock = SYSTEM_CLOCK) -> None:
        self._view, self._clock = view, clock
        self._known: dict[str, LinkEstimate] = {}
        self._lock = threading.Lock()

    def _is_fresh(self, estimate: LinkEstimate) -> bool:
        return self._clock.monotonic() - estimate.made_at < _FRESH_S

    def _fresh(self, peer: Neighbour) -> LinkEstimate | None:
        known = self._known.get(peer.key)
        return known if known and self._is_fresh(known) else None

    def of(self, peer: Neighbour) -> LinkEstimate:
        guess = _FAR_BANDWIDTH if peer.is_far else _NEAR_BANDWIDTH
        return self._fresh(peer) or LinkEstimate(min(peer.latency_s, 60.0), guess)

    def measure(self, peers: Sequence[Neighbour]) -> None:
        """Measures the first few, all at once. One that does not answer soon is left to finish by itself."""
        peers = peers[:MAX_ECHO_KEYS]
        if stale := [peer for peer in peers if not self._fresh(peer)]:
            pool, keys = ThreadPoolExecutor(len(stale)), tuple(peer.key for peer in peers)
            patience_s = min(_PATIENCE_S, 0.3 + 12 * max(peer.latency_s for peer in stale))
            wait([pool.submit(self._measure_one, peer, keys) for peer in stale], patience_s)
            pool.shutdown(wait=False)

    def _measure_one(self, peer: Neighbour, keys: tuple[str, ...]) -> None:
        with contextlib.suppress(LinkError), contextlib.closing(self._view.open_channel(peer)) as channel:

            def echo(size: int) -> tuple[float, bytes]:
                started = time.perf_counter()
                channel.send(encode(Echo(size, keys)))
                answer = read_answer(channel.receive(ENVELOPE_BYTES + MAX_ECHO_BYTES, _PATIENCE_S))
                if not isinstance(answer, Data) or len(answer.payload) != len(keys) + size:
                    raise ProtocolError(ClientCode.MISSIZED_ANSWER())
                return time.perf_counter() - started, answer.payload

            # The first large answer only opens TCP's window.
            times = [echo(size) for size in (0, MAX_ECHO_BYTES, MAX_ECHO_BYTES, 0, 0)]
            latency_s = min(peer.latency_s, *(seconds for seconds, _ in times))
            sending_s = max(min(times[1][0], times[2][0]) - latency_s, MAX_ECHO_BYTES / _MAX_BANDWIDTH)
            unlinked = frozenset(key for key, linked in zip(keys, times[0][1], strict=True) if not linked)
            estimate = LinkEstimate(latency_s, MAX_ECHO_BYTES / sending_s, unlinked, self._clock.monotonic())
            with self._lock:
                fresh = {key: known for key, known in self._known.items() if self._is_fresh(known)}
                self._known = fresh | {peer.key: estimate}
