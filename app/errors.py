"""Failures that a user can act on. Each message is one line: the cause, then the way out."""

import unicodedata


class PotluckError(Exception):
    pass


class CancelledError(PotluckError):
    def __init__(self) -> None:
        super().__init__("Stopped.")


class BusyError(PotluckError):
    """Another process holds what is needed."""


class ConsentError(PotluckError):
    """It could be done on peers, if the user agreed."""


class InputError(PotluckError):
    """The request itself is at fault, so asking again will not help. `code` is for programs."""

    def __init__(self, message: str, code: str = "invalid_value") -> None:
        super().__init__(message)
        self.code = code


def explain(error: BaseException) -> str:
    """One line for any failure, expected or not."""
    if isinstance(error, PotluckError):
        text = str(error)
    elif isinstance(error, MemoryError):
        text = "This PC ran out of memory. Close other programs, or use a shorter text or a smaller model."
    elif isinstance(error, OSError):
        place = f": {error.filename}" if error.filename else ""
        text = f"{error.strerror or error}{place}. Check that it exists, has room and may be used."
    else:
        text = f"Internal error ({type(error).__name__}: {error}). Please report it, with potluck.log."
    return printable(" ".join(text.split()))


def printable(text: str, keep: str = "") -> str:
    """Replaces control characters, with which a peer or a model could drive a terminal.

    Lone surrogates go too, since they cannot be encoded.
    """
    return "".join("\ufffd" if unicodedata.category(c) in ("Cc", "Cs") and c not in keep else c for c in text)
