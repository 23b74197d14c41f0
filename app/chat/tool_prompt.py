"""Gives a dialogue with tools to a model's template."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from app.chat.reasoning import without_open_thoughts
from app.chat.template import ChatTemplate
from app.chat.tool_formats import Quote, ToolFormat, dialect_of, json_or_text
from app.errors import InputError, PotluckError
from app.messages.chat import ChatCode
from app.schema.completions import Dialogue, Turn


def _quoted(value: Any, quote: Quote) -> Any:
    if isinstance(value, dict):
        return {quote(key): _quoted(item, quote) for key, item in value.items()}
    if isinstance(value, list):
        return [_quoted(item, quote) for item in value]
    return quote(value) if isinstance(value, str) else value


def _with_ids(turns: Sequence[Turn], form: str) -> Iterator[Turn]:
    """A client may use an id again, so a result goes with the last call that had it."""
    ids, count = {}, 0
    for turn in turns:
        calls = []
        for call in turn.calls:
            digest = hashlib.sha256(call.id.encode()).hexdigest()
            ids[call.id] = form.format(id=call.id, digest=digest, name=call.name, number=count)
            calls.append(replace(call, id=ids[call.id]))
            count += 1
        yield replace(turn, calls=calls, answers=ids.get(turn.answers, turn.answers))


def _one_call_at_a_time(turns: Sequence[Turn]) -> Iterator[Turn]:
    """Each call comes right before its result. What is said before a call counts as thought there."""
    waiting: dict[tuple[int, int], Turn] = {}
    places: dict[str, list[tuple[int, int]]] = {}  # of the waiting calls, by id
    for at, turn in enumerate(turns):
        if turn.role == "tool":
            yield from map(waiting.pop, places.pop(turn.answers, ()))
        else:
            yield from waiting.values()
            waiting, places = {}, {}
        said = "\n\n".join(filter(None, (turn.thoughts, turn.content)))
        for n, call in enumerate(turn.calls):
            waiting[at, n] = Turn(turn.role, "" if n else said, calls=[call])
            places.setdefault(call.id, []).append((at, n))
        if not turn.calls:
            yield turn
    yield from waiting.values()


def _offer(tools: Sequence[Any], dialect: ToolFormat, quote: Quote) -> str:
    """For a template that shows calls, and leaves it to the system message to list the tools."""
    listing = "\n".join(quote(json.dumps(tool["function"], ensure_ascii=False)) for tool in tools)
    return (
        f"## Tools\nYou may call these tools:\n{listing}\n\n"
        f"A call begins as follows, and its arguments are one JSON object:\n{dialect.opening('TOOL_NAME')}"
    )


class ToolPrompt:
    """A dialogue as one model's template wants it."""

    def __init__(self, dialogue: Dialogue, template: ChatTemplate) -> None:
        self._turns, self._template = dialogue.turns, template
        self._tools = json.loads(dialogue.tools)
        self.dialect = dialect = dialect_of(template.source)
        if dialect:
            self._turns = list(_with_ids(self._turns, dialect.id_form))
            self._turns = list(_one_call_at_a_time(self._turns)) if dialect.one_a_turn else self._turns
        elif self._tools or any(turn.calls or turn.role == "tool" for turn in self._turns):
            raise InputError(ChatCode.NO_TOOL_FORMAT(), "unsupported_parameter")
        self.schemas = {tool["function"]["name"]: tool["function"].get("parameters") for tool in self._tools}
        self.opening = dialect.opening(dialogue.only_tool) if dialect and dialogue.must_call else ""

    def _message(self, turn: Turn, quote: Quote, decode: Callable[[str], Any]) -> dict[str, Any]:
        source, role = self._template.source, str(turn.role)
        if role == "tool" and not re.search(r"""['"]tool['"]""", source):
            role = "tool_response"  # Granite 3 prints any role as it is, and knows this one
        message: dict[str, Any] = {"role": role, "content": quote(turn.content)}
        extras = {"name": turn.name, "tool_call_id": turn.answers, "reasoning_content": turn.thoughts}
        message |= {key: quote(text) for key, text in extras.items() if text}
        if turn.calls and "tool_calls" in source:
            calls = [
                {
                    "id": c.id,
                    "type": "function",
                    "function": {"name": c.name, "arguments": decode(c.arguments)},
                }
                for c in turn.calls
            ]
            message["tool_calls"] = _quoted(calls, quote)
            if not turn.content and "'assistant' and message['content'] is none" in source:
                message["content"] = None  # or DeepSeek R1's template leaves the calls out
        elif turn.calls and self.dialect:
            message["content"] += self.dialect.write(turn.calls, quote)
        return message

    def _render(self, quote: Quote, decode: Callable[[str], Any]) -> str:
        messages = [self._message(turn, quote, decode) for turn in self._turns]
        if self._tools and self.dialect and not re.search(r"\btools\b", self._template.source):
            system = [messages.pop(0)["content"]] if messages[0]["role"] == "system" else []
            content = "\n\n".join([*system, _offer(self._tools, self.dialect, quote)])
            messages.insert(0, {"role": "system", "content": content})
        return self._template.render(messages, _quoted(self._tools, quote) or None)

    def write(self, quote: Quote) -> str:
        try:
            prompt = self._render(quote, json_or_text)
        except PotluckError:
            if not any(turn.calls for turn in self._turns):
                raise
            prompt = self._render(quote, str)  # DeepSeek's own templates want the arguments as text
        return without_open_thoughts(prompt) + self.opening if self.opening else prompt
