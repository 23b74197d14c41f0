"""The node's pieces of a reply, in the shapes of OpenAI's responses and chunks."""

import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from app.api.requests import ParsedRequest
from app.schema.results import Completed, Delta, TokenLogprobs

Json = dict[str, Any]


def _spelled(token: bytes) -> str:
    try:
        return token.decode()
    except UnicodeDecodeError:
        return "bytes:" + "".join(f"\\x{byte:02x}" for byte in token)


class Answer(ABC):
    """Collects the choices of one request, which come one after another."""

    id_prefix: str
    whole_object: str
    chunk_object: str

    def __init__(self, wish: ParsedRequest) -> None:
        self._wish, self._id, self._created = wish, self.id_prefix + secrets.token_hex(12), int(time.time())
        self._ends: list[Completed] = []
        self._pieces: list[Delta] = []
        self._choices: list[Json] = []
        self._has_odds = wish.orders[0].alternatives is not None

    @abstractmethod
    def _chunk_choices(self, event: Delta | Completed) -> list[Json]: ...

    @abstractmethod
    def _whole_choice(self, whole: Delta, end: Completed) -> Json: ...

    def _envelope(self, kind: str, choices: list[Json]) -> Json:
        return {
            "id": self._id,
            "object": kind,
            "created": self._created,
            "model": self._wish.model,
            "choices": choices,
        }

    def take(self, event: Delta | Completed) -> list[Json]:
        """Returns the chunks to stream for it."""
        index = {"index": len(self._ends)}
        choices = self._chunk_choices(event) if self._wish.stream else []
        if isinstance(event, Delta):
            self._pieces.append(event)
        else:
            if not self._wish.stream:
                text = "".join(piece.text for piece in self._pieces)
                odds = [odds for piece in self._pieces for odds in piece.odds]
                thought = "".join(piece.thought for piece in self._pieces)
                self._choices.append(index | self._whole_choice(Delta(text, odds, thought), event))
            self._ends.append(event)
            self._pieces = []
        usage = {"usage": None} if self._wish.streams_usage else {}
        return [self._envelope(self.chunk_object, [index | choice]) | usage for choice in choices]

    def _usage(self) -> Json:
        firsts = self._ends[:: self._wish.per_prompt]
        prompt, reply = sum(end.prompt_tokens for end in firsts), sum(end.tokens for end in self._ends)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": reply,
            "total_tokens": prompt + reply,
            "prompt_tokens_details": {"cached_tokens": sum(end.cached_tokens for end in firsts)},
        }

    def last_chunks(self) -> list[Json]:
        usage = {"usage": self._usage()}
        return [self._envelope(self.chunk_object, []) | usage] if self._wish.streams_usage else []

    def whole(self) -> Json:
        return self._envelope(self.whole_object, self._choices) | {"usage": self._usage()}


class ChatAnswer(Answer):
    id_prefix, whole_object, chunk_object = "chatcmpl-", "chat.completion", "chat.completion.chunk"

    def _logprobs(self, all_odds: Sequence[TokenLogprobs]) -> Json | None:
        def rated(token: bytes, logprob: float | None) -> Json:
            return {"token": _spelled(token), "logprob": logprob, "bytes": list(token)}

        content = [
            rated(odds.token, odds.logprob) | {"top_logprobs": [rated(*pair) for pair in odds.likeliest]}
            for odds in all_odds
        ]
        return {"content": content, "refusal": None} if self._has_odds else None

    @staticmethod
    def _calls(end: Completed) -> list[Json]:
        return [
            {
                "id": f"call_{secrets.token_hex(12)}",
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for call in end.calls
        ]

    def _chunk_choices(self, event: Delta | Completed) -> list[Json]:
        def choice(delta: Json, logprobs: Json | None = None, finish: str | None = None) -> Json:
            return {"delta": delta, "logprobs": logprobs, "finish_reason": finish}

        start = [] if self._pieces else [choice({"role": "assistant", "content": ""})]
        if isinstance(event, Delta) and event.thought:
            return [*start, choice({"reasoning_content": event.thought})]
        if isinstance(event, Delta):
            return [*start, choice({"content": event.text}, self._logprobs(event.odds))]
        calls = [choice({"tool_calls": [{"index": n} | call]}) for n, call in enumerate(self._calls(event))]
        return [*start, *calls, choice({}, finish=event.finish)]

    def _whole_choice(self, whole: Delta, end: Completed) -> Json:
        message: Json = {"role": "assistant", "content": whole.text, "refusal": None}
        message |= {"reasoning_content": whole.thought} if whole.thought else {}
        if end.calls:
            message |= {"content": whole.text or None, "tool_calls": self._calls(end)}
        return {"message": message, "logprobs": self._logprobs(whole.odds), "finish_reason": end.finish}


class TextAnswer(Answer):
    id_prefix, whole_object, chunk_object = "cmpl-", "text_completion", "text_completion"
    _characters = 0  # that the tokens of this choice have begun

    def _choice(self, text: str, all_odds: Sequence[TokenLogprobs], finish: str | None) -> Json:
        offsets = []
        for odds in all_odds:
            offsets.append(self._characters)
            self._characters += sum(byte & 0xC0 != 0x80 for byte in odds.token)
        self._characters = 0 if finish else self._characters
        logprobs = {
            "tokens": [_spelled(odds.token) for odds in all_odds],
            "token_logprobs": [odds.logprob for odds in all_odds],
            "top_logprobs": [
                None
                if odds.logprob is None
                else {
                    _spelled(token): value for token, value in [*odds.likeliest, (odds.token, odds.logprob)]
                }
                for odds in all_odds
            ],
            "text_offset": offsets,
        }
        return {"text": text, "logprobs": logprobs if self._has_odds else None, "finish_reason": finish}

    def _chunk_choices(self, event: Delta | Completed) -> list[Json]:
        if isinstance(event, Delta):
            return [self._choice(event.text, event.odds, None)]
        return [self._choice("", [], event.finish)]

    def _whole_choice(self, whole: Delta, end: Completed) -> Json:
        return self._choice(whole.text, whole.odds, end.finish)
