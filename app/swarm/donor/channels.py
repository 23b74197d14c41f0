"""Which request channels a donor serves at once."""

import contextlib
import threading
from collections.abc import Collection, Iterator
from typing import NamedTuple

from app.net.transport.channel import Channel
from app.swarm.peers.precedence import Precedence

_ROOM_S = 0.2  # for a channel that has just been closed, or has just been opened, to show what it is


class Limits(NamedTuple):
    total: int
    per_host: int
    per_key: int  # each channel has one request in progress, so this also bounds a key's part of the queue


ORDINARY = Limits(48, 32, 4)
BACKGROUND = Limits(16, 16, 8)  # counted apart, so that background stages never keep a reply out


class ServedChannels:
    """For any thread. A channel counts as ordinary until its first request says otherwise."""

    def __init__(self, precedence: Precedence) -> None:
        self._precedence = precedence
        self._all: dict[Channel, Limits | None] = {}  # with the limits that each is admitted under
        self._changed = threading.Condition()

    def __len__(self) -> int:
        return len(self._all)

    @contextlib.contextmanager
    def serving(self, channel: Channel) -> Iterator[bool]:
        """Gives whether it is admitted already."""
        with self._changed:
            admitted = self._has_room(channel, ORDINARY)
            self._all[channel] = ORDINARY if admitted else None
        try:
            yield admitted
        finally:
            with self._changed:
                del self._all[channel]
                self._changed.notify_all()

    def admit(self, channel: Channel, limits: Limits) -> bool:
        with self._changed:
            if self._all[channel] != limits:
                self._all[channel] = None
                self._changed.notify_all()
                has_room = self._changed.wait_for(lambda: self._has_room(channel, limits), _ROOM_S)
                if has_room or self._make_room(channel, limits):
                    self._all[channel] = limits
            return self._all[channel] == limits

    def _make_room(self, channel: Channel, limits: Limits) -> bool:
        holders = {other: other.peer.key for other, under in self._all.items() if under == limits}
        giving_way = self._precedence.giving_way(
            channel.peer.key, holders, lambda gone: self._has_room(channel, limits, gone)
        )
        for other in giving_way or ():
            self._all[other] = None
            other.hang_up()
        return giving_way is not None

    def _has_room(self, channel: Channel, limits: Limits, gone: Collection[Channel] = ()) -> bool:
        others = [other for other, under in self._all.items() if under == limits and other not in gone]
        return (
            len(others) < limits.total
            and sum(other.host == channel.host for other in others) < limits.per_host
            and sum(other.peer.key == channel.peer.key for other in others) < limits.per_key
        )

    def hang_up(self) -> None:
        with self._changed:
            for channel in self._all:
                channel.hang_up()
