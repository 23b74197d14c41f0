"""A chatter's connections to the donors of one model, and how fast each has been."""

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
from app.messages.donor import stepping_aside
from app.net.transport.channel import Channel, wait_ready
from app.net.transport.errors import LinkError, ProtocolError
from app.swarm.client.experts.dispatch import ExpertHost
from app.swarm.masks import from_bitmap
from app.swarm.models.weights import PackedModel
from app.swarm.peers.protocol import ENVELOPE_BYTES, Refusal, RunExperts, encode, read_answer
from app.swarm.peers.view import Neighbour, PeerView

BUSY = "is busy"
SILENCE_S = 5.0  # longer than a hiccup of Wi-Fi
PROBE_S = 0.5
MAX_CALL_S = 120.0  # a full batch through experts on a slow disk
_REOPEN_S = 1.0
_BUSY_S = 0.1
# A ping between idle PCs overstates their latency, so a donor that may be near is tried before it is judged.
_MAYBE_NEAR_S, _TRIALS = 0.02, 4
log = logging.getLogger(__name__)


@dataclass(eq=False, slots=True)
class Call:
    source: ExpertHost
    request: RunExperts
    rows: wire.RowNumbers
    choices: int  # pairs of a row and an expert
    expected_s: float = 0.0
    sent_at: float = 0.0
    answer: bytes | None = None
    failed: bool = False
    overlooked: bool = False  # its answer came while this machine was computing


@dataclass(eq=False)
class Lane(ExpertHost):
    peer: Neighbour = field(kw_only=True)
    channel: Channel | None = None
    opening: bool = False
    rests_until: float = 0.0
    calls: deque[Call] = field(default_factory=deque)  # answered in order
    moved_at: float = 0.0
    answered: int = 0
    trouble: str = ""
    leaving: bool = False  # its donor stays only for this reply
    given_up: bool = False  # its work has gone to others, which counts as one failover
    trial_delays: list[float] = field(default_factory=list)

    def note_answer(self, call: Call, elapsed_s: float) -> None:
        self.answered += 1
        if call.request.rows > 1 or len(self.trial_delays) == _TRIALS:
            self.learn(call.request.rows, call.choices, elapsed_s, call.overlooked)
            return
        self.trial_delays.append(
            0 if call.overlooked else max(0, elapsed_s - call.choices * self.choice_s[0])
        )
        if len(self.trial_delays) == _TRIALS:
            self.latency_s = min(self.peer.latency_s, *self.trial_delays)


