"""When a request is tried again, and how the wait is shown.

huggingface_hub's own retrying is not used, because its waits can be neither shown nor cancelled.
"""

import contextlib
import email.utils
import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from datetime import UTC, datetime
from typing import TypeVar

import httpx2
import tenacity
from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]

from app.jobs import Job, Progress
from app.messages.hub import HubCode
from app.messages.message import Code
from app.store.hub.errors import RateLimitError, TransientError

_T = TypeVar("_T")

# A request is given up when both have passed without a new byte.
_ATTEMPTS, _PATIENCE_S = 8, 60
_QUICK_ATTEMPTS = 3
_SHORTEST_WAIT_S = 0.25
_LONGEST_WAIT_S = 3600  # the hub's own windows last five minutes
_NOTICE_FROM_S = 2  # a shorter wait is only shown as progress, unless the hub asked for it
_BACK_OFF = tenacity.wait_exponential(multiplier=0.5, max=30)


def asked_wait(response: httpx2.Response) -> float | None:
    """The seconds that `RateLimit` and `Retry-After` ask for."""
    waits: list[float] = []
    # The hub sends `RateLimit` with every response, so it counts only when no requests remain.
    if (limit := parse_ratelimit_headers(response.headers)) and limit.remaining == 0:
        waits.append(min(limit.reset_in_seconds, 10**9) + 1)  # it is rounded down
    if (after := response.headers.get("Retry-After", "")).replace(".", "", 1).isdecimal():
        waits.append(min(float(after), 10**9))
    elif until := _date(after):
        # The server's own date is the one to compare with, since this PC's clock may be wrong.
        waits.append((until - (_date(response.headers.get("Date", "")) or datetime.now(UTC))).total_seconds())
    return max(waits, default=None)


def _date(text: str) -> datetime | None:
    with contextlib.suppress(ValueError, OverflowError):
        date = email.utils.parsedate_to_datetime(text)
        return date if date.tzinfo else date.replace(tzinfo=UTC)
    return None


def _failure(state: tenacity.RetryCallState) -> TransientError:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, TransientError)
    return error


def _next_wait(state: tenacity.RetryCallState) -> float:
    asked = _failure(state).asked_wait_s
    return _BACK_OFF(state) if asked is None else max(asked, _SHORTEST_WAIT_S)


def _gives_up(state: tenacity.RetryCallState) -> bool:
    if not _failure(state).is_worth_waiting:
        return state.attempt_number >= _QUICK_ATTEMPTS
    is_exhausted = state.attempt_number >= _ATTEMPTS and state.idle_for >= _PATIENCE_S
    return is_exhausted or _next_wait(state) > _LONGEST_WAIT_S


class Retries:
    """Shared by the threads of one download, so that they show one wait between them."""

    def __init__(self) -> None:
        self._showing = threading.Lock()
        self._noticed: set[Code] = set()

    def call(self, attempt: Callable[[], _T], job: Job) -> _T:
        failures: list[TransientError] = []
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            wait=_next_wait,
            stop=_gives_up,
            before=lambda state: job.check(),
            before_sleep=lambda state: failures.append(_failure(state)),
            sleep=lambda seconds: self._count_down(float(seconds), failures.pop(), job),
            reraise=True,
        )(attempt)

    def _count_down(self, seconds: float, failure: TransientError, job: Job) -> None:
        is_limited, total = isinstance(failure, RateLimitError), math.ceil(seconds)
        activity = HubCode.WAITING_FOR_RATE_LIMIT if is_limited else HubCode.WAITING_TO_RETRY
        notice = HubCode.RATE_LIMIT_NOTICE if is_limited else HubCode.RETRY_NOTICE
        with self._turn_to_show() as shows:
            is_notable = seconds >= _NOTICE_FROM_S or bool(failure.asked_wait_s)
            if shows and is_notable and notice not in self._noticed:
                self._noticed.add(notice)
                job.notify(notice(seconds=total))
            for done in range(total):
                if shows:
                    job.report(Progress(activity(seconds=total), done, total, unit="s"))
                job.sleep(min(1, seconds - done))

    @contextlib.contextmanager
    def _turn_to_show(self) -> Iterator[bool]:
        shows = self._showing.acquire(blocking=False)
        try:
            yield shows
        finally:
            if shows:
                self._showing.release()


def cancellable(work: Callable[[], _T], job: Job) -> _T:
    """A blocked socket cannot be interrupted, so `work` runs on a thread that can be left behind."""
    result: Future[_T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, name="hub request", daemon=True).start()
    while not wait([result], 0.1).done:
        job.check()
    return result.result()
