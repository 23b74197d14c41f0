"""Fetches chunks from many peers at once, and checks each against its name."""

import contextlib
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from app.errors import CancelledError, PotluckError
from app.jobs import Job, Meter
from app.messages.common import Activity
from app.messages.net import LinkCode
from app.messages.store import StoreCode
from app.net.transport.channel import Channel
from app.net.transport.errors import LinkError, ProtocolError
from app.sizes import format_size
from app.store.manifest import MAX_CHUNK_BYTES, Manifest, digest_of
from app.swarm.masks import from_bitmap
from app.swarm.peers.network import Network
from app.swarm.peers.protocol import (
    MAX_DATA_BYTES,
    GetChunk,
    GetManifest,
    Holding,
    Refusal,
    encode,
    read_answer,
)
from app.swarm.peers.view import Neighbour

MAX_SOURCES = 6
_READ_AHEAD_S = 0.25  # of a peer's own pace, which covers any usable round trip
_MAX_AHEAD = 32
_SILENCE_S = 15.0
_OVERDUE_S = 2.0  # after this long, an idle source is asked for the same chunk
_REST_S = 1.0  # before a source that failed is tried again
_ATTEMPTS = 3
_GRACE_S = 3.0  # for a chunk that nobody has to turn up
log = logging.getLogger(__name__)


class UnavailableError(PotluckError):
    """No peer that can be reached has the bytes."""


class _DeclinedError(LinkError):
    pass


class _BusyError(_DeclinedError):
    pass


def _receive(network: Network, channel: Channel, check: Callable[[], None], job: Job) -> bytes | Refusal:
    def arrived(count: int) -> None:
        check()
        network.download.spend(count, job.sleep)

    answer = read_answer(channel.receive(MAX_DATA_BYTES, _SILENCE_S, arrived))
    return answer if isinstance(answer, Refusal) else answer.payload


def fetch_manifest(network: Network, root: str, job: Job) -> Manifest:
    for peer, holding in network.view.holders(root):
        try:
            with contextlib.closing(network.view.open_channel(peer)) as channel:
                data = bytearray()
                while len(data) < holding.manifest_bytes:
                    channel.send(encode(GetManifest(root, len(data))))
                    piece = _receive(network, channel, job.check, job)
                    if isinstance(piece, Refusal):
                        raise LinkError(piece.message)
                    if len(piece) != min(MAX_CHUNK_BYTES, holding.manifest_bytes - len(data)):
                        raise ProtocolError(LinkCode.FALSE_MANIFEST())
                    data += piece
            if digest_of(memoryview(data)) != root:
                raise ProtocolError(LinkCode.FALSE_MANIFEST())
            return Manifest(bytes(data))
        except ProtocolError as error:
            network.view.ban(peer, error.message)
        except LinkError as error:
            log.info("%s %s", peer, error)
    raise UnavailableError(StoreCode.NO_PEER_HAS_MODEL(root=root[:12], hint=network.search.hint()))


