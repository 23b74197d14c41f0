"""Opens a connection across the internet, by the best way that works."""

import contextlib
import functools
import logging
import secrets
import time
from collections.abc import Callable, Sequence
from typing import Any

from app.net.mesh.peer import Peer
from app.net.mesh.signal_messages import TICKET_BYTES, CallMe, Card, MeetAt, Punch, Use
from app.net.nat.signaling import CONNECT_S, PUNCH_S, Signaling
from app.net.transport.address import Address
from app.net.transport.channel import Channel
from app.net.transport.errors import LinkError, RefusedError
from app.schema.reachability import Way

_SHUN_S = 300.0  # for which a way that failed is tried last
_MAX_SHUNNED = 1024
REMEDY = "Turn on UPnP in either router, or run `potluck serve --relay` on a PC that can be connected to"
NO_WAY = (
    f"cannot be reached: neither its router nor this PC's lets a connection in, and nobody relays. {REMEDY}"
)
log = logging.getLogger(__name__)


class NoWayError(LinkError):
    """Nothing was even worth trying."""


def can_punch(ours: Card, theirs: Card) -> bool:
    return bool(ours.door and theirs.door)


class Dialer:
    """Each way gives None if it does not apply."""

    def __init__(self, board: Signaling) -> None:
        self._board, self._mesh = board, board.mesh
        self._failed_at: dict[tuple[object, ...], float] = {}

    def open_channel(self, peer: Peer[Any]) -> Channel:
        proven = [link.channel.dialled for link in peer.links if link.channel.dialled]
        channel = self.connect(card := peer.card or Card(peer.key), "lane", proven)
        peer.lane_way = card.way_to(channel.dialled) if channel.dialled else channel.way
        return channel

    def connect(self, card: Card, use: Use, proven: Sequence[Address] = ()) -> Channel:
        ways: dict[Address | Way, Callable[[], Channel | None]] = {
            address: functools.partial(self._board.dial, address, use)
            for address in (*proven, *card.addresses)
        }
        ways |= {
            "reversed": lambda: self._be_called(card, use),
            "punched": lambda: self._punch(card, use),
            "relayed": lambda: self._meet(card, use),
        }
        setting = card.key, card.addresses, card.door, self._board.card.addresses, self._board.card.door
        recently = time.monotonic() - _SHUN_S
        problem: LinkError = NoWayError(NO_WAY)
        for way in sorted(ways, key=lambda way: self._failed_at.get((way, *setting), recently) > recently):
            try:
                if channel := ways[way]():
                    self._failed_at.pop((way, *setting), None)
                    return expect_key(channel, card.key)
            except RefusedError:
                raise
            except LinkError as error:
                log.debug("%s, %s: %s", card.key[:8], way, error)
                problem = LinkError(str(error))  # whoever answered has not proved to be the peer
                if len(self._failed_at) > _MAX_SHUNNED:
                    self._failed_at = {}
                self._failed_at[way, *setting] = time.monotonic()
        raise problem

    def _be_called(self, card: Card, use: Use) -> Channel | None:
        addresses, paths = self._board.card.addresses, self._board.paths_to(card)
        if not (addresses and paths):
            return None
        with self._board.awaiting(Channel) as (ticket, wait):
            self._board.signal(paths, card.key, CallMe(ticket, use, addresses))
            return wait(CONNECT_S * (1 + len(addresses)))

    def _punch(self, card: Card, use: Use) -> Channel | None:
        paths = self._board.paths_to(card)
        if not (paths and can_punch(self._board.card, card)):
            return None
        door, outside = self._board.netcheck.new_door()
        with contextlib.closing(door), self._board.awaiting(Address) as (ticket, wait):
            self._board.signal(paths, card.key, Punch(ticket, outside, False))
            connection = door.punch(wait(PUNCH_S), PUNCH_S, lambda: not self._board.closed)
        return Channel(connection, self._mesh.identity, use, "punched")

    def _meet(self, card: Card, use: Use) -> Channel | None:
        """The relay that was heard from last is the likeliest to be alive."""
        relays = [peer for peer in self._board.introducers(card) if peer.card and peer.card.relays]
        for relay in relays[:2]:
            ticket = secrets.token_bytes(TICKET_BYTES)
            self._board.signal([relay.freshest_link], card.key, MeetAt(ticket, relay.key))
            with contextlib.suppress(LinkError):
                return self._board.through(relay, ticket, use)
        if relays:
            raise LinkError("could not be reached through a volunteer")
        return None


def expect_key(channel: Channel, key: str) -> Channel:
    if channel.peer.key != key:
        channel.close()
        raise LinkError("is no longer at its address")
    return channel
