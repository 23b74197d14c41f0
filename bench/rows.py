"""What a step of 2, 4 and 8 rows costs on a real model, relative to a step of one. Drafting pays this.

python -m bench.rows [--kernels NAME]... MODEL
"""

import argparse
import random
from functools import partial
from pathlib import Path

import numpy as np

from app.engine.kernels.operations import Kernels, chosen_kernel_set
from bench.common import timed
from tests.support.loaded import Loaded

ROWS, CONTEXT = (1, 2, 4, 8), 64


def step_seconds(model: Loaded, kernels: Kernels, rounds: int) -> np.ndarray:
    """By round and number of rows. Every row gets its logits, as when guesses are checked."""
    session, using, vocabulary = model.session(), model.using(kernels), range(model.pack.shape.vocabulary)
    session.feed(random.choices(vocabulary, k=CONTEXT), *using)

    def seconds(rows: int) -> float:
        del session.tokens[CONTEXT:]
        return timed(partial(session.feed_guesses, random.choices(vocabulary, k=rows), rows, *using))

    return np.array([list(map(seconds, ROWS)) for _ in range(rounds)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a GGUF file, or a checkpoint's folder")
    parser.add_argument("--precision", help="for a checkpoint that is not quantized yet")
    parser.add_argument("--kernels", action="append", help="by default avx2, and the best of this CPU")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    names = dict.fromkeys(map(chosen_kernel_set, arguments.kernels or ["avx2", ""]))
    sets = [Kernels(arguments.threads, name) for name in names]
    model = Loaded(arguments.model, arguments.precision)
    print("| kernels | ms for 1 row |", *(f"{rows} rows |" for rows in ROWS[1:]))
    print("| --- " * (1 + len(ROWS)) + "|")
    for kernels in sets:
        seconds = step_seconds(model, kernels, arguments.rounds)
        # Each round has its own ratios, so that a drift in the machine's speed cancels.
        costs = np.median(seconds[:, 1:] / seconds[:, :1], axis=0)
        print(
            f"| `{kernels.name}` | {1000 * np.median(seconds[:, 0]):.1f} |", *(f"{it:.2f} |" for it in costs)
        )


if __name__ == "__main__":
    main()
