"""Asks the local network who is there, from behind a firewall that lets only direct answers in."""

import contextlib
import ipaddress
import socket
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import zeroconf

from app.net.transport.address import Address

_GROUP = ("224.0.0.251", 5353)
_POINTER, _INTERNET_CLASS = 12, 1
_ANSWER_S = 0.3


@dataclass(frozen=True)
class Advert:
    name: str
    address: Address
    properties: dict[bytes, bytes | None]


def _adverts_in(packet: bytes, host: str, service: str) -> Iterator[Advert]:
    records = [r for r in zeroconf.DNSIncoming(packet).answers() if r.name.endswith(f".{service}")]
    texts = {record.name: record.text for record in records if isinstance(record, zeroconf.DNSText)}
    for record in records:
        if isinstance(record, zeroconf.DNSService) and record.name in texts:
            with contextlib.suppress(zeroconf.Error):
                info = zeroconf.ServiceInfo(service, record.name, properties=texts[record.name])
                yield Advert(record.name, Address(host, record.port), info.properties)


def query_unicast(service: str, networks: Sequence[ipaddress.IPv4Interface]) -> list[Advert]:
    """A question from a port other than 5353 is answered to that port alone (RFC 6762, 6.7)."""
    question = zeroconf.DNSOutgoing(0, multicast=False)
    question.add_question(zeroconf.DNSQuestion(service, _POINTER, _INTERNET_CLASS))
    found: list[Advert] = []
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        for network in networks:
            with contextlib.suppress(OSError):
                udp.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, network.ip.packed)
                udp.sendto(question.packets()[0], _GROUP)
        deadline = time.monotonic() + _ANSWER_S
        while (left_s := deadline - time.monotonic()) > 0:
            with contextlib.suppress(OSError):
                udp.settimeout(left_s)
                packet, (host, _) = udp.recvfrom(9000)
                if any(ipaddress.IPv4Address(host) in network.network for network in networks):
                    found += _adverts_in(packet, host, service)
    return found
