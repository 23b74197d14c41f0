"""What a user may choose for one reply. Front ends import this without loading the engine."""

import os
from typing import Annotated, Literal

import msgspec

from app.errors import PotluckError
from app.messages.chat import ChatCode
from app.typed import typed_float, unquote

MAX_TEXT_CHARACTERS = 4_000_000  # about a million tokens
PENALTY_WINDOW = 64  # the last tokens that `repetition_penalty` looks at
DRAFT_WORDS = ("auto", "off", "lookup")

Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Natural = Annotated[int, msgspec.Meta(ge=0, le=(1 << 63) - 1)]
Think = Literal["on", "off", "low", "medium", "high"]


class Sampling(msgspec.Struct, frozen=True):
    temperature: Annotated[float, msgspec.Meta(ge=0, le=100)] = 0.7
    top_k: Natural = 40  # 0 keeps all
    top_p: Fraction = 0.95
    min_p: Fraction = 0.05
    repetition_penalty: Annotated[float, msgspec.Meta(ge=0.01, le=100)] = 1.0
    seed: Natural | None = None


def _from_environment(name: str, largest: float, unit: str) -> float | None:
    for variable in (f"POTLUCK_{name}", f"LUMABRI_{name}"):
        if text := os.environ.get(variable, "").strip():
            value = typed_float(text, unit)
            if not 0 <= value <= largest:
                raise PotluckError(
                    ChatCode.VARIABLE_OUT_OF_RANGE(variable=variable, value=f"{text!r:.40}", largest=largest)
                )
            return value
    return None


def draft_choice(text: str) -> str:
    """As a person types it. A model's name keeps its case."""
    text = unquote(text) or "auto"
    return text.lower() if text.lower() in DRAFT_WORDS else text


def strict_builds() -> bool:
    return os.environ.get("POTLUCK_STRICT_BUILDS", "").strip().lower() not in ("", "0", "false", "no", "off")


class RunOptions(msgspec.Struct, frozen=True):
    """Where the work may be done."""

    split: Literal["auto", "local", "experts", "layers"] = "auto"
    ram: Natural | None = None  # for experts or layers on this PC
    use_peers: bool = False  # the user's consent to compute on other PCs
    threads: Natural = 0
    verify_percent: float | None = msgspec.field(
        default_factory=lambda: _from_environment("VERIFY", 100, "%")
    )
    hedge_ms: float | None = msgspec.field(
        default_factory=lambda: _from_environment("HEDGE_MS", 600_000, "ms")
    )
    may_fetch: bool = True  # what donors run, if it is faster here
    draft: str | None = None  # what guesses ahead: one of DRAFT_WORDS, or a model. None goes by the setting.
    only_pcs: tuple[str, ...] = ()  # the others that may compute, by key or name; empty allows all
    saved_chat: str = ""  # the id of the chat in the history, whose cache may then be kept on the disk
    checked_only: bool = False  # other PCs compute only what a second machine can check, and it does

    def checked_percent(self, is_private: bool) -> float | None:
        """None is the usual checking of strangers. Invited members are not checked unless that is asked."""
        if self.checked_only:
            return 100 if self.verify_percent == 100 else None
        return 0 if is_private and self.verify_percent is None else self.verify_percent

    @property
    def allows_peers(self) -> bool:
        return self.split != "local" and (self.use_peers or self.split != "auto")


class Discovery(msgspec.Struct, frozen=True):
    """How peers are looked for."""

    mode: Literal["off", "lan", "internet"] = "off"
    stun: tuple[str, ...] = ()  # none means the public defaults
    dht_bootstrap: tuple[str, ...] = ()
    relay_limit: Natural = 0  # bytes a second that this PC passes between two others; 0 relays nothing


class ChatMessage(msgspec.Struct, frozen=True):
    role: Literal["system", "user", "assistant"]
    content: str
