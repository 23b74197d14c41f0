"""Answers peers' requests. Each request channel is served by a thread of its own."""

import contextlib
import threading
from collections.abc import Iterator

from app.engine.kernels import wire
from app.engine.kernels.operations import lower_thread_priority
from app.engine.stage import MAX_MICROBATCH
from app.engine.state import MAX_BATCH
from app.host.awake import Awake
from app.messages.donor import RefusalCode
from app.messages.message import printable
from app.net.transport.channel import Channel
from app.net.transport.errors import ProtocolError
from app.store.manifest import MAX_CHUNK_BYTES
from app.swarm.donor.channels import BACKGROUND, ORDINARY, ServedChannels
from app.swarm.donor.direct_answers import MAX_ROWS, DirectAnswers
from app.swarm.donor.reconciler import Reconciler
from app.swarm.donor.reservations import Reservation
from app.swarm.donor.scheduler import Scheduler
from app.swarm.donor.stage_server import StageServer
from app.swarm.donor.usage import UsageLog
from app.swarm.events import StoreChanged
from app.swarm.models.registry import ModelRegistry
from app.swarm.peers.protocol import (
    ENVELOPE_BYTES,
    MAX_ECHO_BYTES,
    Answer,
    Confirm,
    Data,
    Echo,
    GetChunk,
    GetManifest,
    OpenStage,
    OpenTogether,
    Refusal,
    Request,
    Reshape,
    Rewind,
    RunExperts,
    StageAnswer,
    StageInput,
    StageInputs,
    encode,
    read_request,
)
from app.throttle import Throttle

_FREE_ECHO_BYTES = 2 * MAX_ECHO_BYTES
_REFUSAL_S = 2.0
_IDLE_S = 120.0  # a chatter that has been quiet for longer opens a new channel


