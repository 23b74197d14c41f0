"""What a user may choose for one reply. Front ends import this without loading the engine."""

from typing import Annotated, Literal

import msgspec

Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Natural = Annotated[int, msgspec.Meta(ge=0)]


class Sampling(msgspec.Struct, frozen=True):
    temperature: Annotated[float, msgspec.Meta(ge=0, le=100)] = 0.7
    top_k: Natural = 40  # 0 keeps all
    top_p: Fraction = 0.95
    min_p: Fraction = 0.05
    repetition_penalty: Annotated[float, msgspec.Meta(ge=0.01, le=100)] = 1.0
    seed: Natural | None = None


class Placement(msgspec.Struct, frozen=True):
    """Where the work may be done."""

    split: Literal["auto", "local", "experts"] = "auto"
    ram: Natural | None = None  # for experts on this PC
    use_peers: bool = False  # the user's consent to compute on other PCs
    threads: Natural = 0


class Message(msgspec.Struct, frozen=True):
    role: Literal["system", "user", "assistant"]
    content: str
