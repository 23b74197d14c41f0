"""HOST:PORT, this machine's own addresses, and how far away another address is."""

import functools
import ipaddress
import socket
from typing import NamedTuple

import ifaddr

from app.config.addresses import DEFAULT_PORT, parse_address

IpNetwork = ipaddress.IPv4Network | ipaddress.IPv6Network

_GLOBAL_UNICAST = ipaddress.IPv6Network("2000::/3")
_LOOPBACK = tuple(map(ipaddress.ip_network, ("127.0.0.0/8", "::1/128")))
# Link-local and private. The internet does not route these, but VPNs and other subnets of the house use them.
_PRIVATE = tuple(
    map(
        ipaddress.ip_network,
        ("169.254.0.0/16", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fe80::/10", "fc00::/7"),
    )
)
# Carriers number their customers from this range, and Tailscale its members.
SHARED_RANGE = ipaddress.IPv4Network("100.64.0.0/10")
_IPV6_LAN_PREFIX = 64


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @classmethod
    def parse(cls, text: str, default_port: int = DEFAULT_PORT) -> "Address":
        return cls(*parse_address(text, default_port))


def remote_host(connection: socket.socket) -> str:
    """The other end's IP address, in a form that can be dialled."""
    host, _, *ipv6 = connection.getpeername()
    if ipv6 and (mapped := ipaddress.IPv6Address(host).ipv4_mapped):
        return str(mapped)
    # A link-local address means nothing without its adapter.
    return f"{host.partition('%')[0]}%{ipv6[1]}" if ipv6 and ipv6[1] else str(host)


def is_self_assigned(host: str) -> bool:
    """Whether it is an address that an adapter gives itself when no router answers."""
    return host.startswith("169.254.")


def _adapter_addresses() -> list[ifaddr.IP]:
    """Without the self-assigned ones that Windows lists for adapters that are not connected."""
    found = [ip for adapter in ifaddr.get_adapters() for ip in adapter.ips]
    if not (doubtful := [ip for ip in found if is_self_assigned(str(ip.ip))]):
        return found
    import psutil  # slow to import

    down = {name for name, state in psutil.net_if_stats().items() if not state.isup}
    return [ip for ip in found if not (ip in doubtful and ip.nice_name in down)]


def _interfaces() -> list[ipaddress.IPv4Interface | ipaddress.IPv6Interface]:
    """Read anew each time, since adapters come and go."""
    return [
        ipaddress.IPv4Interface((ip.ip, min(ip.network_prefix, 32)))  # Windows gives 255 for "unknown"
        if isinstance(ip.ip, str)
        # An address from DHCPv6, or a temporary one on Windows, is listed as a network of its own.
        else ipaddress.IPv6Interface((ip.ip[0], min(ip.network_prefix, _IPV6_LAN_PREFIX)))
        for ip in _adapter_addresses()
    ]


def local_networks() -> list[ipaddress.IPv4Interface]:
    """This machine's IPv4 addresses, self-assigned ones last. Loopback counts only if there is no other."""
    found = [interface for interface in _interfaces() if isinstance(interface, ipaddress.IPv4Interface)]
    found.sort(key=lambda interface: (interface.is_link_local, interface))
    return [network for network in found if not network.is_loopback] or found


def attached_networks() -> list[IpNetwork]:
    """The networks of this machine's adapters."""
    return [*_LOOPBACK, *(interface.network for interface in _interfaces() if not interface.ip.is_loopback)]


def own_networks() -> list[IpNetwork]:
    """Where a caller may come from without having crossed the internet."""
    attached = attached_networks()
    # Tailscale gives its adapter a network of one address, so that does not tell where its members are.
    is_in_shared_range = any(network.network_address in SHARED_RANGE for network in attached)
    return [*attached, *_PRIVATE, *([SHARED_RANGE] if is_in_shared_range else [])]


def share_a_network(first: str, second: str) -> bool:
    """Whether both IP addresses lie in one of the networks that this machine is attached to."""
    hosts = ipaddress.ip_address(first), ipaddress.ip_address(second)
    return any(all(host in network for host in hosts) for network in attached_networks())


@functools.lru_cache(1024)  # every contact that a neighbour passes on has several addresses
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
    return is_public(host) and not any(ipaddress.ip_address(host) in net for net in attached_networks())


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
