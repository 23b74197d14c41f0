"""A short history that has all the kinds of message of a long one, in all the same orders of two.

What a template needs is found by rendering many times, which takes too long with an agent's history.
"""

from collections.abc import Hashable, Sequence

from app.chat.tool_formats import json_or_text
from app.schema.completions import Turn


def _steps(turns: Sequence[Turn]) -> list[list[Turn]]:
    """Each message, with the results of tools that follow it."""
    steps: list[list[Turn]] = []
    for turn in turns:
        if turn.role == "tool" and steps:
            steps[-1].append(turn)
        else:
            steps.append([turn])
    return steps


def _kind(step: Sequence[Turn]) -> Hashable:
    """All that a template is likely to refuse or leave out a step for."""
    first, *results = step
    called = {call.id for call in first.calls}
    return (
        first.role,
        bool(first.content.strip()),
        len(first.calls) > 1,
        frozenset(isinstance(json_or_text(call.arguments), dict) for call in first.calls),
        frozenset((result.answers in called, bool(result.content.strip())) for result in results),
    )


def shortened(turns: Sequence[Turn]) -> list[Turn]:
    """Leaves out each stretch that leads back to the kind that it began with and shows nothing new."""
    kept: list[list[Turn]] = []
    kinds: list[Hashable] = []  # of the steps that are kept
    seen: set[tuple[Hashable, Hashable]] = set()
    newest = 0  # the last step that was new after the one before it
    for step in _steps(turns):
        kind = _kind(step)
        if (pair := (kinds[-1] if kinds else None, kind)) not in seen:
            seen.add(pair)
            newest = len(kept)
        elif kind in kinds[newest:]:
            start = kinds.index(kind, newest)
            del kept[start:], kinds[start:]
        kept.append(step)
        kinds.append(kind)
    return [turn for step in kept for turn in step]
