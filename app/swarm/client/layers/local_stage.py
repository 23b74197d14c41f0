"""The layers that a chatter runs itself: stages of its own, and what it recomputes to check a donor."""

import numpy as np

from app.engine.experts import LocalExperts, expert_tables
from app.engine.kernels.operations import Kernels
from app.engine.stage import Microbatch, StageBatch, StageWeights
from app.engine.state import KVCache
from app.jobs import Job
from app.swarm.client.layers.activation_log import ActivationLog
from app.swarm.client.layers.pipeline import LocalStage, microbatches
from app.swarm.client.loader import ModelLoader
from app.swarm.gpu.offer import NO_GPU
from app.swarm.gpu.placement import IN_RAM, Placement
from app.swarm.models.weights import LoadedWeights, PackedModel
from app.swarm.plan.split import Plan


class LocalStages:
    def __init__(self, loader: ModelLoader, model: PackedModel, kernels: Kernels, job: Job) -> None:
        self._loader, self._model, self.kernels, self._job = loader, model, kernels, job

    def load(self, plan: Plan, donated: LoadedWeights) -> None:
        """Loads the plan's local layers so that they stay for the next reply, and frees all others."""
        self._loader.load(self._model, plan, donated, self._job)

    def stage(self, layers: range, cache: KVCache | None = None, placement: Placement = IN_RAM) -> LocalStage:
        """Layers that are not loaded yet are read, and freed again with the stage."""
        model, job = self._model, self._job
        supply = self._loader.supply(model, job)
        trunks = model.load_layers(layers, supply, job, placement)
        routed = np.flatnonzero(np.isin(model.pack.layer_of_expert, layers)).tolist()
        tables = expert_tables(model.shape, model.load_experts(routed, supply, job, placement))
        weights = StageWeights(self.kernels, [trunks[n] for n in layers], LocalExperts(self.kernels, tables))
        cache = cache or KVCache(model.shape, layers)
        return LocalStage(layers, cache, weights, StageBatch(model.shape), job)

    def recompute(self, layers: range, inputs: ActivationLog, length: int) -> ActivationLog:
        """One layer at a time, so that it fits any PC. No graphics card has a part in blocking a donor."""
        for layer in layers:
            outputs = ActivationLog(self._model.shape, layer + 1)
            stage = self.stage(range(layer, layer + 1), placement=Placement(NO_GPU, reuses=False))
            for batch in microbatches(Microbatch(0, length), 1):
                values = inputs.read(batch.position, batch.rows)
                *_, output = stage.run(stage.cache, batch, values)
                outputs.write(batch.position, output)
            inputs = outputs
            del stage  # before the next one is read
        return inputs
