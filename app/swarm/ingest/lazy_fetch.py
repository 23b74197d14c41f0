"""Fetches a model's chunks a few at a time, as a reader comes to them."""

import contextlib
import queue
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future

from app.jobs import Job
from app.net.transport.channel import Channel
from app.store.manifest import Manifest
from app.store.store import Writer
from app.swarm.events import StoreChanged
from app.swarm.models.fetch import Fetch
from app.swarm.models.registry import ModelRegistry
from app.swarm.peers.view import Neighbour, PeerView

_WORKERS = 2  # so that one has requests under way while the other's fetch ends
_IDLE_S = 5.0  # then idle channels are closed: a peer allows us only a few, and a chat may need them


class _ChannelPool:
    """Keeps channels open between fetches, since a handshake takes longer than a chunk does."""

    def __init__(self, view: PeerView) -> None:
        self._view, self._lock = view, threading.Lock()
        self._idle: dict[str, list[Channel]] = {}

    @contextlib.contextmanager
    def lend(self, peer: Neighbour) -> Iterator[Channel]:
        with self._lock:
            idle = self._idle.get(peer.key)
            channel = idle.pop() if idle else None
        channel = channel or self._view.open_channel(peer)
        try:
            yield channel
        except BaseException:
            channel.close()  # it may still owe answers
            raise
        with self._lock:
            self._idle.setdefault(peer.key, []).append(channel)

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, {}
        for channels in idle.values():
            for channel in channels:
                channel.close()


class _PooledFetch(Fetch):
    channels: _ChannelPool

    def _lane(self, peer: Neighbour) -> contextlib.AbstractContextManager[Channel]:
        return self.channels.lend(peer)


class LazyFetcher:
    """Any thread may ask. A chunk is fetched once, however many wait for it."""

    def __init__(self, registry: ModelRegistry, manifest: Manifest, writer: Writer) -> None:
        self._store, self._network, self._clock = registry.store, registry.network, registry.clock
        self._manifest, self._writer = manifest, writer
        self._channels, self._job, self._lock = _ChannelPool(self._network.view), Job(), threading.Lock()
        self._coming: dict[str, Future[None]] = {}
        self._batches: queue.SimpleQueue[list[int] | None] = queue.SimpleQueue()
        self._busy_at = 0.0
        self._workers = [
            threading.Thread(target=self._work, name="lazy fetch", daemon=True) for _ in range(_WORKERS)
        ]
        for worker in self._workers:
            worker.start()

    def ask(self, chunks: Iterable[int]) -> dict[int, Future[None]]:
        """Returns a future for each chunk that is not yet in the store."""
        futures, batch = {}, []
        with self._lock:
            self._job.check()
            for chunk in chunks:
                digest = self._manifest.digests[chunk]
                if digest not in self._coming:
                    if self._store.kept.path(digest).exists() or self._writer.adopt(digest):
                        continue
                    self._coming[digest] = Future()
                    batch.append(chunk)
                futures[chunk] = self._coming[digest]
            if batch:
                self._batches.put(batch)
        return futures

    def close(self) -> None:
        with self._lock:
            self._job.cancel()
        for _ in self._workers:
            self._batches.put(None)
        for worker in self._workers:
            worker.join()
        self._channels.close()
        self._network.events.publish(StoreChanged())

    def _work(self) -> None:
        while True:
            try:
                batch = self._batches.get(timeout=_IDLE_S)
            except queue.Empty:
                if self._busy_at and time.monotonic() - self._busy_at >= _IDLE_S:
                    self._busy_at = 0.0
                    self._channels.close()
                    self._network.events.publish(StoreChanged())  # a donor then offers what has come
                continue
            if batch is None:
                return
            with self._lock, contextlib.suppress(queue.Empty):
                while not self._job.cancelled:
                    batch += self._batches.get_nowait() or []
            self._fetch(batch)
            self._busy_at = time.monotonic()

    def _fetch(self, chunks: Sequence[int]) -> None:
        network, manifest = self._network, self._manifest
        owed = {manifest.digests[chunk] for chunk in chunks}

        def put(digest: str, data: bytes) -> None:
            self._writer.put(digest, data)
            owed.remove(digest)
            with self._lock:
                self._coming.pop(digest).set_result(None)

        try:
            network.search.want(manifest.root, len(manifest.digests))
            if not network.view.holders(manifest.root):
                network.search.wait_for(lambda: network.view.holders(manifest.root), self._job)
            fetch = _PooledFetch(network, manifest, chunks, put, self._job, self._clock)
            fetch.channels = self._channels
            fetch.run()
        except Exception as error:
            with self._lock:
                for digest in owed:
                    self._coming.pop(digest).set_exception(error)
