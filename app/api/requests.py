"""Turns the body of a request into orders for the node. What cannot be honoured is refused by name."""

import json
import re
import secrets
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from app.api.errors import ApiError
from app.schema.completions import CompletionRequest, Dialogue, ToolCall, Turn
from app.schema.requests import Fraction, Natural, Sampling

MAX_CHOICES = 128
_MAX_DEPTH = 64  # of a tool's schema
_SEEDS = 1 << 63
# OpenAI's options that are not implemented, each with the values that ask for nothing.
_ONLY: dict[str, list[Any]] = {
    "best_of": [1],
    "suffix": [""],
    "store": [False],
    "metadata": [{}],
    "modalities": [["text"]],
    "response_format": [{"type": "text"}],
    "service_tier": ["auto", "default"],
    "verbosity": ["medium"],
}

_Penalty = Annotated[float, Meta(ge=-2, le=2)]
_Stop = Annotated[str, Meta(min_length=1, max_length=1000)]
_Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.-]{1,128}\Z")]


class _Strict(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class _StreamOptions(_Strict):
    include_usage: bool | None = None
    include_obfuscation: bool | None = None


class _Part(msgspec.Struct):
    type: str
    text: str | None = None


class _Called(msgspec.Struct):
    name: str
    arguments: str


class _Call(msgspec.Struct):
    """Not strict, since clients send back what they have put together from chunks."""

    id: str
    function: _Called
    type: Literal["function"] = "function"


class _Message(_Strict):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Part] | None = None
    name: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None
    reasoning_content: str | None = None
    # A client sends these back with a reply of ours, in which they were empty.
    refusal: None = None
    audio: None = None
    function_call: None = None
    parsed: None = None
    annotations: Annotated[list[Any], Meta(max_length=0)] | None = None


class _Function(_Strict):
    name: _Name
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class _Tool(_Strict):
    type: Literal["function"]
    function: _Function


class _Common(_Strict, kw_only=True):
    model: Annotated[str, Meta(max_length=1000)]
    stream: bool = False
    stream_options: _StreamOptions | None = None
    n: Annotated[int, Meta(ge=1, le=MAX_CHOICES)] = 1
    stop: _Stop | Annotated[list[_Stop], Meta(max_length=16)] = []
    seed: int | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] = 1.0
    top_p: Fraction = 1.0
    presence_penalty: _Penalty = 0.0
    frequency_penalty: _Penalty = 0.0
    logit_bias: dict[Natural, Annotated[float, Meta(ge=-100, le=100)]] = {}
    # Labels for the caller's own use, which ask nothing of the reply.
    user: str = ""
    safety_identifier: str = ""
    prompt_cache_key: str = ""
    # Potluck's own.
    top_k: Natural = 0
    min_p: Fraction = 0.0
    repetition_penalty: Annotated[float, Meta(ge=0.01, le=100)] = 1.0


class _Chat(_Common, kw_only=True):
    messages: Annotated[list[_Message], Meta(min_length=1)]
    max_tokens: Annotated[int, Meta(ge=1, le=1 << 62)] | None = None
    max_completion_tokens: Annotated[int, Meta(ge=1, le=1 << 62)] | None = None
    logprobs: bool = False
    top_logprobs: Annotated[int, Meta(ge=0, le=20)] = 0
    tools: Annotated[list[_Tool], Meta(max_length=128)] = []
    tool_choice: Literal["none", "auto", "required"] | _Tool = "auto"
    parallel_tool_calls: bool = True


class _Text(_Common, kw_only=True):
    prompt: str | Annotated[list[str | Natural | list[Natural]], Meta(min_length=1)]
    max_tokens: Natural = 16
    logprobs: Annotated[int, Meta(ge=0, le=20)] | None = None
    echo: bool = False


@dataclass(frozen=True)
class ParsedRequest:
    model: str
    orders: list[CompletionRequest]  # one for each choice
    per_prompt: int
    stream: bool
    streams_usage: bool


Body = TypeVar("Body", bound=_Common)


def _wrong(param: str, message: str, code: str = "invalid_value") -> ApiError:
    return ApiError(400, message, code, param)


def _unsupported(param: str, what: str = "") -> ApiError:
    message = f"Potluck does not implement {what or repr(param):.100}. Leave it out."
    return _wrong(param[:100], message, "unsupported_parameter")


def _decode(data: bytes, kind: type[Body]) -> Body:
    try:
        raw = msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"), type=dict[str, Any])
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise ApiError(400, f"The body is not a JSON object ({error}). Correct it.", "invalid_json") from None
    given = {k: v for k, v in raw.items() if v is not None and v not in _ONLY.get(k, ())}
    for name in given:
        if name not in kind.__struct_fields__:
            raise _unsupported(name, f"that value of {name!r}" if name in _ONLY else "")
    try:
        return msgspec.convert(given, kind, str_keys=True)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at ")
        field = re.search(r"field `(.*)`", cause)
        parts = [place.strip("`").rpartition("$.")[2], field[1] if field else ""]
        param = ".".join(filter(None, parts))[:100]
        if "unknown field" in cause:
            raise _unsupported(param) from None
        code = "missing_required_parameter" if "missing required" in cause else "invalid_value"
        raise _wrong(param, f"{param!r} is wrong ({cause:.200}). Correct it.", code) from None


