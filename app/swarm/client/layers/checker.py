"""Follows one stage on a thread of its own, and compares its outputs with a replica's."""

import logging
import threading
from collections.abc import Callable

from app.engine.kernels.operations import lower_thread_priority
from app.errors import CancelledError, PotluckError
from app.swarm.client.layers.failures import StageLostError
from app.swarm.client.layers.liars import Suspect
from app.swarm.client.layers.replica_cache import ReplicaCache
from app.swarm.client.layers.replicas import DiskReplica, Replica, Subject

_BUSY_TRIES, _BUSY_RETRY_S = 4, 0.2  # a replica may not yet have seen the end of the last check
_KEEP_ALIVE_S = 5.0
_STOP_S = 0.5  # it may be dialling a replica that is away, and then it is left to end by itself
log = logging.getLogger(__name__)

# Gives a replica that is on none of the donors with these keys, if there is one.
FindReplica = Callable[[Subject, ReplicaCache, set[str]], Replica | None]


class StageChecker:
    """Its methods are for the reply's thread, which must not change the logs where it has offered them."""

    def __init__(self, subject: Subject, cache: ReplicaCache, find: FindReplica) -> None:
        self.subject, self.cache, self._find = subject, cache, find
        self.dispute: tuple[list[Suspect], int] | None = None  # who took part, and how far they had read
        self.has_ended = False  # with a dispute, for want of a replica, or by `stop`
        self._offered = self._mark = 0
        self._batch_rows = 1.0
        self._is_awaited = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="checker", daemon=True)

    @property
    def behind(self) -> int:
        """In positions."""
        return max(self._offered - self.subject.outputs.confirmed, 0)

    def offer(self, length: int, mark: int) -> None:
        """So many positions of the stage's logs are real. `mark` is negative for layers that need none."""
        with self._changed:
            self._offered, self._mark, self._is_awaited = length, mark, False
            if not self._thread.ident:
                self.cache.length = min(self.cache.length, self.subject.outputs.confirmed)
                self._thread.start()
            elif self._has_work():
                self._changed.notify_all()

    def hurry(self) -> None:
        """Has it repeat all that is offered, however little that is."""
        with self._changed:
            self._is_awaited = True
            self._changed.notify_all()

    def wait(self, seconds: float) -> bool:
        """Whether it has caught up or ended."""
        with self._changed:
            return self._changed.wait_for(lambda: self.has_ended or not self.behind, seconds)

    def stop(self) -> ReplicaCache:
        """Returns what the next reply's checker can go on with."""
        with self._changed:
            self.subject.job.cancel()
            self._changed.notify_all()
        if self._thread.ident:
            self._thread.join(_STOP_S)
        return ReplicaCache() if self._thread.is_alive() else self.cache

    def _has_work(self) -> bool:
        return self._offered - self.cache.length >= (1 if self._is_awaited else self._batch_rows)

    def _run(self) -> None:
        try:
            self._try_replicas()
        except CancelledError:
            pass
        except Exception as error:
            is_expected = isinstance(error, PotluckError | OSError | MemoryError)
            log.warning("a check could not be made: %s", error, exc_info=not is_expected)
        finally:
            with self._changed:
                self.has_ended = True
                self._changed.notify_all()

    def _try_replicas(self) -> None:
        avoid, tries = {self.subject.stage.peer.key}, 0
        while replica := self._find(self.subject, self.cache, avoid):
            try:
                self._follow(replica)
                return
            except StageLostError as lost:
                log.info("%s", lost)
                if lost.busy and (tries := tries + 1) < _BUSY_TRIES:
                    self.subject.job.sleep(_BUSY_RETRY_S)
                else:
                    avoid.add(lost.peer.key)
            finally:
                replica.close()

    def _follow(self, replica: Replica) -> None:
        """Until a result differs."""
        subject, outputs = self.subject, self.subject.outputs
        if isinstance(replica, DiskReplica) and not subject.is_urgent:
            lower_thread_priority()
        self.cache, self._batch_rows = replica.cache, replica.batch_rows
        self.cache.length = replica.open()
        while True:
            with self._changed:
                has_work = self._changed.wait_for(
                    lambda: subject.job.cancelled or self._has_work(), _KEEP_ALIVE_S
                )
                start, mark = self.cache.length, self._mark
                end = int(min(self._offered, start + replica.most_rows))
            subject.job.check()
            if not has_work:
                replica.keep_alive()
                continue
            agrees = outputs.agrees_with(replica.repeat(start, end, mark), start, end)
            with self._changed:
                subject.job.check()  # once it is stopped, the logs may change
                if not agrees:
                    self.dispute = [(subject.stage, subject.inputs, outputs), *replica.suspects()], end
                    return
                self.cache.length, outputs.confirmed = end, max(outputs.confirmed, end)
                self._changed.notify_all()
