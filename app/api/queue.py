"""Requests wait in line for the node, which writes one reply at a time."""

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


class _Errand:
    """One request's orders, run on the line's thread. A slow reader never holds that thread up."""

    def __init__(self, profile: Profile, wish: ParsedRequest, placement: Callable[[], RunOptions]) -> None:
        self._profile, self._wish, self._placement = profile, wish, placement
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

    def _hear(self, event: Event) -> None:
        if isinstance(event, Delta):
            self._pass_on(event)

    def run(self) -> None:
        try:
            for order in self._wish.orders:
                if self._abandoned:
                    return
                command = Complete(self._wish.model, order, self._placement())
                with contextlib.closing(Request(self._profile, command)) as self._request:
                    if self._abandoned:
                        return
                    end = self._request.wait(self._hear)
                if end.finish == "cancelled":
                    raise ApiError(
                        503, "Potluck stopped the reply, because it is quitting or its peers changed."
                    )
                self._pass_on(end)
            self._pass_on(None)
        except Exception as error:
            self._pass_on(error)


class RequestQueue:
    def __init__(self, profile: Profile, placement: Callable[[], RunOptions]) -> None:
        self._profile, self._placement = profile, placement
        self._thread = ThreadPoolExecutor(1, "api")
        self._errands: set[_Errand] = set()

    async def events(self, wish: ParsedRequest) -> AsyncGenerator[Delta | Completed]:
        """Closing it stops the work."""
        if len(self._errands) > MAX_WAITING:
            raise ApiError(429, f"{MAX_WAITING} requests are waiting already. Try again later.", "queue_full")
        self._errands.add(errand := _Errand(self._profile, wish, self._placement))
        work = self._thread.submit(errand.run)
        try:
            while (outcome := await errand.outcomes.get()) is not None:
                if isinstance(outcome, Exception):
                    raise outcome
                yield outcome
        finally:
            work.cancel()
            errand.abandon()
            self._errands.remove(errand)

    def close(self) -> None:
        """Ends the requests in hand with an error. For the loop's thread."""
        for errand in self._errands:
            errand.abandon()
            errand.outcomes.put_nowait(ApiError(503, "The API has been switched off."))
        self._thread.shutdown(wait=False, cancel_futures=True)
