"""The two protocols in which a home router is asked to forward a port: UPnP and NAT-PMP."""

import contextlib
import ipaddress
import socket
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

from app.net.transport.address import Address, local_networks
from app.schema.reachability import MappedBy

NAT_PMP_PORT = 5351
_SSDP_MS = 1000  # for each of four kinds of device, until one answers
_NAT_PMP_WAITS_S = (0.25, 0.5, 1.0)


class GatewayError(Exception):
    """The router does not answer, or refuses. Users see only the resulting reachability."""


class _LeaseRefusedError(GatewayError):
    """The router knows only mappings that last for ever."""


def _call(function: Callable[..., Any], *arguments: object) -> Any:
    try:
        return function(*arguments)
    except Exception as error:  # miniupnpc raises nothing narrower
        # It gives the name of a UPnP error instead of its number. The standard's error for a lease is the
        # first, and some routers answer with the second.
        is_about_lease = error.args in (("OnlyPermanentLeasesSupported",), ("Invalid Args",))
        raise (_LeaseRefusedError if is_about_lease else GatewayError)(*error.args) from None


class Upnp:
    kind: MappedBy = "upnp"

    def __init__(self, local_host: str, label: str, place: str | None = None) -> None:
        """`place` is the URL of the router's description. Without it, the network is searched."""
        import miniupnpc  # only once there is a network

        self._host, self._label = local_host, label
        self._client = miniupnpc.UPnP(local_host, None, _SSDP_MS)
        if place is None:
            _call(self._client.discover)
        _call(self._client.selectigd, place)

    def outside_host(self) -> str:
        """A router that is itself behind one may give none."""
        try:
            return str(_call(self._client.externalipaddress))
        except GatewayError:
            _call(self._client.statusinfo)
            return ""

    def _entry(self, outside_port: int) -> tuple[str, int, str] | None:
        entry = _call(self._client.getspecificportmapping, outside_port, "TCP")
        return entry[:3] if entry else None

    def holds(self, outside_port: int, port: int) -> bool:
        entry = self._entry(outside_port)
        return entry is not None and entry[:2] == (self._host, port)

    def add(self, outside_port: int, port: int, lease_s: int) -> int:
        # Some routers would hand over a port that another program has.
        if (entry := self._entry(outside_port)) and entry[:2] != (self._host, port):
            if entry[2] != self._label:
                raise GatewayError("the port is taken")
            self.remove(outside_port, port)
        request = (self._client.addportmapping, outside_port, "TCP", self._host, port, self._label, "")
        try:
            _call(*request, lease_s)
        except _LeaseRefusedError:
            _call(*request, 0)
        return outside_port

    def remove(self, outside_port: int, port: int) -> None:
        entry = self._entry(outside_port)
        if entry and (entry[2] == self._label or entry[:2] == (self._host, port)):
            _call(self._client.deleteportmapping, outside_port, "TCP")
        elif entry is None:
            _call(self._client.statusinfo)  # silence looks the same as no entry


class NatPmp:
    """RFC 6886."""

    kind: MappedBy = "nat-pmp"

    def __init__(self, local_host: str, router: Address) -> None:
        self._host, self._router = local_host, router
        self._uptime_s = 0
        self._may_have_forgotten = False
        self.outside_host()

    def _ask(self, request: bytes, size: int) -> tuple[int, bytes]:
        """The result code, and what follows the header."""
        with contextlib.suppress(OSError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
            udp.bind((self._host, 0))
            udp.connect(self._router)
            for wait_s in _NAT_PMP_WAITS_S:
                udp.settimeout(wait_s)
                udp.send(request)
                with contextlib.suppress(TimeoutError):
                    answer = udp.recv(64)
                    if len(answer) >= size and answer[:2] == bytes([0, 128 + request[1]]):
                        result, uptime_s = struct.unpack("!HI", answer[2:8])
                        self._may_have_forgotten |= uptime_s < self._uptime_s
                        self._uptime_s = uptime_s
                        return result, answer[8:size]
        raise GatewayError("no answer")

    def outside_host(self) -> str:
        result, host = self._ask(b"\0\0", 12)
        return "" if result else socket.inet_ntoa(host)

    def holds(self, outside_port: int, port: int) -> bool:
        return not self._may_have_forgotten

    def add(self, outside_port: int, port: int, lease_s: int) -> int:
        """The router chooses another port if that one is taken, and may shorten the lease."""
        result, body = self._ask(struct.pack("!BBxxHHI", 0, 2, port, outside_port, lease_s), 16)
        _, given, granted_s = struct.unpack("!HHI", body)
        if result or (lease_s and not given):
            raise GatewayError(f"result {result}")
        self._may_have_forgotten = granted_s < lease_s  # a short lease is renewed at every look
        return int(given)

    def remove(self, outside_port: int, port: int) -> None:
        self.add(0, port, 0)


Gateway = Upnp | NatPmp


def _routers(local_host: str) -> list[str]:
    """Linux has the default route in a file. Elsewhere, try the subnet's first and last address."""
    with contextlib.suppress(OSError):
        routes = [line.split() for line in Path("/proc/net/route").read_text("ascii", "replace").splitlines()]
        gateways = [int(route[2], 16) for route in routes[1:] if route[1] == "00000000"]
        return [socket.inet_ntoa(struct.pack("=I", gateway)) for gateway in gateways if gateway]
    networks = [n.network for n in local_networks() if n.ip == ipaddress.ip_address(local_host)]
    return [str(n[end]) for n in networks if n.num_addresses >= 4 for end in (1, -2)]


def find_gateway(kind: MappedBy, local_host: str, label: str) -> Gateway:
    if kind == "upnp":
        return Upnp(local_host, label)
    for router in _routers(local_host):
        with contextlib.suppress(GatewayError):
            return NatPmp(local_host, Address(router, NAT_PMP_PORT))
    raise GatewayError("no answer")
