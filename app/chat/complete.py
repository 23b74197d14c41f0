"""Carries out another program's order: its stop texts, penalties, probabilities and tools."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from app.chat.generate import EnoughError, write_reply
from app.chat.logprobs import LogprobReporter
from app.chat.reasoning import ReplyStream, ThoughtSplitter
from app.chat.tokenizer import ChatTokenizer, unfinished_length
from app.chat.tool_parser import ToolCallParser, ToolCallStream
from app.chat.tool_prompt import ToolPrompt
from app.engine.kernels.buffers import Floats
from app.engine.kernels.operations import Kernels
from app.engine.sampling import choose_token
from app.engine.state import Shape
from app.errors import InputError, PotluckError
from app.jobs import Job
from app.messages.chat import ChatCode
from app.schema.completions import CompletionRequest, Dialogue, ToolCall
from app.schema.requests import Sampling
from app.schema.results import Completed, Delta, TokenLogprobs
from app.swarm.client.executor import Executor


class Completion:
    """Making one checks the order, before any weights are loaded."""

    def __init__(
        self, order: CompletionRequest, language: ChatTokenizer, shape: Shape, send: Callable[[Delta], None]
    ) -> None:
        self._order, self._language, self._send = order, language, send
        self._script: ToolPrompt | None = None
        try:
            self.prompt = self._encode(order.prompt)
        except InputError:
            raise
        except RecursionError:
            raise InputError(ChatCode.ARGUMENTS_TOO_DEEP()) from None
        except PotluckError as error:
            raise InputError(error.message) from None
        if not self.prompt:
            raise InputError(ChatCode.EMPTY_PROMPT())
        if max([*self.prompt, *order.logit_bias]) >= shape.vocabulary:
            raise InputError(ChatCode.TOKEN_OUT_OF_RANGE(limit=shape.vocabulary))
        room = shape.context - len(self.prompt)
        if room < 1:
            raise InputError(
                ChatCode.TOO_MANY_TOKENS(count=len(self.prompt), limit=shape.context - 1),
                "context_length_exceeded",
            )
        self.limit = room if order.max_tokens is None else min(order.max_tokens, room)
        script = self._script
        self._calls = (
            ToolCallParser(script.dialect, script.schemas)
            if script and script.dialect and script.schemas
            else None
        )
        self._logprob_reporter = (
            None if order.alternatives is None else LogprobReporter(language, order.alternatives)
        )
        self._thoughts = ThoughtSplitter() if script else None
        self._counts: Counter[int] = Counter()
        self._odds: list[TokenLogprobs] = []  # of tokens whose text has not been sent
        self._held = ""  # what may yet become a stop text

    def _encode(self, prompt: Dialogue | str | list[int]) -> list[int]:
        if not isinstance(prompt, Dialogue):
            return self._language.encode(prompt) if isinstance(prompt, str) else prompt
        if self._language.template is None:
            raise InputError(ChatCode.NO_TEMPLATE())
        self._script = ToolPrompt(prompt, self._language.template)
        return self._language.encode_written(self._script.write)

    def run(self, executor: Executor, job: Job) -> Completed:
        order, prompt, calls = self._order, self.prompt, self._calls
        rereads = order.echo and self._logprob_reporter
        if order.echo:
            self._echo(executor, job)
        stream, stops = self._stream(), self._language.stop_tokens
        reply = write_reply(
            executor, prompt, order.sampling, self.limit, stops, stream, self._say, job, self._choose
        )
        held = self._held + (self._thoughts.finish() if self._thoughts else "")
        text = calls.push(held) if calls else held
        rest, made = calls.finish() if calls else ("", list[ToolCall]())
        if text or rest or self._odds:
            self._send(Delta(text + rest, self._odds))
        if isinstance(order.prompt, Dialogue) and (order.prompt.one_call or order.prompt.only_tool):
            made = made[:1]
        finish: Literal["stop", "length", "tool_calls", "cancelled"] = reply.finish
        finish = "tool_calls" if made and finish == "stop" else finish
        return Completed(finish, len(prompt), 0 if rereads else reply.cached_tokens, len(reply.tokens), made)

    def _stream(self) -> ReplyStream:
        if not self._script or not self._calls:
            return ReplyStream(self._language, self.prompt, is_chat=bool(self._script))
        stream = ToolCallStream(self._language, self.prompt, self._calls.marks)
        opening = self._language.encode(self._script.opening, add_special_tokens=False)
        self._calls.push("".join(map(stream.push, opening)))
        return stream

    def _echo(self, executor: Executor, job: Job) -> None:
        prompt, odds = self.prompt, []
        if self._logprob_reporter:
            executor.session.tokens.clear()
            rows = executor.feed_each(prompt[:-1])
            odds.append(TokenLogprobs(self._logprob_reporter.bytes_of(prompt[0]), None, []))
            for logits, token in zip(rows, prompt[1:], strict=True):
                odds.append(self._logprob_reporter.odds(executor.kernels, logits, token))
        given = self._order.prompt
        self._send(Delta(given if isinstance(given, str) else self._language.decode(prompt), odds))

    def _choose(
        self, kernels: Kernels, logits: Floats, history: Sequence[int], how: Sampling, seed: int
    ) -> int:
        order, steered = self._order, logits
        if order.logit_bias or order.presence_penalty or order.frequency_penalty:
            steered = logits.copy()
            steered[list(order.logit_bias)] += np.array(list(order.logit_bias.values()), np.float32)
            penalties = [order.presence_penalty + n * order.frequency_penalty for n in self._counts.values()]
            steered[list(self._counts)] -= np.array(penalties, np.float32)
        token = choose_token(kernels, steered, history, how, seed)
        self._counts[token] += 1
        if self._logprob_reporter and token not in self._language.stop_tokens:
            self._odds.append(self._logprob_reporter.odds(kernels, logits, token))
        return token

    def _without_thoughts(self, text: str) -> str:
        """Stop texts, probabilities and calls are all of the answer alone."""
        if not self._thoughts:
            return text
        thought, answer = self._thoughts.push(text)
        if thought:
            self._send(Delta("", thought=thought))
        if self._thoughts.is_before_answer:
            self._odds.clear()
        return answer

    def _say(self, text: str) -> None:
        text, stops = self._held + self._without_thoughts(text), self._order.stop
        found = [at for stop in stops if (at := text.find(stop)) >= 0]
        end = min(found) if found else len(text) - unfinished_length(text, stops)
        free, self._held = text[:end], "" if found else text[end:]
        if found:
            self._drop_odds_of(len(text[end:].encode()))
        if free := self._calls.push(free) if self._calls else free:
            # Those of held text wait with it, since a stop text's are dropped.
            ready = len(self._odds) - self._tokens_in(len(self._held.encode()))
            odds, self._odds = self._odds[:ready], self._odds[ready:]
            self._send(Delta(free, odds))
        if found:
            raise EnoughError

    def _tokens_in(self, size: int) -> int:
        """How many of the last tokens lie wholly within the text's last `size` bytes."""
        sizes = np.cumsum([len(odds.token) for odds in reversed(self._odds)])
        return int(np.searchsorted(sizes, size, side="right"))

    def _drop_odds_of(self, size: int) -> None:
        del self._odds[len(self._odds) - self._tokens_in(size) :]
