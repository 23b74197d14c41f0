"""The layers that a chatter runs itself: stages of its own, and what it recomputes to check a donor."""

import functools
from collections.abc import Iterable

import numpy as np

from app.engine.experts import LocalExperts, expert_tables
from app.engine.kernels.buffers import Expert
from app.engine.kernels.operations import Kernels
from app.engine.model import Layer
from app.engine.stage import MAX_PIECE, Piece, run_piece
from app.engine.state import Memory, Workspace
from app.jobs import Job
from app.swarm.chain import OwnStage, cut
from app.swarm.model import PackedModel, Supply
from app.swarm.tape import Tape


class Workshop:
    def __init__(self, model: PackedModel, kernels: Kernels, supply: Supply, job: Job) -> None:
        self._model, self._kernels, self._supply, self._job = model, kernels, supply, job
        self._work = Workspace(model.shape, MAX_PIECE)

    def weights(self, layers: Iterable[int]) -> tuple[dict[int, Layer], dict[int, Expert]]:
        model, numbers = self._model, list(layers)
        routed = np.flatnonzero(np.isin(model.pack.layer_of_expert, numbers)).tolist()
        return model.load_layers(numbers, self._supply, self._job), model.load_experts(
            routed, self._supply, self._job
        )

    def stage(self, layers: range, memory: Memory | None = None) -> OwnStage:
        trunks, held = self.weights(layers)
        experts = LocalExperts(self._kernels, expert_tables(self._model.shape, held))
        run = functools.partial(
            run_piece, self._kernels, self._work, [trunks[n] for n in layers], experts, check=self._job.check
        )
        return OwnStage(layers, memory or Memory(self._model.shape, layers), run)

    def recompute(self, layers: range, inputs: Tape, length: int) -> Tape:
        """One layer at a time, so that it fits any PC."""
        outputs = Tape(self._model.shape.width)
        for layer in layers:
            stage = self.stage(range(layer, layer + 1))
            for piece in cut(Piece(0, length), 1):
                outputs.write(
                    piece.position, stage.run(stage.memory, piece, inputs.read(piece.position, piece.rows))
                )
            inputs = outputs
            del stage  # before the next one is read
        return outputs
