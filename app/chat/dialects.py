"""The forms in which models write a call of a tool."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from app.orders import ToolCall

Quote = Callable[[str], str]  # keeps a text from spelling special tokens


@dataclass(frozen=True)
class Dialect:
    """Calls are JSON objects: in one list after the marker, or each between a pair of markers."""

    marker: str
    closing: str = ""
    is_list: bool = False
    arguments_key: str = "arguments"
    is_tagged: bool = False  # instead of JSON, a tag for the function and one for each argument
    id_length: int = 0  # that the template insists on

    def opening(self, name: str) -> str:
        """The start of a reply that can only go on as a call."""
        start = self.marker + ("[" if self.is_list else "\n" if self.closing else "")
        if self.is_tagged:
            return f"{start}<function={name}>\n" if name else f"{start}<function="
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
    "[TOOL_CALLS]": Dialect("[TOOL_CALLS]", is_list=True, id_length=9),  # Mistral
    "<parameter=": Dialect("<tool_call>", "</tool_call>", is_tagged=True),  # Qwen 3.5, Qwen3-Coder
    "</tool_call>": Dialect("<tool_call>", "</tool_call>"),  # Hermes, Qwen
    'function name, "parameters"': Dialect("", arguments_key="parameters"),  # Llama 3
}
# Templates that have one of those signs, and yet another form.
_OTHER_FORMS = ("[ARGS]", "<arg_key>", "<seed:tool_call>", "<\uff5ctool")


def dialect_of(template: str) -> Dialect | None:
    if not re.search(r"\btools\b", template) or any(sign in template for sign in _OTHER_FORMS):
        return None
    return next((dialect for sign, dialect in _DIALECTS.items() if sign in template), None)


def json_or_text(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.MsgspecError, ValueError, RecursionError):
        return text
