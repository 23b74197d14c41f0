"""Compares attempts at the same experts, and when they differ, finds out who lied."""

from collections.abc import Sequence

from app.engine.kernels import wire
from app.engine.kernels.buffers import Totals
from app.errors import PotluckError
from app.swarm.client.experts.connections import Call, Lane
from app.swarm.client.experts.local import LocalHost
from app.swarm.peers.view import Neighbour, PeerView

# Calls to one or more machines that together cover some experts.
Attempt = list[Call]


class DisagreementError(PotluckError):
    """Nothing that was computed before it can be trusted."""


def _total(width: int, answers: Sequence[tuple[wire.RowNumbers, bytes | None]]) -> bytes:
    totals = Totals(1 + max(rows[-1] for rows, _ in answers), width)
    for rows, answer in answers:
        assert answer is not None
        wire.merge_totals(totals, rows, answer)
    return totals.values.tobytes()


def confirm(attempts: Sequence[Attempt], here: LocalHost, view: PeerView) -> None:
    """Returns if they agree. A peer is banned only for differing from what verified chunks give here."""
    width = here.model.shape.width
    if len({_total(width, [(call.rows, call.answer) for call in attempt]) for attempt in attempts}) == 1:
        return
    calls = [
        (call.source.peer, call) for attempt in attempts for call in attempt if isinstance(call.source, Lane)
    ]
    try:
        liars = [
            peer
            for peer, call in calls
            if _total(width, [(call.rows, call.answer)])
            != _total(width, [(call.rows, here.answer(call.request))])
        ]
    except (PotluckError, OSError, MemoryError):
        raise undecided([peer for peer, _ in calls]) from None
    raise convict(view, liars)


def undecided(peers: Sequence[Neighbour]) -> DisagreementError:
    return DisagreementError(
        f"{' and '.join(map(str, peers))} gave different results, and this PC could not recompute them. "
        "Regenerate the reply."
    )


def convict(view: PeerView, liars: Sequence[Neighbour]) -> DisagreementError:
    for peer in liars:
        view.ban(peer, "gave a wrong result")
    return DisagreementError(
        f"{' and '.join(map(str, liars)) or 'A PC'} gave a wrong result and is now blocked, so this reply "
        "cannot be trusted. Regenerate it."
    )
