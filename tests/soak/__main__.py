"""Seeded faults on small models: python -m tests.soak [--faults 10000] [--seed 0]. Needs Linux and root.

A seed fixes the faults and their order, though not the timing. A failed round is run again with --round.
"""

import argparse
import shutil
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.soak.household import Household
from tests.support.lab import Lab
from tests.support.layer_split import PackedFamily

FAULTS_IN_A_ROUND, MOST_IN_A_REPLY = 100, 3
# The family, the split and POTLUCK_VERIFY, which take turns.
KINDS = [
    ("linear", "layers", None),
    ("granitemoe", "experts", None),
    ("qwen3_5_moe", "layers", None),
    ("granitemoe", "layers", 100),
    ("gemma4", "layers", None),
    ("qwen3_5_moe", "experts", 100),
]


def run_round(folder, models, seed, number, faults):
    case, split, percent = KINDS[number % len(KINDS)]
    (folder := folder / f"round{number}").mkdir()
    with Lab() as lab:
        household = Household(lab, folder, models[case], split, percent, f"{seed} {number}")
        try:
            while (done := household.counts["faults"]) < faults:
                household.step(min(1 + household.counts["replies"] % MOST_IN_A_REPLY, faults - done))
            household.finish()
        except Exception:
            logs = Path(tempfile.mkdtemp(prefix=f"soak-{seed}-{number}-"))
            for log in folder.glob("*/potluck.log"):
                shutil.copy(log, logs / f"{log.parent.name}.log")
            print(f"Round {number} failed; its logs are in {logs}\n{traceback.format_exc()}", flush=True)
            household.counts["FAILED rounds"] += 1
    print(f"Round {number}, {case} by {split}: {dict(household.counts)}", flush=True)
    return household.counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--round", type=int, action="append", help="only this one")
    parser.add_argument("--at-once", type=int, default=8, help="rounds; they mostly wait")
    arguments = parser.parse_args()
    starts = range(0, arguments.faults, FAULTS_IN_A_ROUND)
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(arguments.at_once) as pool:
        folder = Path(name)
        models = {
            case: PackedFamily(folder / case, case, links_chunks=False) for case in {it[0] for it in KINDS}
        }
        rounds = [
            pool.submit(
                run_round,
                folder,
                models,
                arguments.seed,
                n,
                min(FAULTS_IN_A_ROUND, arguments.faults - starts[n]),
            )
            for n in arguments.round or range(len(starts))
        ]
        total = sum((each.result() for each in rounds), Counter())
    for name, count in sorted(total.items()):
        print(f"{count:8,} {name}")
    return bool(total["FAILED rounds"])


if __name__ == "__main__":
    sys.exit(main())
