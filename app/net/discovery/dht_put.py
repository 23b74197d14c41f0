"""Stores a signed item in the DHT (BEP 44), without waiting for silent nodes.

libtorrent's own put waits 15 s for each round of them, and a peer cannot find this PC meanwhile.
"""

import contextlib
import hashlib
import ipaddress
import secrets
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import libtorrent
from nacl.signing import SigningKey

from app.config.keys import is_signed, public_key
from app.net.transport.address import Address

_REPLICAS = 8
_PATIENCE_S = 1.0  # after which the next node is asked instead; a later answer still counts
_LONGEST_S, _MAX_QUERIES = 15.0, 200
_ID_BYTES, _PORT_BYTES = 20, 2
_FARTHEST = 1 << 8 * _ID_BYTES
_MAX_SEQUENCE = (1 << 63) - 1

_Fields = dict[bytes, Any]


def unpack_address(packed: bytes) -> Address:
    return Address(str(ipaddress.ip_address(packed[:-_PORT_BYTES])), int.from_bytes(packed[-_PORT_BYTES:]))


def _signed_part(salt: bytes, sequence: int, value: object) -> bytes:
    fields: Any = {b"salt": salt, b"seq": sequence, b"v": value}
    return libtorrent.bencode(fields)[1:-1]


class Put:
    """One lookup and put, in the DHT of one address family."""

    def __init__(
        self, udp: socket.socket, key: SigningKey, salt: bytes, may_ask: Callable[[Address], bool]
    ) -> None:
        self._udp, self._key, self._salt, self._may_ask = udp, key, salt, may_ask
        self._own_id, self._transaction = secrets.token_bytes(_ID_BYTES), b""
        self._target = hashlib.sha1(bytes(key.verify_key) + salt).digest()
        self._distances: dict[Address, int] = {}
        self._asked_at: dict[Address, float] = {}
        self._tokens: dict[Address, bytes] = {}
        self._sequence = 0

    def run(self, seeds: Sequence[Address], value: bytes) -> bool:
        """True if any node has stored it."""
        self._distances = dict.fromkeys(filter(self._may_ask, seeds), _FARTHEST)
        self._look_up()
        sequence, self._transaction = min(self._sequence + 1, _MAX_SEQUENCE), secrets.token_bytes(2)
        signature = self._key.sign(_signed_part(self._salt, sequence, value)).signature
        item = {b"k": bytes(self._key.verify_key), b"salt": self._salt, b"seq": sequence, b"sig": signature}
        for node in sorted(self._tokens, key=self._distances.__getitem__)[:_REPLICAS]:
            self._send(node, b"put", item | {b"v": value, b"token": self._tokens[node]})
        return bool(self._tokens) and next(self._answers(2 * _PATIENCE_S), None) is not None

    def _look_up(self) -> None:
        """Ends when the nearest nodes that are not silent have all given their tokens."""
        deadline, self._transaction = time.monotonic() + _LONGEST_S, secrets.token_bytes(2)
        while (now := time.monotonic()) < deadline and len(self._asked_at) < _MAX_QUERIES:
            live = (
                node
                for node in self._distances
                if node in self._tokens or now - self._asked_at.get(node, now) < _PATIENCE_S
            )
            nearest = sorted(live, key=self._distances.__getitem__)[:_REPLICAS]
            if all(node in self._tokens for node in nearest):
                return
            for node in nearest:
                if node not in self._asked_at:
                    self._asked_at[node] = now
                    self._send(node, b"get", {b"target": self._target})
            if answer := next(self._answers(_PATIENCE_S / 10), None):
                with contextlib.suppress(KeyError, TypeError, ValueError):  # a malformed one
                    self._learn(*answer)

    def _learn(self, node: Address, answer: _Fields) -> None:
        name, address_bytes = (b"nodes", 4) if self._udp.family == socket.AF_INET else (b"nodes6", 16)
        size, packed = _ID_BYTES + address_bytes + _PORT_BYTES, answer.get(name, b"")
        for entry in (packed[at : at + size] for at in range(0, len(packed) - size + 1, size)):
            if self._may_ask(other := unpack_address(entry[_ID_BYTES:])) and other not in self._tokens:
                self._distances[other] = self._distance(entry[:_ID_BYTES])
        self._distances[node] = self._distance(answer[b"id"])
        if isinstance(token := answer[b"token"], bytes):
            self._tokens[node] = token
        # An unsigned number could use up all that are left.
        sequence, signed = answer[b"seq"], _signed_part(self._salt, answer[b"seq"], answer[b"v"])
        if sequence > self._sequence and is_signed(public_key(self._key), signed, answer[b"sig"]):
            self._sequence = sequence

    def _distance(self, node_id: bytes) -> int:
        return int.from_bytes(node_id) ^ int.from_bytes(self._target)

    def _send(self, node: Address, query: bytes, arguments: _Fields) -> None:
        # "ro" says that this socket answers no queries (BEP 43).
        message: Any = {b"t": self._transaction, b"y": b"q", b"q": query, b"ro": 1}
        with contextlib.suppress(OSError):
            self._udp.sendto(libtorrent.bencode(message | {b"a": arguments | {b"id": self._own_id}}), node)

    def _answers(self, seconds: float) -> Iterator[tuple[Address, _Fields]]:
        deadline = time.monotonic() + seconds
        while (left_s := deadline - time.monotonic()) > 0:
            self._udp.settimeout(left_s)
            try:
                data, sender = self._udp.recvfrom(2048)
                message: Any = libtorrent.bdecode(data)
                transaction, answer = message[b"t"], dict(message[b"r"])
            except (OSError, RuntimeError, KeyError, TypeError, ValueError):
                continue
            if transaction == self._transaction and (node := Address(*sender[:2])) in self._asked_at:
                yield node, answer
