"""Compares attempts at the same experts, and when they differ, finds out who lied."""

from collections.abc import Sequence

from app.engine.kernels import wire
from app.engine.kernels.buffers import Totals
from app.errors import PotluckError
from app.swarm.client.disputes import ban_liars, undecided
from app.swarm.client.experts.local_host import LocalHost
from app.swarm.client.experts.remote_hosts import Call, RemoteHost
from app.swarm.peers.view import PeerView

# Calls to one or more machines that together cover some experts.
Attempt = list[Call]


def _total(width: int, answers: Sequence[tuple[wire.RowNumbers, bytes | None]]) -> bytes:
    totals = Totals(1 + max(rows[-1] for rows, _ in answers), width)
    for rows, answer in answers:
        assert answer is not None
        wire.merge_totals(totals, rows, answer)
    return totals.values.tobytes()


def confirm(attempts: Sequence[Attempt], local: LocalHost, view: PeerView) -> None:
    """Returns if they agree. A peer is banned only for differing from what verified chunks give here."""
    width = local.model.shape.width
    if len({_total(width, [(call.rows, call.answer) for call in attempt]) for attempt in attempts}) == 1:
        return
    calls = [(c.host.peer, c) for attempt in attempts for c in attempt if isinstance(c.host, RemoteHost)]
    try:
        liars = [
            peer
            for peer, call in calls
            if _total(width, [(call.rows, call.answer)])
            != _total(width, [(call.rows, local.answer(call.request, settles_dispute=True))])
        ]
    except (PotluckError, OSError, MemoryError):
        raise undecided([peer for peer, _ in calls]) from None
    raise ban_liars(view, liars)
