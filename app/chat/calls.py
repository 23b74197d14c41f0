"""Finds the calls of tools in a reply."""

import contextlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from app.chat.dialects import Dialect, json_or_text
from app.orders import ToolCall

_FUNCTION = re.compile(r"<function=([^>\n]+)>(.*?)</function>", re.DOTALL)
_PARAMETER = re.compile(r"\s*<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>\s*", re.DOTALL)
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}  # as such templates print them


def _takes_text(schema: Any, key: str) -> bool:
    match schema:
        case {"properties": dict(properties)} if isinstance(described := properties.get(key), dict):
            choices = described.get("anyOf")
            options = [described, *(choices if isinstance(choices, list) else ())]
            return any(isinstance(option, dict) and "string" in str(option.get("type")) for option in options)
    return False


class CallReader:
    """Lets a reply's text through until it may be a call, and holds the rest back to the end."""

    def __init__(self, dialect: Dialect, schemas: Mapping[str, Any]) -> None:
        """`schemas` has the parameters of each tool that is offered."""
        self._schemas = schemas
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
        gap, decoder = re.compile(rf"(?:\s|{between})*"), json.JSONDecoder()
        calls: list[ToolCall] = []
        end = 0
        with contextlib.suppress(ValueError, RecursionError):
            while self._is_calling and (skipped := gap.match(self._held, end)):
                if tagged := _FUNCTION.match(self._held, skipped.end()):
                    value, after = self._untagged(*tagged.groups()), tagged.end()
                else:
                    value, after = decoder.raw_decode(self._held, skipped.end())
                calls += [self._call(item) for item in (value if isinstance(value, list) else [value])]
                end = after
        if calls and (skipped := gap.match(self._held, end)):
            return self._held[skipped.end() :], calls
        return self._held, []

    def _untagged(self, name: str, body: str) -> Any:
        """Only the schema tells the text 12 from the number."""
        if _PARAMETER.sub("", body).strip():
            raise ValueError("not a call")
        schema = self._schemas.get(name)
        arguments = {
            key: text if _takes_text(schema, key) else json_or_text(_PYTHON_WORDS.get(text, text))
            for key, text in _PARAMETER.findall(body)
        }
        return {"name": name, "arguments": arguments}

    def _call(self, value: Any) -> ToolCall:
        match value:
            case {"name": str(name), **rest} if name in self._schemas:
                arguments = rest.get("arguments", rest.get("parameters", None if rest else {}))
                if isinstance(
                    arguments := json_or_text(arguments) if isinstance(arguments, str) else arguments, dict
                ):
                    text = json.dumps(arguments, ensure_ascii=False, allow_nan=False)
                    return ToolCall(name, text.encode().decode())  # which refuses half a surrogate pair
        raise ValueError("not a call")


def unfinished_length(text: str, wholes: Sequence[str]) -> int:
    """Of the longest end of the text that one of the wholes begins with."""
    longest = min(len(text), max(map(len, wholes), default=0))
    return next((n for n in range(longest, 0, -1) if any(w.startswith(text[-n:]) for w in wholes)), 0)
