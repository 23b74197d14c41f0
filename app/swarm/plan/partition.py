"""Which machine runs which layers: as donors hold them now, or as they could. Pure."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.swarm.masks import Mask
from app.swarm.plan.cost_model import HORIZON_TOKENS, CostModel, Machine, Stage

_MAX_STAGES_PER_DONOR = 2  # each takes one of the few connections that a donor grants
_SPARE_POSITIONS = (8192, 2048, 512)  # so that a conversation can grow without another change
_SAME_DISTANCE_S = 0.005
_USUAL_BANDWIDTH = 50e6


@dataclass(frozen=True)
class Partition:
    stages: tuple[Stage, ...]
    seconds: float  # for a token
    setup_s: float  # for fetching, before the first
    positions: int  # that reshaped donors are to leave room for; 0 if none reshapes

    @property
    def cost(self) -> float:
        return self.seconds + self.setup_s / HORIZON_TOKENS


@dataclass(frozen=True)
class Partitioner:
    """`here.ram` is what this PC may fill, and `here.layers` what its RAM holds anyway."""

    cost_model: CostModel
    here: Machine
    donors: Sequence[Machine]
    obtainable: Mask  # layers that anybody can get
    may_fetch: bool  # whether this PC may download layers that a donor already runs

    def fetch_s(self, machine: Machine) -> NDArray[np.float64]:
        bandwidth = max((donor.bandwidth for donor in self.donors), default=_USUAL_BANDWIDTH)
        absent = ~(machine.stored | machine.layers)
        seconds = self.cost_model.pack.layer_bytes * absent / min(machine.bandwidth, bandwidth)
        if machine is self.here and not self.may_fetch:
            # A download is priced at a second a token: worse than any slow donor, but better than no chat.
            seconds += absent * HORIZON_TOKENS
        return np.where(absent & ~self.obtainable, math.inf, seconds)

    def partition(self, stages: Sequence[Stage], positions: int = 0) -> Partition:
        setup_s = sum(float(self.fetch_s(stage.machine)[stage.layers].sum()) for stage in stages)
        return Partition(tuple(stages), self.cost_model.pipeline_s(self.here, stages), setup_s, positions)

    def _costs(self, machine: Machine) -> NDArray[np.float64]:
        return self.cost_model.layers_s(machine) + self.fetch_s(machine) / HORIZON_TOKENS

    def _local_bytes(self, positions: int) -> NDArray[np.int64]:
        return self.cost_model.pack.layer_bytes * ~self.here.layers + self.cost_model.caches(positions)

    def as_held(self, span: range) -> Partition | None:
        """The best partition that uses at least one donor, each with the layers that it already runs."""
        donors = [
            d
            for d in self.donors
            if d.layers[span].any() and self.cost_model.has_cache_room(d, np.flatnonzero(d.layers).tolist())
        ]
        if not donors:
            return None
        machines = [self.here, *donors]
        hops = np.array(
            [[self.cost_model.hop_s(sender, receiver) for receiver in machines] for sender in machines]
        )
        costs = np.array(
            [self._costs(self.here), *(np.where(d.layers, self._costs(d), math.inf) for d in donors)]
        )
        pipelines = []
        for kept in self._ways_to_keep(span, np.isinf(costs[1:]).all(axis=0)):
            allowed = np.vstack([np.where(kept, costs[0], math.inf), costs[1:]])
            if found := _cheapest_path(allowed[:, span], hops):
                pipelines.append(found)
        for _, path in sorted(pipelines):
            stages, first = [], span.start
            for index, run in itertools.groupby(path):
                stages.append(Stage(machines[index], range(first, first := first + len(list(run)))))
            if max(sum(s.machine is donor for s in stages) for donor in donors) <= _MAX_STAGES_PER_DONOR:
                return self.partition(stages)
        return None

    def _ways_to_keep(self, span: range, uncovered: Mask) -> list[Mask]:
        """The sets of layers that this PC could run: those that no donor does, plus any run that fits."""
        sizes, needed = self._local_bytes(self.cost_model.positions), np.zeros_like(uncovered)
        needed[span] = uncovered[span]
        if (room := self.here.ram - int(sizes[needed].sum())) < 0:
            return []
        ways = {needed.tobytes(): needed}
        for start in span:
            count = int(np.searchsorted(np.cumsum((sizes * ~needed)[start : span.stop]), room, side="right"))
            kept = needed.copy()
            kept[start : start + min(count, len(span) - 1)] = True
            if not kept[span].all():
                ways[kept.tobytes()] = kept
        return list(ways.values())

    def reshaped(self, span: range) -> Partition | None:
        """The best pipeline if willing donors each take one run of layers."""

        def place(donor: Machine) -> tuple[int, float, str]:
            held = np.flatnonzero(donor.layers if donor.layers.any() else donor.stored)
            return (
                round(donor.latency_s / _SAME_DISTANCE_S),
                float(held.mean()) if len(held) else 0.0,
                donor.key,
            )

        positions, context = self.cost_model.positions, self.cost_model.pack.shape.context
        stages = self._one_run_each(
            span, sorted((donor for donor in self.donors if donor.ram), key=place), positions
        )
        if not stages:
            return None
        chosen = [stage.machine for stage in stages if stage.machine.key]
        for spare in _SPARE_POSITIONS:
            roomier = self._one_run_each(span, chosen, longer := min(positions + spare, context))
            if roomier and self.partition(roomier).seconds <= 1.05 * self.partition(stages).seconds:
                return self.partition(roomier, longer)
        return self.partition(stages, positions)

    def _one_run_each(self, span: range, donors: Sequence[Machine], positions: int) -> list[Stage]:
        """The fastest stages if this PC and then each donor, in order, take consecutive layers or none."""
        count = len(span)
        sizes = self.cost_model.pack.layer_bytes + self.cost_model.caches(positions)
        best = np.array([0.0] + [math.inf] * count)  # the least time to run the first n layers
        pipelines: list[list[Stage]] = [[] for _ in range(count + 1)]
        for machine in (self.here, *donors):
            bytes_each = self._local_bytes(self.cost_model.positions) if machine is self.here else sizes
            run_s = _run_sums(np.minimum(self._costs(machine)[span], 1e6))
            fits = np.triu(_run_sums(bytes_each[span]) <= machine.ram, 1) & (run_s < 1e6)
            fits[0, count] &= machine is not self.here
            options = np.where(
                fits, best[:, None] + run_s + self.cost_model.hop_s(self.here, machine), math.inf
            )
            options[:, count] += self.cost_model.hop_s(machine, self.here)
            before = list(pipelines)
            for end in np.flatnonzero(options.min(axis=0) < best).tolist():
                start = int(options[:, end].argmin())
                pipelines[end] = [*before[start], Stage(machine, span[start:end])]
            best = np.minimum(best, options.min(axis=0))
        return pipelines[count]

    def best(self, span: range) -> Partition | None:
        """Donors are asked to change only for a clear gain."""
        held, reshaped = self.as_held(span), self.reshaped(span)
        return reshaped if not held or (reshaped and reshaped.cost < 0.93 * held.cost) else held


def _run_sums(values: NDArray[np.float64] | NDArray[np.int64]) -> NDArray[np.float64]:
    """[start, end]: the sum of the values from start up to end."""
    totals = np.concatenate([[0.0], np.cumsum(values)])
    sums: NDArray[np.float64] = totals[None, :] - totals[:, None]
    return sums


def _cheapest_path(costs: NDArray[np.float64], hops: NDArray[np.float64]) -> tuple[float, list[int]] | None:
    """The time and the machine for each layer, on the fastest trip that starts and ends at machine 0.

    `costs` is [machine, layer], and `hops` is [machine, machine].
    """
    totals, steps = np.array([0.0] + [math.inf] * (len(hops) - 1)), []
    for layer_costs in costs.T:
        options = totals[:, None] + hops
        steps.append(options.argmin(axis=0))
        totals = options.min(axis=0) + layer_costs
    totals += hops[:, 0]
    path = [int(totals.argmin())]
    for step in reversed(steps[1:]):
        path.append(int(step[path[-1]]))
    return (float(totals.min()), path[::-1]) if np.isfinite(totals.min()) else None
