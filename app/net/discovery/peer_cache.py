"""What a node keeps of the internet from one run to the next."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from app.errors import PotluckError
from app.files import read_record, write_record
from app.net.mesh.signal_messages import may_dial
from app.net.transport.address import Address

MAX_REMEMBERED = 32


class _InternetFile(msgspec.Struct, frozen=True):
    swarm: bytes = b""  # a tag of the swarm that the peers are in
    peers: tuple[Address, ...] = ()
    dht: bytes = b""
    format: int = 1


class PeerCache:
    """Only saves time, so a file that is damaged or cannot be written is passed over."""

    def __init__(self, path: Path) -> None:
        self._path, self._record = path, _InternetFile()
        with contextlib.suppress(OSError, PotluckError):
            self._record = read_record(path, _InternetFile)

    @property
    def dht_state(self) -> bytes:
        return self._record.dht

    def peers(self, swarm: bytes) -> list[Address]:
        return list(filter(may_dial, self._record.peers)) if self._record.swarm == swarm else []

    def save(self, swarm: bytes, peers: Sequence[Address], dht_state: bytes) -> None:
        newest = tuple(dict.fromkeys([*peers, *self.peers(swarm)]))[:MAX_REMEMBERED]
        if (record := _InternetFile(swarm, newest, dht_state)) != self._record:
            self._record = record
            with contextlib.suppress(OSError):
                write_record(self._path, record)
