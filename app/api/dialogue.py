"""Reads a request's messages and tools.

Keys that are not named here are ignored, as a template would ignore them. Clients send back whole replies,
with their own ids and notes.
"""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from app.api.errors import unsupported, wrong
from app.schema.completions import ToolCall, Turn

MAX_DEPTH = 64  # of JSON that goes to the template
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_THOUGHT_PARTS = ("thinking", "reasoning", "redacted_thinking")
_ATTACHMENTS = ("images", "audio", "files", "attachments")
_ROLES: dict[str, Literal["system", "user", "assistant", "tool"]] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",  # OpenAI's older form
}


class _Text(msgspec.Struct):
    text: str = ""


class _Part(msgspec.Struct):
    type: str = "text"
    text: str | UnsetType | None = UNSET
    refusal: str | None = None
    thinking: str | list[_Text] | None = None  # Mistral's is a list
    reasoning: str | None = None


class _Called(msgspec.Struct):
    name: str
    arguments: str | dict[str, Any] | None = None


class _Call(msgspec.Struct):
    function: _Called
    id: str | None = None
    type: Literal["function", ""] | None = None


class RequestMessage(msgspec.Struct):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[_Part | str] | UnsetType | None = UNSET
    name: str | None = None
    tool_calls: list[_Call] | None = None
    function_call: dict[str, Any] | None = None
    tool_call_id: str | None = None
    refusal: str | None = None
    # Each server has its own name for thoughts.
    reasoning_content: str | None = None
    reasoning: Any = None
    thinking: Any = None
    # Mistral's and Moonshot's ways to ask that the last message be continued.
    prefix: bool | None = None
    partial: bool | None = None
    images: Any = None
    audio: Any = None
    files: Any = None
    attachments: Any = None


class _Function(msgspec.Struct):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.-]{1,128}\Z")]
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class Tool(msgspec.Struct):
    function: _Function
    type: Literal["function"] = "function"


def is_too_deep(value: Any, depth: int = 0) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > MAX_DEPTH or any(is_too_deep(item, depth + 1) for item in inner)


def _texts(message: RequestMessage, place: str) -> tuple[str, str]:
    """Its text, and its thoughts."""
    given = message.content or []
    texts, thoughts = [], []
    for number, part in enumerate([given] if isinstance(given, str) else given):
        if isinstance(part, str):
            texts.append(part)
        elif part.type in _TEXT_PARTS:
            if part.text is UNSET and part.refusal is None:  # whatever else it holds would be lost
                raise wrong(f"{place}.content[{number}].text", "A part has no 'text'. Give it some.")
            texts.append(part.text or part.refusal or "")
        elif part.type in _THOUGHT_PARTS:
            inner = part.text or part.thinking or part.reasoning or ""
            thoughts += [inner] if isinstance(inner, str) else [each.text for each in inner]
        else:
            raise unsupported(f"{place}.content[{number}]", f"content of the type {part.type!r}")
    named = (message.reasoning_content, message.reasoning, message.thinking)
    thought = next((text for text in named if text and isinstance(text, str)), "\n".join(thoughts))
    return "\n".join(texts) or message.refusal or "", thought


def _calls(message: RequestMessage, place: str, number: int) -> list[ToolCall]:
    given = list(message.tool_calls or ())
    if message.function_call:
        try:
            given.append(_Call(msgspec.convert(message.function_call, _Called)))
        except msgspec.ValidationError as error:
            raise wrong(f"{place}.function_call", f"A call is wrong ({error!s:.200}). Correct it.") from None
    if given and message.role != "assistant":
        raise wrong(f"{place}.tool_calls", "Only the assistant calls tools. Correct the role.")
    calls = []
    for index, call in enumerate(given):
        if is_too_deep(arguments := call.function.arguments):
            raise wrong(f"{place}.tool_calls", f"Arguments may be {MAX_DEPTH} deep. Flatten them.")
        text = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
        calls.append(ToolCall(call.function.name, text, call.id or f"call_{number}_{index}"))
    return calls


def read_turns(messages: Sequence[RequestMessage]) -> list[Turn]:
    turns, unanswered = [], list[ToolCall]()
    for number, message in enumerate(messages):
        place, role = f"messages[{number}]", _ROLES[message.role]
        if attached := next((key for key in _ATTACHMENTS if getattr(message, key)), None):
            raise unsupported(f"{place}.{attached}")
        if message.content is UNSET and role != "assistant":
            raise wrong(f"{place}.content", "A message has no 'content'. Give it some.")
        (content, thoughts), calls = _texts(message, place), _calls(message, place, number)
        unanswered, answers = calls or unanswered, ""
        if role == "tool":
            # Without an id, it answers the first open call, of its own tool if it names one.
            likeliest = sorted(unanswered, key=lambda call: call.name != message.name)
            answers = message.tool_call_id or (likeliest[0].id if likeliest else "")
            unanswered = [call for call in unanswered if call.id != answers]
        turns.append(Turn(role, content, message.name or "", calls, answers, thoughts))
    return turns


def read_tool(tool: Tool, place: str) -> dict[str, Any]:
    if tool.function.strict:
        raise unsupported(f"{place}.function.strict", "'strict' tools")
    if is_too_deep(tool.function.parameters):
        raise wrong(f"{place}.function.parameters", f"A schema may be {MAX_DEPTH} deep. Flatten it.")
    # OpenAI lets the last two be left out, which several templates do not.
    function = {
        "name": tool.function.name,
        "description": tool.function.description or "",
        "parameters": tool.function.parameters or {"type": "object", "properties": {}},
    }
    return {"type": "function", "function": function}
