"""The API's routes, and who may use them."""

import asyncio
import contextlib
import hmac
import ipaddress
import logging
import re
import time
from collections.abc import Callable

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from app.api.errors import ApiError, as_api_error
from app.api.queue import RequestQueue
from app.api.requests import ParsedRequest, read_chat, read_completion
from app.api.responses import Answer, ChatAnswer, Json, TextAnswer
from app.config.settings import Profile
from app.control import client
from app.control.commands import ListModels
from app.sizes import format_size

MAX_BODY_BYTES = 8 * 10**6
_BODY_S = 60.0
log = logging.getLogger(__name__)


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def _json(body: Json, status: int = 200) -> web.Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "2"}}.get(status)
    return web.Response(
        body=msgspec.json.encode(body), status=status, content_type="application/json", headers=headers
    )


def _event(body: Json) -> bytes:
    return b"data: " + msgspec.json.encode(body) + b"\n\n"


def _reported(error: Exception) -> ApiError:
    if (failure := as_api_error(error)).status == 500:
        log.exception("a request failed")
    return failure


class Routes:
    def __init__(self, profile: Profile, key: Callable[[], str], queue: RequestQueue) -> None:
        self._profile, self._key, self._queue = profile, key, queue
        self._started = int(time.time())

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._guard], client_max_size=MAX_BODY_BYTES)
        application.router.add_get("/v1/models", self._models)
        application.router.add_get("/v1/models/{name:.+}", self._model)
        application.router.add_post("/v1/chat/completions", self._chat)
        application.router.add_post("/v1/completions", self._complete)
        return application

    def _admit(self, request: web.Request) -> None:
        # The Host shows a web page that has pointed its own name at this PC (DNS rebinding).
        host = re.sub(r":\d+\Z", "", request.headers.get("Host", "localhost"))
        fetched_by_page = request.headers.get("Sec-Fetch-Site", "none") != "none"
        if "Origin" in request.headers or fetched_by_page or not is_loopback(host):
            raise ApiError(403, "The API is for programs on this PC, not for web pages.", "foreign_origin")
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        is_right = hmac.compare_digest(given.strip().encode(errors="replace"), self._key().encode())
        if scheme.lower() != "bearer" or not is_right:
            raise ApiError(
                401,
                "The API key is missing or wrong. Copy it from Potluck's Settings, or from `potluck api`.",
                "invalid_api_key",
            )
        if request.headers.get("Content-Encoding", "identity") != "identity":
            raise ApiError(415, "The body is compressed. Send it plain.")
        if (request.content_length or 0) > MAX_BODY_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, request.content_length or 0)

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            self._admit(request)
            return await handler(request)
        except web.HTTPRequestEntityTooLarge:
            message = f"The body is larger than {format_size(MAX_BODY_BYTES)}. Send less."
            failure = ApiError(413, message, "request_too_large")
        except web.HTTPException as error:
            message = (
                f"There is no {request.method} {request.path:.100}. "
                "Potluck has GET /v1/models, POST /v1/chat/completions and POST /v1/completions."
            )
            failure = ApiError(error.status, message, "unknown_url")
        except Exception as error:
            failure = _reported(error)
        return _json(failure.body(), failure.status)

    async def _listing(self) -> dict[str, Json]:
        found = await asyncio.to_thread(client.call, self._profile, ListModels())
        # A model that no trusted key names is listed by its root.
        packs = [model for model in (*found.models, *found.network) if model.kind == "pack"]
        names = (model.root if model.signer == "untrusted" else model.name for model in packs)
        return {
            n: {"id": n, "object": "model", "created": self._started, "owned_by": "potluck"} for n in names
        }

    async def _models(self, request: web.Request) -> web.StreamResponse:
        return _json({"object": "list", "data": list((await self._listing()).values())})

    async def _model(self, request: web.Request) -> web.StreamResponse:
        name = request.match_info["name"]
        if model := (await self._listing()).get(name):
            return _json(model)
        raise ApiError(404, f"There is no model {name!r:.100}. See /v1/models.", "model_not_found", "model")

    async def _chat(self, request: web.Request) -> web.StreamResponse:
        parsed = await _read(request, read_chat)
        return await self._respond(request, parsed, ChatAnswer(parsed))

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        parsed = await _read(request, read_completion)
        return await self._respond(request, parsed, TextAnswer(parsed))

    async def _respond(
        self, request: web.Request, parsed: ParsedRequest, answer: Answer
    ) -> web.StreamResponse:
        """A stream begins with its first chunk, so that what fails before has a status of its own."""
        stream = web.StreamResponse(
            headers={"Content-Type": "text/event-stream", "Cache-Control": "no-cache"}
        )
        try:
            async with contextlib.aclosing(self._queue.events(parsed)) as events:
                async for event in events:
                    if chunks := answer.take(event):
                        await stream.prepare(request)
                        await stream.write(b"".join(map(_event, chunks)))
            if not parsed.stream:
                return _json(answer.whole())
            ending = b"".join(map(_event, answer.last_chunks())) + b"data: [DONE]\n\n"
        except Exception as error:
            if not stream.prepared:
                raise
            ending = _event(_reported(error).body())
        with contextlib.suppress(ConnectionError):
            await stream.write_eof(ending)
        return stream


async def _read(request: web.Request, parse: Callable[[bytes], ParsedRequest]) -> ParsedRequest:
    try:
        async with asyncio.timeout(_BODY_S):
            data = await request.read()
    except (TimeoutError, web.RequestPayloadError):
        raise ApiError(400, "The body did not arrive whole. Send it again.") from None
    return parse(data)
