"""HOST:PORT, and this machine's own addresses."""

import ipaddress
import socket
from typing import NamedTuple

import ifaddr

from app.config.addresses import DEFAULT_PORT, parse_address

_LOOPBACK = ipaddress.IPv4Network("127.0.0.0/8")
_GLOBAL_UNICAST = ipaddress.IPv6Network("2000::/3")


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @classmethod
    def parse(cls, text: str, default_port: int = DEFAULT_PORT) -> "Address":
        return cls(*parse_address(text, default_port))


def local_networks() -> list[ipaddress.IPv4Interface]:
    """This machine's IPv4 addresses. Loopback counts only if there is no other."""
    found = sorted(
        ipaddress.IPv4Interface((ip.ip, ip.network_prefix))
        for adapter in ifaddr.get_adapters()
        for ip in adapter.ips
        if isinstance(ip.ip, str)
    )
    return [network for network in found if not network.is_loopback] or found


def is_public(host: str) -> bool:
    """Whether an address from a stranger may be dialled. Names never may, since they can lead anywhere."""
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return False
    # These forms can wrap a private IPv4 address.
    if ip.version == 6 and (ip not in _GLOBAL_UNICAST or ip.sixtofour or ip.teredo or ip.scope_id):
        return False
    return ip.is_global and not ip.is_multicast


def is_far(host: str) -> bool:
    """Whether the way there leads across the internet."""
    return is_public(host) and not any(ipaddress.ip_address(host) in n.network for n in local_networks())


def share_a_network(first: str, second: str) -> bool:
    """Whether both IP addresses lie in one of the networks that this machine is attached to."""
    hosts = ipaddress.ip_address(first), ipaddress.ip_address(second)
    networks = [_LOOPBACK, *(interface.network for interface in local_networks())]
    return any(all(host in network for host in hosts) for network in networks)


def outgoing_host(family: socket.AddressFamily) -> str | None:
    """This machine's address on its default route. Connecting a UDP socket sends nothing."""
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(("192.0.2.1" if family == socket.AF_INET else "2001:db8::1", 9))
            return str(probe.getsockname()[0])
    except OSError:
        return None


def resolve(server: Address, family: socket.AddressFamily = socket.AF_INET) -> list[Address]:
    try:
        found = socket.getaddrinfo(server.host, server.port, family, socket.SOCK_DGRAM)
    except (OSError, UnicodeError):
        return []
    return list(dict.fromkeys(Address(str(place[0]), server.port) for *_, place in found))
