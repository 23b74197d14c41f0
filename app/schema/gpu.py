"""What a node tells of its graphics card."""

from typing import Literal

import msgspec

from app.messages.common import NO_MESSAGE
from app.messages.message import Message

GpuMode = Literal["auto", "off", "force"]
# "unused" is a card that is absent, unsuitable or slow; "failed", one that was wrong, crashed or was lost.
GpuState = Literal["untested", "testing", "ready", "yielding", "unused", "failed"]


class GpuStatus(msgspec.Struct, frozen=True):
    state: GpuState = "unused"
    summary: Message = NO_MESSAGE
    name: str = ""
    memory: int = 0  # that models may fill
    used: int = 0
    given: int = 0  # of `memory`, to others
    is_integrated: bool = False  # its memory is the PC's RAM, so it adds nothing
    speed: int = 0  # bytes of weights a second, as measured when it was admitted

    @property
    def added_memory(self) -> int:
        return 0 if self.is_integrated else self.memory
