"""Shows a job's progress and notices on stderr."""

import sys
import time
from typing import Any

from app.cli.terminal import warn
from app.jobs import Notice, Progress
from app.messages.message import Message
from app.sizes import format_size

_BAR_AFTER_S = 0.4
_LINE_EVERY_S = 5.0  # where a bar cannot be redrawn


def describe_progress(progress: Progress) -> str:
    amount = format_size if progress.unit == "B" else "{:,.0f}".format
    unit = "" if progress.unit == "B" else f" {progress.unit}"
    text = f"{amount(progress.done)} of {amount(progress.total)}{unit}"
    if progress.rate > 0 and progress.done < progress.total:
        minutes, seconds = divmod(round((progress.total - progress.done) / progress.rate), 60)
        text += f", {amount(progress.rate)}{unit}/s, {minutes}:{seconds:02} left"
    return text


class ProgressDisplay:
    def __init__(self) -> None:
        self._bar: Any = None
        self._activity: tuple[Message, int] | None = None
        self._last_line = 0.0

    def hear(self, event: object) -> None:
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
