"""HOST:PORT, and this machine's own addresses."""

import ipaddress
import re
from typing import NamedTuple

import ifaddr

from app.errors import PotluckError

DEFAULT_PORT = 41527


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @classmethod
    def parse(cls, text: str) -> "Address":
        match = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]{0,253}))(?::(\d{1,5}))?", text.strip())
        if not match or not text.strip() or int(match[3] or 0) > 65535:
            raise PotluckError(f"{text!r} is not an address. Write it like 192.168.1.20:{DEFAULT_PORT}.")
        return cls(match[1] or match[2] or "0.0.0.0", int(match[3] or DEFAULT_PORT))


def local_networks() -> list[ipaddress.IPv4Interface]:
    """This machine's IPv4 addresses. Loopback counts only if there is no other."""
    found = sorted(
        ipaddress.IPv4Interface((ip.ip, ip.network_prefix))
        for adapter in ifaddr.get_adapters()
        for ip in adapter.ips
        if isinstance(ip.ip, str)
    )
    return [network for network in found if not network.is_loopback] or found
