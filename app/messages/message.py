"""A code with its arguments. Logic looks at the code, and only a front end turns it into words."""

import enum
import unicodedata
from collections.abc import Callable
from typing import TypeAlias

Argument: TypeAlias = "str | int | float | Message | tuple[Argument, ...]"


class Code(enum.Enum):
    """A member's value is its English wording, a template for `str.format`. Call it to make a message."""

    def __init__(self, template: str) -> None:
        if template in type(self)._value2member_map_:
            raise ValueError(f"two codes have the wording {template!r}")  # Enum would make them one

    def __call__(self, **arguments: object) -> "Message":
        return Message(self, tuple((name, _as_argument(value)) for name, value in sorted(arguments.items())))


def _as_argument(value: object) -> Argument:
    """Paths, peers and the like become text, so that a message can cross a socket."""
    if isinstance(value, Message) or type(value) in (int, float):
        return value  # type: ignore[return-value]
    if isinstance(value, list | tuple):
        return tuple(map(_as_argument, value))
    if hasattr(value, "__index__"):  # a NumPy integer
        return int(value.__index__())
    return value.encode(errors="replace").decode() if isinstance(value, str) else _as_argument(str(value))


class Message:
    """`str` gives it in English, as the command line prints it and the log records it."""

    __slots__ = ("arguments", "code")

    def __init__(self, code: Code, arguments: tuple[tuple[str, Argument], ...]) -> None:
        self.code, self.arguments = code, arguments

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and (self.code, self.arguments) == (other.code, other.arguments)

    def __hash__(self) -> int:
        return hash((self.code, self.arguments))

    def __bool__(self) -> bool:
        return bool(self.code.value)

    def __repr__(self) -> str:
        return f"{type(self.code).__name__}.{self.code.name}({dict(self.arguments)})"

    def __str__(self) -> str:
        return self.worded(lambda code: code.value)

    def worded(self, template_of: Callable[[Code], str]) -> str:
        """One printable line. Messages in a list are joined as sentences, and other lists with commas."""

        def word(value: Argument) -> str | int | float:
            if isinstance(value, tuple):
                separator = " " if any(isinstance(item, Message) for item in value) else ", "
                return separator.join(str(word(item)) for item in value)
            return value.worded(template_of) if isinstance(value, Message) else value

        text = template_of(self.code).format(**{name: word(value) for name, value in self.arguments})
        return printable(" ".join(text.split()))


def printable(text: str, keep: str = "") -> str:
    """Replaces control characters, with which a peer or a model could drive a terminal.

    Lone surrogates go too, since they cannot be encoded.
    """
    return "".join("\ufffd" if unicodedata.category(c) in ("Cc", "Cs") and c not in keep else c for c in text)
