"""Gives a dialogue with tools to a model's template."""

import hashlib
import json
import re
from typing import Any

from app.chat.dialects import Quote, dialect_of, json_or_text
from app.chat.template import ChatTemplate
from app.errors import InputError
from app.orders import Dialogue, Turn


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
        self.schemas = {tool["function"]["name"]: tool["function"].get("parameters") for tool in self._tools}
        self.opening = self.dialect.opening(dialogue.only_tool) if self.dialect and dialogue.must_call else ""

    def _id(self, given: str) -> str:
        length = self.dialect.id_length if self.dialect else 0
        return hashlib.sha256(given.encode()).hexdigest()[:length] if length else given

    def _message(self, turn: Turn, quote: Quote) -> dict[str, Any]:
        source, role = self._template.source, str(turn.role)
        if role == "tool" and not re.search(r"""['"]tool['"]""", source):
            role = "tool_response"  # Granite 3 prints any role as it is, and knows this one
        message: dict[str, Any] = {"role": role, "content": quote(turn.content)}
        message |= {"name": quote(turn.name)} if turn.name else {}
        message |= {"tool_call_id": quote(self._id(turn.answers))} if turn.answers else {}
        if turn.calls and "tool_calls" in source:
            calls = [
                {
                    "id": self._id(c.id),
                    "type": "function",
                    "function": {"name": c.name, "arguments": json_or_text(c.arguments)},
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
