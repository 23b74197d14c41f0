"""The donors that run a model's experts: which each holds, the calls it owes, and how fast it has been."""

import contextlib
import logging
import queue
import threading
import time
from collections import deque
from dataclasses import dataclass

from app.engine.formats import padded
from app.engine.kernels import wire
from app.engine.kernels.library import library
from app.engine.state import MAX_BATCH
from app.jobs import Job
from app.messages.client import ClientCode
from app.messages.common import NO_MESSAGE
from app.messages.donor import stepping_aside
from app.messages.message import Message
from app.net.transport.errors import LinkError, ProtocolError
from app.swarm.client.connection import SILENCE_S, DonorConnection, receive
from app.swarm.client.experts.native import max_call_bytes
from app.swarm.client.pause import Pause
from app.swarm.masks import from_bitmap
from app.swarm.models.weights import PackedModel
from app.swarm.peers.native_channel import NativeChannel
from app.swarm.peers.protocol import ENVELOPE_BYTES, Refusal, RunExperts, read_answer
from app.swarm.peers.view import Neighbour, PeerView
from app.swarm.plan.dispatch import ExpertHost

# How long a donor is left alone after its connection failed, after it refused, and after it was busy.
_RETRY_FAILED_S, _RETRY_REFUSED_S, _RETRY_BUSY_S = 1.0, 0.25, 0.1
# A ping between idle PCs overstates their latency, so a donor that may be near is tried before it is judged.
_MAYBE_NEAR_S, _TRIALS = 0.02, 4
log = logging.getLogger(__name__)


@dataclass(eq=False, slots=True)
class Call:
    """A request to one machine for some of a layer's experts."""

    host: ExpertHost
    request: RunExperts
    rows: wire.RowNumbers
    choices: int  # pairs of a row and an expert
    expected_s: float = 0.0
    sent_at: float = 0.0
    answer: bytes | None = None
    failed: bool = False
    read_late: bool = False  # its answer came while this PC was computing, so its time is an upper bound


class RemoteHost(ExpertHost):
    def __init__(self, peer: Neighbour, count: int, expert_bytes: int) -> None:
        super().__init__(count, expert_bytes)
        self.struct.trials = _TRIALS
        self.peer = peer
        self.connection: DonorConnection | None = None
        self.is_connecting = False
        self.retry_at = 0.0
        self.calls: deque[Call] = deque()  # unanswered; a donor answers in order
        self.is_leaving = False  # it stays only for this reply
        # Answers are counted in C too, so what holds until the next one is stamped with their count.
        self._trouble, self._is_busy, self._troubled_at, self._given_up_at = NO_MESSAGE, False, 0, -1

    @property
    def answered(self) -> int:
        return int(self.struct.answered)

    @property
    def trouble(self) -> Message:
        """Why its last connection ended, until it answers again."""
        return self._trouble if self._troubled_at == self.answered else NO_MESSAGE

    @property
    def is_busy(self) -> bool:
        """Whether that was only overload, so that it is expected back."""
        return self._is_busy and self._troubled_at == self.answered

    @property
    def is_given_up(self) -> bool:
        """Whether its work has gone to others, which counts as one failover."""
        return self._given_up_at == self.answered

    def give_up(self) -> None:
        self._given_up_at = self.answered

    def note_trouble(self, trouble: Message, retry_s: float, is_busy: bool = False) -> None:
        self._trouble, self._is_busy, self._troubled_at = trouble, is_busy, self.answered
        self.retry_at = time.perf_counter() + retry_s

    def connect(self, channel: NativeChannel, max_answer_bytes: int) -> None:
        self.connection = DonorConnection(self.peer, channel, max_answer_bytes)
        self._channel, self.struct.stream = channel, channel.address
        if self.struct.trials:
            ping_s = self.struct.trial_delay_s = min(self.peer.latency_s, channel.round_trip_s, SILENCE_S)
            self.struct.latency_s = ping_s if ping_s > _MAYBE_NEAR_S else 0

    def adopt(self, call: Call) -> None:
        """Goes on waiting for the call that the exchange in C has sent."""
        assert self.connection
        offset_s = time.perf_counter() - library().potluck_now()
        call.sent_at, call.read_late = self.struct.sent_at + offset_s, bool(self.struct.read_late)
        self.calls.append(call)
        self.connection.awaited_since = self.calls[0].sent_at
        self.connection.moved_at = self._channel.struct.moved_at + offset_s

    def disconnect(self) -> None:
        while self.calls:
            self.calls.pop().failed = True
        if self.connection:
            self.connection.close()
            self.connection = self.struct.stream = None


