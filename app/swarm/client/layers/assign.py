"""Asks donors to take the layers that a plan gives them, and waits until all of them are ready."""

import contextlib
import time
from collections.abc import Iterator, Sequence

import numpy as np

from app.jobs import Job, Meter
from app.messages.client import ClientCode
from app.messages.common import Activity
from app.net.transport.errors import LinkError
from app.swarm.client.connection import DonorConnection
from app.swarm.client.layers.failures import StageLostError
from app.swarm.masks import from_bitmap
from app.swarm.models.chunk_index import ChunkIndex
from app.swarm.peers.protocol import Holding, Refusal, Reshape, read_answer
from app.swarm.peers.view import Neighbour, PeerView
from app.swarm.plan.cost_model import Stage
from app.swarm.plan.partition import Partition

_STALLED_S = 60.0  # for a donor to add anything; it announces after each batch
_PROMISE_S = 10.0  # for a donor that has agreed to announce its new layers


@contextlib.contextmanager
def assigned(
    view: PeerView, chunk_index: ChunkIndex, partition: Partition, peers: dict[str, Neighbour], job: Job
) -> Iterator[None]:
    """Within this, the donors run the partition's layers, and refuse other chatters' changes to that."""
    with contextlib.ExitStack() as opened:
        connections = []
        for stage in partition.stages:
            if stage.machine.key and partition.positions and stage.layers not in partition.settled:
                request = Reshape(
                    chunk_index.root, stage.layers.start, stage.layers.stop, partition.positions
                )
                connections.append(_ask(view, peers[stage.machine.key], request, opened))
        _await_layers(view, chunk_index, partition, peers, connections, job)
        yield


def _ask(view: PeerView, peer: Neighbour, request: Reshape, opened: contextlib.ExitStack) -> DonorConnection:
    try:
        connection = DonorConnection(peer, view.open_channel(peer))
        opened.callback(connection.close)
        answer = read_answer(connection.ask(request))
    except LinkError as error:
        raise StageLostError(peer, error.message) from None
    if isinstance(answer, Refusal):
        raise StageLostError(peer, answer.message, answer.busy)
    return connection


def _ready_bytes(chunk_index: ChunkIndex, stage: Stage, holding: Holding) -> int:
    """Of the stage's layers, what the donor has loaded: whole layers, and single experts of the others."""
    layers, pack = chunk_index.layer_mask(stage.layers), chunk_index.pack
    whole = layers & from_bitmap(holding.layers, len(layers))
    running = from_bitmap(holding.running, chunk_index.unit_count)
    loose = running & (layers & ~whole)[chunk_index.layer_of_unit]
    loose_bytes = 0 if chunk_index.is_dense else chunk_index.unit_bytes[loose].sum()
    return int(pack.layer_bytes[whole].sum() + loose_bytes)


def _await_layers(
    view: PeerView,
    chunk_index: ChunkIndex,
    partition: Partition,
    peers: dict[str, Neighbour],
    connections: Sequence[DonorConnection],
    job: Job,
) -> None:
    stages = [stage for stage in partition.stages if stage.machine.key]
    totals = np.array([chunk_index.pack.layer_bytes[stage.layers].sum() for stage in stages])
    meter, done, started = None, np.zeros_like(totals), time.monotonic()
    moved_at = np.full(len(stages), started)
    changes = view.watch_holders(chunk_index.root)
    while True:
        changes.take()
        now = time.monotonic()
        holdings = {peer.key: holding for peer, holding in view.holders(chunk_index.root)}
        done_before, is_ready = done.sum(), True
        for index, stage in enumerate(stages):
            peer, holding = peers[stage.machine.key], holdings.get(stage.machine.key)
            if not view.peer(peer.key):
                raise StageLostError(peer, ClientCode.DONOR_LOST())
            if not holding or holding.leaving:
                raise StageLostError(peer, ClientCode.DONOR_LEFT())
            positions = 0 if stage.layers in partition.settled else partition.positions
            has_room = holding.cache_room >= chunk_index.shape.cache_bytes(stage.layers, positions)
            is_promised = has_room and chunk_index.promised_layers(holding)[stage.layers].all()
            if (ready := _ready_bytes(chunk_index, stage, holding)) > done[index]:
                done[index], moved_at[index] = ready, now
            if not is_promised and (not connections or now - started > _PROMISE_S):
                raise StageLostError(peer, ClientCode.LAYERS_NOT_TAKEN())
            if ready < totals[index] and now - moved_at[index] > _STALLED_S:
                raise StageLostError(peer, ClientCode.LAYERS_STALLED())
            is_ready &= bool(is_promised and ready == totals[index])
        if meter:
            meter.advance(int(done.sum() - done_before))
        if is_ready:
            return
        meter = meter or Meter(job, Activity.DONORS_LOADING(), int(totals.sum()), int(done.sum()))
        for connection in connections:
            with contextlib.suppress(LinkError):
                connection.keep_alive()
        job.check()
        changes.wait(0.1)
