"""Keeps one port of the router mapped to this machine, and removes the mapping at the end."""

import contextlib
import logging
import secrets
import socket
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import msgspec

from app.errors import PotluckError
from app.events import Event, EventBus
from app.files import read_record, write_record
from app.net.mesh.signal_messages import Port
from app.net.nat.gateways import Gateway, GatewayError, find_gateway
from app.net.transport.address import outgoing_host
from app.schema.reachability import MappedBy

LEASE_S = 1200
LOOK_EVERY_S = 15.0  # a router that restarts forgets the mapping, and tells nobody
_FIRST_SEARCH_S, _LAST_SEARCH_S = 5.0, 300.0
_PORTS_TRIED = 4
_QUIT_S = 1.0
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RouterReport:
    kind: MappedBy | None = None  # none if no router answers
    outside_host: str = ""  # as far as the router knows
    outside_port: int = 0  # 0 if it refused
    made_at: float = 0.0


class _MappingFile(msgspec.Struct):
    """Lets the next run remove the mapping after a crash."""

    kind: MappedBy
    outside_port: Port
    port: Port
    label: str
    format: int = 1


def remove_leftover(path: Path) -> bool:
    """For when no node runs. False if the mapping of that file may still exist."""
    with contextlib.suppress(OSError, PotluckError, GatewayError):
        record = read_record(path, _MappingFile)
        if host := outgoing_host(socket.AF_INET):
            find_gateway(record.kind, host, record.label).remove(record.outside_port, record.port)
            path.unlink()
    return not path.exists()


@dataclass(frozen=True)
class RouterReportChanged(Event):
    """The port mapper has a new report."""


class PortMapper:
    """Works on a thread of its own, since a router may take seconds to answer."""

    def __init__(self, path: Path, label: str, events: EventBus) -> None:
        self._path, self._label, self._events = path, label, events
        self.report: RouterReport | None = None  # none until the first search has ended
        self._wanted: tuple[str, int] | None = None
        self._host: str | None = None
        self._gateway: Gateway | None = None
        self._record: _MappingFile | None = None
        with contextlib.suppress(OSError, PotluckError):
            self._record = read_record(path, _MappingFile)
        self._renew_at = 0.0
        self._closed = False
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name="portmap", daemon=True)
        self._thread.start()

    def set_target(self, local_host: str | None, port: int | None) -> None:
        """Without a port, it only removes what there is."""
        wanted = (local_host, port) if local_host and port else None
        if (local_host, wanted) != (self._host, self._wanted):
            self._host, self._wanted, self.report = local_host, wanted, None
            self._wake.set()

    def look_now(self) -> None:
        self._wake.set()

    def close(self) -> None:
        self._wanted, self._closed = None, True
        self._wake.set()
        if self._record:
            self._thread.join(_QUIT_S)

    def _run(self) -> None:
        search_s, served = _FIRST_SEARCH_S, None
        while True:
            self._wake.clear()
            closed, wanted = self._closed, self._wanted
            if wanted != served:
                self._release()
                search_s, served = _FIRST_SEARCH_S, wanted
            if closed:
                return
            if wanted is None:
                self._remove_leftover()
                self._wake.wait(_LAST_SEARCH_S if self._record else None)
                continue
            report = self._maintain(*wanted)
            if report != self.report and wanted == self._wanted:
                self.report = report
                self._events.publish(RouterReportChanged())
            search_s = _FIRST_SEARCH_S if report.outside_port else min(2 * search_s, _LAST_SEARCH_S)
            self._wake.wait(LOOK_EVERY_S if report.outside_port else search_s / 2)

    def _release(self) -> None:
        if self._gateway:
            self._remove(self._gateway)
        self._gateway = None

    def _remove(self, gateway: Gateway) -> None:
        with contextlib.suppress(GatewayError, OSError):
            if record := self._record:
                gateway.remove(record.outside_port, record.port)
                self._record = None
                self._path.unlink(missing_ok=True)

    def _remove_leftover(self) -> None:
        if self._record and self._host:
            with contextlib.suppress(GatewayError):
                self._remove(find_gateway(self._record.kind, self._host, self._record.label))

    def _maintain(self, host: str, port: int) -> RouterReport:
        if self._gateway and self._record:
            with contextlib.suppress(GatewayError, OSError):
                return self._renew(self._gateway, self._record)
        self._gateway, refusal = None, RouterReport()
        self._remove_leftover()
        for kind in get_args(MappedBy):
            with contextlib.suppress(GatewayError, OSError):
                gateway = find_gateway(kind, host, self._label)
                report = RouterReport(kind, gateway.outside_host())
                if self._wanted and (outside_port := self._map(gateway, port)):
                    log.info("%s maps port %d", kind, outside_port)
                    return RouterReport(kind, report.outside_host, outside_port, time.monotonic())
                refusal = refusal if refusal.outside_host else report
        return refusal

    def _renew(self, gateway: Gateway, record: _MappingFile) -> RouterReport:
        outside_host = gateway.outside_host()
        made_at = self.report.made_at if self.report else 0.0
        is_held = gateway.holds(record.outside_port, record.port)
        if not is_held or time.time() > self._renew_at:
            given = gateway.add(record.outside_port, record.port, LEASE_S)
            self._renew_at = time.time() + LEASE_S / 2  # by the wall clock, which runs while the PC sleeps
            self._note(record := msgspec.structs.replace(record, outside_port=given))
        made_at = made_at if is_held or gateway.kind == "nat-pmp" else time.monotonic()
        return RouterReport(gateway.kind, outside_host, record.outside_port, made_at)

    def _map(self, gateway: Gateway, port: int) -> int:
        """The outside port, or 0."""
        for attempt in range(_PORTS_TRIED):
            outside_port = 20000 + secrets.randbelow(40000) if attempt else port
            record = _MappingFile(gateway.kind, outside_port, port, self._label)
            if self.report is None:  # only in the first round, or a refusing router would keep the disk busy
                self._note(record)
            with contextlib.suppress(GatewayError):
                given = gateway.add(outside_port, port, LEASE_S)
                self._gateway, self._renew_at = gateway, time.time() + LEASE_S / 2
                self._note(msgspec.structs.replace(record, outside_port=given))
                return given
        self._record = None
        self._path.unlink(missing_ok=True)
        return 0

    def _note(self, record: _MappingFile) -> None:
        if record != self._record:
            write_record(self._path, record)
            self._record = record
