"""One reply, from its request to its record. A person's chat and the API both come this way."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from app.chat.context import fit_to_context
from app.chat.generate import StopTextError, write_reply
from app.chat.logprobs import LogprobReporter
from app.chat.prompt import ChatPrompt
from app.chat.reasoning import ReplyStream, ThoughtSplitter
from app.chat.tokenizer import ChatTokenizer, unfinished_length
from app.chat.tool_parser import ToolCallParser, ToolCallStream
from app.engine.kernels.buffers import Floats
from app.engine.kernels.operations import Kernels
from app.engine.sampling import choose_token
from app.engine.state import Shape
from app.errors import InputError, PotluckError
from app.jobs import Job
from app.messages.chat import ChatCode
from app.schema.completions import CompletionRequest, Dialogue, ToolCall, Turn
from app.schema.requests import Sampling
from app.schema.results import Delta, Reply, TokenLogprobs
from app.swarm.client.executor import Executor


class Completion:
    """Making one builds and checks the prompt, before any weights are loaded."""

    def __init__(
        self,
        request: CompletionRequest,
        tokenizer: ChatTokenizer,
        shape: Shape,
        send: Callable[[Delta], None],
    ) -> None:
        self._request, self._tokenizer, self._send = request, tokenizer, send
        self._chat: ChatPrompt | None = None
        try:
            self.prompt, self._left_out = self._encode(shape.context)
        except InputError:
            raise
        except RecursionError:
            raise InputError(ChatCode.ARGUMENTS_TOO_DEEP()) from None
        except PotluckError as error:
            raise InputError(error.message) from None
        if not self.prompt:
            raise InputError(ChatCode.EMPTY_PROMPT())
        if max([*self.prompt, *request.logit_bias]) >= shape.vocabulary:
            raise InputError(ChatCode.TOKEN_OUT_OF_RANGE(limit=shape.vocabulary))
        if (room := shape.context - len(self.prompt)) < 1:
            message = ChatCode.TOO_MANY_TOKENS(count=len(self.prompt), limit=shape.context - 1)
            raise InputError(message, "context_length_exceeded")
        self.limit = room if request.max_tokens is None else min(request.max_tokens, room)

        chat, alternatives = self._chat, request.alternatives
        self._call_parser = (
            ToolCallParser(chat.tool_format, chat.schemas)
            if chat and chat.tool_format and chat.schemas
            else None
        )
        self._reporter = None if alternatives is None else LogprobReporter(tokenizer, alternatives)
        self._thoughts = ThoughtSplitter() if chat and not request.inline_thoughts else None
        self._counts: Counter[int] = Counter()
        self._logprobs: list[TokenLogprobs] = []  # of tokens whose text has not been sent
        self._held = ""  # what may yet become a stop text

    def _encode(self, context: int) -> tuple[list[int], int]:
        """The prompt's tokens, and how many messages are left out."""
        prompt = self._request.prompt
        if not isinstance(prompt, Dialogue):
            return self._tokenizer.encode(prompt) if isinstance(prompt, str) else prompt, 0
        encode = functools.partial(self._encode_turns, prompt)
        if self._request.drop_oldest:
            return fit_to_context(prompt.turns, encode, context)
        return encode(prompt.turns), 0

    def _encode_turns(self, dialogue: Dialogue, turns: list[Turn]) -> list[int]:
        assert self._tokenizer.template, "the service refuses a dialogue for a model without one"
        self._chat = ChatPrompt(replace(dialogue, turns=turns), self._tokenizer.template)
        return self._tokenizer.encode_written(self._chat.write)

    def run(self, executor: Executor, job: Job) -> tuple[Reply, list[ToolCall]]:
        """Sends the text as it comes. The record has all of it, thoughts and calls included."""
        request, parser = self._request, self._call_parser
        if request.echo:
            self._echo(executor)
        is_steered = request.logit_bias or request.presence_penalty or request.frequency_penalty
        reply = write_reply(
            executor,
            self.prompt,
            request.sampling,
            self.limit,
            self._tokenizer.stop_tokens,
            self._stream(),
            self._on_text,
            job,
            self._choose if is_steered or self._reporter else choose_token,
        )
        held = self._held + (self._thoughts.finish() if self._thoughts else "")
        text = parser.push(held) if parser else held
        rest, calls = parser.finish() if parser else ("", list[ToolCall]())
        if text or rest or self._logprobs:
            self._send(Delta(text + rest, self._logprobs))
        if isinstance(request.prompt, Dialogue) and (request.prompt.one_call or request.prompt.only_tool):
            calls = calls[:1]
        reply.left_out = self._left_out
        if request.echo and self._reporter:
            reply.cached_tokens = 0  # the echo has read all of the prompt
        return reply, calls

    def _stream(self) -> ReplyStream:
        prompt = self._request.prompt
        ending = prompt.ending if isinstance(prompt, Dialogue) else None
        if not self._chat or not self._call_parser:
            return ReplyStream(self._tokenizer, self.prompt, bool(self._chat), ending == "continue")
        stream = ToolCallStream(self._tokenizer, self.prompt, self._call_parser.marks, ending == "continue")
        opening = self._tokenizer.encode(self._chat.opening, add_special_tokens=False)
        self._call_parser.push("".join(map(stream.push, opening)))
        return stream

    def _echo(self, executor: Executor) -> None:
        prompt, logprobs = self.prompt, []
        if self._reporter:
            executor.session.tokens.clear()
            logprobs.append(TokenLogprobs(self._reporter.bytes_of(prompt[0]), None, []))
            for logits, token in zip(executor.feed_each(prompt[:-1]), prompt[1:], strict=True):
                logprobs.append(self._reporter.report(executor.kernels, logits, token))
        given = self._request.prompt
        self._send(Delta(given if isinstance(given, str) else self._tokenizer.decode(prompt), logprobs))

    def _choose(
        self, kernels: Kernels, logits: Floats, history: Sequence[int], sampling: Sampling, seed: int
    ) -> int:
        request, steered = self._request, logits
        if request.logit_bias or request.presence_penalty or request.frequency_penalty:
            steered = logits.copy()
            steered[list(request.logit_bias)] += np.array(list(request.logit_bias.values()), np.float32)
            penalties = [
                request.presence_penalty + n * request.frequency_penalty for n in self._counts.values()
            ]
            steered[list(self._counts)] -= np.array(penalties, np.float32)
        token = choose_token(kernels, steered, history, sampling, seed)
        self._counts[token] += 1
        if self._reporter and token not in self._tokenizer.stop_tokens:
            self._logprobs.append(self._reporter.report(kernels, logits, token))
        return token

    def _on_text(self, text: str) -> None:
        """Stop texts, probabilities and calls all apply to the answer alone, so the thoughts go first."""
        if self._thoughts:
            thought, text = self._thoughts.push(text)
            if thought:
                self._send(Delta("", thought=thought))
            if self._thoughts.is_before_answer:
                self._logprobs.clear()
        text, is_stopped = self._before_stop_text(text) if self._request.stop else (text, False)
        if text := self._call_parser.push(text) if self._call_parser else text:
            # Held text keeps its probabilities back, since those of a stop text are dropped.
            ready = self._tokens_before(self._held)
            logprobs, self._logprobs = self._logprobs[:ready], self._logprobs[ready:]
            self._send(Delta(text, logprobs))
        if is_stopped:
            raise StopTextError

    def _before_stop_text(self, text: str) -> tuple[str, bool]:
        """What can be sent now, and whether a stop text follows it."""
        text, stops = self._held + text, self._request.stop
        found = [at for stop in stops if (at := text.find(stop)) >= 0]
        end = min(found) if found else len(text) - unfinished_length(text, stops)
        self._held = "" if found else text[end:]
        if found:
            del self._logprobs[self._tokens_before(text[end:]) :]
        return text[:end], bool(found)

    def _tokens_before(self, ending: str) -> int:
        """How many of the unsent tokens do not lie wholly within that end of the text."""
        count, size = len(self._logprobs), len(ending.encode())
        while count and (size := size - len(self._logprobs[count - 1].token)) >= 0:
            count -= 1
        return count
