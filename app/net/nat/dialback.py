"""Finds out whether this machine can really be dialled, by having neighbours try."""

import random
import secrets
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from app.clock import SYSTEM_CLOCK, Clock
from app.net.mesh.link import NOTE, Link
from app.net.mesh.signal_messages import TICKET_BYTES, Tested, TestMe, encode
from app.net.nat.classify import NatFacts
from app.net.transport.address import Address

_ANSWER_S = 10.0
_FAILURES = 2  # since one neighbour's own connection may be at fault
_AGAIN_S = 600.0


@dataclass
class _Test:
    ticket: bytes
    address: Address
    link: Link
    deadline: float
    has_arrived: bool = False


class DialBack:
    def __init__(self, clock: Clock = SYSTEM_CLOCK) -> None:
        self._clock = clock
        self.verdicts: dict[Address, bool] = {}
        self._tested_at: dict[Address, float] = {}
        self._failures: Counter[Address] = Counter()
        self._test: _Test | None = None
        self._setting: object = None
        self._last_asked = ""
        self._lock = threading.Lock()

    @property
    def is_busy(self) -> bool:
        return self._test is not None

    def test_again(self) -> None:
        self._tested_at = {}

    def advance(self, facts: NatFacts, links: Sequence[Link]) -> None:
        with self._lock:
            if (setting := (facts.candidates(), facts.router)) != self._setting:
                self._setting, self.verdicts, self._tested_at, self._test = setting, {}, {}, None
                self._failures.clear()
            if self._test and self._clock.monotonic() < self._test.deadline and self._test.link in links:
                return
            self._test = None
            for address in facts.candidates():
                if self._clock.monotonic() - self._tested_at.get(address, float("-inf")) > _AGAIN_S:
                    self._ask(address, links)

    def _ask(self, address: Address, links: Sequence[Link]) -> None:
        """A neighbour dials only the host that it sees, so the link must be of the same family."""
        able = [
            link
            for link in links
            if link.channel.way != "relayed" and (":" in link.channel.host) == (":" in address.host)
        ]
        if able and not self._test:
            link = random.choice([link for link in able if link.channel.peer.key != self._last_asked] or able)
            self._last_asked = link.channel.peer.key
            self._test = _Test(
                secrets.token_bytes(TICKET_BYTES), address, link, self._clock.monotonic() + _ANSWER_S
            )
            link.tell(NOTE, encode(TestMe(self._test.ticket, address.port)))

    def note_arrival(self, ticket: bytes) -> None:
        if (test := self._test) and test.ticket == ticket:
            test.has_arrived = True

    def hear(self, note: Tested) -> None:
        with self._lock:
            if (test := self._test) and test.ticket == note.ticket:
                address, self._test = test.address, None
                worked = test.has_arrived and note.address == address
                self._failures[address] = 0 if worked else self._failures[address] + 1
                if worked or self._failures[address] >= _FAILURES:
                    self.verdicts = self.verdicts | {address: worked}
                    self._tested_at[address] = self._clock.monotonic()