class Lanes:
    """For one thread. Only the opening of connections happens on others, so that it stalls no reply."""

    def __init__(self, view: PeerView, model: PackedModel, here: ExpertHost, job: Job) -> None:
        self._view, self._model, self._here, self._job = view, model, here, job
        self._limit = ENVELOPE_BYTES + MAX_BATCH * padded(model.shape.width) * 8
        self._opened: queue.SimpleQueue[tuple[Lane, Channel | LinkError]] = queue.SimpleQueue()
        self._holders_changed = view.watch_holders(model.root)
        self._closed = False
        self._closing = threading.Lock()
        self.all: dict[str, Lane] = {}
        self.failovers = 0

    def close(self) -> None:
        with self._closing:
            self._closed = True
        self._adopt_opened()
        for lane in self.all.values():
            if lane.channel:
                lane.channel.close()

    def usable(self) -> list[Lane]:
        """Also follows the donors that came, went or changed their shares."""
        if self._holders_changed.pending:
            self._follow_announcements()
        if not self._opened.empty():
            self._adopt_opened()
        now, lanes = time.perf_counter(), []
        for lane in self.all.values():
            if lane.held and now >= lane.rests_until:
                if lane.channel:
                    lanes.append(lane)
                elif not lane.opening:
                    lane.opening = True
                    threading.Thread(target=self._open, args=(lane,), name="lane", daemon=True).start()
        return lanes

    def _follow_announcements(self) -> None:
        self._holders_changed.take()
        holders = {peer.key: (peer, holding) for peer, holding in self._view.holders(self._model.root)}
        for key, lane in self.all.items():
            if key not in holders:
                lane.held = set()
        count, expert_bytes = self._model.expert_count, int(self._model.pack.expert_bytes.max())
        for key, (peer, holding) in holders.items():
            if key not in self.all:
                if holding.leaving:
                    continue
                latency_s = min(peer.latency_s, SILENCE_S) if peer.latency_s > _MAYBE_NEAR_S else 0
                self.all[key] = Lane(ExpertHost.first_guess(expert_bytes), latency_s, peer=peer)
            lane, running = self.all[key], from_bitmap(holding.running, count)
            lane.peer = peer
            lane.held = set(running.nonzero()[0].tolist())
            lane.slow = set((running & from_bitmap(holding.slow_share, count)).nonzero()[0].tolist())
            if holding.leaving and not lane.leaving:
                self._job.notify(
                    f"{stepping_aside(peer.hello.name, holding.leaving)} "
                    "It finishes what nobody else can take over."
                )
            lane.leaving = bool(holding.leaving)
        self._release_leavers()

    def _release_leavers(self) -> None:
        """Closing its lane tells a donor that it may go."""
        if leavers := [lane for lane in self.all.values() if lane.leaving]:
            staying = [lane.held for lane in self.all.values() if not lane.leaving and not lane.trouble]
            covered = self._here.held.union(*staying)
            for lane in leavers:
                if lane.held <= covered:
                    lane.held = set()
                    if lane.calls:
                        self._holders_changed.wake()  # to look again once it has answered
                    elif lane.channel:
                        lane.channel.close()
                        lane.channel = None

    def _open(self, lane: Lane) -> None:
        try:
            result: Channel | LinkError = self._view.open_channel(lane.peer)
        except LinkError as error:
            result = error
        with self._closing:
            self._opened.put((lane, result))
            if self._closed and isinstance(result, Channel):
                result.close()

    def _adopt_opened(self) -> None:
        with contextlib.suppress(queue.Empty):
            while True:
                lane, result = self._opened.get_nowait()
                lane.opening = False
                if isinstance(result, Channel):
                    lane.channel = result
                else:
                    lane.trouble, lane.rests_until = str(result), time.perf_counter() + _REOPEN_S

    def send(self, lane: Lane, call: Call) -> None:
        call.sent_at = time.perf_counter()
        if not lane.calls:
            lane.moved_at = call.sent_at
        lane.calls.append(call)
        try:
            if lane.channel is None:
                raise LinkError(lane.trouble)
            lane.channel.post(encode(call.request))
        except LinkError as error:
            self._fail(lane, error)

    def flush(self, patience_s: float) -> None:
        """A batch outgrows a socket's buffer. What is left unsent would keep its donor idle meanwhile."""
        deadline = time.perf_counter() + patience_s
        while (left_s := deadline - time.perf_counter()) > 0 and any(
            lane.channel and lane.channel.unsent and not lane.behind for lane in self.all.values()
        ):
            self.pump(left_s)

    def pump(self, timeout_s: float, after_own_work: bool = False) -> None:
        """Waits up to `timeout_s` for any donor, and marks calls as answered or failed."""
        waiting = [(lane, lane.channel) for lane in self.all.values() if lane.calls and lane.channel]
        channels = [channel for _, channel in waiting]
        ready = wait_ready(channels, [channel for channel in channels if channel.unsent], timeout_s)
        now = time.perf_counter()
        for lane, channel in waiting:
            try:
                if channel.fileno() in ready:
                    lane.calls[0].overlooked |= after_own_work and not channel.unsent
                    traffic = channel.traffic
                    channel.pump()
                    while lane.channel and (message := channel.take(self._limit)) is not None:
                        self._accept(lane, message, now)
                    lane.moved_at = now if channel.traffic != traffic else lane.moved_at
                if lane.calls and now - lane.moved_at > PROBE_S:
                    # A donor sends nothing while it computes, but a live one answers pings on its link.
                    silent_s = now - max(lane.moved_at, lane.peer.probe())
                    if silent_s > SILENCE_S or now - lane.calls[0].sent_at > MAX_CALL_S:
                        raise LinkError("stopped answering")
            except LinkError as error:
                self._fail(lane, error)

    def _accept(self, lane: Lane, message: bytes, now: float) -> None:
        if not lane.calls:
            raise ProtocolError("answered what was not asked")
        answer, call = read_answer(message), lane.calls[0]
        if isinstance(answer, Refusal):
            # The lane is opened anew, since the donor may have closed it or changed its mind.
            self._close(
                lane, BUSY if answer.busy else answer.reason, _BUSY_S if answer.busy else _REOPEN_S / 4
            )
            return
        if wire.fits_call(answer.payload, self._model.shape.width, call.request.rows):
            call.answer, lane.trouble, lane.given_up = answer.payload, "", False
            lane.note_answer(call, now - call.sent_at)
        else:
            raise ProtocolError("sent totals of the wrong size")
        lane.calls.popleft()
        lane.behind &= bool(lane.calls)  # once it has caught up, it can race a late call

    def give_up(self, lane: Lane) -> None:
        if not lane.given_up:
            lane.given_up = True
            self.failovers += 1

    def _fail(self, lane: Lane, error: LinkError) -> None:
        log.info("%s %s", lane.peer, error)
        self._close(lane, str(error), _REOPEN_S)

    def _close(self, lane: Lane, trouble: str, rest_s: float) -> None:
        if trouble != BUSY:
            self.give_up(lane)
        while lane.calls:
            lane.calls.pop().failed = True
        if lane.channel:
            lane.channel.close()
        lane.channel, lane.trouble, lane.rests_until = None, trouble, time.perf_counter() + rest_s
