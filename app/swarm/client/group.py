"""What replies that run together share: a plan, the loaded weights, and in the expert split the donors."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from app.engine.drafting.guesser import Guesser
from app.engine.drafting.lookup import LookupDrafter
from app.engine.kernels.operations import Kernels
from app.engine.model import Model
from app.engine.session import ALONE, BaseSession, common_length
from app.errors import CancelledError
from app.jobs import Job, Notice, Progress
from app.swarm.client.batching import Batcher
from app.swarm.client.conversations.conversation import Conversation
from app.swarm.client.conversations.pool import ConversationPool, Wish
from app.swarm.client.executor import Executor
from app.swarm.client.layers.executor import LayerExecutor
from app.swarm.client.turns import Turns
from app.swarm.client.verify_policy import VerifyPolicy
from app.swarm.models.background_load import BackgroundLoad
from app.swarm.peers.view import PeerView
from app.swarm.plan.planner import PlanRequest, ram_needed
from app.swarm.plan.split import Plan

_WORTH_WAITING = 256  # tokens of a prompt that another reply is reading too
_LOOK_EVERY_S = 0.02


class SharedJob(Job):
    """Reports to all of its members, and is cancelled only when all of them are."""

    def __init__(self) -> None:
        super().__init__(self._report)
        self.members: tuple[Job, ...] = ()  # replaced whole, since the loader's threads read it

    def _report(self, event: Progress | Notice) -> None:
        for job in self.members:
            job.report(event)

    @property
    def cancelled(self) -> bool:
        return all(job.cancelled for job in self.members)

    def check(self) -> None:
        if self.cancelled:
            raise CancelledError

    def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.check()
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, _LOOK_EVERY_S))
            self.check()


@dataclass(eq=False)
class Running:
    """One reply of a group."""

    wish: Wish
    request: PlanRequest
    conversation: Conversation | None = None
    executor: Executor | None = None


class ReplyGroup:
    """It lasts from the first reply's start to the last one's end, and is for the thread that runs."""

    def __init__(self, request: PlanRequest, plan: Plan, kernels: Kernels, guesser: Guesser) -> None:
        self._request, self._plan, self.kernels, self._guesser = request, plan, kernels, guesser
        self.job, self.resources = SharedJob(), contextlib.ExitStack()
        self.replies: list[Running] = []
        # Only where the layers run on this PC.
        self.verification: VerifyPolicy | None = None
        self.load: BackgroundLoad | None = None
        self.executor: Executor | None = None  # of which each reply gets a copy
        self.batcher: Batcher | None = None
        self._stage_batcher: Batcher | None = None  # only in the layer split

    @contextlib.contextmanager
    def member(self, wish: Wish, positions: int, job: Job) -> Iterator[Running]:
        running = Running(wish, replace(self._request, positions=positions))
        self.replies.append(running)
        self.job.members = (*self.job.members, job)
        try:
            yield running
        finally:
            self.replies.remove(running)
            if self.replies:
                self.job.members = tuple(it for it in self.job.members if it is not job)
            else:
                self.resources.close()
                self.load = self.executor = self.batcher = self._stage_batcher = None

    @contextlib.contextmanager
    def sharing_stages(self, session: BaseSession, turns: Turns) -> Iterator[None]:
        """Within this, a reply of the layer split shares the passes of the head and of this PC's stages."""
        self._stage_batcher = self._stage_batcher or Batcher(turns, Model(session.ends, ()), session.shape)
        try:
            with self._stage_batcher.member() as session.passes:
                yield
        finally:
            session.passes = ALONE

    def fail(self, error: Exception) -> None:
        """Ends the other replies that have shared the donors, at their next step."""
        if self.batcher:
            self.batcher.failure = error

    def _by_layer(self) -> list[LayerExecutor]:
        return [it.executor for it in self.replies if isinstance(it.executor, LayerExecutor)]

    def plan(self) -> Plan:
        """A later reply takes the stages as they are now, and asks no donor to change."""
        if not (partition := next((it.partition for it in self._by_layer() if it.partition), None)):
            return self._plan
        return replace(self._plan, partition=replace(partition, positions=0))

    def guesser(self) -> Guesser:
        """A drafter follows one conversation, so further replies only look guesses up."""
        if any(it.executor and it.executor.guesser is self._guesser for it in self.replies):
            return Guesser([LookupDrafter()] if self._guesser.has_drafters else [])
        return self._guesser

    def has_room(self, wish: Wish, positions: int, pool: ConversationPool, view: PeerView) -> bool:
        """For one more reply, with all that the caches of the others are still expected to grow."""
        if self.job.cancelled or (self.batcher and self.batcher.failure):
            return False
        plan, requests = self.plan(), [replace(self._request, positions=positions)]
        requests += [it.request for it in self.replies]
        held = sum(it.conversation.session.bytes for it in self.replies if it.conversation)
        if not pool.could_free(sum(ram_needed(request, plan)[1] for request in requests) - held):
            return False
        if not plan.partition:
            return True
        executors, index = self._by_layer(), self._request.chunk_index
        if len(executors) < len(self.replies) or not all(
            it.partition and it.session.stages_copy for it in executors
        ):
            return False
        room = {peer.key: holding.cache_room for peer, holding in view.holders(index.root)}
        # A running conversation cannot be copied on donors, and reading it again takes longer than waiting.
        return not self._reads_too(wish, pool) and all(
            sum(index.shape.cache_bytes(stage.layers, it.positions) for it in requests)
            <= room.get(stage.machine.key, 0)
            for stage in plan.partition.stages
            if stage.machine.key
        )

    def _reads_too(self, wish: Wish, pool: ConversationPool) -> tuple[Running, int] | None:
        """The reply whose prompt begins most like this one's, and how far, if no idle cache is as good."""
        others = [(it, wish.common(it.wish.prompt.tokens)) for it in self.replies if it.executor]
        best = max(others, key=lambda pair: pair[1], default=None)
        return (
            best
            if best and best[1] >= _WORTH_WAITING and best[1] >= _WORTH_WAITING + pool.reach(wish)
            else None
        )

    def share_beginning(self, wish: Wish, pool: ConversationPool, job: Job) -> None:
        """Waits until another reply has read what both prompts begin with, and puts a copy in the pool."""
        if not self.batcher or not (found := self._reads_too(wish, pool)):
            return
        other, shared = found
        assert other.executor
        session = other.executor.session
        if common_length(session.tokens, wish.prompt.tokens) < shared:
            other.executor.beginnings = [*other.executor.beginnings, shared]
            self.batcher.work_until(
                lambda: job.cancelled or other not in self.replies or len(session.tokens) >= shared
            )
            job.check()
        if (
            other in self.replies
            and other.conversation
            and (reach := session.reach(shared)) > pool.reach(wish)
        ):
            pool.keep_beginning(
                other.conversation, lambda: session.copy(reach), other.conversation.provenance
            )
