"""One reply, from its request to its record. A person's chat and the API both come this way."""

import functools
import itertools
import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from app.chat.context import fit_to_context, said_in
from app.chat.generate import StopTextError, write_reply
from app.chat.grammar import Wanted, reply_grammar
from app.chat.logprobs import LogprobReporter
from app.chat.prompt import ChatPrompt
from app.chat.reasoning import ReplyStream, ThoughtSplitter
from app.chat.schemas import ANY_OBJECT, loosened, tidied
from app.chat.streamed_calls import StreamedCalls
from app.chat.tokenizer import ChatTokenizer, unfinished_length
from app.chat.tool_parser import ToolCallParser, ToolCallStream
from app.engine.kernels.buffers import Floats
from app.engine.kernels.operations import Kernels
from app.engine.sampling import choose_token
from app.engine.session import common_length
from app.engine.state import Shape
from app.errors import InputError, PotluckError
from app.jobs import Job
from app.messages.chat import ChatCode
from app.schema.completions import CompletionRequest, Dialogue, ToolCall, Turn
from app.schema.requests import Sampling
from app.schema.results import Delta, Reply, TokenLogprobs
from app.swarm.client.executor import Executor

if TYPE_CHECKING:
    from app.chat.constraint import Constraint


def encode_prompt(
    request: CompletionRequest, tokenizer: ChatTokenizer, context: int
) -> tuple[list[int], int, ChatPrompt | None]:
    """The prompt's tokens, how many messages are left out, and for a dialogue what wrote them."""
    prompt, chat = request.prompt, None

    def encode(dialogue: Dialogue, turns: list[Turn]) -> list[int]:
        nonlocal chat
        assert tokenizer.template, "the service refuses a dialogue for a model without one"
        tokenizer.check_length(said_in(turns), as_spelled=True)
        chat = ChatPrompt(replace(dialogue, turns=turns), tokenizer.template)
        return tokenizer.encode_written(chat.write)

    try:
        if not isinstance(prompt, Dialogue):
            return tokenizer.encode(prompt) if isinstance(prompt, str) else prompt, 0, None
        if request.drop_oldest:
            return *fit_to_context(prompt.turns, functools.partial(encode, prompt), context), chat
        return encode(prompt, prompt.turns), 0, chat
    except InputError:
        raise
    except RecursionError:
        raise InputError(ChatCode.ARGUMENTS_TOO_DEEP()) from None
    except PotluckError as error:
        raise InputError(error.message) from None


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
        self.prompt, self._left_out, self._chat = encode_prompt(request, tokenizer, shape.context)
        if not self.prompt:
            raise InputError(ChatCode.EMPTY_PROMPT())
        if max([*self.prompt, *request.logit_bias]) >= shape.vocabulary:
            raise InputError(ChatCode.TOKEN_OUT_OF_RANGE(limit=shape.vocabulary))
        if (room := shape.context - len(self.prompt)) < 1:
            message = ChatCode.TOO_MANY_TOKENS(count=len(self.prompt), limit=shape.context - 1)
            raise InputError(message, "context_length_exceeded")
        self.limit = room if request.max_tokens is None else min(request.max_tokens, room)

        chat, alternatives = self._chat, request.alternatives
        self._call_parser: ToolCallParser | StreamedCalls | None = None
        self._constraint: Constraint | None = None
        self._stream = self._open_stream()
        self._reporter = None if alternatives is None else LogprobReporter(tokenizer, alternatives)
        self._thoughts = ThoughtSplitter() if chat and not request.inline_thoughts else None
        self._counts: Counter[int] = Counter()
        self._logprobs: list[TokenLogprobs] = []  # of tokens whose text has not been sent
        self._held = ""  # what may yet become a stop text
        self.thought_tokens, self.stop_text = 0, ""

    def _open_stream(self) -> ReplyStream:
        """Also makes what reads the calls from it, and what constrains it."""
        chat, prompt, tokenizer = self._chat, self._request.prompt, self._tokenizer
        begun = (
            prompt.turns[-1].content if isinstance(prompt, Dialogue) and prompt.ending == "continue" else None
        )
        if chat and chat.tool_format and chat.schemas:
            self._call_parser = ToolCallParser(chat.tool_format, chat.schemas)
            stream: ReplyStream = ToolCallStream(
                tokenizer, self.prompt, self._call_parser.marks, begun is not None
            )
        else:
            stream = ReplyStream(tokenizer, self.prompt, bool(chat), begun is not None)
        opening = "".join(map(stream.push, tokenizer.encode(chat.opening, False))) if chat else ""
        if wanted := self._wanted(stream.may_think and not opening):
            from app.chat.constraint import Constraint  # slow to import

            start = opening or stream.opening or begun or ""
            self._constraint = Constraint(reply_grammar(wanted), tokenizer, stream, start)
            if wanted.tool_format and wanted.tools:
                self._call_parser = StreamedCalls(wanted, wanted.tool_format)
        if self._call_parser:
            self._call_parser.push(opening)
        return stream

    def _wanted(self, may_think: bool) -> Wanted | None:
        """None if the reply is free."""
        chat, prompt, schema = self._chat, self._request.prompt, self._request.answer_schema
        answer = tidied(json.loads(schema)) if schema else None
        if not (chat and chat.schemas and isinstance(prompt, Dialogue)):
            return None if answer is None else Wanted(answer, may_think=may_think)
        if answer is None and not prompt.must_call and not prompt.strict_tools:
            return None
        tools = {
            name: (tidied if name in prompt.strict_tools else loosened)((described or {}) | ANY_OBJECT)
            for name, described in chat.schemas.items()
            if prompt.only_tool in ("", name)
        }
        one_call = prompt.one_call or bool(prompt.only_tool)
        return Wanted(answer, chat.tool_format, tools, prompt.must_call, one_call, may_think)

    def shared_length(self) -> int:
        """How many tokens the system prompt and the tools take, with which other chats may begin too."""
        dialogue, template = self._request.prompt, self._tokenizer.template
        if not isinstance(dialogue, Dialogue) or not template:
            return 0
        system = itertools.takewhile(lambda turn: turn.role == "system", dialogue.turns)
        try:
            other = ChatPrompt(
                replace(dialogue, turns=[*system, Turn("user", "?")], ending="reply"), template
            )
            return common_length(self.prompt, self._tokenizer.encode_written(other.write))
        except PotluckError:
            return 0

    def run(self, executor: Executor, job: Job, written: list[int]) -> tuple[Reply, list[ToolCall]]:
        """Sends the text as it comes. The record has all of it, thoughts and calls included.

        `written` is as for `write_reply`.
        """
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
            self._stream,
            self._on_text,
            job,
            written,
            self._choose if is_steered or self._reporter or self._constraint else choose_token,
        )
        held = self._held + (self._thoughts.finish() if self._thoughts else "")
        text = parser.push(held) if parser else held
        rest, calls = parser.finish() if parser else ("", list[ToolCall]())
        pieces = parser.take_deltas() if parser else []
        if text or rest or self._logprobs or pieces:
            self._send(Delta(text + rest, self._logprobs, calls=pieces))
        if isinstance(request.prompt, Dialogue) and (request.prompt.one_call or request.prompt.only_tool):
            calls = calls[:1]
        reply.left_out = self._left_out
        if request.echo and self._reporter:
            reply.cached_tokens = 0  # the echo has read all of the prompt
        return reply, calls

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

        def draw(odds: Floats, seed: int) -> int:
            return choose_token(kernels, odds, history, sampling, seed)

        token = self._constraint.choose(steered, draw, seed) if self._constraint else draw(steered, seed)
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
                self.thought_tokens += 1
        text, is_stopped = self._before_stop_text(text) if self._request.stop else (text, False)
        if text := self._call_parser.push(text) if self._call_parser else text:
            # Held text keeps its probabilities back, since those of a stop text are dropped.
            ready = self._tokens_before(self._held)
            logprobs, self._logprobs = self._logprobs[:ready], self._logprobs[ready:]
            self._send(Delta(text, logprobs))
        if self._call_parser and (pieces := self._call_parser.take_deltas()):
            self._send(Delta("", calls=pieces))
        if is_stopped:
            raise StopTextError

    def _before_stop_text(self, text: str) -> tuple[str, bool]:
        """What can be sent now, and whether a stop text follows it."""
        text, stops = self._held + text, self._request.stop
        found = [at for stop in stops if (at := text.find(stop)) >= 0]
        end = min(found) if found else len(text) - unfinished_length(text, stops)
        self._held = "" if found else text[end:]
        if found:
            self.stop_text = next(stop for stop in stops if text.startswith(stop, end))
            del self._logprobs[self._tokens_before(text[end:]) :]
        return text[:end], bool(found)

    def _tokens_before(self, ending: str) -> int:
        """How many of the unsent tokens do not lie wholly within that end of the text."""
        count, size = len(self._logprobs), len(ending.encode())
        while count and (size := size - len(self._logprobs[count - 1].token)) >= 0:
            count -= 1
        return count
