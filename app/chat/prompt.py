"""Makes the prompt for a dialogue: the one place where a history meets a model's template.

A history goes to the template as it is, if all of it arrives in the prompt. Otherwise it gets the rewrites
that this template needs, and no others. Templates are programs, so both are found out by rendering.
"""

import contextlib
import json
import re
import secrets
from collections.abc import Callable, Collection, Sequence
from typing import Any

from msgspec.structs import replace

from app.chat.reasoning import without_open_thoughts
from app.chat.rewrites import RANKS, Rewrite, Setting, results_as_text, tools_in_system_message
from app.chat.shortened import shortened
from app.chat.template import ChatTemplate
from app.chat.template_sandbox import TemplateRefusedError
from app.chat.thinking import thinking_variables, with_accepted_effort
from app.chat.tool_formats import HERMES, Quote, json_or_text, tool_format_of
from app.errors import InputError
from app.messages.chat import ChatCode
from app.schema.completions import Dialogue, ToolCall, Turn

_SHORT_HISTORY = 16  # messages; the rewrites for a longer one are first looked for in a shortened copy
# Gives the prompt with these rewrites, or None if the template refuses the history or leaves some out.
_Attempt = Callable[[Collection[Rewrite]], str | None]


def _quoted(value: Any, quote: Quote) -> Any:
    if isinstance(value, dict):
        return {quote(key): _quoted(item, quote) for key, item in value.items()}
    if isinstance(value, list):
        return [_quoted(item, quote) for item in value]
    return quote(value) if isinstance(value, str) else value


def _names_tool_role(template: ChatTemplate) -> bool:
    return "'tool'" in template.source or '"tool"' in template.source


def _random_digits() -> str:
    """No text has them by chance, and no filter of a template changes digits."""
    return f"{secrets.randbelow(10**24):024}"


class _Probe:
    """A history and its tools, with a tag after each part that must arrive.

    Thoughts have none, since templates leave out those of earlier turns on purpose.
    """

    def __init__(self, turns: Sequence[Turn], tools: Sequence[Any]) -> None:
        self._prefix, self._count = _random_digits(), 0
        self.turns = [
            replace(turn, content=self._tagged(turn.content), calls=list(map(self._tagged_call, turn.calls)))
            for turn in turns
        ]
        self.tools = [
            tool | {"function": tool["function"] | {"name": self._tagged(tool["function"]["name"])}}
            for tool in tools
        ]

    def _tagged(self, text: str) -> str:
        if not text.strip():
            return text
        self._count += 1
        return f"{text}{self._prefix}{self._count:07}"

    def _tagged_call(self, call: ToolCall) -> ToolCall:
        is_broken = not isinstance(json_or_text(call.arguments), dict | None)
        arguments = self._tagged(call.arguments) if is_broken else call.arguments
        return ToolCall(self._tagged(call.name), arguments, call.id)

    def is_whole_in(self, prompt: str) -> bool:
        return len(set(re.findall(rf"{self._prefix}\d{{7}}", prompt))) == self._count


def _needed_rewrites(attempt: _Attempt) -> set[Rewrite]:
    """With all of them a history is as plain as it can be. Each is then given up if it can be."""
    needed = set(RANKS)
    if attempt(needed) is not None:
        for rewrite in sorted(RANKS, key=RANKS.__getitem__, reverse=True):
            if attempt(needed - {rewrite}) is not None:
                needed.remove(rewrite)
    return needed


