"""The experts that a chatter runs itself: its own share, those it takes over, and its checks."""

from collections.abc import Collection, Sequence

import numpy as np

from app.engine.experts import expert_tables
from app.engine.kernels.buffers import Expert, ExpertBatch
from app.engine.kernels.operations import Kernels
from app.errors import PotluckError
from app.jobs import Job
from app.messages.message import Message
from app.swarm.disk_experts.cache import ExpertCache
from app.swarm.donor.scheduler import answer_calls
from app.swarm.masks import Mask, union
from app.swarm.models.fetch import UnavailableError
from app.swarm.models.weights import PackedModel, Supply
from app.swarm.peers.protocol import RunExperts
from app.swarm.peers.view import PeerView
from app.swarm.plan.dispatch import ExpertHost
from app.swarm.plan.local_experts import missing_experts


class LocalHost(ExpertHost):
    def __init__(
        self,
        view: PeerView,
        model: PackedModel,
        kernels: Kernels,
        experts: dict[int, Expert],
        on_disk: Mask,
        supply: Supply,
        spare_ram: int,
        cache: ExpertCache | None = None,
        from_disk: Collection[int] = (),
    ) -> None:
        """`cache` is for the experts `from_disk`. With one, a lost donor's can be run from the disk too."""
        super().__init__(model.expert_count, int(model.pack.expert_bytes.max(initial=0)))
        self.model, self._view, self.kernels = model, view, kernels
        self._on_disk, self._supply, self._spare_ram = on_disk, supply, spare_ram
        self._may_read, self.cache, self._from_disk = bool(cache), cache or ExpertCache(model), set(from_disk)
        self._hold(experts)

    def _hold(self, experts: dict[int, Expert]) -> None:
        self._experts, self.tables = experts, expert_tables(self.model.shape, experts)
        self.hold(experts.keys() | self._from_disk, self._from_disk - experts.keys())

    def run(self, layer: int, batch: ExpertBatch, rows: int) -> None:
        """For a layer with a check or a slow expert. In the others, C runs `tables` by itself."""
        self.cache.run(self.kernels, self.tables[layer], layer, batch, rows, self._supply)

    def answer(self, call: RunExperts, settles_dispute: bool = False) -> bytes:
        """As a donor would, from verified chunks, which are fetched if need be.

        For a dispute they are read anew, since those that are loaded may be on a faulty graphics card.
        """
        shape = self.model.shape
        batch = ExpertBatch(call.rows, shape.width, shape.experts_per_row)
        table = (expert_tables(shape, {}) if settles_dispute else self.tables)[call.layer]
        return answer_calls(self.kernels, self.cache, table, batch, [call], self._supply)[0]

    def has_on_disk(self, numbers: Sequence[int]) -> bool:
        return all(self._on_disk[number] for number in numbers)

    def can_obtain(self, numbers: Sequence[int]) -> bool:
        if self.has_on_disk(numbers):
            return True
        bitmaps = (holding.chunks for _, holding in self._view.holders(self.model.root))
        on_peers = self.model.units_within(union(bitmaps, len(self.model.expert_of_chunk)))
        return bool((self._on_disk | on_peers)[list(numbers)].all())

    def take_over(self, numbers: Sequence[int], job: Job) -> bool:
        """Loads the experts, if they fit and can be had. Otherwise it may read them as they are needed."""
        size = int(self.model.pack.expert_bytes[list(numbers)].sum())
        if size > self._spare_ram and self._may_read and self.has_on_disk(numbers):
            self._from_disk.update(numbers)
            self._hold(self._experts)
            return True
        if size > self._spare_ram or not self.can_obtain(numbers):
            return False
        try:
            self._hold(self._experts | self.model.load_experts(numbers, self._supply, job))
        except UnavailableError:
            return False
        self._spare_ram -= size
        return True

    def are_promised(self, numbers: Sequence[int]) -> bool:
        """Whether donors have announced that they are loading all of these."""
        count, coming = self.model.expert_count, np.zeros(self.model.expert_count, np.bool_)
        for _, holding in self._view.holders(self.model.root):
            coming |= union((holding.share, holding.slow_share), count) & ~union((holding.running,), count)
        return bool(coming[list(numbers)].all())

    def missing_error(self, covered: set[int], causes: Sequence[Message]) -> PotluckError:
        missing = np.ones(self.model.expert_count, np.bool_)
        missing[list(covered)] = False
        sizes = self.model.pack.expert_bytes
        return missing_experts(sizes, missing, causes, int(sizes[list(self._experts)].sum()))
