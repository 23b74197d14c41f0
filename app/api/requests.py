"""Turns an HTTP request's body into requests for the node. What cannot be honoured is refused by name."""

import json
import re
import secrets
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from app.api.dialogue import MAX_DEPTH, RequestMessage, Tool, is_too_deep, read_tool, read_turns
from app.api.errors import ApiError, wrong
from app.api.options import honoured_options
from app.schema.completions import CompletionRequest, Dialogue, Ending
from app.schema.requests import Fraction, Natural, Sampling, Think

MAX_CHOICES = 128
_SEEDS = 1 << 63
_NEAREST_EFFORT: dict[str, Think] = {
    "none": "off",
    "minimal": "low",
    "low": "low",
    "medium": "medium",
    "high": "high",
    "xhigh": "high",
    "max": "high",
}

_Penalty = Annotated[float, Meta(ge=-2, le=2)]
_Stop = Annotated[str, Meta(max_length=1000)]
_Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class _StreamOptions(msgspec.Struct):
    include_usage: bool | None = None


class _Common(msgspec.Struct, kw_only=True):
    model: Annotated[str, Meta(max_length=1000)]
    stream: bool = False
    stream_options: _StreamOptions | None = None
    n: Annotated[int, Meta(ge=1, le=MAX_CHOICES)] = 1
    stop: _Stop | Annotated[list[_Stop | None], Meta(max_length=64)] = []
    seed: int | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] = 1.0
    top_p: Fraction = 1.0
    presence_penalty: _Penalty = 0.0
    frequency_penalty: _Penalty = 0.0
    logit_bias: dict[Natural, Annotated[float, Meta(ge=-100, le=100)]] = {}
    # OpenAI lacks these.
    top_k: Natural = 0
    min_p: Fraction = 0.0
    repetition_penalty: Annotated[float, Meta(ge=0.01, le=100)] = 1.0


class _Chat(_Common, kw_only=True):
    messages: Annotated[list[RequestMessage], Meta(min_length=1)]
    max_tokens: Natural | None = None
    logprobs: bool = False
    top_logprobs: Annotated[int, Meta(ge=0, le=20)] = 0
    tools: Annotated[list[Tool], Meta(max_length=128)] = []
    tool_choice: Literal["none", "auto", "required", "any"] | Tool = "auto"  # "any" is Mistral's "required"
    parallel_tool_calls: bool = True
    reasoning_effort: _Effort | None = None
    think: bool | _Effort | None = None
    chat_template_kwargs: dict[str, Any] = {}
    continue_final_message: bool = False
    add_generation_prompt: bool | None = None


class _Text(_Common, kw_only=True):
    prompt: str | Annotated[list[str | Natural | list[Natural]], Meta(min_length=1)]
    max_tokens: Natural | None = 16
    logprobs: bool | Annotated[int, Meta(ge=0, le=20)] = False
    echo: bool = False


@dataclass(frozen=True)
class ParsedRequest:
    model: str
    choices: list[CompletionRequest]
    per_prompt: int
    stream: bool
    streams_usage: bool


Body = TypeVar("Body", bound=_Common)


def _decode(data: bytes, kind: type[Body]) -> Body:
    try:
        raw = msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"), type=dict[str, Any])
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise ApiError(400, f"The body is not a JSON object ({error}). Correct it.", "invalid_json") from None
    options, spelled = honoured_options(raw, kind.__struct_fields__)
    try:
        return msgspec.convert(options, kind, strict=False, str_keys=True)  # 0 may stand for false
    except msgspec.ValidationError as error:
        # msgspec gives the place of a fault only in its text.
        cause, _, place = str(error).partition(" - at ")
        missing = re.search(r"missing required field `(.*)`", cause)
        parts = [place.strip("`").rpartition("$.")[2], missing[1] if missing else ""]
        param = ".".join(filter(None, parts))[:100]
        param, code = spelled.get(param, param), "missing_required_parameter" if missing else "invalid_value"
        raise wrong(param, f"{param!r} is wrong ({cause:.200}). Correct it.", code) from None


