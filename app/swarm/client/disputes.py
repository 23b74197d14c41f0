"""What follows when two PCs give different results for the same work."""

from collections.abc import Sequence

from app.errors import PotluckError
from app.messages.client import ClientCode
from app.messages.net import LinkCode
from app.swarm.peers.view import Neighbour, PeerView


class DisagreementError(PotluckError):
    """Nothing that was computed before it can be trusted."""


class WrongResultError(DisagreementError):
    """The liars are blocked or gone, so the reply can be computed again."""

    def __init__(self, liars: Sequence[object]) -> None:
        super().__init__(ClientCode.WRONG_RESULT(donors=liars) if liars else ClientCode.UNTRACED_RESULT())
        self.recovery = ClientCode.LIAR_REPLACED(donors=liars) if liars else ClientCode.RESULT_REPLACED()


def undecided(peers: Sequence[Neighbour]) -> DisagreementError:
    return DisagreementError(ClientCode.RESULTS_DIFFER(donors=list(dict.fromkeys(peers))))


def ban_liars(view: PeerView, liars: Sequence[Neighbour]) -> WrongResultError:
    """Returns the error that ends this attempt at the reply."""
    liars = list(dict.fromkeys(liars))
    for peer in liars:
        view.ban(peer, LinkCode.WRONG_RESULT())
    return WrongResultError(liars)
