"""What commands print: results on stdout, and all else on stderr."""

import sys
import time
from collections.abc import Sequence
from typing import Any

import msgspec

from app.cli.wording import describe_progress
from app.control.commands import Event
from app.jobs import Notice, Progress
from app.messages.message import Message, printable

_BAR_AFTER_S = 0.4
_LINE_EVERY_S = 5.0  # where a bar cannot be redrawn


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


class ProgressDisplay:
    def __init__(self) -> None:
        self._bar: Any = None
        self._activity: tuple[Message, int] | None = None
        self._last_line = 0.0

    def hear(self, event: Event) -> None:
        if not isinstance(event, Progress):
            self.close()
            if isinstance(event, Notice):
                warn(event.message)
            return
        if (event.activity, event.total) != self._activity:
            self.close()
            self._activity, self._last_line = (event.activity, event.total), time.monotonic()
            if sys.stderr.isatty():
                from tqdm import tqdm

                layout = f"{event.activity} {{percentage:3.0f}}% |{{bar}}| {{desc}}"
                self._bar = tqdm(
                    total=event.total, bar_format=layout, leave=False, delay=_BAR_AFTER_S, miniters=0
                )
        if self._bar is not None:
            self._bar.set_description_str(describe_progress(event), refresh=False)
            self._bar.update(event.done - self._bar.n)
        elif time.monotonic() - self._last_line > _LINE_EVERY_S:
            self._last_line = time.monotonic()
            warn(f"{event.activity}: {describe_progress(event)}")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = self._activity = None
