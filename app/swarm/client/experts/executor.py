"""The expert split: layers and their cache stay on this PC, and routed experts run wherever they are held."""

import time

from app.engine.kernels.operations import Kernels
from app.engine.session import Session
from app.jobs import Job, Meter
from app.messages.common import Activity
from app.schema.results import Reply
from app.swarm.client.executor import Executor
from app.swarm.client.experts.exchange import ExpertExchange
from app.swarm.client.experts.hedging import HedgePolicy
from app.swarm.client.experts.local_host import LocalHost
from app.swarm.client.experts.remote_hosts import RemoteHosts
from app.swarm.client.verify_policy import VerifyPolicy
from app.swarm.masks import union
from app.swarm.peers.search import PeerSearch
from app.swarm.peers.view import PeerView

_STALLED_S = 30.0  # for donors that are loading their shares to add anything
_CONNECT_S = 0.5  # a donor that takes longer joins in at a later layer


class ExpertExecutor(Executor):
    def __init__(
        self,
        session: Session,
        kernels: Kernels,
        view: PeerView,
        search: PeerSearch,
        local: LocalHost,
        verification: VerifyPolicy,
        hedging: HedgePolicy,
        job: Job,
    ) -> None:
        self._view, self._local = view, local
        self._verification, self._hedging = verification, hedging
        self._remote = RemoteHosts(view, local.model, local, job)
        self._exchange = ExpertExchange(view, search, local, self._remote, verification, hedging, job)
        super().__init__(session, kernels, self._exchange, job)

    def open(self) -> None:
        """Gives every donor a moment to connect, so that the first layer can already use them all."""
        self._await_loading_donors()
        deadline = time.perf_counter() + _CONNECT_S
        while time.perf_counter() < deadline:
            self._remote.usable()
            if not any(host.is_connecting for host in self._remote.all.values()):
                break
            self._job.sleep(0.002)

    def _await_loading_donors(self) -> None:
        """If they give up, the first call that needs them says what is missing."""
        model, meter, done, stalled_s = self._local.model, None, 0, 0.0
        count = model.expert_count
        while stalled_s < _STALLED_S:
            holdings = [holding for _, holding in self._view.holders(model.root)]
            running = union((holding.running for holding in holdings), count)
            running[list(self._local.held)] = True
            promised = union((bitmap for h in holdings for bitmap in (h.share, h.slow_share)), count)
            if not (promised & ~running).any():
                return
            meter = meter or Meter(self._job, Activity.WAITING_FOR_DONORS(), count, unit="experts")
            done += (gained := max(0, int(running.sum()) - done))
            meter.advance(gained)
            stalled_s = 0 if gained > 0 else stalled_s + 0.1
            self._job.sleep(0.1)

    def finish(self) -> None:
        self._exchange.finish()

    def unconfirmed(self) -> set[str]:
        used = {key for key, host in self._remote.all.items() if host.answered}
        return set() if self._verification.has_confirmed_all else used

    def close(self) -> None:
        self._remote.close()

    def describe(self, reply: Reply) -> None:
        reply.split, reply.failovers, reply.hedges = "experts", self._remote.failovers, self._hedging.made
        reply.peers_used = sum(host.answered > 0 for host in self._remote.all.values())
        self._verification.describe(reply)
