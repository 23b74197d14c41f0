"""Opens a connection across the internet, by the best way that works."""

import contextlib
import functools
import logging
import secrets
from collections.abc import Callable, Sequence
from typing import Any

from app.clock import SYSTEM_CLOCK, Clock
from app.messages.net import LinkCode
from app.net.mesh.peer import Peer
from app.net.mesh.signal_messages import TICKET_BYTES, CallMe, Contact, MeetAt, Punch
from app.net.nat.signaling import CONNECT_S, PUNCH_S, Signaling
from app.net.transport.address import Address
from app.net.transport.channel import Channel
from app.net.transport.errors import LinkError, RefusedError
from app.net.transport.handshake import Purpose
from app.schema.reachability import Way

_DEMOTED_S = 300.0  # a way that failed is tried last for this long
_MAX_FAILED_WAYS = 1024
log = logging.getLogger(__name__)


def can_punch(ours: Contact, theirs: Contact) -> bool:
    return bool(ours.punch_address and theirs.punch_address)


class Dialer:
    """The method of each way returns None if that way does not apply."""

    def __init__(self, signaling: Signaling, clock: Clock = SYSTEM_CLOCK) -> None:
        self._signaling, self._mesh, self._clock = signaling, signaling.mesh, clock
        self._failed_at: dict[tuple[object, ...], float] = {}

    def open_channel(self, peer: Peer[Any]) -> Channel:
        proven = [link.channel.dialled for link in peer.links if link.channel.dialled]
        channel = self.connect(contact := peer.contact or Contact(peer.key), Purpose.REQUESTS, proven)
        peer.channel_way = contact.way_to(channel.dialled) if channel.dialled else channel.way
        return channel

    def connect(self, contact: Contact, use: Purpose, proven: Sequence[Address] = ()) -> Channel:
        ways: dict[Address | Way, Callable[[], Channel | None]] = {
            address: functools.partial(self._signaling.dial, address, use)
            for address in (*proven, *contact.addresses)
        }
        ways |= {
            "reversed": lambda: self._be_called(contact, use),
            "punched": lambda: self._punch(contact, use),
            "relayed": lambda: self._meet(contact, use),
        }
        setting = (
            contact.key,
            contact.addresses,
            contact.punch_address,
            self._signaling.contact.addresses,
            self._signaling.contact.punch_address,
        )
        recently = self._clock.monotonic() - _DEMOTED_S
        problem = LinkCode.NO_ROUTE()
        for way in sorted(ways, key=lambda way: self._failed_at.get((way, *setting), recently) > recently):
            try:
                if channel := ways[way]():
                    self._failed_at.pop((way, *setting), None)
                    return channel.expect_key(contact.key)
            except RefusedError:
                raise
            except LinkError as error:
                log.debug("%s, %s: %s", contact.key[:8], way, error)
                problem = error.message
                if len(self._failed_at) > _MAX_FAILED_WAYS:
                    self._failed_at = {}
                self._failed_at[way, *setting] = self._clock.monotonic()
        # Never a ProtocolError, which gets the peer banned: whoever answered has not proved to be the peer.
        raise LinkError(problem)

    def _be_called(self, contact: Contact, use: Purpose) -> Channel | None:
        addresses, paths = self._signaling.contact.addresses, self._signaling.paths_to(contact)
        if not (addresses and paths):
            return None
        with self._signaling.awaiting(Channel) as (ticket, wait):
            self._signaling.signal(paths, contact.key, CallMe(ticket, use, addresses))
            return wait(CONNECT_S * (1 + len(addresses)))

    def _punch(self, contact: Contact, use: Purpose) -> Channel | None:
        paths = self._signaling.paths_to(contact)
        if not (paths and can_punch(self._signaling.contact, contact)):
            return None
        punch_port, outside = self._signaling.netcheck.new_punch_port()
        with contextlib.closing(punch_port), self._signaling.awaiting(Address) as (ticket, wait):
            self._signaling.signal(paths, contact.key, Punch(ticket, outside, False))
            connection = punch_port.punch(wait(PUNCH_S), PUNCH_S, lambda: not self._signaling.closed)
        return Channel(connection, self._mesh.identity, use, "punched")

    def _meet(self, contact: Contact, use: Purpose) -> Channel | None:
        """The relay that was heard from last is the likeliest to be alive."""
        relays = [peer for peer in self._signaling.introducers(contact) if peer.relays]
        for relay in relays[:2]:
            ticket = secrets.token_bytes(TICKET_BYTES)
            self._signaling.signal([relay.freshest_link], contact.key, MeetAt(ticket, relay.key))
            with contextlib.suppress(LinkError):
                return self._signaling.through(relay, ticket, use)
        if relays:
            raise LinkError(LinkCode.RELAY_FAILED())
        return None
