"""Passes requests to the node, which checks each at once and decides when it runs."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from app.api.errors import ApiError
from app.api.requests import ParsedRequest
from app.config.settings import Profile
from app.control.client import Request
from app.control.commands import Complete, Event
from app.schema.requests import RunOptions
from app.schema.results import Accepted, Completed, Delta, TakenBack

MAX_REQUESTS = 20  # that run or wait

_Outcome = Accepted | Delta | Completed | Exception | None  # none is the end


class Task:
    """One request's choices, run on a thread of the queue's. A slow reader never holds that thread up."""

    def __init__(
        self, profile: Profile, parsed: ParsedRequest, route: str, run_options: Callable[[], RunOptions]
    ) -> None:
        self._profile, self._parsed, self._route, self._run_options = profile, parsed, route, run_options
        self._loop, self.outcomes = asyncio.get_running_loop(), asyncio.Queue[_Outcome]()
        self._request: Request[Completed] | None = None
        self._abandoned = False
        self._held: list[Delta] = []  # of an answer that is sent whole, so that wrong ones can be taken back

    async def next_event(self) -> Accepted | Delta | Completed | None:
        """None is the end."""
        if isinstance(outcome := await self.outcomes.get(), Exception):
            raise outcome
        return outcome

    def abandon(self) -> None:
        self._abandoned = True
        if self._request:
            self._request.cancel()

    def _pass_on(self, outcome: _Outcome) -> None:
        if not self._abandoned:
            self._loop.call_soon_threadsafe(self.outcomes.put_nowait, outcome)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, TakenBack):
            del self._held[event.kept :]
        elif isinstance(event, Delta) and not self._parsed.stream:
            self._held.append(event)
        elif isinstance(event, Accepted | Delta):
            self._pass_on(event)

    def run(self) -> None:
        try:
            for choice in self._parsed.choices:
                if self._abandoned:
                    return
                options, self._held = self._run_options(), []
                command = Complete(self._parsed.model, choice, options, self._route, not self._parsed.stream)
                with contextlib.closing(Request(self._profile, command)) as self._request:
                    if self._abandoned:
                        return
                    end = self._request.wait(self._on_event)
                if end.finish == "cancelled":
                    raise ApiError(
                        503, "Potluck stopped the reply, because it is quitting or its peers changed."
                    )
                for delta in self._held:
                    self._pass_on(delta)
                self._pass_on(end)
            self._pass_on(None)
        except Exception as error:
            self._pass_on(error)


class RequestQueue:
    def __init__(self, profile: Profile, run_options: Callable[[], RunOptions]) -> None:
        self._profile, self._run_options = profile, run_options
        self._threads = ThreadPoolExecutor(MAX_REQUESTS, "api")
        self._tasks: set[Task] = set()

    @contextlib.contextmanager
    def running(self, parsed: ParsedRequest, route: str) -> Iterator[Task]:
        """Leaving the block stops the work."""
        if len(self._tasks) >= MAX_REQUESTS:
            message = f"{MAX_REQUESTS} requests are running or waiting already. Try again later."
            raise ApiError(429, message, "queue_full")
        self._tasks.add(task := Task(self._profile, parsed, route, self._run_options))
        work = self._threads.submit(task.run)
        try:
            yield task
        finally:
            work.cancel()
            task.abandon()
            self._tasks.remove(task)

    def close(self) -> None:
        """Ends the running and waiting requests with an error. For the loop's thread."""
        for task in self._tasks:
            task.abandon()
            task.outcomes.put_nowait(ApiError(503, "The API has been switched off."))
        self._threads.shutdown(wait=False, cancel_futures=True)
