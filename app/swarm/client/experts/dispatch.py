"""Who is asked for which of a layer's experts. No I/O."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

_GUESSED_BYTES_PER_S = 10e9
_BATCH_ADVANTAGE = 6  # a row costs this much less in a batch, where an expert is read once for many
_DISK_PENALTY = 20
_LAGGING_S = 10.0  # a host that still owes an earlier answer is the last resort


@dataclass(eq=False)
class ExpertHost:
    """A machine that runs experts, which are numbered through all layers."""

    choice_s: list[float]  # for one row through one expert: alone, and in a batch
    latency_s: float = 0.0
    held: set[int] = field(default_factory=set)
    slow: set[int] = field(default_factory=set)  # those of them that it reads from its disk
    is_lagging: bool = False  # it still owes the answer to an earlier layer's call

    @staticmethod
    def first_guess(expert_bytes: int) -> list[float]:
        alone = expert_bytes / _GUESSED_BYTES_PER_S
        return [alone, alone / _BATCH_ADVANTAGE]

    def expected_s(self, rows: int, choices: int) -> float:
        return self.latency_s + choices * self.choice_s[rows > 1]

    def learn(self, rows: int, choices: int, elapsed_s: float, at_most: bool = False) -> None:
        """Updates the estimate, in which a loaded host looks like a slow one. One stall moves it little.

        `at_most` is for an answer that was read late. Taken at face value, it would make a donor
        seem no faster than the chatter's own part, and so shrink its part to nothing.
        """
        self.latency_s = min(self.latency_s, 0.8 * elapsed_s)
        known = self.choice_s[rows > 1]
        sample = min((elapsed_s - self.latency_s) / choices, 4 * known + 1e-5)
        sample = min(sample, 0.8 * known) if at_most else sample
        self.choice_s[rows > 1] = known + (sample - known) / 8


def assign(
    needs: Mapping[int, int], first: int, rows: int, hosts: Sequence[ExpertHost]
) -> dict[ExpertHost, dict[int, int]] | None:
    """Shares out a layer's experts so that the last answer comes soonest. None if one has no holder.

    `needs` has how many rows chose each expert, and `first` is the number of the layer's first.
    """
    batched, shares = rows > 1, dict[ExpertHost, dict[int, int]]()
    finish = {host: host.latency_s + _LAGGING_S * host.is_lagging for host in hosts}
    contested: list[tuple[int, list[ExpertHost]]] = []
    for index in needs:
        number = first + index
        holders = [host for host in hosts if number in host.held]
        if not holders:
            return None
        if len(holders) > 1:
            contested.append((index, holders))
        else:
            shares.setdefault(holders[0], {})[index] = needs[index]
    if not contested:
        return shares
    for host, share in shares.items():
        finish[host] += sum(share.values()) * host.choice_s[batched]
    if batched:
        contested.sort(key=lambda option: -needs[option[0]])
    for index, holders in contested:
        best, soonest = holders[0], math.inf
        for host in holders:
            work = (
                needs[index] * host.choice_s[batched] * (_DISK_PENALTY if first + index in host.slow else 1)
            )
            if finish[host] + work < soonest:
                best, soonest = host, finish[host] + work
        finish[best] = soonest
        shares.setdefault(best, {})[index] = needs[index]
    for host in contested[0][1]:
        # The estimate of a host that got no work improves a little, so that it is tried again in the end.
        if host not in shares and not host.is_lagging:
            host.choice_s[batched] *= 0.99
    return shares
