"""The facts from which it follows whether a model would run. `swarm/plan/fit.py` does the arithmetic."""

from collections.abc import Sequence

import msgspec

USEFUL_CONTEXT = 4096  # tokens; a model fits only if the cache for so many does too
_MISS_EXPONENT = 1.7  # 1 if all experts were equally popular; `bench/disk_experts.py routing` shows the fit


def blended_speed(
    parts: Sequence[tuple[int, float]], room: float, gpu_speed: float, cpu_speed: float
) -> float:
    """In bytes a second. The parts fill the card in turn. Each is a size and what a token reads of it."""
    seconds = 0.0
    for size, read in parts:
        share = min(max(room, 0) / max(size, 1), 1)
        seconds, room = seconds + read * max(share / gpu_speed, (1 - share) / cpu_speed), room - size
    return sum(read for _, read in parts) / seconds if seconds else cpu_speed


class Footprint(msgspec.Struct, frozen=True):
    """What a model asks of the PCs that run it."""

    bytes: int  # of the weights that are kept in RAM
    end_bytes: int  # of those, the embeddings and the head, which stay with the chatter
    layers: int
    cache_bytes: int
    active_bytes: int  # that one token reads; 0 if that is not known
    overhead_s: float = 0.0  # of a token, besides reading the weights
    expert_bytes: int = 0  # of the weights, those that could stay on the disk
    active_expert_bytes: int = 0

    @property
    def ram(self) -> int:
        return self.bytes + self.cache_bytes

    def scaled(self, size: int) -> "Footprint":
        """The same model with more or fewer bits."""
        parts = "end_bytes", "active_bytes", "expert_bytes", "active_expert_bytes"
        sizes = {part: getattr(self, part) * size // max(self.bytes, 1) for part in parts}
        return msgspec.structs.replace(self, bytes=size, **sizes)


class Disk(msgspec.Struct, frozen=True):
    """The drive of a store. The default stands for one that has not been measured."""

    speed: int = 400 * 10**6  # bytes a second, in reads of a chunk each
    is_spinning: bool = False

    def wait_s(self, chosen_bytes: float, share_in_ram: float) -> float:
        """For a token that chooses so many bytes of experts, of which the most used share is in RAM."""
        return float(chosen_bytes * (1 - share_in_ram) ** _MISS_EXPONENT / self.speed)


class Pc(msgspec.Struct, frozen=True):
    name: str
    key: str
    ram: int  # that a model may fill
    speed: int = 0  # bytes of weights a second; 0 if it has not said
    hop_s: float = 0.0  # that it adds to a token by being another PC
    is_online: bool = True
    could_add: int = 0  # RAM that it has and does not give
    busy_ram: int = 0  # that it keeps until the replies which it is helping with have ended
    gpu_memory: int = (
        0  # for this PC, the part of `ram` that is its graphics card's; others' speeds count theirs
    )
    gpu_speed: int = 0

    def speed_for(self, model: Footprint, layers: int) -> float:
        """The dense part goes on the graphics card first, and the CPU reads the rest at the same time."""
        if not (self.gpu_memory and self.gpu_speed and self.speed and model.active_bytes):
            return self.speed
        room = self.gpu_memory * model.layers / layers
        dense = model.bytes - model.expert_bytes, model.active_bytes - model.active_expert_bytes
        return blended_speed(
            [dense, (model.expert_bytes, model.active_expert_bytes)], room, self.gpu_speed, self.speed
        )


class Capacity(msgspec.Struct, frozen=True):
    """The PCs that a chat on this one could use."""

    here: Pc = Pc("", "", 0)
    free_ram: int = 0  # on this PC now, with what Potluck would unload
    members: list[Pc] = []
    neighbours: list[Pc] = []  # on the home network; they would count once paired
    donors: dict[str, list[Pc]] = {}  # by root, with the RAM that each has for that model
    loaded: dict[str, int] = {}  # by root, the bytes that this PC runs for others, and so has in RAM anyway
    disk: Disk = Disk()
    disk_room: int = 0  # for further models

    @property
    def ram(self) -> int:
        """Of the PCs that are online."""
        return self.here.ram + sum(pc.ram for pc in self.members if pc.is_online)
