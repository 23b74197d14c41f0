"""Lets a reply wait for a donor that nobody can replace, while it may still come back."""

import threading
import time
from dataclasses import dataclass

from app.jobs import Job
from app.messages.client import ClientCode
from app.messages.message import Message, printable
from app.messages.net import LinkCode
from app.net.transport.errors import LinkError, NotListeningError
from app.swarm.peers.view import Neighbour, PeerView

PAUSE_S = 120.0  # for Wi-Fi to return, a lid to be opened or a router to restart
RESTART_S = 15.0  # for Potluck to be started again, on a PC that is there and refuses connections
_WORTH_TELLING_S = 0.5
_PROBE_EVERY_S = 1.0
# Windows closes its connections when Wi-Fi drops, so a closed one does not mean that the donor has quit.
_MISHAPS = (LinkCode.SILENT, LinkCode.CLOSED, LinkCode.UNREACHABLE, LinkCode.HUNG_UP, ClientCode.DONOR_LOST)


@dataclass
class _Absence:
    peer: Neighbour
    since: float
    refused_since: float = 0.0
    next_probe_at: float = 0.0


class Pause:
    """For one reply's thread."""

    def __init__(self, view: PeerView, job: Job) -> None:
        self._view, self._job = view, job
        self._absent: dict[str, _Absence] = {}
        self._began, self._told = 0.0, list[str]()

    def note_trouble(self, peer: Neighbour, trouble: Message) -> None:
        """A donor that has refused, or has said that it is leaving, is not waited for."""
        if trouble.code in _MISHAPS:
            self._absent.setdefault(peer.key, _Absence(peer, time.monotonic())).peer = peer
        else:
            self.forget(peer.key)

    def forget(self, key: str) -> None:
        self._absent.pop(key, None)

    def note_progress(self) -> None:
        """The reply goes on without those that are away, so their next loss begins a new wait."""
        if self._absent:
            self._absent, self._began, self._told = {}, 0.0, []

    def goes_on(self) -> bool:
        """Asked again and again while the reply cannot go on. It tells the user for whom it waits."""
        now = time.monotonic()
        self._began = self._began or now
        awaited = [it for it in self._absent.values() if self._may_return(it, now)]
        for absence in awaited:
            if now >= absence.next_probe_at:
                absence.next_probe_at = float("inf")
                threading.Thread(target=self._probe, args=(absence,), name="probe", daemon=True).start()
        names = sorted({printable(it.peer.hello.name) for it in awaited})
        if names and names != self._told and now - self._began > _WORTH_TELLING_S:
            self._told = names
            self._job.notify(ClientCode.WAITING_FOR_DONOR(donors=names))
        return bool(awaited)

    def _may_return(self, absence: _Absence, now: float) -> bool:
        has_quit = now - (absence.refused_since or now) > RESTART_S
        return now - absence.since < PAUSE_S and not has_quit and self._view.shows(absence.peer.key)

    def _probe(self, absence: _Absence) -> None:
        is_refused = False
        try:
            self._view.open_channel(absence.peer).close()
        except LinkError as error:
            is_refused = isinstance(error, NotListeningError)
        absence.refused_since = (absence.refused_since or time.monotonic()) if is_refused else 0.0
        absence.next_probe_at = time.monotonic() + _PROBE_EVERY_S
