"""Leaves out the oldest turns of a chat that has outgrown the model's context."""

import bisect
import contextlib
from collections.abc import Callable

from app.chat.tokenizer import FarTooLongError
from app.schema.completions import Turn

_REPLY_TOKENS = 1024
_STRIDES = 8  # several turns are left out at once, since the rest must be read again after every cut


def prompt_room(context: int) -> int:
    """The rest is kept for the reply."""
    return context - min(_REPLY_TOKENS, context // 4)


def said_in(messages: list[Turn]) -> str:
    """What any template puts into the prompt: the texts, and at least a token between two.

    Many leave out the thoughts of earlier replies.
    """
    return " a ".join(
        (
            message.content.rpartition("</think>")[2] if message.role == "assistant" else message.content
        ).strip()
        for message in messages
    )


def fit_to_context(
    messages: list[Turn], encode: Callable[[list[Turn]], list[int]], context: int
) -> tuple[list[int], int]:
    """The tokens, and how many messages are left out. The system prompt and the last turn always stay."""
    room = prompt_room(context)
    turns = [index for index, message in enumerate(messages) if message.role == "user"]
    if len(turns) < 2:
        return encode(messages), 0

    def from_turn(turn: int) -> list[int]:
        return encode([*messages[: turns[0]], *messages[turns[turn] :]])

    def if_fitting(turn: int) -> list[int] | None:
        with contextlib.suppress(FarTooLongError):
            return tokens if len(tokens := from_turn(turn)) <= room else None
        return None

    if (whole := if_fitting(0)) is not None:
        return whole, 0
    last = len(turns) - 1
    needed = bisect.bisect_left(range(last), True, key=lambda turn: if_fitting(turn) is not None)
    stride = 1 << max(0, ((last - needed) // _STRIDES).bit_length() - 1)
    first = min(last, -(-needed // stride) * stride)
    return from_turn(first), turns[first] - turns[0]
