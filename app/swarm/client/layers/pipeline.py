"""Moves pieces of a conversation through consecutive stages, so that they all work at once."""

import secrets
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from app.config.keys import is_signed
from app.engine.stage import MAX_MICROBATCH, Microbatch
from app.engine.state import Extent, KVCache
from app.jobs import Job
from app.net.transport.channel import Channel, wait_ready
from app.net.transport.errors import LinkError, ProtocolError
from app.swarm.client.disputes import convict
from app.swarm.client.experts.connections import MAX_CALL_S, PROBE_S, SILENCE_S
from app.swarm.client.layers.activation_log import ActivationLog
from app.swarm.models.chunk_index import ChunkIndex
from app.swarm.peers.protocol import (
    ENVELOPE_BYTES,
    Echo,
    OpenStage,
    Refusal,
    StageInput,
    StageOpened,
    StageOutput,
    encode,
    read_stage_answer,
    statement,
)
from app.swarm.peers.view import Neighbour, PeerView

_LOOK_EVERY_S = 0.05
_SHORTCUT_S = 0.5  # after this long, a piece that a donor says it passed on is sent from here too
_KEEP_ALIVE_S = 30.0
_SMALLEST_PIECE = 32  # below this, reading the weights again costs more than overlap gains


class StageLostError(Exception):
    def __init__(self, peer: Neighbour, trouble: str, busy: bool = False) -> None:
        super().__init__(f"{peer} {trouble}")
        self.peer, self.busy = peer, busy


@dataclass
class LocalStage:
    layers: range
    memory: KVCache
    run: Callable[[KVCache, Microbatch, bytes], bytes]
    done: int = 0  # pieces


@dataclass(eq=False)
class DonorStage:
    layers: range
    peer: Neighbour
    channel: Channel | None = None
    done: int = 0
    sent: int = 0  # from here
    owed: int = 0  # the pieces that must be sent from here, because no donor has passed them on
    is_bypassed: bool = False  # the donor before it does not get through
    answers: deque[StageOutput] = field(default_factory=deque)
    waits_since: float = 0.0
    moved_at: float = 0.0
    spoke_at: float = 0.0


AnyStage = LocalStage | DonorStage


