"""Who is asked for which of a layer's experts. No I/O."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

_GUESSED_BYTES_PER_S = 10e9
_BATCH_ADVANTAGE = 6  # an expert that is read once for many rows
_DISK_PENALTY = 20
_BEHIND_S = 10.0  # a source that still owes an earlier answer is the last resort


@dataclass(eq=False)
class ExpertHost:
    """A machine that runs experts, which are numbered through all layers."""

    choice_s: list[float]  # for one row through one expert: alone, and in a batch
    latency_s: float = 0.0
    held: set[int] = field(default_factory=set)
    slow: set[int] = field(default_factory=set)
    behind: bool = False

    @staticmethod
    def first_guess(expert_bytes: int) -> list[float]:
        alone = expert_bytes / _GUESSED_BYTES_PER_S
        return [alone, alone / _BATCH_ADVANTAGE]

    def expected_s(self, rows: int, choices: int) -> float:
        return self.latency_s + choices * self.choice_s[rows > 1]

    def learn(self, rows: int, choices: int, elapsed_s: float, at_most: bool = False) -> None:
        """Load shows as time, like slowness. One stall moves the estimate only a little.

        `at_most` is for an answer that lay waiting. Taken at face value, it would make a donor
        seem no faster than the chatter's own part, and so shrink its part to nothing.
        """
        self.latency_s = min(self.latency_s, 0.8 * elapsed_s)
        known = self.choice_s[rows > 1]
        sample = min((elapsed_s - self.latency_s) / choices, 4 * known + 1e-5)
        sample = min(sample, 0.8 * known) if at_most else sample
        self.choice_s[rows > 1] = known + (sample - known) / 8


def assign(
    needs: Mapping[int, int], first: int, rows: int, sources: Sequence[ExpertHost]
) -> dict[ExpertHost, dict[int, int]] | None:
    """Shares out a layer's experts so that the last answer comes soonest. None if one has no holder.

    `needs` has how many rows chose each expert, and `first` is the number of the layer's first.
    """
    batched, plan = rows > 1, dict[ExpertHost, dict[int, int]]()
    finish = {source: source.latency_s + _BEHIND_S * source.behind for source in sources}
    contested: list[tuple[int, list[ExpertHost]]] = []
    for index in needs:
        number = first + index
        holders = [source for source in sources if number in source.held]
        if not holders:
            return None
        if len(holders) > 1:
            contested.append((index, holders))
        else:
            plan.setdefault(holders[0], {})[index] = needs[index]
    if not contested:
        return plan
    for source, share in plan.items():
        finish[source] += sum(share.values()) * source.choice_s[batched]
    if batched:
        contested.sort(key=lambda option: -needs[option[0]])
    for index, holders in contested:
        best, soonest = holders[0], math.inf
        for source in holders:
            work = (
                needs[index]
                * source.choice_s[batched]
                * (_DISK_PENALTY if first + index in source.slow else 1)
            )
            if finish[source] + work < soonest:
                best, soonest = source, finish[source] + work
        finish[best] = soonest
        plan.setdefault(best, {})[index] = needs[index]
    for source in contested[0][1]:
        # One that was passed over looks a little better each time, until it is tried again.
        if source not in plan and not source.behind:
            source.choice_s[batched] *= 0.99
    return plan
