"""Meets a peer with nobody to carry a signal: each reads the other's card in the DHT, and both punch."""

import threading
import time
from collections.abc import Callable

from app.net.discovery.address_book import Candidate
from app.net.mesh.signal_messages import Card, Use
from app.net.nat.dialer import REMEDY, expect_key
from app.net.nat.holepunch import JammedError
from app.net.nat.signaling import Signaling
from app.net.transport.address import Address
from app.net.transport.channel import Channel
from app.net.transport.errors import LinkError

MAX_AT_ONCE = 6
NO_ANSWER = f"is off, or the two routers let no connection through. {REMEDY}"
# Nobody knows when the other side will begin, and a pause can jam the door, so a punch goes on for long.
_LONGEST_S, _TURN_S = 600.0, 20.0
_HOPEFUL_S = 60.0
_REREAD_S, _LATER_REREAD_S = 4.0, 20.0  # the card, since the door may have moved


class Rendezvous:
    def __init__(self, board: Signaling, is_retired: Callable[[], bool]) -> None:
        self._board, self._mesh, self._is_retired = board, board.mesh, is_retired
        self._places = threading.Semaphore(MAX_AT_ONCE)
        self._is_queued_for = False

    def wait_for(self, lead: Candidate, card: Card, ask_for_card: Callable[[Address], None]) -> Channel:
        board, door, own_door = self._board, self._board.netcheck.door, self._board.netcheck.door_outside
        started = read_at = time.monotonic()

        def is_wanted() -> bool:
            nonlocal read_at
            age = (now := time.monotonic()) - started
            if now - read_at > (_REREAD_S if age < _HOPEFUL_S else _LATER_REREAD_S):
                read_at = now
                ask_for_card(lead.listing)
            if age > _HOPEFUL_S and self._mesh.identity.secret:  # a stranger may simply have left
                lead.problem = NO_ANSWER
            if age > _TURN_S and self._is_queued_for:
                self._is_queued_for = False
                return False
            doors = lead.card and lead.card.door, board.netcheck.door_outside
            is_met = self._mesh.peer(card.key) or board.introducers(card)
            return doors == (card.door, own_door) and not is_met and not self._is_retired()

        if not (door and card.door and self._places.acquire(blocking=False)):
            self._is_queued_for = True
            raise LinkError("has to wait its turn")
        try:
            board.dials.wait_and_take()
            connection = door.punch(card.door, _LONGEST_S, is_wanted)
        except JammedError:
            board.netcheck.move_door()
            raise
        finally:
            self._places.release()
        purpose: Use | None = "link" if self._mesh.identity.key < card.key else None
        return expect_key(Channel(connection, self._mesh.identity, purpose, "punched"), card.key)
