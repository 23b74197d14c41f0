"""Tells one network from another, so that consent given at home does not hold in a cafe."""

import contextlib
import ipaddress
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

_IP = r"\d{1,3}(?:\.\d{1,3}){3}"
_MAC = r"\b[0-9a-f]{1,2}(?:[:-][0-9a-f]{1,2}){5}\b"
_ASK_AGAIN_S = 30.0  # outside Linux, where reading the router means running a program
_SLEPT_S = 10.0


def _output(*command: str) -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        flags = getattr(subprocess, "CREATE_NO_WINDOW", 0)
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=5, creationflags=flags
        )
        return done.stdout.decode("ascii", "replace")
    return ""


def _read(path: str) -> str:
    with contextlib.suppress(OSError):
        return Path(path).read_text("ascii", "replace")
    return ""


def router_in(routes: str) -> str:
    """The default gateway in a routing table as Linux, Windows or macOS prints it."""
    if found := re.findall(r"(?m)^\S+\t0{8}\t(?!0{8})(\w{8})\t\w+\t\d+\t\d+\t(\d+)", routes):
        gateway, _ = min(found, key=lambda route: int(route[1]))
        return str(ipaddress.IPv4Address(int.from_bytes(bytes.fromhex(gateway), sys.byteorder)))
    if found := re.findall(rf"(?m)^\s*0\.0\.0\.0\s+0\.0\.0\.0\s+({_IP})\s+{_IP}\s+(\d+)", routes):
        return str(min(found, key=lambda route: int(route[1]))[0])
    match = re.search(rf"(?m)^default\s+({_IP})\s", routes)
    return match[1] if match else ""


def hardware_address_in(neighbours: str, host: str) -> str:
    match = re.search(rf"(?i)(?<![\d.]){re.escape(host)}[\s)].*?({_MAC})", neighbours)
    digits = [int(part, 16) for part in re.split("[:-]", match[1])] if match else []
    return bytes(digits).hex(":") if any(digits) else ""


def _router() -> tuple[str, str]:
    """The router's IP and hardware addresses, from the system's tables. Nothing is sent."""
    if sys.platform == "linux":
        routes, neighbours = _read("/proc/net/route"), _read("/proc/net/arp")
    elif sys.platform == "win32":
        routes, neighbours = _output("route", "print", "-4"), _output("arp", "-a")
    else:
        routes, neighbours = _output("/usr/sbin/netstat", "-rnf", "inet"), _output("/usr/sbin/arp", "-an")
    host = router_in(routes)
    return host, hardware_address_in(neighbours, host) if host else ""


def _subnets() -> list[ipaddress.IPv4Network]:
    states = psutil.net_if_stats()
    subnets = {
        ipaddress.IPv4Network((address.address, address.netmask or 32), strict=False)
        for name, addresses in psutil.net_if_addrs().items()
        for address in addresses
        if address.family == socket.AF_INET and name in states and states[name].isup
    }
    return sorted(subnet for subnet in subnets if not subnet.is_loopback)


class NetworkId:
    def __init__(self) -> None:
        self._subnets: list[ipaddress.IPv4Network] = []
        self._router = ("", "")
        self._asked_at = self._called_at = 0.0

    def name(self) -> str:
        """The router's subnet and hardware address, or else every subnet. Empty when offline."""
        subnets, now = _subnets(), time.time()
        moved = subnets != self._subnets or abs(now - self._called_at) > _SLEPT_S
        if moved or sys.platform == "linux" or abs(now - self._asked_at) > _ASK_AGAIN_S:
            router = _router()
            # The ARP table forgets a quiet router, which does not mean that the network has changed.
            if moved or router[1] or router[0] != self._router[0]:
                self._router = router
            self._subnets, self._asked_at = subnets, now
        self._called_at = now
        host, hardware = self._router
        # A VPN's router has no hardware address, and is the same everywhere.
        behind = [subnet for subnet in subnets if hardware and ipaddress.IPv4Address(host) in subnet]
        return " ".join([*map(str, behind or subnets), hardware]).strip()
