"""Answers a peer's requests on one lane."""

import contextlib
import threading
from collections.abc import Iterator

from app.engine.kernels import wire
from app.engine.kernels.operations import lower_thread_priority
from app.engine.state import MAX_BATCH
from app.host.awake import Awake
from app.net.channel import Channel
from app.net.errors import ProtocolError
from app.reports import stepping_aside
from app.store.manifest import MAX_CHUNK_BYTES
from app.swarm.compute import Compute
from app.swarm.donor import Donor
from app.swarm.ledger import Ledger
from app.swarm.library import Library
from app.swarm.messages import (
    ENVELOPE_BYTES,
    Answer,
    Data,
    GetChunk,
    GetManifest,
    Refusal,
    Request,
    RunExperts,
    encode,
    read_request,
)

MAX_LANES = 48
MAX_LANES_PER_HOST = 32
MAX_LANES_PER_PEER = 4  # each has one request in hand, so this also bounds a peer's part of the queue
_TURN_AWAY_S = 2.0
_IDLE_S = 120.0  # a chatter that has been quiet for longer opens a new lane


class Server:
    def __init__(
        self, library: Library, donor: Donor, compute: Compute, ledger: Ledger, awake: Awake
    ) -> None:
        self._library, self._network, self._donor, self.compute = library, library.network, donor, compute
        self._ledger, self._awake = ledger, awake
        self._lanes: set[Channel] = set()
        self.replies: set[Channel] = set()  # a chatter closes its lane when the reply ends
        self._lock = threading.Lock()

    def serve(self, channel: Channel) -> None:
        lower_thread_priority()
        with self._admitted(channel) as admitted, contextlib.ExitStack() as reply:
            limit, leaving = self._request_limit(), self._donor.leaving
            if leaving or not admitted:
                channel.receive(limit, _TURN_AWAY_S)  # closing on an unread request would lose the answer
                refusal = Refusal(stepping_aside(leaving)) if leaving else Refusal("is busy", busy=True)
                channel.send(encode(refusal))
                return
            while True:
                request = read_request(channel.receive(limit, _IDLE_S))
                computes = isinstance(request, RunExperts)
                if computes and channel not in self.replies:
                    self.replies.add(channel)
                    reply.callback(self.replies.remove, channel)
                    reply.enter_context(self._awake.held())
                # A limit on uploads is meant for model bytes, and must not slow a reply.
                channel.send(encode(self.answer(request)), None if computes else self._network.upload)

    @contextlib.contextmanager
    def _admitted(self, channel: Channel) -> Iterator[bool]:
        with self._lock:
            self._lanes.add(channel)
            admitted = (
                len(self._lanes) <= MAX_LANES
                and sum(lane.host == channel.host for lane in self._lanes) <= MAX_LANES_PER_HOST
                and sum(lane.peer.key == channel.peer.key for lane in self._lanes) <= MAX_LANES_PER_PEER
            )
        try:
            yield admitted
        finally:
            with self._lock:
                self._lanes.remove(channel)

    def close(self) -> None:
        with self._lock:
            for channel in self._lanes:
                channel.hang_up()

    def _request_limit(self) -> int:
        shapes = [offer.packed.shape for offer in self._donor.offers.values() if offer.packed]
        sizes = (sum(wire.call_sizes(shape.width, shape.experts_per_row, MAX_BATCH)) for shape in shapes)
        return ENVELOPE_BYTES + max(sizes, default=0)

    def answer(self, request: Request) -> Answer:
        offer = self._donor.offers.get(request.root)
        if offer is None:
            return Refusal("does not offer that model")
        match request:
            case RunExperts():
                return self.compute.run(offer, request)
            case GetManifest():
                return Data(offer.manifest.data[request.offset : request.offset + MAX_CHUNK_BYTES])
            case GetChunk():
                if request.index >= len(offer.manifest.digests):
                    raise ProtocolError("asked for a chunk that the model does not have")
                return self._chunk(
                    offer.manifest.digests[request.index], int(offer.manifest.sizes[request.index])
                )

    def _chunk(self, digest: str, size: int) -> Answer:
        try:
            data = self._library.store.read(digest)
        except OSError:
            data = None
        if data is None or len(data) != size:
            self._network.changes.notify()  # the donor then stops announcing it, and fetches it again
            return Refusal("does not have that chunk")
        self._ledger.bytes += len(data)
        return Data(data)
