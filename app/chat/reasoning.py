"""Gives every family's thoughts one form in a reply's text: between <think> and </think>."""

from collections.abc import Sequence

from app.chat.language import Language, TextStream

_OPEN, _CLOSE = "<think>", "</think>"


class ReplyStream(TextStream):
    """The marks may be special tokens, be opened by the prompt, or be the channels of gpt-oss."""

    def __init__(
        self, language: Language, prompt: Sequence[int], is_chat: bool, continues: bool = False
    ) -> None:
        """`continues` says that a chat's prompt ends within the reply's text."""
        super().__init__(language, prompt if continues or not is_chat else ())
        self._is_chat = is_chat
        is_opened = is_chat and language.decode(prompt[-8:], with_special=True).rstrip().endswith(_OPEN)
        self._owed = f"{_OPEN}\n" if is_opened else ""
        self._has_channels = (
            is_chat and language.is_special("<|channel|>") and language.is_special("<|message|>")
        )
        self._header: list[int] | None = [] if self._has_channels and not continues else None
        self._is_thinking = False

    def push(self, token: int) -> str:
        piece, owed, self._owed = self._language.piece(token), self._owed, ""
        if self._has_channels and (self._header is not None or piece in ("<|end|>", "<|channel|>")):
            return self._between_messages(token, piece)
        is_mark = self._is_chat and piece in (_OPEN, _CLOSE) and self._language.is_special(piece)
        return owed + (piece if is_mark else super().push(token))

    def _between_messages(self, token: int, piece: str) -> str:
        """A header names the next message's channel. All but the final one are thoughts."""
        self._header = [*(self._header or ()), token]
        if piece != "<|message|>":
            return ""
        header, self._header = self._language.decode(self._header, with_special=True), None
        was_thinking, self._is_thinking = self._is_thinking, "<|channel|>final" not in header
        if was_thinking:
            return "\n\n" if self._is_thinking else f"{_CLOSE}\n\n"
        return _OPEN if self._is_thinking else ""
