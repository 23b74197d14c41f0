"""The hours of a week, as people write them: `mon-fri 18-8; sat,sun 0-24`."""

import itertools
import re
import time

from app.errors import PotluckError
from app.messages.config import ConfigCode

DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
WEEK = frozenset(range(7 * 24))  # hour 0 begins on Monday at midnight
_SPAN = r"(\d{1,2})(?::00)?-(\d{1,2})(?::00)?"
_DAY = rf"({'|'.join(DAYS)})[a-z]*"


def parse_schedule(text: str) -> frozenset[int]:
    """A span that ends before it begins runs into the next day."""
    tidy = re.sub(r"\s*[-\u2013]\s*", "-", text.strip().lower())
    if tidy in ("", "always", "never"):
        return frozenset() if tidy == "never" else WEEK
    wrong = PotluckError(ConfigCode.NOT_A_SCHEDULE(text=text))
    hours: set[int] = set()
    for clause in filter(str.strip, tidy.split(";")):
        days: list[int] = []
        spans: list[range] = []
        for word in clause.replace(",", " ").split():
            if not spans and (match := re.fullmatch(rf"{_DAY}(?:-{_DAY})?", word)):
                first, last = DAYS.index(match[1]), DAYS.index(match[2] or match[1])
                days += range(first, last + 1 + 7 * (last < first))
            elif (match := re.fullmatch(_SPAN, word)) and max(map(int, match.groups())) <= 24:
                start, end = map(int, match.groups())
                spans.append(range(start, end + 24 * (end <= start)))
            else:
                raise wrong
        for day, span in itertools.product(days or range(7), spans or [range(24)]):
            hours.update((24 * day + hour) % len(WEEK) for hour in span)
    return frozenset(hours)


def format_schedule(hours: frozenset[int]) -> str:
    if hours in (WEEK, frozenset()):
        return "always" if hours else "never"
    days_by_spans: dict[str, list[str]] = {}
    for number, day in enumerate(DAYS):
        flags = "".join("x" if 24 * number + hour in hours else " " for hour in range(24))
        if spans := ",".join(f"{run.start()}-{run.end()}" for run in re.finditer("x+", flags)):
            days_by_spans.setdefault(spans, []).append(day)
    return "; ".join(f"{','.join(days)} {spans}" for spans, days in days_by_spans.items())


def hour_of_week(moment: float) -> int:
    local = time.localtime(moment)
    return 24 * local.tm_wday + local.tm_hour
