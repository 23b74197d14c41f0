"""Finds out which stage lied, once two have given different results."""

from collections.abc import Sequence

from app.errors import PotluckError
from app.swarm.client.disputes import DisagreementError, ban_liars, undecided
from app.swarm.client.layers.activation_log import ActivationLog
from app.swarm.client.layers.local_stage import LocalStages
from app.swarm.client.layers.pipeline import DonorStage
from app.swarm.peers.view import PeerView

Suspect = tuple[DonorStage, ActivationLog, ActivationLog]  # with its inputs and its outputs


def find_liars(
    view: PeerView, local: LocalStages, suspects: Sequence[Suspect], length: int
) -> DisagreementError:
    """Each stage is recomputed from its own inputs, so that a lie is never blamed on a later one."""
    truths: dict[tuple[range, ActivationLog], ActivationLog] = {}
    liars = []
    try:
        for stage, inputs, outputs in suspects:
            if (stage.layers, inputs) not in truths:
                truths[stage.layers, inputs] = local.recompute(stage.layers, inputs, length)
            if not outputs.agrees_with(truths[stage.layers, inputs], outputs.first, length):
                liars.append(stage.peer)
    except (PotluckError, OSError, MemoryError):
        return undecided([stage.peer for stage, _, _ in suspects])
    return ban_liars(view, liars)
