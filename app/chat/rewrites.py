"""Ways to rewrite a history for a template that would refuse it or leave some of it out.

Each keeps all of the text. The contents of the turns are already quoted.
"""

import itertools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from app.chat.tool_formats import HERMES, Quote, ToolFormat, json_or_text
from app.schema.completions import ToolCall, Turn


@dataclass(frozen=True)
class Setting:
    """What some rewrites need to know besides the history."""

    tools: Sequence[Any]
    tool_format: ToolFormat
    quote: Quote
    continues: bool  # the last turn is the start of the reply


Rewrite = Callable[[list[Turn], Setting], list[Turn]]


def _joined(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text.strip())


def _merged(turns: Sequence[Turn]) -> Turn:
    if len(turns) == 1:
        return turns[0]
    name = turns[0].name if all(turn.name == turns[0].name for turn in turns) else ""
    content, thoughts = _joined(*(t.content for t in turns)), _joined(*(t.thoughts for t in turns))
    return Turn(turns[0].role, content, name, thoughts=thoughts)


def _is_answer(turn: Turn) -> bool:
    return turn.role == "assistant" and not turn.calls


def arguments_as_objects(turns: list[Turn], setting: Setting) -> list[Turn]:
    """A client sends back whatever a model wrote, which may be nothing or half of an object."""

    def repaired(call: ToolCall) -> ToolCall:
        value = json_or_text(call.arguments.strip())
        if isinstance(value, dict):
            return call
        if isinstance(value, str) and isinstance(json_or_text(value), dict):  # encoded twice
            return replace(call, arguments=value)
        wrapped = {} if value in ("", None) else {"arguments": call.arguments}
        return replace(call, arguments=json.dumps(wrapped, ensure_ascii=False))

    return [replace(turn, calls=list(map(repaired, turn.calls))) for turn in turns]


def without_empty_messages(turns: list[Turn], setting: Setting) -> list[Turn]:
    end = len(turns) - setting.continues
    kept = [turn for turn in turns[:end] if turn.content.strip() or turn.calls or turn.role == "tool"]
    return [*kept, *turns[end:]] or turns


def tools_in_system_message(turns: list[Turn], setting: Setting) -> list[Turn]:
    """For a template that does not list the tools, such as DeepSeek's."""
    if not setting.tools:
        return turns
    functions = (json.dumps(tool["function"], ensure_ascii=False) for tool in setting.tools)
    quoted, form = list(map(setting.quote, functions)), setting.tool_format
    if form.listing:
        gap, offer = "", form.listing.format(tools=f"[{', '.join(quoted)}]")
    else:
        listing, opening = "\n".join(quoted), (HERMES if form.argument else form).opening("TOOL_NAME")
        gap, offer = (
            "\n\n",
            (
                f"## Tools\nYou may call these tools:\n{listing}\n\n"
                f"A call begins as follows, and its arguments are one JSON object:\n{opening}"
            ),
        )
    if turns and turns[0].role == "system":
        return [Turn("system", turns[0].content + gap + offer), *turns[1:]]
    return [Turn("system", offer), *turns]


def one_system_message(turns: list[Turn], setting: Setting) -> list[Turn]:
    """It comes first. One at the very end becomes the user's, if nothing else is waiting for a reply."""
    system = [turn for turn in turns if turn.role == "system"]
    others = [turn for turn in turns if turn.role != "system"]
    if system and turns[-1].role == "system" and (not others or others[-1].role == "assistant"):
        others.append(Turn("user", system.pop().content))
    return [_merged(system), *others] if system else others


def stray_results_as_text(turns: list[Turn], setting: Setting) -> list[Turn]:
    """A client that shortens a history may cut a call off and leave its result."""
    rewritten, called = [], set[str]()
    for turn in turns:
        called.update(call.id for call in turn.calls)
        is_stray = turn.role == "tool" and turn.answers not in called
        rewritten.append(Turn("user", f"Result of a tool:\n{turn.content}") if is_stray else turn)
    return rewritten


