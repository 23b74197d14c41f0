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
from tests.support.families import make_family
from tests.support.lab import Lab
from tests.support.nodes import PackedOnce

FAULTS_IN_A_ROUND, MOST_IN_A_REPLY = 500, 6
# The family, the split and POTLUCK_VERIFY, which take turns.
KINDS = [
    ("linear", "layers", None),
    ("granitemoe", "experts", None),
    ("qwen3_5_moe", "layers", None),
    ("granitemoe", "layers", 100),
    ("gemma4", "layers", None),
    ("qwen3_5_moe", "experts", 100),
]


def pack(folder, case):
    """Four layers, with weights that outweigh their caches."""
    options = {
        "granitemoe": {"intermediate_size": 128},
        "qwen3_5_moe": {
            "layer_types": ["linear_attention", "full_attention"] * 2,
            "moe_intermediate_size": 160,
        },
        "gemma4": {"layer_types": ["sliding_attention", "full_attention"] * 2, "num_kv_shared_layers": 2},
    }.get(case, {"intermediate_size": 512})
    return PackedOnce(folder / "packed", make_family(folder / case, case, num_hidden_layers=4, **options))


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
    parser.add_argument("--at-once", type=int, default=10, help="rounds; they mostly wait")
    arguments = parser.parse_args()
    starts = range(0, arguments.faults, FAULTS_IN_A_ROUND)
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(arguments.at_once) as pool:
        folder = Path(name)
        models = {case: pack(folder / case, case) for case in {it[0] for it in KINDS}}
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
