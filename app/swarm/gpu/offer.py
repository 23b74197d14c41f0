"""The part of the graphics card that a chat or the donor may use."""

from dataclasses import dataclass

from app.engine.bench import bytes_per_token
from app.engine.gpu.admission import Speed
from app.engine.gpu.tensors import Gpu
from app.engine.pack import Pack
from app.schema.fit import blended_speed

CHAT, DONOR = "chat", "donor"  # with which the keys of offers begin


@dataclass(frozen=True)
class GpuOffer:
    """The default offers nothing."""

    gpu: Gpu | None = None
    key: str = ""  # names what is loaded with this offer; weights of another key must be loaded again
    room: int = 0  # with what is loaded already
    added: int = 0  # of that, what adds to the RAM
    speed: Speed | None = None

    @property
    def used(self) -> int:
        return self.gpu.used(self.key) if self.gpu else 0

    def share_rate(self, size: int, cpu_rate: float) -> float:
        """At which a donor reads a share of that size."""
        if not self.speed:
            return cpu_rate
        return blended_speed([(size, size)], self.room, self.speed.usual_rate, cpu_rate)

    def model_rate(self, pack: Pack, cpu_rate: float) -> float:
        """At which a chat reads this model's weights."""
        if not self.speed:
            return cpu_rate
        dense = pack.end_work + int(pack.trunk_bytes.sum())
        experts = int(pack.expert_bytes.sum()), bytes_per_token(pack) - dense
        return blended_speed([(dense, dense), experts], self.room, card_rate(self.speed, pack), cpu_rate)


def card_rate(speed: Speed, pack: Pack) -> float:
    """A layer makes two requests for its attention and two for its experts, and the head makes one."""
    return speed.effective_rate(bytes_per_token(pack) / (4 * pack.shape.layers + 1))


NO_GPU = GpuOffer()
