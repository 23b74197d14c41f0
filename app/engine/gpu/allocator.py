"""Divides a device's buffers among tensors, since a driver allows only a few thousand allocations."""

import bisect
from collections.abc import Callable
from typing import NamedTuple

from app.engine.formats import padded

_ALIGNMENT = 128


class Region(NamedTuple):
    buffer: int  # its address on the device
    offset: int
    size: int

    @property
    def address(self) -> int:
        return self.buffer + self.offset


class Allocator:
    """First fit. A buffer goes back to the driver as soon as it is empty."""

    def __init__(
        self, buffer_bytes: int, allocate: Callable[[int], int], free: Callable[[int], object]
    ) -> None:
        self.buffer_bytes, self._allocate, self._free = buffer_bytes, allocate, free
        self._gaps: list[Region] = []  # in order
        self.held_bytes = 0

    def take(self, size: int) -> Region:
        size = padded(size, _ALIGNMENT)
        if size > self.buffer_bytes:
            raise ValueError("a region must fit one buffer")
        if (gap := next((gap for gap in self._gaps if gap.size >= size), None)) is None:
            gap = Region(self._allocate(self.buffer_bytes), 0, self.buffer_bytes)
            self.held_bytes += self.buffer_bytes
        else:
            self._gaps.remove(gap)
        if gap.size > size:
            bisect.insort(self._gaps, Region(gap.buffer, gap.offset + size, gap.size - size))
        return gap._replace(size=size)

    def give_back(self, region: Region) -> None:
        place = bisect.bisect(self._gaps, region)
        for gap in self._gaps[max(place - 1, 0) : place + 1]:
            first, second = sorted((gap, region))
            if first.buffer == second.buffer and first.offset + first.size == second.offset:
                self._gaps.remove(gap)
                region = first._replace(size=first.size + second.size)
        if region.size < self.buffer_bytes:
            bisect.insort(self._gaps, region)
        else:
            self.held_bytes -= self.buffer_bytes
            self._free(region.buffer)
