"""Opens a conversation's stages, and has those that lack some of it read that from the saved logs."""

import contextlib
import itertools
from collections.abc import Callable, Sequence

from app.engine.state import MAX_BATCH, resume_point
from app.jobs import Job, Meter
from app.messages.common import Activity
from app.swarm.client.layers.activation_log import ActivationLog
from app.swarm.client.layers.liars import find_liars
from app.swarm.client.layers.local_stage import LocalStages
from app.swarm.client.layers.pipeline import AnyStage, Pipeline
from app.swarm.client.layers.replicas import marked_batches
from app.swarm.client.layers.session import LayerSession
from app.swarm.models.chunk_index import ChunkIndex
from app.swarm.peers.view import PeerView
from app.swarm.plan.split import Places

_WORTH_REPLAYING = 32  # positions. With fewer, all stages read them sooner than the connections are remade.


class StageOpener:
    """A replay has a pipeline of its own, so that no result is forwarded to a stage that has it already.

    It needs nothing of a donor that release 0.1 lacks.
    """

    def __init__(
        self,
        session: LayerSession,
        view: PeerView,
        chunk_index: ChunkIndex,
        make_stage: Callable[[str, range], AnyStage],
        local: LocalStages,
        job: Job,
    ) -> None:
        self._session, self._view, self._chunk_index = session, view, chunk_index
        self._make_stage, self._local, self._job = make_stage, local, job
        self.replayed_from: int | None = None  # the first position that some stage has read again

    def open(self, may_replay: bool = True) -> Pipeline:
        """Attaches the session to a pipeline of all its stages."""
        session = self._session
        boundaries = [0, *(layers.stop for _, layers in session.places)]
        logs = [session.saved_logs.get(it) or ActivationLog(session.shape, it) for it in boundaries]
        with contextlib.ExitStack() as on_leaving:
            pipeline = on_leaving.enter_context(self._pipeline(session.places, logs))
            extents = session.open(pipeline)
            reached = [resume_point(session.length, [extent]) for extent in extents]
            if not may_replay or max(reached) - resume_point(session.length, extents) < _WORTH_REPLAYING:
                session.attach(pipeline, extents)
                on_leaving.pop_all()
                return pipeline
            pipeline.await_release()
        session.length = max(reached)
        for start, group in itertools.groupby(zip(reached, session.places, strict=True), lambda it: it[0]):
            if start < session.length:
                self._replay([place for _, place in group], start)
        return self.open(may_replay=False)

    def _pipeline(self, places: Places, logs: Sequence[ActivationLog]) -> contextlib.closing[Pipeline]:
        stages = [self._make_stage(*place) for place in places]
        return contextlib.closing(Pipeline(self._view, self._chunk_index, stages, logs, self._job))

    def _replay(self, places: Places, known: int) -> None:
        """These consecutive stages had `known` positions a moment ago.

        Their results must equal the saved ones, from which the later stages' caches were made. Otherwise a
        check would blame those stages for the difference.
        """
        session, saved, end = self._session, self._session.saved_logs, self._session.length
        outputs = {
            boundary: saved[boundary].copy(known) if known else ActivationLog(session.shape, boundary)
            for boundary in (layers.stop for _, layers in places)
        }
        with self._pipeline(places, [saved[places[0][1].start], *outputs.values()]) as pipeline:
            position = resume_point(known, session.open(pipeline))
            self.replayed_from = min(position, end if self.replayed_from is None else self.replayed_from)
            session.new_places.update(places)  # until all of it has been compared
            count, mark = end - position, session.mark if session.shape.needs_marks else -1
            meter = Meter(self._job if count > MAX_BATCH else Job(), Activity.READING(), count, unit="tokens")
            for batch in marked_batches(position, end, mark):
                pipeline.run(batch)
                position, stop = batch.position, batch.position + batch.rows
                if not all(
                    log.agrees_with(saved[at], position, stop) for at, log in outputs.items() if at in saved
                ):
                    raise find_liars(self._view, self._local, pipeline.donors_with_logs(), stop)
                meter.advance(batch.rows)
            pipeline.await_release()
        saved.update(outputs)
        session.new_places.difference_update(places)
