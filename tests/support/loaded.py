"""A checkpoint, packed and loaded in memory."""

import numpy as np

from app.engine.acceptance import open_checkpoint
from app.engine.experts import LocalExperts, expert_tables
from app.engine.kernels.operations import Kernels
from app.engine.pack import Pack, tensor_path
from app.engine.packing import Packer
from app.engine.session import Session
from app.engine.stage import Microbatch, StageBatch, StageRun, StageWeights
from app.engine.state import KVCache


class Loaded:
    def __init__(self, folder, precision="q8"):
        self.kernels, packer = Kernels(2), Packer(open_checkpoint(folder), precision)
        converted = {s.name: b"".join(packer.convert(s, self.kernels)) for s in packer.specs}
        self.description = packer.description()
        self.sizes = {tensor_path(name): len(data) for name, data in converted.items()}
        self.pack = Pack(self.description, self.sizes)
        self.tensors = self.pack.allocate(converted)  # aligned and on huge pages, as in the app
        for name, memory in self.tensors.items():
            memory[:] = np.frombuffer(converted.pop(name), np.uint8)
        self.held = {
            number: self.pack.expert(number, self.tensors) for number in range(len(self.pack.expert_names))
        }

    def session(self):
        return Session(self.pack.model(self.tensors), self.pack.shape)

    def using(self, kernels=None):
        kernels = kernels or self.kernels
        return kernels, LocalExperts(kernels, expert_tables(self.pack.shape, self.held))

    def stage(self, layers):
        kernels, experts = self.using()
        return StageWeights(
            kernels, self.pack.model(self.tensors).layers[layers.start : layers.stop], experts
        )

    def through_stage(self, layers, values):
        """The rows that begin a conversation, after those layers."""
        shape = self.pack.shape
        rows, batch = len(values) // shape.row_bytes(layers.start), StageBatch(shape)
        run = StageRun(self.stage(layers), KVCache(shape, layers), Microbatch(0, rows), values)
        for _ in layers:
            batch.run_layer([run])
        return run.values

    def logits(self, tokens, kernels=None):
        return np.array([row.copy() for row in self.session().feed_each(tokens, *self.using(kernels))])
