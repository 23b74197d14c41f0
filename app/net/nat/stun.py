"""Asks STUN servers how this machine looks from the internet."""

import contextlib
import socket
import struct
import time
from collections.abc import Sequence
from dataclasses import dataclass

from app.net.transport.address import Address, is_public
from app.schema.reachability import Nat

_WAITS_S = (0.3, 0.7, 1.5)  # after each of three sends
_HEADER_BYTES, _MAX_BYTES = 20, 2048


@dataclass(frozen=True)
class Reflection:
    host: str
    nat: Nat
    keeps_ports: bool  # a connection leaves the router from the port that it left this PC from


def _request() -> bytes:
    from aioice import stun  # slow to import, so it is left to the thread that asks

    return bytes(stun.Message(stun.Method.BINDING, stun.Class.REQUEST))


def read_answer(data: bytes, request: bytes) -> Address | None:
    from aioice import stun

    try:
        message = stun.parse_message(data)
    except (ValueError, IndexError, struct.error):
        return None
    seen = message.attributes.get("XOR-MAPPED-ADDRESS") or message.attributes.get("MAPPED-ADDRESS")
    if message.transaction_id == request[8:_HEADER_BYTES] and seen and seen[1] and is_public(seen[0]):
        return Address(*seen)
    return None


def reflect(local_host: str, servers: Sequence[Address]) -> Reflection | None:
    """Asks all from one socket. A router that shows each server another port is symmetric."""
    unanswered = {server: _request() for server in servers}
    seen: list[Address] = []
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.bind((local_host, 0))
        own = Address(*udp.getsockname())
        for wait_s in _WAITS_S:
            deadline = time.monotonic() + wait_s
            for server, request in unanswered.items():
                with contextlib.suppress(OSError):
                    udp.sendto(request, server)
            while unanswered and len(seen) < 2 and (left_s := deadline - time.monotonic()) > 0:
                udp.settimeout(left_s)
                with contextlib.suppress(OSError):
                    data, sender = udp.recvfrom(_MAX_BYTES)
                    asked = unanswered.get(sender)
                    if asked and (answer := read_answer(data, asked)):
                        seen.append(answer)
                        del unanswered[sender]
            if not unanswered or len(seen) >= 2:
                break
    return classify(own, seen) if seen else None


def classify(own: Address, seen: Sequence[Address]) -> Reflection:
    keeps_ports = all(address.port == own.port for address in seen)
    nat: Nat = "cone" if keeps_ports or len(seen) > 1 else "unknown"
    if len(set(seen)) > 1:
        nat = "symmetric"
    elif seen[0] == own:
        nat = "none"
    return Reflection(seen[0].host, nat, keeps_ports)


def reflect_tcp(connection: socket.socket) -> Address | None:
    request = _request()
    connection.sendall(request)
    with connection.makefile("rb") as stream:
        header = stream.read(_HEADER_BYTES)
        length = min(int.from_bytes(header[2:4], "big"), _MAX_BYTES)
        return read_answer(header + stream.read(length), request)
