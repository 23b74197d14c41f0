"""Requests wait in a queue for the node, which writes one reply at a time."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor

from app.api.errors import ApiError
from app.api.requests import ParsedRequest
from app.config.settings import Profile
from app.control.client import Request
from app.control.commands import Complete, Event
from app.schema.requests import RunOptions
from app.schema.results import Completed, Delta

MAX_WAITING = 16

_Outcome = Delta | Completed | Exception | None  # none is the end


class _Task:
    """One request's choices, run on the queue's thread. A slow reader never holds that thread up."""

    def __init__(
        self, profile: Profile, parsed: ParsedRequest, run_options: Callable[[], RunOptions]
    ) -> None:
        self._profile, self._parsed, self._run_options = profile, parsed, run_options
        self._loop, self.outcomes = asyncio.get_running_loop(), asyncio.Queue[_Outcome]()
        self._request: Request[Completed] | None = None
        self._abandoned = False

    def abandon(self) -> None:
        self._abandoned = True
        if self._request:
            self._request.cancel()

    def _pass_on(self, outcome: _Outcome) -> None:
        if not self._abandoned:
            self._loop.call_soon_threadsafe(self.outcomes.put_nowait, outcome)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Delta):
            self._pass_on(event)

    def run(self) -> None:
        try:
            for choice in self._parsed.choices:
                if self._abandoned:
                    return
                command = Complete(self._parsed.model, choice, self._run_options())
                with contextlib.closing(Request(self._profile, command)) as self._request:
                    if self._abandoned:
                        return
                    end = self._request.wait(self._on_event)
                if end.finish == "cancelled":
                    raise ApiError(
                        503, "Potluck stopped the reply, because it is quitting or its peers changed."
                    )
                self._pass_on(end)
            self._pass_on(None)
        except Exception as error:
            self._pass_on(error)


class RequestQueue:
    def __init__(self, profile: Profile, run_options: Callable[[], RunOptions]) -> None:
        self._profile, self._run_options = profile, run_options
        self._thread = ThreadPoolExecutor(1, "api")
        self._tasks: set[_Task] = set()

    async def events(self, parsed: ParsedRequest) -> AsyncGenerator[Delta | Completed]:
        """Closing it stops the work."""
        if len(self._tasks) > MAX_WAITING:
            raise ApiError(429, f"{MAX_WAITING} requests are waiting already. Try again later.", "queue_full")
        self._tasks.add(task := _Task(self._profile, parsed, self._run_options))
        work = self._thread.submit(task.run)
        try:
            while (outcome := await task.outcomes.get()) is not None:
                if isinstance(outcome, Exception):
                    raise outcome
                yield outcome
        finally:
            work.cancel()
            task.abandon()
            self._tasks.remove(task)

    def close(self) -> None:
        """Ends the running and waiting requests with an error. For the loop's thread."""
        for task in self._tasks:
            task.abandon()
            task.outcomes.put_nowait(ApiError(503, "The API has been switched off."))
        self._thread.shutdown(wait=False, cancel_futures=True)
