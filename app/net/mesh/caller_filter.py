"""Tells callers on this machine's own networks from those outside, before any handshake."""

import ipaddress
import logging

from app.clock import SYSTEM_CLOCK, Clock
from app.net.transport.address import IpNetwork, own_networks
from app.net.transport.rate_limit import RateLimit

_FRESH_S = 1.0  # listing the adapters is slow on Windows, and outsiders decide how often they call
_LOG_EVERY_S = 600.0  # scanners call a public address all day
log = logging.getLogger(__name__)


class CallerFilter:
    def __init__(self, clock: Clock = SYSTEM_CLOCK) -> None:
        self._clock, self._log_rate = clock, RateLimit(1 / _LOG_EVERY_S, 3, clock)
        self._networks: list[IpNetwork] = []
        self._read_at = float("-inf")

    def accepts(self, host: str) -> bool:
        if (now := self._clock.monotonic()) - self._read_at > _FRESH_S:
            self._networks, self._read_at = own_networks(), now
        ip = ipaddress.ip_address(host)
        if any(ip in network for network in self._networks):
            return True
        if self._log_rate.take():
            log.warning(
                "dropped a caller from %s, which is outside this PC's networks. To let such callers in, use "
                "--discover internet, or name that PC with --peer.",
                host,
            )
        return False
