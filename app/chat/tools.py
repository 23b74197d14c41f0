"""How a model's template offers it tools, and how the model writes a call of one."""

import contextlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from app.chat.template import ChatTemplate
from app.errors import InputError
from app.orders import Dialogue, ToolCall, Turn

Quote = Callable[[str], str]  # keeps a text from spelling special tokens


@dataclass(frozen=True)
class Dialect:
    """Calls are JSON objects: in one list after the marker, or each between a pair of markers."""

    marker: str
    closing: str = ""
    is_list: bool = False
    arguments_key: str = "arguments"

    def opening(self, name: str) -> str:
        """The start of a reply that can only go on as a call."""
        start = self.marker + ("[" if self.is_list else "\n" if self.closing else "")
        return start + (f'{{"name": {json.dumps(name)}, "{self.arguments_key}":' if name else '{"name": "')

    def write(self, calls: Sequence[ToolCall], quote: Quote) -> str:
        texts = [
            quote(f'{{"name": {json.dumps(call.name)}, "{self.arguments_key}": {call.arguments}}}')
            for call in calls
        ]
        if self.is_list:
            return f"{self.marker}[{', '.join(texts)}]"
        return "\n".join(f"{self.marker}\n{text}\n{self.closing}".strip() for text in texts)


# Each with what gives it away in a template.
_DIALECTS = {
    "<|tool_call|>": Dialect("<|tool_call|>", is_list=True),  # Granite 3
    "[TOOL_CALLS]": Dialect("[TOOL_CALLS]", is_list=True),  # Mistral
    "</tool_call>": Dialect("<tool_call>", "</tool_call>"),  # Hermes, Qwen
    '"parameters": ': Dialect("", arguments_key="parameters"),  # Llama 3
}
_XML_ARGUMENTS = "<parameter="


def dialect_of(template: str) -> Dialect | None:
    if not re.search(r"\btools\b", template) or _XML_ARGUMENTS in template:
        return None
    return next((dialect for sign, dialect in _DIALECTS.items() if sign in template), None)


def _quoted(value: Any, quote: Quote) -> Any:
    if isinstance(value, dict):
        return {quote(key): _quoted(item, quote) for key, item in value.items()}
    if isinstance(value, list):
        return [_quoted(item, quote) for item in value]
    return quote(value) if isinstance(value, str) else value


class Script:
    """A dialogue as one model's template wants it."""

    def __init__(self, dialogue: Dialogue, template: ChatTemplate) -> None:
        self._dialogue, self._template = dialogue, template
        self._tools = json.loads(dialogue.tools)
        self.dialect = dialect_of(template.source)
        if not self.dialect and (self._tools or any(t.calls or t.role == "tool" for t in dialogue.turns)):
            raise InputError(
                "This model's chat template has no tool calls that Potluck can read. "
                "Leave the tools out, or choose another model.",
                "unsupported_parameter",
            )
        self.names = {tool["function"]["name"] for tool in self._tools}
        self.opening = self.dialect.opening(dialogue.only_tool) if self.dialect and dialogue.must_call else ""

    def _message(self, turn: Turn, quote: Quote) -> dict[str, Any]:
        source, role = self._template.source, str(turn.role)
        if role == "tool" and not re.search(r"""['"]tool['"]""", source):
            role = "tool_response"  # Granite 3 prints any role as it is, and knows this one
        message: dict[str, Any] = {"role": role, "content": quote(turn.content)}
        message |= {"name": quote(turn.name)} if turn.name else {}
        message |= {"tool_call_id": quote(turn.answers)} if turn.answers else {}
        if turn.calls and "tool_calls" in source:
            calls = [
                {
                    "id": c.id,
                    "type": "function",
                    "function": {"name": c.name, "arguments": _loose(c.arguments)},
                }
                for c in turn.calls
            ]
            message["tool_calls"] = _quoted(calls, quote)
        elif turn.calls and self.dialect:
            message["content"] += self.dialect.write(turn.calls, quote)
        return message

    def write(self, quote: Quote) -> str:
        messages = [self._message(turn, quote) for turn in self._dialogue.turns]
        return self._template.render(messages, _quoted(self._tools, quote) or None) + self.opening


def _loose(arguments: str) -> Any:
    try:
        return msgspec.json.decode(arguments)
    except (msgspec.MsgspecError, ValueError, RecursionError):
        return arguments


def _refuse_constant(name: str) -> None:
    raise ValueError(name)


class CallReader:
    """Lets a reply's text through until it may be a call, and holds the rest back to the end."""

    def __init__(self, dialect: Dialect, names: set[str]) -> None:
        self._dialect, self._names = dialect, names
        # Small models also write a call without its marker, or with another model's.
        self.markers = sorted({dialect.marker, "<tool_call>"} - {""})
        self._held, self._has_spoken, self._is_calling = "", False, False

    def push(self, text: str) -> str:
        self._held += text
        self._is_calling |= not self._has_spoken and self._held.lstrip()[:1] in ("[", "{")
        if self._is_calling:
            return ""
        found = [at for marker in self.markers if (at := self._held.find(marker)) >= 0]
        self._is_calling = bool(found)
        end = min(found) if found else len(self._held) - unfinished_length(self._held, self.markers)
        free = self._held[:end].rstrip()  # white space before a call is no content
        self._held, self._has_spoken = self._held[len(free) :], self._has_spoken or bool(free)
        return free

    def finish(self) -> tuple[str, list[ToolCall]]:
        """The text that is left, and the calls. What is not a whole call of an offered tool is text."""
        between = "|".join(map(re.escape, [*self.markers, "</tool_call>", ";"]))
        gap, decoder = re.compile(rf"(?:\s|{between})*"), json.JSONDecoder(parse_constant=_refuse_constant)
        calls: list[ToolCall] = []
        end = 0
        with contextlib.suppress(ValueError, RecursionError):
            while self._is_calling and (skipped := gap.match(self._held, end)):
                value, after = decoder.raw_decode(self._held, skipped.end())
                calls += [self._call(item) for item in (value if isinstance(value, list) else [value])]
                end = after
        if calls and (skipped := gap.match(self._held, end)):
            return self._held[skipped.end() :], calls
        return self._held, []

    def _call(self, value: Any) -> ToolCall:
        match value:
            case {"name": str(name), **rest} if name in self._names:
                arguments = rest.get("arguments", rest.get("parameters", None if rest else {}))
                if isinstance(
                    arguments := _loose(arguments) if isinstance(arguments, str) else arguments, dict
                ):
                    text = json.dumps(arguments, ensure_ascii=False, allow_nan=False)
                    return ToolCall(name, text.encode().decode())  # which refuses half a surrogate pair
        raise ValueError("not a call")


def unfinished_length(text: str, wholes: Sequence[str]) -> int:
    """Of the longest end of the text that one of the wholes begins with."""
    longest = min(len(text), max(map(len, wholes), default=0))
    return next((n for n in range(longest, 0, -1) if any(w.startswith(text[-n:]) for w in wholes)), 0)
