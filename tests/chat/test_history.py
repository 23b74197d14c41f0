"""Stored conversations, and the prompts that are made of them."""

import contextlib

import pytest

from app.chat.history import Conversation, Entry, History, Outcome, prompt_from
from app.schema.requests import ChatMessage


@pytest.mark.parametrize(
    ("outcome", "asked"),
    [
        (Outcome("failed", error="메시지가 너무 깁니다.", too_long=True), "Short"),
        (Outcome("failed", error="The text has 9,000 tokens, and this model takes 63."), "Short"),  # from 0.1
        (Outcome("failed", error="No donor answers."), "Long\n\nShort"),
    ],
)
def test_an_unanswered_question_is_asked_again_unless_it_was_too_long(outcome, asked):
    chat = Conversation()
    with contextlib.closing(History(None)) as history:
        history.save(
            chat, 0, [Entry("user", "Long"), Entry("assistant", "", outcome), Entry("user", "Short")]
        )
        assert prompt_from(chat, history.entries(chat.id)) == [ChatMessage("user", asked)]
