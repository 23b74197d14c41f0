"""Sends an answer as it is written, and keeps the connection from falling silent."""

import asyncio
import contextlib
import time

from aiohttp import web

from app.api.answer import Answer
from app.api.errors import reported
from app.api.queue import Task
from app.api.requests import Json
from app.schema.results import Accepted

KEEP_ALIVE_S = 5.0
# The node may first have to fetch the weights. Clients built on Node give up after 300 s without headers.
_HEADERS_WITHIN_S = 60.0


class _Stream:
    def __init__(self, request: web.Request, answer: Answer) -> None:
        self._request, self._answer = request, answer
        self.response = web.StreamResponse(
            headers={"Content-Type": answer.content_type, "Cache-Control": "no-cache"}
        )
        self.due = time.monotonic() + _HEADERS_WITHIN_S

    async def open(self, prompt_tokens: int = 0) -> None:
        if not self.response.prepared:
            await self.response.prepare(self._request)
            self.due = time.monotonic() + KEEP_ALIVE_S
            await self.send(self._answer.begin(prompt_tokens))

    async def send(self, chunks: list[Json]) -> None:
        if chunks:
            await self.response.write(b"".join(map(self._answer.frame, chunks)))
            self.due = time.monotonic() + KEEP_ALIVE_S


async def _pass_on(task: Task, answer: Answer, stream: _Stream) -> None:
    while True:
        try:
            async with asyncio.timeout(stream.due - time.monotonic()):
                event = await task.next_event()
        except TimeoutError:
            await stream.open()
            await stream.send(answer.keep_alive())
            continue
        if event is None:
            return
        await stream.open(event.prompt_tokens if isinstance(event, Accepted) else 0)
        if not isinstance(event, Accepted):
            await stream.send(answer.take(event))


async def stream_answer(request: web.Request, task: Task, answer: Answer) -> web.StreamResponse:
    """It begins once the node has accepted the request, so that a refusal has a status of its own."""
    stream = _Stream(request, answer)
    try:
        await _pass_on(task, answer, stream)
        ending = b"".join(map(answer.frame, answer.end())) + answer.last_line
    except Exception as error:
        if not stream.response.prepared:
            raise
        failure = reported(error)
        ending = b"".join(answer.frame(chunk | failure.verdict) for chunk in answer.fail(failure))
    with contextlib.suppress(ConnectionError):
        await stream.response.write_eof(ending)
    return stream.response
