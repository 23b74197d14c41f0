"""Fetches chunks from many peers at once, and checks each against its name."""

import contextlib
import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from app.clock import Clock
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
from app.swarm.models.fetch_policy import ChunkQueue, RetryPolicy
from app.swarm.peers.network import Network
from app.swarm.peers.protocol import (
    MAX_DATA_BYTES,
    GetChunk,
    GetManifest,
    Refusal,
    encode,
    read_answer,
)
from app.swarm.peers.view import Neighbour

MAX_SOURCES = 6
_READ_AHEAD_S = 0.25  # so much of a peer's work is asked for ahead, which covers any usable round trip
_MAX_AHEAD = 32
_SILENCE_S = 15.0
_POLL_S = 0.2  # for new peers and overdue chunks
log = logging.getLogger(__name__)


class UnavailableError(PotluckError):
    """No peer that can be reached has the bytes."""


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
    """Each peer gets a thread, which takes the next chunk that nobody has asked for. Fast peers do most."""

    def __init__(
        self,
        network: Network,
        manifest: Manifest,
        wanted: Sequence[int],
        put: Callable[[str, bytes], None],
        job: Job,
        clock: Clock,
    ) -> None:
        self._network, self._manifest, self._put, self._job, self._clock = network, manifest, put, job, clock
        # Equal chunks are fetched once.
        unique = {manifest.digests[index]: index for index in reversed(wanted)}
        missing = np.zeros(len(manifest.digests), np.bool_)
        missing[list(unique.values())] = True
        self._queue, self._retries = ChunkQueue(missing, clock), RetryPolicy(clock)
        self._storing = threading.Lock()
        self._woken = threading.Event()
        self._sources: dict[str, threading.Thread] = {}  # by peer; only the thread in `run` uses it
        self._error: BaseException | None = None
        self._ended = False
        self.fetched_bytes = 0

    def _missing_bytes(self) -> int:
        return int(self._manifest.sizes[self._queue.missing].sum())

    def run(self) -> int:
        self._meter = Meter(self._job, Activity.FETCHING(), self._missing_bytes())
        try:
            while self._queue.left and not self._error:
                self._job.check()
                self._start_sources()
                if self._retries.should_give_up(is_fetching=bool(self._sources)) and self._queue.left:
                    size, hint = format_size(self._missing_bytes()), self._network.search.hint()
                    raise UnavailableError(StoreCode.NO_PEER_HAS_CHUNKS(size=size, hint=hint))
                self._woken.wait(_POLL_S)
                self._woken.clear()
        finally:
            with self._storing:  # nothing is put after this
                self._ended = True
        if self._error:
            raise self._error
        return self.fetched_bytes

    def _start_sources(self) -> None:
        self._sources = {key: thread for key, thread in self._sources.items() if thread.is_alive()}
        for peer, holding in self._network.view.holders(self._manifest.root):
            if (
                len(self._sources) < MAX_SOURCES
                and peer.key not in self._sources
                and self._retries.may_ask(peer.key)
            ):
                queue = self._queue.take(from_bitmap(holding.chunks, len(self._manifest.digests)))
                # Taken here, so that the nearest peers get the first chunks.
                first = next(queue, None)
                if first is not None:
                    thread = threading.Thread(target=self._fetch_from, args=(peer, first, queue), daemon=True)
                    self._sources[peer.key] = thread
                    thread.start()

    def _check(self) -> None:
        if self._ended:
            raise CancelledError

    def _lane(self, peer: Neighbour) -> contextlib.AbstractContextManager[Channel]:
        return contextlib.closing(self._network.view.open_channel(peer))

    def _fetch_from(self, peer: Neighbour, first: int, queue: Iterator[int]) -> None:
        asked = deque([first])
        try:
            with self._lane(peer) as channel:
                channel.send(encode(GetChunk(self._manifest.root, first)))
                started, count = self._clock.monotonic(), 0
                while asked:
                    chunks_per_s = count / max(self._clock.monotonic() - started, 1e-3)
                    while len(asked) < min(2 + chunks_per_s * _READ_AHEAD_S, _MAX_AHEAD):
                        if (index := next(queue, None)) is None:
                            break
                        asked.append(index)
                        channel.send(encode(GetChunk(self._manifest.root, index)))
                    answer = _receive(self._network, channel, self._check, self._job)
                    if isinstance(answer, Refusal):
                        log.info("%s refused a chunk: %s", peer, answer.message)
                        self._retries.refused(peer.key, answer.busy)
                        return
                    self._accept(peer, asked[0], answer)
                    asked.popleft()
                    count += 1
        except ProtocolError as error:
            self._network.view.ban(peer, error.message)
        except LinkError as error:
            log.info("%s %s", peer, error)
            self._retries.disconnected(peer.key, self._network.search.reconnect_s if peer.is_far else None)
        except Exception as error:
            if not self._ended:
                self._error = error
        finally:
            self._queue.put_back(list(asked))
            self._woken.set()

    def _accept(self, peer: Neighbour, index: int, data: bytes) -> None:
        digest = self._manifest.digests[index]
        if digest_of(data) != digest:
            raise ProtocolError(LinkCode.FALSE_CHUNK())
        if len(data) != self._manifest.sizes[index]:
            raise PotluckError(StoreCode.WRONG_CHUNK_SIZE())
        self._retries.answered(peer.key)
        with self._storing:
            self._check()
            if self._queue.missing[index]:
                self._put(digest, data)
                self._queue.mark_done(index)
                self.fetched_bytes += len(data)
                self._meter.advance(len(data))
