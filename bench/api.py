"""Agents' use of the API on SmolLM2-1.7B: requests at once, a schema, and an agent's pattern of prompts.

python -m bench.api [--model NAME] [--rounds N] [--tokens N] [--prompt-tokens N] [--parts PART ...]
"""

import argparse
import contextlib
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.common import SAMPLE, bench_home, on_cores
from tests.support.nodes import copy_store
from tests.support.processes import Api, Serving, potluck_json

Ask = Callable[..., Any]
DRAFTER = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOPICS = ("the history of soup", "how bridges are built", "why the sea is salty", "keeping bees in a town")
PEOPLE = "Invent twenty people, each with a name, a city, an age and a hobby."
PERSON = {
    "type": "object",
    "properties": {
        key: {"type": "integer" if key == "age" else "string"} for key in ("name", "city", "age", "hobby")
    },
    "required": ["name", "city", "age", "hobby"],
    "additionalProperties": False,
}
SCHEMA = {"type": "array", "items": PERSON, "minItems": 20}
# Each donor's RAM, and the chatter's. Every PC has one thread, and a lone donor has a core to itself.
WHOLE, HALF = 2_000_000_000, 560_000_000
CHAINS = {
    "one donor": ((WHOLE,), 0),
    "two donors": ((HALF, HALF), 0),
    "a donor and this PC": ((HALF,), HALF),
}


@contextlib.contextmanager
def chain(home: Path, model: str, donors: Sequence[int], ram: int) -> Iterator[Api]:
    with tempfile.TemporaryDirectory(dir=home.parent) as folder, contextlib.ExitStack() as nodes:
        peers: list[str] = []
        for number, given in enumerate(donors):
            copy_store(home, own := Path(folder, str(number)), links_chunks=True)
            words = "--model", model, "--ram", given, "--disk", 0, "--threads", 1, *peers
            peers += [
                "--peer",
                nodes.enter_context(Serving(own, *words, prefix=on_cores(number + 1))).address,
            ]
        words = "--split", "layers", "--ram", ram, "--threads", 1, "--draft", "lookup", *peers
        yield nodes.enter_context(Api(home, *words, prefix=on_cores(0, len(donors)), POTLUCK_VERIFY=0))


def user(text: str) -> dict[str, str]:
    return {"role": "user", "content": text}


def speed(ask: Ask, prompts: Sequence[str], **options: Any) -> float:
    """Tokens a second in all, from the first request's start to the last one's end."""
    started = time.perf_counter()
    with ThreadPoolExecutor(len(prompts)) as threads:
        replies = list(threads.map(lambda text: ask([user(text)], **options), prompts))
    return sum(reply.usage.completion_tokens for reply in replies) / (time.perf_counter() - started)


def compare(title: str, base: Callable[[int], float], other: Callable[[int], float], rounds: int) -> None:
    pairs = [(base(number), other(number)) for number in range(rounds)]
    ratios = sorted(after / before for before, after in pairs)
    before, after = map(statistics.median, zip(*pairs, strict=True))
    spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
    print(
        f"{title}: {before:.1f} -> {after:.1f} tokens/s, {statistics.median(ratios):.3f} ({spread})",
        flush=True,
    )


def agents_pattern(ask: Ask, prompt_tokens: int) -> None:
    instructions = (SAMPLE.read_text("utf-8") * 100)[: 4 * prompt_tokens]
    history = [{"role": "system", "content": instructions}, user("What is this text about?")]

    def step(title: str, messages: list[Any]) -> Any:
        started, reply = time.perf_counter(), ask(messages, max_tokens=12)
        total, cached = reply.usage.prompt_tokens, reply.usage.prompt_tokens_details.cached_tokens
        print(
            f"{title}: read {total - cached} of {total} tokens, {time.perf_counter() - started:.1f} s",
            flush=True,
        )
        return reply

    first = step("a long prompt", history)
    step("a title", [{"role": "system", "content": "Write a title for this chat."}, history[1]])
    answer = {"role": "assistant", "content": first.choices[0].message.content}
    third = step("the next turn", [*history, answer, user("Say more.")])
    unread = third.usage.prompt_tokens - first.usage.total_tokens + 1  # a reply's last token is never fed
    print(f"new in the next turn: {unread} tokens", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tokens", type=int, default=48)
    parser.add_argument("--prompt-tokens", type=int, default=1200)
    parser.add_argument("--parts", nargs="+", choices=["here", *CHAINS], default=["here", *CHAINS])
    given = parser.parse_args()
    home = bench_home() / "api"
    for name in {given.model, DRAFTER} - {model["name"] for model in potluck_json(home, "models")["models"]}:
        potluck_json(home, "add", name, "--precision", "q4", timeout=3600)

    def asking(api: Api) -> Ask:
        def ask(messages: list[Any], **options: Any) -> Any:
            options = {
                "model": given.model,
                "max_tokens": given.tokens,
                "seed": 1,
                "temperature": 0.7,
            } | options
            return api.client.chat.completions.create(messages=messages, **options)

        return ask

    schema = {"response_format": {"type": "json_schema", "json_schema": {"name": "people", "schema": SCHEMA}}}
    essays = [f"Write a long essay on {topic}." for topic in TOPICS]

    def at_once(title: str, ask: Ask) -> None:
        speed(ask, essays, max_tokens=4)  # loads the model, and reads each prompt once
        compare(title, lambda n: speed(ask, [essays[n % 4]]), lambda n: speed(ask, essays), given.rounds)

    for name in filter(CHAINS.get, given.parts):
        with chain(home, given.model, *CHAINS[name]) as api:
            at_once(f"by layer on {name}, one request -> four at once", asking(api))
            stages = api.status()["plan"]["stages"]
            print("  layers:", " + ".join(str(stage["last"] - stage["first"] + 1) for stage in stages))
    if "here" not in given.parts:
        return
    with Api(home, "--draft", "lookup") as api:  # the default, until a drafter is added
        at_once("one request -> four at once", asking(api))
        agents_pattern(asking(api), given.prompt_tokens)
    with Api(home, "--draft", DRAFTER) as api:
        at_once("one request with a drafter -> four at once", asking(api))
    # JSON repeats itself, so guesses would hide what the schema costs.
    with Api(home, "--draft", "off") as api:
        speed(ask := asking(api), [PEOPLE], max_tokens=2, **schema)
        free, bound = lambda n: speed(ask, [PEOPLE], seed=n), lambda n: speed(ask, [PEOPLE], seed=n, **schema)
        compare("free -> with a schema", free, bound, 2 * given.rounds)


if __name__ == "__main__":
    main()
