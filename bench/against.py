"""Compares the current code with a release, for `--against`."""

from collections.abc import Callable
from statistics import median

from tests.support.releases import Release

Measurement = Callable[[], dict[str, float]]  # tokens a second, by title


def print_heading(release: Release) -> None:
    print(f"| tokens a second | {release.name} | current | ratio | lowest and highest ratio |")
    print("| --- | --- | --- | --- | --- |", flush=True)


def compare(name: str, released: Measurement, current: Measurement, rounds: int) -> None:
    """Prints medians. The two take turns at going first, so that a drift in the machine's speed cancels."""
    pairs = []
    for number in range(rounds):
        order = (current, released) if number % 2 else (released, current)
        results = {measure: measure() for measure in order}
        pairs.append((results[released], results[current]))
    for title in pairs[0][0]:
        old, new = (median(pair[side][title] for pair in pairs) for side in (0, 1))
        ratios = [after[title] / before[title] for before, after in pairs]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"| {name}, {title} | {old:.1f} | {new:.1f} | {median(ratios):.2f} | {spread} |", flush=True)
