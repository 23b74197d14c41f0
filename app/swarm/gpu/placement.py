"""Divides the tensors of one load between the graphics card and the RAM."""

import functools
import threading
from collections.abc import Mapping

from app.engine.formats import GROUP, padded
from app.engine.kernels.buffers import Bytes, Matrix, Placed
from app.engine.pack import Pack
from app.engine.tensors import ReadRange, Role, Tensors
from app.swarm.gpu.offer import NO_GPU, GpuOffer


class Placement:
    """For the threads of one load. The dense part goes first, and the experts get what that leaves.

    If a part does not fit, the same share of each matrix goes, so that the card and the CPU work at once.
    """

    def __init__(
        self, offer: GpuOffer, dense_bytes: int = 0, expert_bytes: int = 0, reuses: bool = True
    ) -> None:
        """The sizes are of what is still to be loaded. With `reuses`, weights of other offers will do too."""
        self.offer, self.reuses = offer, reuses
        self._room, self._waiting = offer.room - offer.used, [dense_bytes, expert_bytes]
        self._takes_experts = self._room > dense_bytes  # or else they would get what rounding leaves
        self._lock = threading.Lock()

    def _take_tiles(self, size: int, count: int, is_expert: bool) -> int:
        """The share is worked out anew each time, so that rounding does not add up."""
        with self._lock:
            room = (self._room - self._waiting[0]) * self._takes_experts if is_expert else self._room
            tiles = max(
                0, min(round(count * room / max(self._waiting[is_expert], 1)), count, count * room // size)
            )
            self._room -= tiles * size // max(count, 1)
            self._waiting[is_expert] = max(0, self._waiting[is_expert] - size)
        return tiles

    def place(
        self, pack: Pack, tensors: Mapping[str, Bytes], are_experts: bool, read: ReadRange, root: str
    ) -> Tensors:
        """What stays in RAM is copied, so that the memory which they were all read into can be freed."""
        if not (gpu := self.offer.gpu):
            return tensors
        placed: dict[str, Bytes | Placed] = {}
        for name, data in tensors.items():
            spec = pack.specs[name]
            if spec.role is Role.EMBEDDING:  # a token reads only one row
                continue
            count = 0 if spec.role is Role.EXACT else padded(spec.rows) // GROUP
            if tiles := self._take_tiles(data.nbytes, count, are_experts):
                matrix = Matrix(data, spec.rows, spec.columns, pack.format_of(name))
                if tensor := gpu.place(matrix, tiles, functools.partial(read, name), (self.offer.key, root)):
                    placed[name] = tensor
        if not placed:
            return tensors
        rest = pack.allocate(name for name in tensors if name not in placed)
        for name, memory in rest.items():
            memory[:] = tensors[name]
        return placed | rest


IN_RAM = Placement(NO_GPU)


def place_model(offer: GpuOffer, pack: Pack, tensors: Mapping[str, Bytes]) -> Tensors:
    """For a benchmark's model, which is in no store and so stays in RAM too."""
    placement = Placement(offer, pack.end_work + int(pack.trunk_bytes.sum()), int(pack.expert_bytes.sum()))
    placed: dict[str, Bytes | Placed] = {}
    for are_experts in (False, True):
        part = {
            name: data
            for name, data in tensors.items()
            if (pack.specs[name].expert is not None) == are_experts
        }
        placed |= placement.place(
            pack, part, are_experts, lambda name, at, size: tensors[name][at : at + size].tobytes(), ""
        )
    return placed