class ChatPrompt:
    """A dialogue as one model's template wants it."""

    def __init__(self, dialogue: Dialogue, template: ChatTemplate) -> None:
        self._dialogue, self._template = dialogue, template
        self._tools = json.loads(dialogue.tools)
        self.tool_format = tool_format = tool_format_of(template.source)
        if self._tools and not tool_format:
            raise InputError(ChatCode.NO_TOOL_FORMAT(), "unsupported_parameter")
        self.schemas = {tool["function"]["name"]: tool["function"].get("parameters") for tool in self._tools}
        # The start of a reply that must be a call.
        self.opening = tool_format.opening(dialogue.only_tool) if tool_format and dialogue.must_call else ""
        # A template may print any role, but a model without tools has never seen that of their results.
        knows_results = tool_format or _names_tool_role(template)
        self._always: Collection[Rewrite] = () if knows_results else (results_as_text,)
        self._continues = dialogue.ending == "continue"
        asked = thinking_variables(template, dialogue) | json.loads(dialogue.template_variables)
        self._variables = with_accepted_effort(template, asked)
        self._variables["add_generation_prompt"] = dialogue.ending == "reply"

    def write(self, quote: Quote) -> str:
        """`quote` keeps a text from spelling special tokens."""
        turns = [replace(turn, content=quote(turn.content)) for turn in self._dialogue.turns]
        refusals: list[TemplateRefusedError] = []
        whole_prompt = self._attempts(turns, quote, refusals)
        prompt = whole_prompt(())
        if prompt is None and len(turns) > _SHORT_HISTORY:
            prompt = whole_prompt(_needed_rewrites(self._attempts(shortened(turns), quote, [])))
        if prompt is None:
            prompt = whole_prompt(_needed_rewrites(whole_prompt))
        if prompt is None:
            raise refusals[0] if refusals else InputError(ChatCode.TEMPLATE_LOSES_TEXT())
        return without_open_thoughts(prompt) + self.opening if self.opening else prompt

    def _attempts(self, turns: list[Turn], quote: Quote, refusals: list[TemplateRefusedError]) -> _Attempt:
        """Adds the template's errors to `refusals`."""
        probe = _Probe(turns, self._tools)
        prompts: dict[str, str | None] = {}  # most rewrites change nothing, and need no new rendering

        def whole_prompt(rewrites: Collection[Rewrite]) -> str | None:
            probed = self._rewritten(probe.turns, probe.tools, rewrites, quote)
            if (key := repr(probed)) not in prompts:
                prompts[key] = None
                try:
                    if probe.is_whole_in(self._render(*probed, quote)):
                        rewritten = self._rewritten(turns, self._tools, rewrites, quote)
                        prompts[key] = self._render(*rewritten, quote)
                except TemplateRefusedError as refusal:
                    refusals.append(refusal)
            return prompts[key]

        return whole_prompt

    def _rewritten(
        self, turns: list[Turn], tools: Sequence[Any], rewrites: Collection[Rewrite], quote: Quote
    ) -> tuple[list[Turn], Sequence[Any]]:
        """The history, and the tools that are left for the template to list."""
        setting = Setting(tools, self.tool_format or HERMES, quote, self._continues)
        for rewrite in RANKS:
            if rewrite in rewrites or rewrite in self._always:
                turns = rewrite(turns, setting)
        return turns, [] if tools_in_system_message in rewrites else tools

    def _render(self, turns: list[Turn], tools: Sequence[Any], quote: Quote) -> str:
        turns = self.tool_format.arrange(turns, quote) if self.tool_format else turns
        variables = _quoted(self._variables, quote) | {"tools": _quoted(list(tools), quote) or None}

        def render(decode: Callable[[str], Any], **changes: Any) -> str:
            messages = [self._message(turn, quote, decode) for turn in turns]
            if self._continues:
                return self._up_to_last_text(messages, variables | changes)
            return self._template.render(messages, variables | changes)

        try:
            return render(json_or_text)
        except TemplateRefusedError:
            with contextlib.suppress(TemplateRefusedError):
                if any(turn.calls for turn in turns):
                    return render(str)  # DeepSeek's own templates want the arguments as text
                if not tools and self._template.reads("tools"):
                    return render(json_or_text, tools=[])  # some loop over the tools without asking
            raise

    def _up_to_last_text(self, messages: list[dict[str, Any]], variables: dict[str, Any]) -> str:
        """The prompt, cut where the last message's text ends. The space shows whether it is trimmed."""
        tag, last = _random_digits(), messages[-1]
        last["content"] += f"{tag} "
        if "reasoning_content" in last:
            last["thinking"] = last["reasoning_content"]  # gpt-oss's name for it
        before, found, after = self._template.render(messages, variables).rpartition(tag)
        if not found:
            raise TemplateRefusedError(ChatCode.CANNOT_CONTINUE())
        return before if after.startswith(" ") else before.rstrip()

    def _message(self, turn: Turn, quote: Quote, decode: Callable[[str], Any]) -> dict[str, Any]:
        source, role = self._template.source, str(turn.role)
        if role == "tool" and not _names_tool_role(self._template):
            role = "tool_response"  # Granite 3 and Phi-4-mini print any role as it is, and know this one
        message: dict[str, Any] = {"role": role, "content": turn.content}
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
        elif turn.calls and self.tool_format:
            message["content"] += self.tool_format.write(turn.calls, quote)
        return message
