"""Meets a peer with nobody to carry a signal: each reads the other's contact in the DHT, and both punch."""

import threading
import time
from collections.abc import Callable

from app.messages.net import LinkCode
from app.net.mesh.signal_messages import Contact
from app.net.nat.candidate import Candidate
from app.net.nat.holepunch import SpoiledPortError
from app.net.nat.signaling import Signaling
from app.net.transport.address import Address
from app.net.transport.channel import Channel
from app.net.transport.errors import LinkError
from app.net.transport.handshake import Purpose

MAX_AT_ONCE = 6
# A punch lasts long, because the other side may begin at any time, and a pause can spoil the port.
_LONGEST_S, _TURN_S = 600.0, 20.0
_HOPEFUL_S = 60.0
_REREAD_S, _LATER_REREAD_S = 4.0, 20.0  # between two reads of the contact, whose port may have moved


class Rendezvous:
    def __init__(self, signaling: Signaling, is_retired: Callable[[], bool]) -> None:
        self._signaling, self._mesh, self._is_retired = signaling, signaling.mesh, is_retired
        self._slots = threading.Semaphore(MAX_AT_ONCE)
        self._is_queued_for = False

    def wait_for(
        self, candidate: Candidate, contact: Contact, ask_for_contact: Callable[[Address], None]
    ) -> Channel:
        signaling, port = self._signaling, self._signaling.netcheck.punch_port
        started = read_at = time.monotonic()

        def is_wanted() -> bool:
            nonlocal read_at
            age = (now := time.monotonic()) - started
            if now - read_at > (_REREAD_S if age < _HOPEFUL_S else _LATER_REREAD_S):
                read_at = now
                ask_for_contact(candidate.listing)
            if age > _HOPEFUL_S and self._mesh.identity.secret:  # a stranger may simply have left
                candidate.problem = LinkCode.OFF_OR_NO_ROUTE()
            if age > _TURN_S and self._is_queued_for:
                self._is_queued_for = False
                return False
            # A new outside address of our own changes nothing in the dial, so it goes on without a pause.
            is_possible = signaling.netcheck.punch_port is port and signaling.netcheck.punch_address
            is_current = candidate.contact and candidate.contact.punch_address == contact.punch_address
            is_met = self._mesh.peer(contact.key) or signaling.introducers(contact)
            return bool(is_possible and is_current) and not is_met and not self._is_retired()

        if not (port and contact.punch_address and self._slots.acquire(blocking=False)):
            self._is_queued_for = True
            raise LinkError(LinkCode.PUNCH_QUEUED())
        try:
            signaling.dials.wait_and_take()
            connection = port.punch(contact.punch_address, _LONGEST_S, is_wanted)
        except SpoiledPortError:
            signaling.netcheck.move_punch_port()
            raise
        finally:
            self._slots.release()
        purpose: Purpose | None = Purpose.LINK if self._mesh.identity.key < contact.key else None
        return Channel(connection, self._mesh.identity, purpose, "punched").expect_key(contact.key)
