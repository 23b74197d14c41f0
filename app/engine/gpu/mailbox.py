"""What a node and the child that drives its graphics card share: c/mailbox.h's memory, and their messages."""

import ctypes
import enum
import sys
from ctypes import c_double, c_int32, c_int64, c_void_p
from typing import Literal

import msgspec

from app.engine.kernels.buffers import BLOCK_BYTES

JOBS_BYTES = 64 << 14
BLOCKS_BYTES = BLOCK_BYTES << 18
RESULTS_BYTES = 4 << 23
_SUBMISSIONS_AT, _JOBS_AT = 256, 4096
BLOCKS_AT = _JOBS_AT + JOBS_BYTES
RESULTS_AT = BLOCKS_AT + BLOCKS_BYTES
MAILBOX_BYTES = RESULTS_AT + RESULTS_BYTES
MESSAGE_BYTES = 1 << 14
ROWS_PER_JOB = 8


class CMailboxEnd(ctypes.Structure):
    _fields_ = (
        ("box", c_void_p),
        ("incoming", c_int64),
        ("outgoing", c_int64),
        ("spin_s", c_double),
        ("is_abandoned", c_int32),
    )

    @classmethod
    def of(cls, box: int, incoming: int, outgoing: int) -> "CMailboxEnd":
        """Takes the pipes' file descriptors."""
        if sys.platform == "win32":
            import msvcrt

            return cls(box, msvcrt.get_osfhandle(incoming), msvcrt.get_osfhandle(outgoing))
        return cls(box, incoming, outgoing)

    @property
    def submissions(self) -> int:
        return c_int64.from_address(self.box + _SUBMISSIONS_AT).value


class ExitStatus(enum.IntEnum):
    """The child ends at its first error. Any other status is a crash."""

    DEVICE_LOST = 70
    NO_MEMORY = 71
    NO_LOADER = 72


class DeviceInfo(msgspec.Struct, frozen=True):
    number: int
    name: str
    kind: Literal["discrete", "integrated", "software"]
    driver: str  # names the model of the device, and its driver's version
    memory: int
    lacks: str  # a feature of Vulkan that the shader needs, if any


class MemoryUse(msgspec.Struct, frozen=True):
    budget: int  # what this process may have, given what other programs use
    used: int


class ListDevices(msgspec.Struct, tag=True):
    pass


class Open(msgspec.Struct, tag=True):
    """Answered with the size of the largest buffer."""

    device: int


class Pace(msgspec.Struct, tag=True):
    spin_s: float
    most_work: int  # in one submission, in bytes of weights


class MakePipelines(msgspec.Struct, tag=True):
    """Answered with the numbers of those for one row, and for more."""

    bits: int
    scaling: int
    index_bits: int


class Allocate(msgspec.Struct, tag=True):
    """Answered with the buffer's address on the device, which names it from then on."""

    size: int


class Free(msgspec.Struct, tag=True):
    buffer: int


class Upload(msgspec.Struct, tag=True):
    """The bytes are in the mailbox's blocks."""

    buffer: int
    offset: int
    size: int


class MeasureMemory(msgspec.Struct, tag=True):
    pass


Request = ListDevices | Open | Pace | MakePipelines | Allocate | Free | Upload | MeasureMemory


def framed(message: object) -> bytes:
    data = msgspec.msgpack.encode(message)
    return len(data).to_bytes(ctypes.sizeof(c_int32), "little") + data


def unframed(memory: memoryview) -> memoryview:
    start = ctypes.sizeof(c_int32)
    return memory[start : start + int.from_bytes(memory[:start], "little")]
