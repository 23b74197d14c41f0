"""What the owner lets the donor use, and for which models."""

from dataclasses import dataclass

from app.swarm.gpu.offer import NO_GPU, GpuOffer


@dataclass(frozen=True)
class DonorConfig:
    ram: int  # with what the graphics card adds
    disk: int
    from_disk: bool = False  # it may run experts that do not fit its RAM
    roots: tuple[str, ...] = ()  # none means the owner's models, and those that a trusted name stands for
    reshapes: bool = True  # chatters may ask it to hold whole layers
    always_joins: bool = True  # it takes up what a member asked the pool for, without its owner's answer
    gpu: GpuOffer = NO_GPU
