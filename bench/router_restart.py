"""How soon two members with no other peer find each other again, once one's router is back. Needs root.

python -m bench.router_restart
"""

import argparse
import contextlib
import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor

from app.control import commands
from tests.support.routers import Pc, World

ROUTERS = {"cone": "keeps ports", "shifting": "changes ports", "upnp": "has UPnP"}


def restart(kind: str, outage_s: float, has_new_address: bool, rounds: int) -> list[float]:
    """The seconds of each round."""
    with contextlib.closing(World()) as world:
        founder = Pc(world, world.place("cone"), world.folder / "founder")
        friend = Pc(world, world.place(kind), world.folder / "friend")
        friend.call(commands.Join(founder.call(commands.MakeInvite()).invite))
        friend.await_word_from(founder)
        router, seconds = friend.host.router, []
        for _ in range(rounds):
            time.sleep(random.uniform(10, 15))  # anywhere between two pings
            if outage_s:
                router.switch_off()
                time.sleep(outage_s + random.uniform(0, 5))
            if has_new_address:
                router.change_address()
            started = time.monotonic()
            router.restart(["upnp"] if kind == "upnp" else [])
            friend.await_word_from(founder, 200)
            seconds.append(time.monotonic() - started)
        return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--outages", type=float, nargs="+", default=[0, 30], metavar="SECONDS")
    arguments = parser.parse_args()
    cases = list(itertools.product(ROUTERS, arguments.outages, (False, True)))
    with ThreadPoolExecutor(len(cases)) as threads:
        results = threads.map(lambda case: restart(*case, arguments.rounds), cases)
        for (kind, outage_s, is_new), seconds in zip(cases, results, strict=True):
            case = f"{ROUTERS[kind]}, off for {outage_s:g} s, {'new' if is_new else 'same'} address"
            print(f"{case:<45}", *(f"{each:5.1f} s" for each in seconds), flush=True)


if __name__ == "__main__":
    main()
