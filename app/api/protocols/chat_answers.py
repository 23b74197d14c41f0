"""A reply in the shapes of OpenAI's completions and their chunks."""

import time
from abc import abstractmethod
from collections.abc import Sequence

from app.api.answer import Answer, new_id, rated_tokens, spelled
from app.api.errors import ApiError
from app.api.requests import Json, ParsedRequest
from app.schema.results import Checked, Completed, Delta, TokenLogprobs

_SUREST_FIRST: tuple[Checked, ...] = ("local", "spot-checked", "unchecked", "suspect")


class _Choices(Answer):
    """Collects the choices of one request, which come one after another."""

    last_line = b"data: [DONE]\n\n"
    id_prefix: str
    whole_object: str
    chunk_object: str

    def __init__(self, request: ParsedRequest) -> None:
        super().__init__(request)
        self._id, self._created = new_id(self.id_prefix), int(time.time())
        self._streams_usage = request.extras["streams_usage"]
        self._ends: list[Completed] = []
        self._deltas: list[Delta] = []
        self._choices: list[Json] = []
        self._has_logprobs = request.choices[0].alternatives is not None

    @abstractmethod
    def _chunk_choices(self, event: Delta | Completed) -> list[Json]: ...

    @abstractmethod
    def _whole_choice(self, whole: Delta, end: Completed) -> Json: ...

    def _envelope(self, kind: str, choices: list[Json]) -> Json:
        return {
            "id": self._id,
            "object": kind,
            "created": self._created,
            "model": self.request.model,
            "choices": choices,
        }

    def take(self, event: Delta | Completed) -> list[Json]:
        index = {"index": len(self._ends)}
        choices = self._chunk_choices(event) if self.request.stream else []
        if isinstance(event, Delta):
            self._deltas.append(event)
        else:
            if not self.request.stream:
                self._choices.append(index | self._whole_choice(Delta.joined(self._deltas), event))
            self._ends.append(event)
            self._deltas = []
        usage = {"usage": None} if self._streams_usage else {}
        chunks = [self._envelope(self.chunk_object, [index | choice]) | usage for choice in choices]
        if chunks and isinstance(event, Completed):
            chunks[-1] |= self._checked()
        return chunks

    def _checked(self) -> Json:
        """It is known only when a choice ends, and stands for the least sure of the choices so far."""
        return {"potluck": {"checked": max((end.checked for end in self._ends), key=_SUREST_FIRST.index)}}

    def _usage(self) -> Json:
        firsts = self._ends[:: self.request.per_prompt]
        prompt, reply = sum(end.prompt_tokens for end in firsts), sum(end.tokens for end in self._ends)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": reply,
            "total_tokens": prompt + reply,
            "prompt_tokens_details": {"cached_tokens": sum(end.cached_tokens for end in firsts)},
        }

    def keep_alive(self) -> list[Json]:
        return self.take(Delta("")) if len(self._ends) < len(self.request.choices) else []

    def fail(self, error: ApiError) -> list[Json]:
        return [error.body()]

    def end(self) -> list[Json]:
        usage = {"usage": self._usage()} | self._checked()
        return [self._envelope(self.chunk_object, []) | usage] if self._streams_usage else []

    def whole(self) -> Json:
        return self._envelope(self.whole_object, self._choices) | {"usage": self._usage()} | self._checked()


class ChatAnswer(_Choices):
    id_prefix, whole_object, chunk_object = "chatcmpl-", "chat.completion", "chat.completion.chunk"

    def _logprobs(self, tokens: list[TokenLogprobs]) -> Json | None:
        return {"content": rated_tokens(tokens), "refusal": None} if self._has_logprobs else None

    @staticmethod
    def _call(name: str, arguments: str) -> Json:
        """Without a name, more of the call before."""
        if not name:
            return {"function": {"arguments": arguments}}
        return {"id": new_id("call_"), "type": "function", "function": {"name": name, "arguments": arguments}}

    def _chunk_choices(self, event: Delta | Completed) -> list[Json]:
        def choice(delta: Json, logprobs: Json | None = None, finish: str | None = None) -> Json:
            return {"delta": delta, "logprobs": logprobs, "finish_reason": finish}

        start = [] if self._deltas else [choice({"role": "assistant", "content": ""})]
        if isinstance(event, Delta) and event.thought:
            return [*start, choice({"reasoning_content": event.thought})]
        if isinstance(event, Delta) and event.calls:
            pieces = [{"index": it.index} | self._call(it.name, it.arguments) for it in event.calls]
            said = {"content": event.text} if event.text else {}
            return [*start, choice(said | {"tool_calls": pieces}, self._logprobs(event.logprobs))]
        if isinstance(event, Delta):
            return [*start, choice({"content": event.text}, self._logprobs(event.logprobs))]
        calls = [
            choice({"tool_calls": [{"index": number} | self._call(call.name, call.arguments)]})
            for number, call in enumerate(() if any(it.calls for it in self._deltas) else event.calls)
        ]
        return [*start, *calls, choice({}, finish=event.finish)]

    def _whole_choice(self, whole: Delta, end: Completed) -> Json:
        message: Json = {"role": "assistant", "content": whole.text, "refusal": None}
        message |= {"reasoning_content": whole.thought} if whole.thought else {}
        if end.calls:
            calls = [self._call(call.name, call.arguments) for call in end.calls]
            message |= {"content": whole.text or None, "tool_calls": calls}
        return {"message": message, "logprobs": self._logprobs(whole.logprobs), "finish_reason": end.finish}


class TextAnswer(_Choices):
    id_prefix, whole_object, chunk_object = "cmpl-", "text_completion", "text_completion"
    _characters = 0  # of this choice's text so far, for `text_offset`

    def _choice(self, text: str, tokens: Sequence[TokenLogprobs], finish: str | None) -> Json:
        offsets = []
        for entry in tokens:
            offsets.append(self._characters)
            self._characters += sum(byte & 0xC0 != 0x80 for byte in entry.token)
        self._characters = 0 if finish else self._characters
        logprobs = {
            "tokens": [spelled(entry.token) for entry in tokens],
            "token_logprobs": [entry.logprob for entry in tokens],
            "top_logprobs": [
                None
                if entry.logprob is None
                else {
                    spelled(token): value for token, value in [*entry.likeliest, (entry.token, entry.logprob)]
                }
                for entry in tokens
            ],
            "text_offset": offsets,
        }
        return {"text": text, "logprobs": logprobs if self._has_logprobs else None, "finish_reason": finish}

    def _chunk_choices(self, event: Delta | Completed) -> list[Json]:
        if isinstance(event, Delta):
            return [self._choice(event.text, event.logprobs, None)]
        return [self._choice("", [], event.finish)]

    def _whole_choice(self, whole: Delta, end: Completed) -> Json:
        return self._choice(whole.text, whole.logprobs, end.finish)