def _wish(body: _Common, prompts: list[Any], **options: Any) -> ParsedRequest:
    if len(prompts) * body.n > MAX_CHOICES:
        raise _wrong("n", f"A request may ask for {MAX_CHOICES} choices in all. Ask for fewer.")
    if body.stream_options and not body.stream:
        raise _wrong("stream_options", "'stream_options' needs 'stream'. Set that, or leave them out.")
    if body.stream_options and body.stream_options.include_obfuscation:
        raise _unsupported("stream_options.include_obfuscation")
    seed = secrets.randbelow(_SEEDS) if body.seed is None else body.seed
    knobs = body.temperature, body.top_k, body.top_p, body.min_p, body.repetition_penalty
    orders = [
        CompletionRequest(
            prompt,
            Sampling(*knobs, seed=(seed + choice) % _SEEDS),
            stop=[body.stop] if isinstance(body.stop, str) else body.stop,
            presence_penalty=body.presence_penalty,
            frequency_penalty=body.frequency_penalty,
            logit_bias=body.logit_bias,
            **options,
        )
        for prompt in prompts
        for choice in range(body.n)
    ]
    streams_usage = bool(body.stream_options and body.stream_options.include_usage)
    return ParsedRequest(body.model, orders, body.n, body.stream, streams_usage)


def _turn(message: _Message, place: str) -> Turn:
    content = message.content
    if isinstance(content, list):
        for number, part in enumerate(content):
            if part.type != "text":
                raise _unsupported(f"{place}.content[{number}]", f"content of the type {part.type!r}")
            if part.text is None:
                raise _wrong(f"{place}.content[{number}].text", "A part has no 'text'. Give it some.")
        content = "\n".join(part.text or "" for part in content)
    if message.tool_calls and message.role != "assistant":
        raise _wrong(f"{place}.tool_calls", "Only the assistant calls tools. Correct the role.")
    if content is None and message.role != "assistant":
        raise _wrong(f"{place}.content", "A message has no 'content'. Give it some.")
    if (message.role == "tool") != bool(message.tool_call_id):
        raise _wrong(f"{place}.tool_call_id", "A tool's message, and no other, needs a 'tool_call_id'.")
    calls = [ToolCall(c.function.name, c.function.arguments, c.id) for c in message.tool_calls or ()]
    role = "system" if message.role == "developer" else message.role
    answers, thoughts = message.tool_call_id or "", message.reasoning_content or ""
    return Turn(role, content or "", message.name or "", calls, answers, thoughts)


def _is_too_deep(value: Any, depth: int = 0) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > _MAX_DEPTH or any(_is_too_deep(item, depth + 1) for item in inner)


def _described(tool: _Tool, place: str) -> dict[str, Any]:
    if tool.function.strict:
        raise _unsupported(f"{place}.function.strict", "'strict' tools")
    if _is_too_deep(tool.function.parameters):
        raise _wrong(f"{place}.function.parameters", f"A schema may be {_MAX_DEPTH} deep. Flatten it.")
    # OpenAI lets the last two be left out, which several templates do not.
    function = {
        "name": tool.function.name,
        "description": tool.function.description or "",
        "parameters": tool.function.parameters or {"type": "object", "properties": {}},
    }
    return {"type": "function", "function": function}


def read_chat(data: bytes) -> ParsedRequest:
    body = _decode(data, _Chat)
    choice, names = body.tool_choice, [tool.function.name for tool in body.tools]
    only = choice.function.name if isinstance(choice, _Tool) else ""
    if (only and only not in names) or (choice == "required" and not names):
        raise _wrong("tool_choice", "'tool_choice' asks for a tool that is not in 'tools'. Add it there.")
    if body.top_logprobs and not body.logprobs:
        raise _wrong("top_logprobs", "'top_logprobs' needs 'logprobs'. Set that, or leave it out.")
    if len({body.max_tokens, body.max_completion_tokens} - {None}) > 1:
        raise _wrong("max_tokens", "'max_tokens' and 'max_completion_tokens' differ. Give only one.")
    tools = [_described(tool, f"tools[{number}]") for number, tool in enumerate(body.tools)]
    dialogue = Dialogue(
        [_turn(message, f"messages[{number}]") for number, message in enumerate(body.messages)],
        json.dumps([] if choice == "none" else tools),
        must_call=choice not in ("none", "auto"),
        only_tool=only,
        one_call=not body.parallel_tool_calls,
    )
    limit = body.max_completion_tokens or body.max_tokens
    return _wish(
        body, [dialogue], max_tokens=limit, alternatives=body.top_logprobs if body.logprobs else None
    )


def read_completion(data: bytes) -> ParsedRequest:
    body = _decode(data, _Text)
    kinds = set() if isinstance(body.prompt, str) else set(map(type, body.prompt))
    if len(kinds) > 1:
        raise _wrong("prompt", "'prompt' mixes texts, tokens and lists. Give one kind.")
    prompts = [body.prompt] if kinds <= {int} else list(body.prompt)
    return _wish(body, prompts, max_tokens=body.max_tokens, alternatives=body.logprobs, echo=body.echo)
