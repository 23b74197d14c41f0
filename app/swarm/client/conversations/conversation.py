"""One conversation's cache, with what the pool knows about it."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from app.engine.session import BaseSession
from app.swarm.client.conversations.files import Description
from app.swarm.client.conversations.provenance import Provenance


@dataclass(eq=False)
class Conversation:
    root: str
    name: str  # of its file, whether or not it has one
    session: BaseSession
    provenance: Provenance = field(default_factory=Provenance)
    on_disk: Description | None = None  # as it was last written or read
    is_beginning: bool = False  # kept only for others to copy
    is_outdated: bool = False  # a copy of it has gone on
    is_void: bool = False  # never to be used or written again
    prompt_length: int = 0  # of its last reply
    beginnings: list[int] = field(default_factory=list)  # positions in that prompt at which to keep a copy
    bytes: int = 0  # when it was given back
    uses: int = 0

    def note_use(self, prompt_length: int, blocked: frozenset[str]) -> None:
        """Before its session changes."""
        self.uses += 1
        self.prompt_length, self.provenance = prompt_length, replace(self.provenance, blocked=blocked)
