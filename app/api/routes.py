"""The API's routes."""

import asyncio
import functools
import time
from collections.abc import Callable
from typing import TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from app.api.access import Access, cross_origin_headers
from app.api.answer import Answer
from app.api.errors import ApiError, reported
from app.api.protocols import chat, messages, ollama
from app.api.protocols.chat_answers import ChatAnswer, TextAnswer
from app.api.protocols.responses import read_response
from app.api.protocols.responses_answer import ResponsesAnswer
from app.api.queue import RequestQueue
from app.api.requests import Json, ParsedRequest
from app.api.streaming import stream_answer
from app.config.settings import Profile
from app.control import client
from app.control.commands import Command, CountTokens, DescribeModel, ListModels, Result
from app.schema.results import Accepted, ModelInfo
from app.sizes import format_size

MAX_BODY_BYTES = 8 * 10**6
_BODY_S = 60.0
_Parsed = TypeVar("_Parsed")
_CROSS_ORIGIN = web.RequestKey("cross_origin", dict[str, str])
_REPLIES: dict[str, tuple[Callable[[bytes], ParsedRequest], Callable[[ParsedRequest], Answer]]] = {
    "/v1/chat/completions": (chat.read_chat, ChatAnswer),
    "/v1/completions": (chat.read_completion, TextAnswer),
    "/v1/responses": (read_response, ResponsesAnswer),
    "/v1/messages": (messages.read_message, messages.MessagesAnswer),
    "/api/chat": (ollama.read_chat, ollama.OllamaAnswer),
    "/api/generate": (ollama.read_generate, ollama.OllamaAnswer),
}


def _json(body: Json, status: int = 200) -> web.Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "2"}}.get(status)
    return web.Response(
        body=msgspec.json.encode(body), status=status, content_type="application/json", headers=headers
    )


def _is_anthropics(request: web.Request) -> bool:
    return request.path.startswith("/v1/messages") or "anthropic-version" in request.headers


def _error_body(request: web.Request, error: ApiError) -> Json:
    if request.path.startswith("/api/"):
        return ollama.error_body(error)
    return messages.error_body(error) if _is_anthropics(request) else error.body()


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(request.get(_CROSS_ORIGIN, {}))


async def _read(request: web.Request, parse: Callable[[bytes], _Parsed]) -> _Parsed:
    try:
        async with asyncio.timeout(_BODY_S):
            data = await request.read()
    except (TimeoutError, web.RequestPayloadError):
        raise ApiError(400, "The body did not arrive whole. Send it again.") from None
    return await asyncio.to_thread(parse, data)  # checking a schema must not stall other streams


class Routes:
    def __init__(self, profile: Profile, access: Access, queue: RequestQueue) -> None:
        self._profile, self._access, self._queue = profile, access, queue
        self._started = int(time.time())

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._guard], client_max_size=MAX_BODY_BYTES)
        application.on_response_prepare.append(_add_headers)
        router = application.router
        for path in _REPLIES:
            router.add_post(path, functools.partial(self._reply, path))
        router.add_get("/v1/models", self._models)
        router.add_get("/v1/models/{name:.+}", self._model)
        router.add_post("/v1/messages/count_tokens", self._count_tokens)
        router.add_get("/api/tags", self._tags)
        router.add_post("/api/show", self._show)
        router.add_get("/api/version", self._version)
        return application

    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._access.check_source(request.remote or "", request.headers)
        is_preflight = request.method == "OPTIONS" and "Origin" in request.headers
        request[_CROSS_ORIGIN] = cross_origin_headers(request.headers, is_preflight)
        if is_preflight:  # which never has the key
            return web.Response(status=204)
        self._access.check_key(request.headers)
        if request.headers.get("Content-Encoding", "identity") != "identity":
            raise ApiError(415, "The body is compressed. Send it plain.")
        if (request.content_length or 0) > MAX_BODY_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, request.content_length or 0)
        return await handler(request)

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await self._admit(request, handler)
        except web.HTTPRequestEntityTooLarge:
            message = f"The body is larger than {format_size(MAX_BODY_BYTES)}. Send less."
            failure = ApiError(413, message, "request_too_large")
        except web.HTTPException as error:
            message = (
                f"There is no {request.method} {request.path:.100}. "
                f"Potluck has GET /v1/models and /api/tags, and POST {', '.join(_REPLIES)}."
            )
            failure = ApiError(error.status, message, "unknown_url")
        except Exception as error:
            failure = reported(error)
        return _json(_error_body(request, failure) | failure.verdict, failure.status)

    async def _ask(self, command: Command[Result]) -> Result:
        return await asyncio.to_thread(client.call, self._profile, command)

    async def _packs(self) -> dict[str, ModelInfo]:
        return (await self._ask(ListModels())).packs_by_name()

    def _listed(self, request: web.Request, name: str) -> Json:
        if _is_anthropics(request):
            created = ollama.timestamp(self._started)
            return {
                "id": name,
                "type": "model",
                "display_name": name,
                "created_at": created,
                "lifecycle": "active",
            }
        return {"id": name, "object": "model", "created": self._started, "owned_by": "potluck"}

    async def _models(self, request: web.Request) -> web.StreamResponse:
        names = list(await self._packs())
        ends = {"first_id": next(iter(names), None), "last_id": next(reversed(names), None)}
        page = ends | {"has_more": False} if _is_anthropics(request) else {"object": "list"}
        return _json(page | {"data": [self._listed(request, name) for name in names]})

    async def _model(self, request: web.Request) -> web.StreamResponse:
        if (name := request.match_info["name"]) in await self._packs():
            return _json(self._listed(request, name))
        raise ApiError(404, f"There is no model {name!r:.100}. See /v1/models.", "model_not_found", "model")

    async def _tags(self, request: web.Request) -> web.StreamResponse:
        return _json(ollama.tags((await self._packs()).items(), self._started))

    async def _show(self, request: web.Request) -> web.StreamResponse:
        name = await _read(request, ollama.read_show)
        return _json(ollama.shown(name, await self._ask(DescribeModel(name)), self._started))

    async def _version(self, request: web.Request) -> web.StreamResponse:
        return _json(ollama.VERSION_BODY)

    async def _count_tokens(self, request: web.Request) -> web.StreamResponse:
        parsed = await _read(request, messages.read_message)
        return _json({"input_tokens": await self._ask(CountTokens(parsed.model, parsed.choices[0]))})

    async def _reply(self, route: str, request: web.Request) -> web.StreamResponse:
        read, answer_to = _REPLIES[route]
        answer = answer_to(parsed := await _read(request, read))
        if not parsed.choices:  # Ollama's way to ask whether a model is ready
            await self._ask(DescribeModel(parsed.model))
        with self._queue.running(parsed, route) as task:
            if parsed.stream:
                return await stream_answer(request, task, answer)
            while event := await task.next_event():
                if not isinstance(event, Accepted):
                    answer.take(event)
        return _json(answer.whole())