def _parsed(body: _Common, prompts: list[Any], **options: Any) -> ParsedRequest:
    if len(prompts) * body.n > MAX_CHOICES:
        raise wrong("n", f"A request may ask for {MAX_CHOICES} choices in all. Ask for fewer.")
    seed = secrets.randbelow(_SEEDS) if body.seed is None else body.seed
    sampling = body.temperature, body.top_k, body.top_p, body.min_p, body.repetition_penalty
    choices = [
        CompletionRequest(
            prompt,
            Sampling(*sampling, seed=(seed + choice) % _SEEDS),
            stop=[body.stop] if isinstance(body.stop, str) else [stop for stop in body.stop if stop],
            presence_penalty=body.presence_penalty,
            frequency_penalty=body.frequency_penalty,
            logit_bias=body.logit_bias,
            **options,
        )
        for prompt in prompts
        for choice in range(body.n)
    ]
    streams_usage = bool(body.stream and body.stream_options and body.stream_options.include_usage)
    return ParsedRequest(body.model, choices, body.n, body.stream, streams_usage)


def _ending(body: _Chat) -> Ending:
    last, variables = body.messages[-1], body.chat_template_kwargs
    opens_reply = variables.get("add_generation_prompt", body.add_generation_prompt)
    if not (
        body.continue_final_message or variables.get("continue_final_message") or last.prefix or last.partial
    ):
        return "none" if opens_reply is False else "reply"
    if opens_reply:
        message = "'continue_final_message' and 'add_generation_prompt' exclude each other. Set only one."
        raise wrong("add_generation_prompt", message)
    if last.role != "assistant" or last.tool_calls or last.function_call:
        message = "Only a last message of the assistant's, without tool calls, can be continued."
        raise wrong("continue_final_message", message)
    return "continue"


def _thinking(body: _Chat) -> tuple[Think | None, dict[str, Any]]:
    """How much to think, and the template's variables. There an effort keeps the client's own word."""
    variables = {name: value for name, value in body.chat_template_kwargs.items() if value is not None}
    for name in variables.keys() & {"messages", "tools"}:
        raise wrong(f"chat_template_kwargs.{name}", f"Give {name!r} as an option of the request itself.")
    if is_too_deep(variables):
        raise wrong("chat_template_kwargs", f"Its values may be {MAX_DEPTH} deep. Flatten them.")
    effort = body.reasoning_effort or body.think
    if body.think is False:
        return "off", variables
    if isinstance(effort, str):
        return _NEAREST_EFFORT[effort], {"reasoning_effort": effort} | variables
    return "on" if effort else None, variables


def read_chat(data: bytes) -> ParsedRequest:
    body = _decode(data, _Chat)
    choice, names = body.tool_choice, [tool.function.name for tool in body.tools]
    only = choice.function.name if isinstance(choice, Tool) else ""
    if (only and only not in names) or (choice in ("required", "any") and not names):
        raise wrong("tool_choice", "'tool_choice' asks for a tool that is not in 'tools'. Add it there.")
    if body.top_logprobs and not body.logprobs:
        raise wrong("top_logprobs", "'top_logprobs' needs 'logprobs'. Set that, or leave it out.")
    tools = [read_tool(tool, f"tools[{number}]") for number, tool in enumerate(body.tools)]
    think, variables = _thinking(body)
    dialogue = Dialogue(
        read_turns(body.messages),
        json.dumps([] if choice == "none" else tools),
        must_call=choice not in ("none", "auto"),
        only_tool=only,
        one_call=not body.parallel_tool_calls,
        think=think,
        template_variables=json.dumps(variables),
        ending=_ending(body),
    )
    alternatives = body.top_logprobs if body.logprobs else None
    return _parsed(body, [dialogue], max_tokens=body.max_tokens, alternatives=alternatives)


def read_completion(data: bytes) -> ParsedRequest:
    body = _decode(data, _Text)
    kinds = set() if isinstance(body.prompt, str) else set(map(type, body.prompt))
    if len(kinds) > 1:
        raise wrong("prompt", "'prompt' mixes texts, tokens and lists. Give one kind.")
    prompts = [body.prompt] if kinds <= {int} else list(body.prompt)
    alternatives = None if body.logprobs is False else int(body.logprobs)
    return _parsed(body, prompts, max_tokens=body.max_tokens, alternatives=alternatives, echo=body.echo)