class DonorServer:
    def __init__(
        self,
        registry: ModelRegistry,
        reconciler: Reconciler,
        scheduler: Scheduler,
        usage: UsageLog,
        awake: Awake,
    ) -> None:
        self._registry, self._network, self._reconciler = registry, registry.network, reconciler
        self.scheduler, self._usage, self._awake = scheduler, usage, awake
        view, mesh = self._network.view, self._network.mesh
        self.stages = StageServer(
            view, mesh, self._network.precedence, reconciler, lambda: self.scheduler, registry.clock
        )
        self._channels = ServedChannels(self._network.precedence)
        self._caller = threading.local()  # its `key` is of the peer whose channel this thread serves
        self._replies: set[Channel] = set()  # a chatter closes its channel when the reply ends

    @property
    def replies(self) -> int:
        """How many it is helping with now."""
        return len(self._replies)

    def set_cores(self, cores: int) -> None:
        """Calls that are waiting finish on the old scheduler."""
        if cores != self.scheduler.cores:
            self.scheduler = Scheduler(cores, self._usage, self._network.precedence)

    def serve(self, channel: Channel) -> None:
        lower_thread_priority()
        self._caller.key = channel.peer.key
        # Such a channel lasts for a whole download, so it does not count among those that a chat may need.
        if self._serve_until_handed_over(channel) and (together := self._network.requests.together):
            together.serve(channel)

    def _serve_until_handed_over(self, channel: Channel) -> bool:
        with self._channels.serving(channel) as admitted, contextlib.ExitStack() as reply:
            limit, leaving = self._request_limit(), self._reconciler.leaving
            # Even one that is refused is read, since closing on an unread request would lose the answer.
            request = read_request(
                channel.receive(limit, _IDLE_S if admitted and not leaving else _REFUSAL_S)
            )
            limits = BACKGROUND if isinstance(request, OpenStage) and request.background else ORDINARY
            if leaving or not self._channels.admit(channel, limits):
                code = RefusalCode.LEAVING if leaving else RefusalCode.BUSY
                channel.send(encode(Refusal.of(code, busy=not leaving, leaving=leaving)))
                return False
            sending, kinds_seen, echoes = threading.Lock(), set(), 0
            direct: DirectAnswers | None = None

            def send(answer: StageAnswer, throttle: Throttle | None = None) -> None:
                with sending:  # a stage also answers from the thread that serves the previous donor
                    channel.send(encode(answer), throttle)

            def is_first(request: Request) -> bool:
                """A channel may hold one reservation of each kind, and only expert calls may repeat."""
                if is_new := type(request) not in kinds_seen:
                    kinds_seen.add(type(request))
                elif not isinstance(request, RunExperts):
                    raise ProtocolError("asked twice on one channel")
                return is_new

            while True:
                # A limit on uploads is meant for model bytes, and must not slow a reply.
                match request:
                    case OpenTogether():
                        return True
                    case RunExperts():
                        if is_first(request):
                            reply.enter_context(self._in_reply(channel, request.root))
                            used = Reservation(
                                request.root, chatter=channel.peer.key, hang_up=channel.hang_up
                            )
                            reply.enter_context(self._reconciler.reservations.held(used))
                        send(self.answer(request))
                        if request.rows <= MAX_ROWS and len(kinds_seen) == 1:  # no stage sends on it
                            direct = self.answer_directly(channel, request.root, direct)
                    case StageInput():
                        self.stages.take(request, channel.peer.key)
                    case StageInputs():
                        self.stages.enqueue(request, channel.peer.key)
                    case Confirm() | Rewind():
                        self.stages.settle(request, channel.peer.key)
                    case OpenStage() if is_first(request):
                        reply.enter_context(self._in_reply(channel, request.root, request.background))
                        reply.enter_context(self.stages.opened(request, channel, send))
                    case Reshape() if is_first(request):
                        send(self._reshape(request, channel, reply) or Data(b""))
                    case Echo(size, keys):
                        echoes += size
                        linked = bytes(self._network.mesh.peer(key) is not None for key in keys)
                        send(
                            Data(linked + bytes(size)),
                            self._network.upload if echoes > _FREE_ECHO_BYTES else None,
                        )
                    case GetManifest() | GetChunk():
                        send(self.answer(request), self._network.upload)
                request = read_request(channel.receive(limit, _IDLE_S))

    @contextlib.contextmanager
    def _in_reply(self, channel: Channel, root: str, is_background: bool = False) -> Iterator[None]:
        counted = self._usage.help.helping(channel.peer.key, printable(channel.peer.name), root)
        if not is_background:  # for which a donor that steps aside does not wait
            self._replies.add(channel)
        try:
            with self._awake.held(), counted if root in self._reconciler.models else contextlib.nullcontext():
                yield
        finally:
            self._replies.discard(channel)

    def _reshape(self, request: Reshape, channel: Channel, held: contextlib.ExitStack) -> Refusal | None:
        model, layers = self._reconciler.models.get(request.root), range(request.first, request.end)
        if model and model.packed and not request.first < request.end <= model.packed.shape.layers:
            raise ProtocolError("asked for layers that the model does not have")
        wanted = Reservation(
            request.root, layers, lambda: request.positions, chatter=channel.peer.key, hang_up=channel.hang_up
        )
        if not (refusal := self._reconciler.reshape(wanted)):
            held.enter_context(self._reconciler.reservations.held(wanted))
        return refusal

    def close(self) -> None:
        self._channels.hang_up()
        self.stages.caches.clear()

    def _request_limit(self) -> int:
        shapes = [model.packed.shape for model in self._reconciler.models.values() if model.packed]
        sizes = (sum(wire.call_sizes(shape.width, shape.experts_per_row, MAX_BATCH)) for shape in shapes)
        return ENVELOPE_BYTES + max(
            (*sizes, *(MAX_MICROBATCH * shape.widest_row_bytes for shape in shapes)), default=0
        )

    def answer(self, request: RunExperts | GetManifest | GetChunk) -> Answer:
        model = self._reconciler.models.get(request.root)
        if model is None:
            return Refusal.of(RefusalCode.NO_MODEL)
        match request:
            case RunExperts():
                return self.scheduler.run(model, request, getattr(self._caller, "key", ""))
            case GetManifest():
                return Data(model.manifest.data[request.offset : request.offset + MAX_CHUNK_BYTES])
            case GetChunk():
                if request.index >= len(model.manifest.digests):
                    raise ProtocolError("asked for a chunk that the model does not have")
                return self._chunk(
                    model.manifest.digests[request.index], int(model.manifest.sizes[request.index])
                )

    def answer_directly(
        self, channel: Channel, root: str, answers: DirectAnswers | None
    ) -> DirectAnswers | None:
        """Leaves the calls that follow to C. Returns the `answers` that can serve the channel again."""
        while (model := self._reconciler.models.get(root)) and model.packed and len(self._replies) == 1:
            if not answers or answers.root != root:
                answers = DirectAnswers(channel, root, model.packed.shape)
            if not self.scheduler.answer_directly(model, answers):
                break
        channel.flush()  # after the turn, which a peer that does not read must not keep
        return answers

    def _chunk(self, digest: str, size: int) -> Answer:
        try:
            data = self._registry.store.read(digest)
        except OSError:
            data = None
        if data is None or len(data) != size:
            # The donor then stops announcing it, and fetches it again.
            self._network.events.publish(StoreChanged())
            return Refusal.of(RefusalCode.NO_CHUNK)
        self._usage.add(sent_bytes=len(data))
        return Data(data)