def text_apart_from_calls(turns: list[Turn], setting: Setting) -> list[Turn]:
    """Many templates show a message's text or its calls, but not both."""
    rewritten = []
    for turn in turns:
        if turn.calls and turn.content.strip():
            rewritten.append(Turn(turn.role, turn.content, turn.name))
        rewritten.append(replace(turn, content="") if turn.calls else turn)
    return rewritten


def calls_as_text(turns: list[Turn], setting: Setting) -> list[Turn]:
    form = HERMES if setting.tool_format.head else setting.tool_format
    return [
        replace(turn, content=_joined(turn.content, form.write(turn.calls, setting.quote)), calls=[])
        if turn.calls
        else turn
        for turn in turns
    ]


def results_as_text(turns: list[Turn], setting: Setting) -> list[Turn]:
    return [
        Turn("user", f"<tool_response>\n{turn.content}\n</tool_response>") if turn.role == "tool" else turn
        for turn in turns
    ]


def system_as_user(turns: list[Turn], setting: Setting) -> list[Turn]:
    """For a template without that role. The text goes before the user's next words."""
    rewritten: list[Turn] = []
    for turn in reversed(turns):
        if turn.role != "system":
            rewritten.append(turn)
        elif rewritten and rewritten[-1].role == "user":
            rewritten[-1] = replace(rewritten[-1], content=_joined(turn.content, rewritten[-1].content))
        else:
            rewritten.append(Turn("user", turn.content))
    return rewritten[::-1]


def repeated_roles_merged(turns: list[Turn], setting: Setting) -> list[Turn]:
    rewritten: list[Turn] = []
    for (role, has_calls), group in itertools.groupby(turns, lambda turn: (turn.role, bool(turn.calls))):
        run = list(group)
        rewritten += run if has_calls or role == "tool" else [_merged(run)]
    return rewritten


def one_answer_a_question(turns: list[Turn], setting: Setting) -> list[Turn]:
    """Mistral's templates allow any number of calls after a question, but only one text."""
    rewritten: list[Turn] = []
    for _, group in itertools.groupby(turns, lambda turn: turn.role == "user"):
        run = list(group)
        answers = [place for place, turn in enumerate(run) if _is_answer(turn)]
        if answers:
            run[answers[-1]] = _merged([run[place] for place in answers])
        moved = set(answers[:-1])
        rewritten += [turn for place, turn in enumerate(run) if place not in moved]
    return rewritten


def missing_turns_added(turns: list[Turn], setting: Setting) -> list[Turn]:
    """Empty ones, so that the user speaks first and each question but the last has an answer."""
    rewritten, has_asked, is_answered = [], False, True
    for turn in turns:
        if turn.role == "user":
            rewritten += [] if is_answered else [Turn("assistant", "")]
            has_asked, is_answered = True, False
        elif turn.role != "system":
            rewritten += [] if has_asked else [Turn("user", "")]
            has_asked, is_answered = True, _is_answer(turn) or (has_asked and is_answered)
        rewritten.append(turn)
    return rewritten


def as_transcript(turns: list[Turn], setting: Setting) -> list[Turn]:
    """One message of the user's, for a template that shows no more than that."""
    end = len(turns) - setting.continues
    lines = [f"{turn.role.capitalize()}: {turn.content}" for turn in turns[:end] if turn.content.strip()]
    return [Turn("user", _joined(*lines)), *turns[end:]]


# In the order in which they are applied. The rank says how far each takes a history from what the client
# sent and the model was trained on: where either of two would do, the lower one is used.
RANKS: dict[Rewrite, int] = {
    arguments_as_objects: 1,
    without_empty_messages: 2,
    tools_in_system_message: 12,
    one_system_message: 4,
    stray_results_as_text: 3,
    text_apart_from_calls: 6,
    calls_as_text: 11,
    results_as_text: 10,
    system_as_user: 9,
    repeated_roles_merged: 5,
    one_answer_a_question: 8,
    missing_turns_added: 7,
    as_transcript: 13,
}
