"""A machine on the internet that this one has heard of, and how the attempts to link to it have gone."""

import random
from collections.abc import Collection
from dataclasses import dataclass, field

from app.messages.common import NO_MESSAGE
from app.messages.message import Message
from app.net.mesh.signal_messages import Contact
from app.net.transport.address import Address


@dataclass(eq=False)
class Candidate:
    listing: Address
    heard_at: float
    contact: Contact | None = None
    listed_contact: Contact | None = None  # the last that the DHT gave, which may be the older one
    key: str = ""  # of whoever answered there
    tags: set[bytes] = field(default_factory=set)
    failures: int = 0
    failed_at: float = float("-inf")
    rests_until: float = 0.0  # it is not tried before then
    tried_at: float | None = None  # while it is being tried, or is linked
    linked_at: float | None = None
    answered_at: float = float("-inf")  # when a link to it last worked
    reread_at: float = float("-inf")
    problem: Message = NO_MESSAGE
    jitter: float = field(default_factory=random.random)

    def is_due(self, now: float, longest_wait_s: float) -> bool:
        wait_s = min(0.5 * 2 ** min(self.failures, 20), longest_wait_s) * (0.5 + self.jitter / 2)
        is_rested = now >= self.rests_until and (not self.failures or now - self.failed_at >= wait_s)
        return is_rested and self.tried_at is None

    def is_among(self, keys: Collection[str]) -> bool:
        return self.key in keys or bool(self.contact and self.contact.key in keys)
