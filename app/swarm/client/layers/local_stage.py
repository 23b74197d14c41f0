"""The layers that a chatter runs itself: stages of its own, and what it recomputes to check a donor."""

import functools
from collections.abc import Iterable

import numpy as np

from app.engine.experts import LocalExperts, expert_tables
from app.engine.kernels.buffers import Expert
from app.engine.kernels.operations import Kernels
from app.engine.model import Layer
from app.engine.stage import MAX_MICROBATCH, Microbatch, run_microbatch
from app.engine.state import KVCache, Workspace
from app.jobs import Job
from app.swarm.client.layers.activation_log import ActivationLog
from app.swarm.client.layers.pipeline import LocalStage, cut
from app.swarm.models.weights import PackedModel, Supply


class LocalStages:
    def __init__(self, model: PackedModel, kernels: Kernels, supply: Supply, job: Job) -> None:
        self._model, self._kernels, self._supply, self._job = model, kernels, supply, job
        self._work = Workspace(model.shape, MAX_MICROBATCH)

    def weights(self, layers: Iterable[int]) -> tuple[dict[int, Layer], dict[int, Expert]]:
        model, numbers = self._model, list(layers)
        routed = np.flatnonzero(np.isin(model.pack.layer_of_expert, numbers)).tolist()
        return model.load_layers(numbers, self._supply, self._job), model.load_experts(
            routed, self._supply, self._job
        )

    def stage(self, layers: range, memory: KVCache | None = None) -> LocalStage:
        trunks, held = self.weights(layers)
        experts = LocalExperts(self._kernels, expert_tables(self._model.shape, held))
        run = functools.partial(
            run_microbatch,
            self._kernels,
            self._work,
            [trunks[n] for n in layers],
            experts,
            check=self._job.check,
        )
        return LocalStage(layers, memory or KVCache(self._model.shape, layers), run)

    def recompute(self, layers: range, inputs: ActivationLog, length: int) -> ActivationLog:
        """One layer at a time, so that it fits any PC."""
        outputs = ActivationLog(self._model.shape.width)
        for layer in layers:
            stage = self.stage(range(layer, layer + 1))
            for piece in cut(Microbatch(0, length), 1):
                outputs.write(
                    piece.position, stage.run(stage.memory, piece, inputs.read(piece.position, piece.rows))
                )
            inputs = outputs
            del stage  # before the next one is read
        return outputs
