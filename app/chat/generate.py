"""Writes a reply token by token, and scores a text."""

import hashlib
import math
import time
from collections.abc import Callable, Sequence, Set

from app.chat.tokenizer import TextStream
from app.engine.kernels.buffers import Floats
from app.engine.kernels.operations import Kernels
from app.engine.sampling import choose_token, log_probability
from app.engine.state import MAX_BATCH
from app.errors import CancelledError
from app.jobs import Job, Meter
from app.messages.common import Activity
from app.schema.requests import Sampling
from app.schema.results import Reply, Scores
from app.swarm.client.executor import Executor


class StopTextError(Exception):
    """Raised by the receiver of a reply's text, to end the reply as a stop token would."""


def _read_prompt(executor: Executor, prompt: Sequence[int], start: int, job: Job) -> Floats:
    count = len(prompt) - start
    meter = Meter(job if count > MAX_BATCH else Job(), Activity.READING(), count, unit="tokens")
    while start < len(prompt):
        end = min(start + MAX_BATCH, len(prompt), *(at for at in executor.beginnings if at > start))
        logits = executor.feed(prompt[start:end])
        if end in executor.beginnings:
            executor.keep_beginning()
        meter.advance(end - start)
        start = end
    return logits


def write_reply(
    executor: Executor,
    prompt: Sequence[int],
    sampling: Sampling,
    max_tokens: int,
    stop_tokens: Set[int],
    stream: TextStream,
    on_text: Callable[[str], None],
    job: Job,
    written: list[int],
    choose: Callable[[Kernels, Floats, Sequence[int], Sampling, int], int] = choose_token,
) -> Reply:
    """When cancelled, it returns what it has. A stop token is not part of the reply.

    `written` has the tokens of an earlier attempt, which serve as guesses. It gets this one's in their place.
    """
    seed, tokens = sampling.seed, written
    assert seed is not None, "the service draws one, which all attempts share"
    cached = executor.session.rewind_to(prompt)
    reply = Reply("", tokens, len(prompt), cached, "", 0, 0, 0, "length", seed)
    digest, pieces, steps = hashlib.sha256(), [], 0
    history, guesser = list(prompt), executor.guesser
    # The last token of a reply is never fed, so it is never worth guessing.
    guesser.begin(prompt, len(prompt) + max_tokens - 1, stop_tokens, tokens)
    tokens.clear()
    started = first = last = time.perf_counter()
    try:
        logits = _read_prompt(executor, prompt, cached, job)
        first = last = time.perf_counter()
        reply.prompt_tokens_per_s = (len(prompt) - cached) / (first - started)
        while max_tokens:
            digest.update(logits.data)
            token = choose(executor.kernels, logits, history, sampling, seed)
            if token in stop_tokens:
                reply.finish = "stop"
                break
            reply.tokens.append(token)
            history.append(token)
            if text := stream.push(token):
                pieces.append(text)
                on_text(text)
            if len(reply.tokens) == max_tokens:
                break
            executor.check_gpus()
            logits = executor.advance(token)
            now = time.perf_counter()
            reply.longest_pause_s, last, steps = max(reply.longest_pause_s, now - last), now, steps + 1
    except StopTextError:
        reply.finish = "stop"
    except CancelledError:
        reply.finish = "cancelled"
    reply.text, reply.logits_sha256 = "".join(pieces), digest.hexdigest()
    reply.drafted, reply.accepted = guesser.drafted, guesser.accepted
    reply.tokens_per_s = steps / (last - first) if steps else 0
    return reply


def score_tokens(executor: Executor, tokens: list[int], job: Job) -> Scores:
    executor.session.tokens.clear()
    scores, meter = Scores(tokens, [], [], 0), Meter(job, Activity.SCORING(), len(tokens) - 1, unit="tokens")
    rows = executor.feed_each(tokens[:-1])
    for logits, token in zip(rows, tokens[1:], strict=True):
        scores.logprobs.append(log_probability(executor.kernels, logits, token))
        scores.top.append(int(logits.argmax()))
        meter.advance(1)
    scores.perplexity = math.exp(min(-math.fsum(scores.logprobs) / len(scores.logprobs), 700))
    return scores