def cut(whole: Microbatch, stages: int) -> list[Microbatch]:
    size = min(max(-(-whole.rows // (4 * stages - 3)), _SMALLEST_PIECE), MAX_MICROBATCH)
    return [
        Microbatch(whole.position + start, min(size, whole.rows - start), whole.marks and not start)
        for start in range(0, whole.rows, size)
    ]


class Pipeline:
    """For one thread. Stage i reads tape i and writes tape i + 1."""

    def __init__(
        self,
        view: PeerView,
        chunk_index: ChunkIndex,
        links: Sequence[AnyStage],
        tapes: Sequence[ActivationLog],
        job: Job,
    ) -> None:
        self._view, self._chunk_index, self._job = view, chunk_index, job
        self.links, self.tapes = links, tapes
        self.donors = [link for link in links if isinstance(link, DonorStage)]
        self._limit = ENVELOPE_BYTES + 4 * MAX_MICROBATCH * chunk_index.shape.width
        self._run, self._pieces, self._base = secrets.token_bytes(16), list[Microbatch](), 0

    def open(self, conversation: bytes, lasting: bool) -> list[Extent]:
        """How far each stage remembers the conversation."""
        keys = [None, *(link.peer.key if isinstance(link, DonorStage) else None for link in self.links), None]

        def open_one(index: int) -> Extent:
            if isinstance(link := self.links[index], LocalStage):
                return link.memory.extent()
            place = self._chunk_index.root, link.layers.start, link.layers.stop, conversation, self._run
            try:
                link.channel, link.spoke_at = self._view.open_channel(link.peer), time.perf_counter()
                link.channel.send(encode(OpenStage(*place, lasting, keys[index], keys[index + 2])))
                answer = read_stage_answer(link.channel.receive(ENVELOPE_BYTES, SILENCE_S))
            except LinkError as error:
                raise StageLostError(link.peer, str(error)) from None
            if not isinstance(answer, StageOpened):
                raise _refused(link, answer)
            return Extent(answer.length, answer.stops)

        with ThreadPoolExecutor(len(self.links)) as pool:
            return list(pool.map(open_one, range(len(self.links))))

    def close(self) -> None:
        for link in self.donors:
            if link.channel:
                link.channel.close()

    def run(self, whole: Microbatch) -> None:
        self._base += len(self._pieces)
        self._pieces = cut(whole, len(self.links))
        last, end = self.links[-1], self._base + len(self._pieces)
        while True:
            ready, is_busy = min(end, last.done + len(self.links) + 1), False
            for index, link in enumerate(self.links):
                if isinstance(link, DonorStage):
                    self._advance(index, link, ready)
                elif link.done < ready:
                    piece = self._pieces[link.done - self._base]
                    values = link.run(link.memory, piece, self.tapes[index].read(piece.position, piece.rows))
                    self.tapes[index + 1].write(piece.position, values)
                    link.done, is_busy = link.done + 1, True
                ready = link.done
            if last.done == end:
                return
            self._job.check()
            first = self.links[0]
            fed = first.done if isinstance(first, LocalStage) else first.sent
            can_feed = fed < min(end, last.done + len(self.links) + 1)
            self._listen(0 if is_busy or can_feed else _LOOK_EVERY_S)

    def _message(self, index: int, serial: int) -> StageInput:
        piece = self._pieces[serial - self._base]
        values = self.tapes[index].read(piece.position, piece.rows)
        return StageInput(
            self._run, self.links[index].layers.start, serial, piece.position, piece.rows, piece.marks, values
        )

    def _advance(self, index: int, link: DonorStage, ready: int) -> None:
        """`ready` is how many pieces have reached this stage's tape."""
        assert link.channel
        now = time.perf_counter()
        while link.answers and link.done < ready:
            self._accept(index, link, link.answers.popleft())
        if link.done == ready:
            link.waits_since = 0.0
        elif not link.waits_since:
            link.waits_since = link.moved_at = now
        if (
            link.is_bypassed
            or not (index and isinstance(self.links[index - 1], DonorStage))
            or (link.waits_since and now - link.waits_since > _SHORTCUT_S + 4 * link.peer.latency_s)
        ):
            link.owed = ready
        try:
            for serial in range(max(link.sent, link.done), link.owed):
                link.channel.post(encode(self._message(index, serial)))
                link.sent, link.spoke_at = serial + 1, now
            if now - link.spoke_at > _KEEP_ALIVE_S:
                link.channel.post(encode(Echo()))
                link.spoke_at = now
            if link.waits_since and now - link.moved_at > PROBE_S:
                # A donor sends nothing while it computes, but a live one answers pings on its link.
                silent_s = now - max(link.moved_at, link.peer.probe())
                if silent_s > SILENCE_S or now - link.waits_since > MAX_CALL_S:
                    raise LinkError("stopped answering")
        except LinkError as error:
            raise StageLostError(link.peer, str(error)) from None

    def _accept(self, index: int, link: DonorStage, answer: StageOutput) -> None:
        piece = self._pieces[link.done - self._base]
        if answer.serial != link.done or len(answer.values) != 4 * piece.rows * self._chunk_index.shape.width:
            raise StageLostError(link.peer, "sent a piece that was not asked for")
        before = self.links[index - 1] if index else None
        if answer.input_digest and answer.input_digest != self._message(index, link.done).digest():
            # Its input was not what the stage before it showed here. The signature tells whose word is false.
            claim = statement(answer.input_digest), answer.input_signature
            liar = before if isinstance(before, DonorStage) and is_signed(before.peer.key, *claim) else link
            raise convict(self._view, [liar.peer])
        if not answer.input_digest and 0 < link.waits_since < time.perf_counter() - _SHORTCUT_S:
            link.is_bypassed = True
        self.tapes[index + 1].write(piece.position, answer.values)
        link.done, link.waits_since = link.done + 1, 0.0
        if not answer.forwarded and isinstance(
            after := next(iter(self.links[index + 1 :]), None), DonorStage
        ):
            after.owed = link.done

    def _listen(self, timeout_s: float) -> None:
        channels = [link.channel for link in self.donors if link.channel]
        ready = wait_ready(channels, [channel for channel in channels if channel.unsent], timeout_s)
        for link, channel in zip(self.donors, channels, strict=True):
            if channel.fileno() in ready:
                try:
                    traffic = channel.traffic
                    channel.pump()
                    link.moved_at = time.perf_counter() if channel.traffic != traffic else link.moved_at
                    while (message := channel.take(self._limit)) is not None:
                        if isinstance(answer := read_stage_answer(message), Refusal | StageOpened):
                            raise _refused(link, answer)
                        if isinstance(answer, StageOutput):
                            link.answers.append(answer)
                        if len(link.answers) > len(self._pieces):
                            raise ProtocolError("answered what was not asked")
                except LinkError as error:
                    raise StageLostError(link.peer, str(error)) from None


def _refused(link: DonorStage, answer: object) -> StageLostError:
    if isinstance(answer, Refusal):
        return StageLostError(link.peer, answer.reason, answer.busy)
    return StageLostError(link.peer, "answered what was not asked")
