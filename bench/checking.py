"""What the default checking of a stage costs, with Granite `q4`. Needs root.

python -m bench.checking [--rounds 5]

The chatter and its stage share one core, since they take turns anyway. The replica has the other.
"""

import argparse
import time
from functools import partial

from bench.common import SAMPLE, on_cores
from bench.granite_swarm import STORY, Swarm
from bench.swarm import SEEDED, print_ratio
from tests.support.lab import run
from tests.support.nodes import eventually

WHOLE = "1200MB"  # every layer, with a long conversation's cache
ROW_BYTES = 1024 * 4
TRIES = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    with Swarm(parser.parse_args().rounds) as swarm:
        stage = swarm.node("whole", WHOLE, threads=1, prefix=on_cores(0))
        chatter = swarm.node("chatter", 0, stage, threads=1, prefix=on_cores(0))
        chat = partial(swarm.chat, chatter, sampling=SEEDED, split="layers")
        chat(tokens=1)  # so that the chat stays on this donor
        replica = swarm.node("whole2", WHOLE, chatter, threads=1, prefix=on_cores(1))
        eventually(lambda: sum(any(peer["experts"].values()) for peer in chatter.status()["peers"]) == 2)
        donors = [stage, replica]

        def follow_stage() -> bool:
            """Whether it stayed. If the planner moved it to the other donor, the two swap cores."""
            if chatter.status()["plan"]["stages"][0]["key"] == donors[0].status()["key"]:
                return True
            donors.reverse()
            for core, donor in enumerate(donors):
                run("taskset", "--all-tasks", "--pid", "--cpu-list", core, donor.process.pid)
            return False

        def speed(percent: float | None) -> float:
            """Until the reply is complete, so the wait for the last check counts."""
            for _ in range(TRIES):
                started = time.perf_counter()
                reply = chat(f"{time.time()}: {STORY}", verify_percent=percent)
                seconds = time.perf_counter() - started
                assert reply.is_confirmed == (percent is None)
                if follow_stage():
                    return len(reply.tokens) / seconds
            raise SystemExit("The stage moves with every reply.")

        rates = swarm.each_round(checked=partial(speed, None), unchecked=partial(speed, 0))
        print_ratio("Checked against unchecked", rates["checked"], rates["unchecked"])

        prompt = SAMPLE.read_text("utf-8") * 9
        for turn in ("A long chat", "A follow-up", "Another"):
            before, started = {it: it.host.traffic()[1] for it in donors}, time.perf_counter()
            reply = chat(prompt, tokens=8, saved_chat="long")
            seconds = time.perf_counter() - started
            follow_stage()
            received = donors[1].host.traffic()[1] - before[donors[1]]
            new = reply.prompt_tokens - reply.cached_tokens + len(reply.tokens) - 1
            print(
                f"{turn}: {reply.prompt_tokens} tokens, {new} new ones with the reply, in {seconds:.2f} s; "
                f"the replica received {received / ROW_BYTES:.1f} rows; confirmed: {reply.is_confirmed}"
            )
            prompt += f"{reply.text} {STORY}"


if __name__ == "__main__":
    main()
