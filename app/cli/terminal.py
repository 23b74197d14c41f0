"""What commands print: results on stdout, and all else on stderr."""

import sys
from collections.abc import Sequence
from typing import Any

import msgspec

from app.messages.message import Message, printable


def warn(text: str | Message) -> None:
    print(printable(str(text)), file=sys.stderr, flush=True)


def show(text: str) -> None:
    print(printable(text, keep="\n"), flush=True)


def show_json(value: Any) -> None:
    """A message appears as its English text."""
    print(msgspec.json.encode(value, enc_hook=str).decode(), flush=True)


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, map(printable, row), widths)).rstrip() for row in rows)
