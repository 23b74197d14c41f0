"""Which machine runs which layers: as donors hold them now, or as they could. Pure."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.swarm.masks import Mask
from app.swarm.plan.cost_model import HORIZON_TOKENS, CostModel, Machine, Stage
from app.swarm.plan.trip import Trip

MAX_STAGES_PER_DONOR = 2  # each takes one of the few connections that a donor grants
_SPARE_POSITIONS = (8192, 2048, 512)  # so that a conversation can grow without another change
_SAME_DISTANCE_S = 0.005
_USUAL_BANDWIDTH = 50e6
_MAX_BALANCED_DONORS = 8  # more stages add hops, and the drafter cannot keep them busy
_TIGHTER = 0.94  # of each limit on the busiest PC's time, relative to the last


@dataclass(frozen=True)
class Partition:
    stages: tuple[Stage, ...]
    trip: Trip
    seconds: float  # for a token, with guessing
    setup_s: float  # for fetching, before the first
    positions: int  # that reshaped donors are to leave room for; 0 if none reshapes
    settled: tuple[range, ...] = ()  # the stages that stay as they are, even if others reshape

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
        trip = self.cost_model.trip(self.here, stages)
        return Partition(tuple(stages), trip, trip.token_s(self.cost_model.guessing), setup_s, positions)

    def _costs(self, machine: Machine) -> NDArray[np.float64]:
        return self.cost_model.layers_s(machine) + self.fetch_s(machine) / HORIZON_TOKENS

    def local_bytes(self, positions: int) -> NDArray[np.int64]:
        return self.cost_model.pack.layer_bytes * ~self.here.layers + self.cost_model.caches(positions)

    def _holders(self, span: range) -> list[Machine]:
        return [
            d
            for d in self.donors
            if d.layers[span].any() and self.cost_model.has_cache_room(d, np.flatnonzero(d.layers).tolist())
        ]

    def as_held(self, span: range) -> Partition | None:
        """The shortest trip that uses at least one donor, each with the layers that it already runs."""
        donors = self._holders(span)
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
            if max(sum(s.machine is donor for s in stages) for donor in donors) <= MAX_STAGES_PER_DONOR:
                return self.partition(stages)
        return None

    def _ways_to_keep(self, span: range, uncovered: Mask) -> list[Mask]:
        """The sets of layers that this PC could run: those that no donor does, plus any run that fits."""
        sizes, needed = self.local_bytes(self.cost_model.positions), np.zeros_like(uncovered)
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
        """The shortest trip if willing donors each take one run of layers."""
        machines = [self.here, *sorted((donor for donor in self.donors if donor.ram), key=_place)]
        stages = self._one_run_each(span, machines, self.cost_model.positions)
        return self._with_room_to_grow(span, stages, math.inf) if stages else None

    def _with_room_to_grow(self, span: range, stages: Sequence[Stage], limit_s: float) -> Partition:
        positions, context = self.cost_model.positions, self.cost_model.pack.shape.context
        chosen = [stage.machine for stage in stages]
        chosen = chosen if any(machine is self.here for machine in chosen) else [self.here, *chosen]
        tight = self.partition(stages, positions)
        # A download that cannot be avoided may grow, or the conversation would soon have to move again.
        most_downloads = math.inf if self.may_fetch else 2 * self.downloads_here(stages)
        for spare in _SPARE_POSITIONS:
            roomier = self._one_run_each(span, chosen, longer := min(positions + spare, context), limit_s)
            is_allowed = roomier and self.downloads_here(roomier) <= most_downloads
            if is_allowed and (found := self.partition(roomier, longer)).seconds <= 1.05 * tight.seconds:
                return found
        return tight

    def downloads_here(self, stages: Sequence[Stage]) -> int:
        """How many layers this PC would have to fetch."""
        absent = ~(self.here.stored | self.here.layers)
        return sum(int(absent[stage.layers].sum()) for stage in stages if stage.machine is self.here)

    def balanced(self, span: range, may_reshape: bool) -> Partition | None:
        """With guesses, the busiest PC counts as well as the trip. This tries ever tighter limits on it."""
        cost_model, best, best_limit_s = self.cost_model, None, math.inf
        able = [donor for donor in self.donors if donor.ram] if may_reshape else self._holders(span)
        able = sorted((d for d in able if d.takes_guesses), key=lambda d: (_place(d)[0], -d.speed, d.key))
        donors = sorted(able[:_MAX_BALANCED_DONORS], key=_place)
        # As the last stage, this PC drafts while a donor has the real token. It comes first only if it must.
        for machines in ([*donors, self.here], [self.here, *donors]) if donors else ():
            limit_s, handicap = math.inf, 1.05 if machines[0] is self.here else 1
            while stages := self._one_run_each(span, machines, cost_model.positions * may_reshape, limit_s):
                found = self.partition(stages)
                if not best or found.cost * handicap < best.cost:
                    best, best_limit_s = found, limit_s
                limit_s = _TIGHTER * min(limit_s, found.trip.busiest_s(cost_model.guessing))
        return self._with_room_to_grow(span, best.stages, best_limit_s) if best and may_reshape else best

    def _one_run_each(
        self, span: range, machines: Sequence[Machine], positions: int, limit_s: float = math.inf
    ) -> list[Stage]:
        """The shortest trip if each machine, in order, takes consecutive layers or none.

        Donors leave room for `positions`, or with 0 keep to the layers that they run. No PC may be busy
        for longer than `limit_s` with a token.
        """
        count, cost_model = len(span), self.cost_model
        sizes = cost_model.pack.layer_bytes + cost_model.caches(positions)
        best = np.array([0.0] + [math.inf] * count)  # the least time to run the first n layers
        pipelines: list[list[Stage]] = [[] for _ in range(count + 1)]
        for machine in machines:
            run_s = _run_sums(np.minimum(self._costs(machine)[span], 1e6))
            busy_s = _run_sums(cost_model.layers_s(machine)[span])
            if machine is self.here:
                fits = _run_sums(self.local_bytes(cost_model.positions)[span]) <= machine.ram
                fits[0, count] = False
                busy_s += cost_model.ends_s(machine) + cost_model.guessing.draft_s
            elif positions:
                fits = _run_sums(sizes[span]) <= machine.ram
            else:
                fits = _run_sums((~machine.layers[span]).astype(np.int64)) == 0
            fits = np.triu(fits, 1) & (run_s < 1e6) & (busy_s <= limit_s)
            options = np.where(fits, best[:, None] + run_s + cost_model.hop_s(self.here, machine), math.inf)
            options[:, count] += cost_model.hop_s(machine, self.here)
            before = list(pipelines)
            for end in np.flatnonzero(options.min(axis=0) < best).tolist():
                start = int(options[:, end].argmin())
                pipelines[end] = [*before[start], Stage(machine, span[start:end])]
            best = np.minimum(best, options.min(axis=0))
        return pipelines[count]

    def best(self, span: range) -> Partition | None:
        """Donors are asked to change only for a clear gain."""
        held, reshaped = self.as_held(span), self.reshaped(span)
        if self.cost_model.guessing.chance:
            held = _cheaper(held, self.balanced(span, may_reshape=False))
            reshaped = _cheaper(reshaped, self.balanced(span, may_reshape=True))
        return reshaped if not held or (reshaped and reshaped.cost < 0.93 * held.cost) else held


def _cheaper(plain: Partition | None, balanced: Partition | None) -> Partition | None:
    """More PCs see the chat only for a clear gain."""
    return balanced if not plain or (balanced and balanced.cost < 0.97 * plain.cost) else plain


def _place(donor: Machine) -> tuple[int, float, str]:
    """Near donors come first, and each near the layers that it has."""
    held = np.flatnonzero(donor.layers if donor.layers.any() else donor.stored)
    return round(donor.latency_s / _SAME_DISTANCE_S), float(held.mean()) if len(held) else 0.0, donor.key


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