class Fetch:
    """Each source has a thread, which takes the next chunk that nobody has asked for, so the fast do most."""

    def __init__(
        self,
        network: Network,
        manifest: Manifest,
        wanted: Sequence[int],
        put: Callable[[str, bytes], None],
        job: Job,
    ) -> None:
        self._network, self._manifest, self._put, self._job = network, manifest, put, job
        # Equal chunks are fetched once.
        unique = {manifest.digests[index]: index for index in reversed(wanted)}
        self._missing = np.zeros(len(manifest.digests), np.bool_)
        self._missing[list(unique.values())] = True
        self._left = len(unique)
        self._asked_at = np.zeros(len(manifest.digests))  # 0 while nobody is being asked
        self._lock = threading.Lock()
        self._woken = threading.Event()
        self._sources: dict[str, threading.Thread] = {}
        self._failures: dict[str, tuple[float, float]] = {}  # by peer: how many in a row, and when
        self._awaited: dict[str, float] = {}  # until when, by far peer whose connection has broken
        self._error: BaseException | None = None
        self._ended = False
        self.fetched_bytes = 0

    def run(self) -> int:
        self._meter = Meter(self._job, Activity.FETCHING(), int(self._manifest.sizes[self._missing].sum()))
        try:
            last_active = time.monotonic()
            while self._left and not self._error:
                self._job.check()
                self._recruit()
                if self._sources:
                    last_active = time.monotonic()
                elif time.monotonic() > max([last_active + _GRACE_S, *self._awaited.values()]):
                    size = format_size(int(self._manifest.sizes[self._missing].sum()))
                    raise UnavailableError(
                        StoreCode.NO_PEER_HAS_CHUNKS(size=size, hint=self._network.search.hint())
                    )
                self._woken.wait(0.2)
                self._woken.clear()
        finally:
            with self._lock:  # nothing is put after this
                self._ended = True
        if self._error:
            raise self._error
        return self.fetched_bytes

    def _recruit(self) -> None:
        self._sources = {key: thread for key, thread in self._sources.items() if thread.is_alive()}
        for peer, holding in self._network.view.holders(self._manifest.root):
            failures, failed_at = self._failures.get(peer.key, (0, float("-inf")))
            if peer.key in self._sources or failures >= _ATTEMPTS or time.monotonic() - failed_at < _REST_S:
                continue
            if len(self._sources) < MAX_SOURCES:
                queue = self._assignments(holding)
                # Taken here, so that the nearest peers get the first chunks.
                first = next(queue, None)
                if first is not None:
                    thread = threading.Thread(target=self._drain, args=(peer, first, queue), daemon=True)
                    self._sources[peer.key] = thread
                    thread.start()

    def _assignments(self, holding: Holding) -> Iterator[int]:
        """Only a source that has nothing else to do is asked for what another is late with."""
        wanted = self._missing & from_bitmap(holding.chunks, len(self._missing))
        asked_before = 0 if (wanted & (self._asked_at == 0)).any() else time.monotonic() - _OVERDUE_S
        for index in np.flatnonzero(wanted & (self._asked_at <= asked_before)).tolist():
            with self._lock:
                if free := self._missing[index] and self._asked_at[index] <= asked_before:
                    self._asked_at[index] = time.monotonic()
            if free:
                yield index

    def _check(self) -> None:
        if self._ended:
            raise CancelledError

    def _lane(self, peer: Neighbour) -> contextlib.AbstractContextManager[Channel]:
        return contextlib.closing(self._network.view.open_channel(peer))

    def _drain(self, peer: Neighbour, first: int, queue: Iterator[int]) -> None:
        asked = deque([first])
        try:
            with self._lane(peer) as channel:
                channel.send(encode(GetChunk(self._manifest.root, first)))
                started, count = time.monotonic(), 0
                while asked:
                    cost_model = count / max(time.monotonic() - started, 1e-3)
                    while len(asked) < min(2 + cost_model * _READ_AHEAD_S, _MAX_AHEAD):
                        if (index := next(queue, None)) is None:
                            break
                        asked.append(index)
                        channel.send(encode(GetChunk(self._manifest.root, index)))
                    self._accept(peer, asked[0], _receive(self._network, channel, self._check, self._job))
                    asked.popleft()
                    count += 1
        except ProtocolError as error:
            self._network.view.ban(peer, error.message)
        except LinkError as error:
            log.info("%s %s", peer, error)
            self._note_failure(peer, error)
        except Exception as error:
            if not self._ended:
                self._error = error
        finally:
            self._asked_at[list(asked)] = 0
            self._woken.set()

    def _note_failure(self, peer: Neighbour, error: LinkError) -> None:
        """A peer on the internet is given the time to come back at a new address."""
        now, weight = time.monotonic(), 0.1 if isinstance(error, _BusyError) else 1
        if peer.is_far and not isinstance(error, _DeclinedError):
            weight = int(now > self._awaited.setdefault(peer.key, now + self._network.search.reconnect_s))
        self._failures[peer.key] = self._failures.get(peer.key, (0, 0))[0] + weight, now

    def _accept(self, peer: Neighbour, index: int, data: bytes | Refusal) -> None:
        if isinstance(data, Refusal):
            raise (_BusyError if data.busy else _DeclinedError)(f"refused a chunk: {data.message}")
        digest = self._manifest.digests[index]
        if digest_of(data) != digest:
            raise ProtocolError(LinkCode.FALSE_CHUNK())
        if len(data) != self._manifest.sizes[index]:
            raise PotluckError(StoreCode.WRONG_CHUNK_SIZE())
        self._failures.pop(peer.key, None)
        self._awaited.pop(peer.key, None)
        with self._lock:
            self._check()
            if self._missing[index]:
                self._put(digest, data)
                self._missing[index] = False
                self._left -= 1
                self.fetched_bytes += len(data)
                self._meter.advance(len(data))