class RemoteHosts:
    """For one thread. Only connecting happens on others, so that it stalls no reply."""

    def __init__(self, view: PeerView, model: PackedModel, local: ExpertHost, job: Job) -> None:
        self._view, self._model, self._local, self._job = view, model, local, job
        self._max_answer_bytes = MAX_BATCH * padded(model.shape.width) * 8
        self._connected: queue.SimpleQueue[tuple[RemoteHost, NativeChannel | LinkError]] = queue.SimpleQueue()
        self.changes = view.watch_holders(model.root)  # pending while `usable` has news
        self._closed = False
        self._closing = threading.Lock()
        self.all: dict[str, RemoteHost] = {}
        self.failovers, self.pause = 0, Pause(view, job)

    def close(self) -> None:
        with self._closing:
            self._closed = True
        self._adopt_connections()
        for host in self.all.values():
            host.disconnect()
            self._view.work.add(host.peer.key, host.answered / len(self._model.shape.routed))

    def usable(self) -> list[RemoteHost]:
        """Also follows the donors that came, went or changed their shares."""
        if self.changes.pending:
            self._follow_announcements()
        if not self._connected.empty():
            self._adopt_connections()
        now, hosts = time.perf_counter(), []
        for host in self.all.values():
            if host.held and now >= host.retry_at:
                if host.connection:
                    hosts.append(host)
                elif not host.is_connecting:
                    host.is_connecting = True
                    threading.Thread(target=self._connect, args=(host,), name="connect", daemon=True).start()
        return hosts

    def is_steady(self) -> bool:
        """Whether nothing is owed or to be retried, so that only `changes` could change what is usable."""
        return not any(host.calls or (host.held and not host.connection) for host in self.all.values())

    def _follow_announcements(self) -> None:
        self.changes.take()
        holders = {peer.key: (peer, holding) for peer, holding in self._view.holders(self._model.root)}
        for key, host in self.all.items():
            if key not in holders:
                if host.held and not host.is_leaving and not self._view.peer(key):
                    self.pause.note_trouble(host.peer, ClientCode.DONOR_LOST())
                host.hold(())
        count, expert_bytes = self._model.expert_count, int(self._model.pack.expert_bytes.max())
        for key, (peer, holding) in holders.items():
            if key not in self.all:
                if holding.leaving:
                    continue
                self.all[key] = RemoteHost(peer, count, expert_bytes)
            host, running = self.all[key], from_bitmap(holding.running, count)
            host.peer = peer
            if host.connection:
                host.connection.peer = peer  # its link may have been made anew
            slow = running & from_bitmap(holding.slow_share, count)
            host.hold(running.nonzero()[0].tolist(), slow.nonzero()[0].tolist())
            if holding.leaving and not host.is_leaving:
                leaving = stepping_aside(peer.hello.name, holding.leaving)
                self._job.notify(ClientCode.DONOR_FINISHES(leaving=leaving))
            host.is_leaving = bool(holding.leaving)
        self._release_leavers()

    def _release_leavers(self) -> None:
        """A leaving donor is let go, by closing its connection, once others hold all of its experts."""
        if leavers := [host for host in self.all.values() if host.is_leaving]:
            staying = [host.held for host in self.all.values() if not host.is_leaving and not host.trouble]
            covered = self._local.held.union(*staying)
            for host in leavers:
                if host.held <= covered:
                    host.hold(())
                    if host.calls:
                        self.changes.wake()  # to look again once it has answered
                    else:
                        host.disconnect()

    def _connect(self, host: RemoteHost) -> None:
        result: NativeChannel | LinkError
        try:
            limits = max_call_bytes(self._model.shape), ENVELOPE_BYTES + self._max_answer_bytes
            result = NativeChannel(self._view.open_channel(host.peer), *limits)
            result.borrow()
        except LinkError as error:
            result = error
        with self._closing:
            self._connected.put((host, result))
            if self._closed and isinstance(result, NativeChannel):
                result.close()

    def _adopt_connections(self) -> None:
        with contextlib.suppress(queue.Empty):
            while True:
                host, result = self._connected.get_nowait()
                host.is_connecting = False
                if isinstance(result, NativeChannel):
                    host.connect(result, self._max_answer_bytes)
                else:
                    self._note_trouble(host, result.message, _RETRY_FAILED_S)

    def send(self, host: RemoteHost, call: Call) -> None:
        call.sent_at = time.perf_counter()
        host.calls.append(call)
        try:
            if host.connection is None:
                raise LinkError(host.trouble)
            host.connection.awaited_since = host.calls[0].sent_at
            host.connection.post(call.request)
        except LinkError as error:
            self._fail(host, error)

    def collect(self, timeout_s: float, after_own_work: bool = False, read_before: bool = False) -> None:
        """Waits up to `timeout_s` for any donor, and marks calls as answered or failed."""
        owing = {host: host.connection for host in self.all.values() if host.calls and host.connection}
        all_sent = [host for host in owing if not owing[host].channel.unsent] if after_own_work else ()
        started = time.perf_counter()
        arrivals = receive(owing, timeout_s, read_before)
        for host in all_sent:
            host.calls[0].read_late |= owing[host].moved_at >= started
        for host, arrival in arrivals:
            try:
                if isinstance(arrival, LinkError):
                    raise arrival
                if host.connection:  # or else an earlier message ended it
                    self._accept(host, host.connection, arrival)
            except LinkError as error:
                if host.connection:
                    self._fail(host, error)

    def _accept(self, host: RemoteHost, connection: DonorConnection, message: bytes) -> None:
        if not host.calls:
            raise ProtocolError(ClientCode.UNASKED_ANSWER())
        answer, call = read_answer(message), host.calls[0]
        if isinstance(answer, Refusal):
            # The connection is made anew, since the donor may have closed it or changed its mind.
            self._drop(host, answer.message, _RETRY_BUSY_S if answer.busy else _RETRY_REFUSED_S, answer.busy)
            return
        if not wire.fits_call(answer.payload, self._model.shape.width, call.request.rows):
            raise ProtocolError(ClientCode.MISSIZED_ANSWER())
        call.answer = answer.payload
        host.learn(call.request.rows, call.choices, connection.moved_at - call.sent_at, call.read_late)
        host.calls.popleft()
        connection.awaited_since = host.calls[0].sent_at if host.calls else 0.0
        host.is_lagging &= bool(host.calls)  # once it has caught up, it can race a late call

    def give_up(self, host: RemoteHost) -> None:
        if not host.is_given_up:
            host.give_up()
            self.failovers += 1

    def _fail(self, host: RemoteHost, error: LinkError) -> None:
        log.info("%s: %s", host.peer, error)
        self._drop(host, error.message, _RETRY_FAILED_S)

    def _drop(self, host: RemoteHost, trouble: Message, retry_s: float, is_busy: bool = False) -> None:
        if not is_busy:
            self.give_up(host)
        host.disconnect()
        self._note_trouble(host, trouble, retry_s, is_busy)

    def _note_trouble(
        self, host: RemoteHost, trouble: Message, retry_s: float, is_busy: bool = False
    ) -> None:
        if not host.trouble:  # it has answered since it last failed
            self.pause.forget(host.peer.key)
        if not host.is_leaving:
            self.pause.note_trouble(host.peer, trouble)
        host.note_trouble(trouble, retry_s, is_busy)
