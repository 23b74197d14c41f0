"""What this PC has given, day by day."""

import contextlib
import datetime
import logging
import threading
import time
from pathlib import Path

import msgspec

from app.errors import PotluckError
from app.files import read_record, set_aside, write_record
from app.schema.results import Usage

_SAVE_EVERY_S = 60.0
_DAYS_KEPT = 3660
log = logging.getLogger(__name__)


class _UsageFile(msgspec.Struct):
    days: dict[datetime.date, Usage] = {}
    format: int = 1


class UsageLog:
    """The threads that serve peers add to the counters, which cover this run of the node."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "given.json"
        self.calls = self.bytes = 0
        self.core_seconds = 0.0
        self._days: dict[datetime.date, Usage] = {}
        self._booked = self._saved = Usage()
        self._saved_at = time.monotonic()
        self._lock = threading.Lock()
        try:
            self._days = read_record(self._path, _UsageFile).days if self._path.exists() else {}
        except PotluckError as error:
            log.warning("%s It is kept as %s.", error, set_aside(self._path).name)

    def days(self) -> dict[datetime.date, Usage]:
        with self._lock:
            now, old = Usage(self.calls, self.bytes, self.core_seconds), self._booked
            if now != old:
                today = datetime.date.today()
                fresh = Usage(
                    now.calls - old.calls, now.bytes - old.bytes, now.core_seconds - old.core_seconds
                )
                self._days, self._booked = self._days | {today: self._days.get(today, Usage()) + fresh}, now
            return self._days

    def save_now_and_then(self) -> None:
        self.days()
        if time.monotonic() - self._saved_at > _SAVE_EVERY_S:
            self.save()

    def save(self) -> None:
        days = self.days()
        if self._booked != self._saved:
            self._saved, self._saved_at = self._booked, time.monotonic()
            with contextlib.suppress(OSError):
                write_record(self._path, _UsageFile({day: days[day] for day in sorted(days)[-_DAYS_KEPT:]}))
