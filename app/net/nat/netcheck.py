"""Keeps checking this machine's addresses, its router, and how STUN servers see it."""

import contextlib
import dataclasses
import socket
import threading
import time
from collections.abc import Callable, Sequence

from app.messages.net import LinkCode
from app.net.nat import stun
from app.net.nat.classify import NatFacts
from app.net.nat.holepunch import PunchPort
from app.net.nat.portmap import PortMapper
from app.net.transport.address import Address, is_public, outgoing_host, resolve
from app.net.transport.errors import LinkError

_LOOK_EVERY_S = 1.0  # between two reads of this machine's own addresses
_SOONEST_S, _ALONE_S, _LINKED_S = 3.0, 30.0, 600.0  # between two rounds of STUN
_OUTAGE_S = 600.0  # for this long after STUN has stopped answering, it is asked as soon as may be
_FIRST_STAY_S = 30.0
_FIRST_PUNCH_PORT, _PUNCH_PORTS = 10000, 22000  # below the ports that systems hand out


def lasting_port(key: str) -> int:
    """The same in every run, so that an old entry in the DHT stays right."""
    return _FIRST_PUNCH_PORT + int(key[:8], 16) % _PUNCH_PORTS


class Netcheck:
    def __init__(
        self,
        listening: Address,
        has_ipv6: bool,
        key: str,
        servers: Sequence[Address],
        mapper: PortMapper,
        changed: Callable[[], None],
    ) -> None:
        self._listening, self._has_ipv6, self._mapper = listening, has_ipv6, mapper
        self._named, self._changed = servers, changed
        self._servers: list[Address] = []
        self._tcp_servers: list[Address] = []
        self._punch_port_number = lasting_port(key)
        self._is_spoiled, self._may_move_at, self._stay_s = False, 0.0, _FIRST_STAY_S
        self.punch_port: PunchPort | None = None
        self.punch_address: Address | None = None
        self.is_alone = True  # without far peers, no broken link would reveal a new address
        self.rounds = 0
        self._is_due = self._closed = False
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._facts = self._own_addresses()
        threading.Thread(target=self._run, name="netcheck", daemon=True).start()

    @property
    def facts(self) -> NatFacts:
        return dataclasses.replace(self._facts, router=self._mapper.report)

    def look_again(self) -> None:
        self._is_due = True
        self._wake.set()
        self._mapper.look_now()

    def move_punch_port(self) -> None:
        """Moves ever more rarely, since some routers refuse every port."""
        if time.monotonic() > self._may_move_at:
            self._may_move_at = time.monotonic() + self._stay_s
            self._stay_s = min(2 * self._stay_s, _LINKED_S)
            self._is_spoiled = self._is_due = True
            self._wake.set()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._mapper.set_target(self._facts.ipv4, None)
        self._wake.set()

    def new_punch_port(self) -> tuple[PunchPort, Address]:
        """Returns the port and its outside address. The caller closes the port."""
        facts = self._facts
        if not (facts.ipv4 and facts.reflection):
            raise LinkError(LinkCode.OWN_ADDRESS_UNKNOWN())
        try:
            punch_port = PunchPort(Address(facts.ipv4, 0))
        except OSError:
            raise LinkError(LinkCode.OWN_ADDRESS_UNKNOWN()) from None
        guess = Address(facts.reflection.host, punch_port.inside.port)
        return punch_port, next(filter(None, map(punch_port.locate, self._tcp_servers)), guess)

    def _own_addresses(self) -> NatFacts:
        host, port = self._listening
        if host in ("0.0.0.0", "::"):
            ipv4, ipv6 = outgoing_host(socket.AF_INET), outgoing_host(socket.AF_INET6)
        else:
            found = [address.host for address in resolve(self._listening)]
            ipv4, ipv6 = (found[0], None) if found else (None, host)
        ipv6 = ipv6 if ipv6 and self._has_ipv6 and is_public(ipv6) else None
        with self._lock:
            facts = NatFacts(port, ipv4, ipv6)
            if not self._closed:
                self._mapper.set_target(ipv4, port if facts.has_router else None)
        return facts

    def _run(self) -> None:
        asked_at, reflected_at, router = float("-inf"), float("-inf"), None
        while not self._closed:
            here = self._own_addresses()
            if (here.ipv4, here.ipv6) != (self._facts.ipv4, self._facts.ipv6):
                self._facts, asked_at = here, float("-inf")
                self._changed()
            # The router's own address changes when the provider hands out a new one.
            before, router = router, self._mapper.report and self._mapper.report.outside_host
            self._is_due |= bool(before and before != router)
            gap_s = _ALONE_S if self.is_alone or not self._facts.reflection else _LINKED_S
            if abs(time.time() - asked_at) > (_SOONEST_S if self._is_due else gap_s):
                self._is_due, was_cut_off = False, self._facts.stun_finished and not self._facts.reflection
                self._ask_servers(here)
                if self._facts.reflection:
                    reflected_at = time.monotonic()
                    if was_cut_off:
                        self.look_again()  # a router that is still starting may forget its first mappings
                elif time.monotonic() - reflected_at < gap_s + _OUTAGE_S:
                    self._is_due = True
                asked_at = time.time()  # the wall clock, which runs while the PC sleeps
                self.rounds += 1
                self._changed()
            self._wake.wait(_LOOK_EVERY_S)
            self._wake.clear()
        if self.punch_port:
            self.punch_port.close()

    def _ask_servers(self, here: NatFacts) -> None:
        reflection = None
        if here.ipv4:
            self._servers = [address for server in self._named for address in resolve(server)[:1]]
            with contextlib.suppress(OSError):
                if self._servers and not self._closed:
                    reflection = stun.reflect(here.ipv4, self._servers)
        self._open_punch_port(here.ipv4)
        if reflection:  # or else the last one stays, so that punching goes on through an outage
            self.punch_address = self._locate_punch_port(reflection)
        self._facts = dataclasses.replace(here, stun_finished=True, reflection=reflection)

    def _open_punch_port(self, host: str | None) -> None:
        if self.punch_port and (self.punch_port.inside.host != host or self._is_spoiled):
            self.punch_port.close()
            self.punch_port = self.punch_address = None
            self._punch_port_number, self._is_spoiled = 0, False
        for port in (self._punch_port_number, 0):
            if host and not self.punch_port:
                with contextlib.suppress(OSError):
                    self.punch_port = PunchPort(Address(host, port), reused=True)

    def _locate_punch_port(self, reflection: stun.Reflection) -> Address | None:
        """Few STUN servers speak TCP, so they are asked only behind a router that changes ports."""
        if not self.punch_port or reflection.nat == "symmetric":
            return None
        answers = {} if reflection.keeps_ports else {s: self.punch_port.locate(s) for s in self._servers}
        self._tcp_servers = [server for server, answer in answers.items() if answer]
        return next(filter(None, answers.values()), Address(reflection.host, self.punch_port.inside.port))
