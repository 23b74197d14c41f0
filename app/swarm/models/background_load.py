"""Loads a model layer by layer on other threads, so that its first layers run before its last are read."""

import functools
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from app.engine.kernels.buffers import Expert, ExpertTable
from app.engine.model import Layer
from app.engine.state import Step
from app.jobs import Job, Meter
from app.messages.common import Activity
from app.swarm.gpu.offer import DONOR, NO_GPU, GpuOffer
from app.swarm.gpu.placement import Placement
from app.swarm.masks import Mask
from app.swarm.models.weights import PackedModel, Supply

_LAYERS_AT_ONCE = 2  # the disk goes on with one while the other's matrices are set up


class BackgroundLoad:
    """Its results are complete after `wait`, and stay as they are after `stop`."""

    def __init__(
        self,
        model: PackedModel,
        layers: Iterable[int],
        kept: Mask,
        supply: Supply,
        job: Job,
        gpu: GpuOffer = NO_GPU,
    ) -> None:
        """`kept` are the routed experts to load with their layers."""
        self._model, self._kept, self._supply = model, kept, supply
        self.trunks: dict[int, Layer] = {}
        self.experts: dict[int, Expert] = {}
        self.tables: dict[int, ExpertTable] = {}  # as the layers with routed experts are numbered
        self.waited_s = 0.0
        layers, pack = list(layers), model.pack
        needed = pack.end_work + int(pack.trunk_bytes[layers].sum() + pack.expert_bytes[kept].sum())
        # If all of it fits the card, copies that this PC's donor has in RAM would only slow the chat down.
        reuses = not gpu.gpu or needed > gpu.room or bool(gpu.gpu.used(DONOR, model.root))
        sizes = model.unloaded_bytes(layers, np.flatnonzero(kept), Placement(gpu, reuses=reuses))
        self._placement = Placement(gpu, *sizes, reuses=reuses)
        self._meter = Meter(job, Activity.LOADING(), sum(sizes))
        self._threads = ThreadPoolExecutor(_LAYERS_AT_ONCE, "loader")
        self._loads = {number: self._threads.submit(self._load, number) for number in layers}

    def _load(self, number: int) -> None:
        model, shape = self._model, self._model.shape
        trunk = model.load_layers([number], self._supply, self._meter, self._placement)[number]
        if number in shape.routed:
            place = shape.routed.index(number)
            first = place * shape.experts
            kept = first + np.flatnonzero(self._kept[first : first + shape.experts])
            experts = model.load_experts(kept.tolist(), self._supply, self._meter, self._placement)
            held = {expert - first: weights for expert, weights in experts.items()}
            self.tables[place] = ExpertTable(shape.experts, shape.width, held)
            self.experts.update(experts)
        self.trunks[number] = trunk  # last, since it says that the layer is whole

    def _trunk(self, number: int) -> Layer:
        if number not in self.trunks:
            started = time.perf_counter()
            self._loads[number].result()
            self.waited_s += time.perf_counter() - started
        return self.trunks[number]

    def _mix(self, number: int, step: Step) -> None:
        self._trunk(number).mix(step)

    def _feed_forward(self, number: int, step: Step) -> None:
        self._trunk(number).feed_forward(step)

    def layers(self) -> tuple[Layer, ...]:
        """Each waits until it and its table are loaded, and raises what its loading raised."""
        halves = self._mix, self._feed_forward
        return tuple(Layer(*(functools.partial(half, number) for half in halves)) for number in self._loads)

    def wait(self) -> None:
        for number in self._loads:
            self._trunk(number)

    def stop(self) -> None:
        """Finishes the layers that it has begun, unless the job is cancelled."""
        self._threads.shutdown(cancel_futures=True)
        self._loads = {}  # an error's traceback would keep a layer's memory
