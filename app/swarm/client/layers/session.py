"""A conversation whose layers run in stages. It lasts from one reply to the next, as do their caches."""

import secrets
from collections.abc import Sequence

from app.engine.model import EmbedAndHead
from app.engine.session import BaseSession
from app.engine.stage import Microbatch, fill_stream, stream_bytes
from app.engine.state import Extent, KVCache, Shape, Step, resume_point
from app.swarm.client.layers.activation_log import ActivationLog
from app.swarm.client.layers.pipeline import Pipeline
from app.swarm.plan.split import Places


class LayerSession(BaseSession):
    """A feed raises StageLostError when a stage fails, and may be repeated on another pipeline."""

    def __init__(self, ends: EmbedAndHead, shape: Shape) -> None:
        super().__init__(ends, shape)
        self.places: Places = ()
        self.logs: list[ActivationLog] = []  # one before each stage, and one after the last
        self.local_caches: dict[range, KVCache] = {}  # of the stages on this PC, by their layers
        self._conversation = b""  # the name under which donors keep their caches
        self._pipeline: Pipeline | None = None
        self._extents: Sequence[Extent] = ()

    def move_to(self, places: Places) -> None:
        """Other stages know nothing of the conversation, so the next feed reads it again."""
        if places != self.places:
            self.places, self._conversation = places, secrets.token_bytes(16)
            boundaries = [0, *(layers.stop for _, layers in places)]
            self.logs = [ActivationLog(self._shape, boundary) for boundary in boundaries]
            self.local_caches = {layers: KVCache(self._shape, layers) for key, layers in places if not key}

    def attach(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._extents = pipeline.open(self._conversation, lasting=True)

    def detach(self) -> None:
        if self._pipeline:
            self._pipeline.close()
        self._pipeline = None

    @property
    def length(self) -> int:
        """How many positions have been through every stage."""
        return min((extent.length for extent in self._extents), default=0)

    def _resume_point(self, limit: int) -> int:
        return resume_point(limit, self._extents)

    def _run_layers(self, step: Step, wanted: int) -> None:
        assert self._pipeline
        end = step.position + step.rows
        self.logs[0].write(step.position, stream_bytes(step.work, step.rows, 0))
        self._pipeline.run(Microbatch(step.position, step.rows, step.marks))
        self._extents = [Extent(end, (end,) if self._needs_marks else None)]
        fill_stream(step.work, wanted, self._shape.layers, self.logs[-1].read(end - wanted, wanted))
        step.rows = wanted
