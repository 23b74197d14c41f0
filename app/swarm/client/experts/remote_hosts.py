"""The donors that run a model's experts: which each holds, the calls it owes, and how fast it has been."""

import contextlib
import logging
import queue
import threading
import time
from collections import deque
from dataclasses import dataclass, field

from app.engine.formats import padded
from app.engine.kernels import wire
from app.engine.state import MAX_BATCH
from app.jobs import Job
from app.messages.client import ClientCode
from app.messages.common import NO_MESSAGE
from app.messages.donor import stepping_aside
from app.messages.message import Message
from app.net.transport.errors import LinkError, ProtocolError
from app.swarm.client.connection import SILENCE_S, DonorConnection, receive
from app.swarm.client.experts.dispatch import ExpertHost
from app.swarm.masks import from_bitmap
from app.swarm.models.weights import PackedModel
from app.swarm.peers.protocol import Refusal, RunExperts, read_answer
from app.swarm.peers.view import Neighbour, PeerView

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


@dataclass(eq=False)
class RemoteHost(ExpertHost):
    peer: Neighbour = field(kw_only=True)
    connection: DonorConnection | None = None
    is_connecting: bool = False
    retry_at: float = 0.0
    calls: deque[Call] = field(default_factory=deque)  # unanswered; a donor answers in order
    answered: int = 0
    trouble: Message = NO_MESSAGE  # why its last connection ended, until it answers again
    is_busy: bool = False  # that was only overload, so it is expected back
    is_leaving: bool = False  # it stays only for this reply
    is_given_up: bool = False  # its work has gone to others, which counts as one failover
    trial_delays: list[float] = field(default_factory=list)

    def note_answer(self, call: Call, elapsed_s: float) -> None:
        self.answered += 1
        self.trouble, self.is_busy, self.is_given_up = NO_MESSAGE, False, False
        if call.request.rows > 1 or len(self.trial_delays) == _TRIALS:
            self.learn(call.request.rows, call.choices, elapsed_s, call.read_late)
            return
        self.trial_delays.append(0 if call.read_late else max(0, elapsed_s - call.choices * self.choice_s[0]))
        if len(self.trial_delays) == _TRIALS:
            self.latency_s = min(self.peer.latency_s, *self.trial_delays)

    def disconnect(self) -> None:
        while self.calls:
            self.calls.pop().failed = True
        if self.connection:
            self.connection.close()
            self.connection = None


class RemoteHosts:
    """For one thread. Only connecting happens on others, so that it stalls no reply."""

    def __init__(self, view: PeerView, model: PackedModel, local: ExpertHost, job: Job) -> None:
        self._view, self._model, self._local, self._job = view, model, local, job
        self._max_answer_bytes = MAX_BATCH * padded(model.shape.width) * 8
        self._connected: queue.SimpleQueue[tuple[RemoteHost, DonorConnection | LinkError]]
        self._connected = queue.SimpleQueue()
        self._holders_changed = view.watch_holders(model.root)
        self._closed = False
        self._closing = threading.Lock()
        self.all: dict[str, RemoteHost] = {}
        self.failovers = 0

    def close(self) -> None:
        with self._closing:
            self._closed = True
        self._adopt_connections()
        for host in self.all.values():
            host.disconnect()

    def usable(self) -> list[RemoteHost]:
        """Also follows the donors that came, went or changed their shares."""
        if self._holders_changed.pending:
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

    def _follow_announcements(self) -> None:
        self._holders_changed.take()
        holders = {peer.key: (peer, holding) for peer, holding in self._view.holders(self._model.root)}
        for key, host in self.all.items():
            if key not in holders:
                host.held = set()
        count, expert_bytes = self._model.expert_count, int(self._model.pack.expert_bytes.max())
        for key, (peer, holding) in holders.items():
            if key not in self.all:
                if holding.leaving:
                    continue
                latency_s = min(peer.latency_s, SILENCE_S) if peer.latency_s > _MAYBE_NEAR_S else 0
                self.all[key] = RemoteHost(ExpertHost.first_guess(expert_bytes), latency_s, peer=peer)
            host, running = self.all[key], from_bitmap(holding.running, count)
            host.peer = peer
            if host.connection:
                host.connection.peer = peer  # its link may have been made anew
            host.held = set(running.nonzero()[0].tolist())
            host.slow = set((running & from_bitmap(holding.slow_share, count)).nonzero()[0].tolist())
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
                    host.held = set()
                    if host.calls:
                        self._holders_changed.wake()  # to look again once it has answered
                    else:
                        host.disconnect()

    def _connect(self, host: RemoteHost) -> None:
        result: DonorConnection | LinkError
        try:
            channel = self._view.open_channel(host.peer)
            result = DonorConnection(host.peer, channel, self._max_answer_bytes)
        except LinkError as error:
            result = error
        with self._closing:
            self._connected.put((host, result))
            if self._closed and isinstance(result, DonorConnection):
                result.close()

    def _adopt_connections(self) -> None:
        with contextlib.suppress(queue.Empty):
            while True:
                host, result = self._connected.get_nowait()
                host.is_connecting = False
                if isinstance(result, DonorConnection):
                    host.connection, result.peer = result, host.peer
                else:
                    host.trouble, host.is_busy = result.message, False
                    host.retry_at = time.perf_counter() + _RETRY_FAILED_S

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

    def flush(self, patience_s: float) -> None:
        """A batch outgrows a socket's buffer. What is left unsent would keep its donor idle meanwhile."""
        deadline = time.perf_counter() + patience_s
        while (left_s := deadline - time.perf_counter()) > 0 and any(
            host.connection and host.connection.channel.unsent and not host.is_lagging
            for host in self.all.values()
        ):
            self.collect(left_s)

    def collect(self, timeout_s: float, after_own_work: bool = False) -> None:
        """Waits up to `timeout_s` for any donor, and marks calls as answered or failed."""
        owing = {host: host.connection for host in self.all.values() if host.calls and host.connection}
        all_sent = [host for host in owing if not owing[host].channel.unsent] if after_own_work else ()
        started = time.perf_counter()
        arrivals = receive(owing, timeout_s)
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
        host.note_answer(call, connection.moved_at - call.sent_at)
        host.calls.popleft()
        connection.awaited_since = host.calls[0].sent_at if host.calls else 0.0
        host.is_lagging &= bool(host.calls)  # once it has caught up, it can race a late call

    def give_up(self, host: RemoteHost) -> None:
        if not host.is_given_up:
            host.is_given_up = True
            self.failovers += 1

    def _fail(self, host: RemoteHost, error: LinkError) -> None:
        log.info("%s: %s", host.peer, error)
        self._drop(host, error.message, _RETRY_FAILED_S)

    def _drop(self, host: RemoteHost, trouble: Message, retry_s: float, is_busy: bool = False) -> None:
        if not is_busy:
            self.give_up(host)
        host.disconnect()
        host.trouble, host.is_busy, host.retry_at = trouble, is_busy, time.perf_counter() + retry_s
