"""Asks donors to take the layers that a plan gives them, and waits until all of them are ready."""

import contextlib
import time
from collections.abc import Iterator

import numpy as np

from app.jobs import Job, Meter
from app.messages.common import Activity
from app.net.transport.channel import Channel
from app.net.transport.errors import LinkError
from app.swarm.client.experts.connections import SILENCE_S
from app.swarm.client.layers.pipeline import StageLostError
from app.swarm.masks import from_bitmap
from app.swarm.models.chunk_index import ChunkIndex
from app.swarm.peers.protocol import ENVELOPE_BYTES, Echo, Holding, Refusal, Reshape, encode, read_answer
from app.swarm.peers.view import Neighbour, PeerView
from app.swarm.plan.cost_model import Stage
from app.swarm.plan.partition import Partition

_STALLED_S = 60.0  # for a donor to add anything; it announces after each batch
_PROMISE_S = 10.0  # for a donor that has agreed to announce it
_KEEP_ALIVE_S = 30.0


def _ask(
    view: PeerView,
    chunk_index: ChunkIndex,
    peer: Neighbour,
    layers: range,
    positions: int,
    lanes: contextlib.ExitStack,
) -> Channel:
    try:
        lane = lanes.enter_context(contextlib.closing(view.open_channel(peer)))
        lane.send(encode(Reshape(chunk_index.root, layers.start, layers.stop, positions)))
        answer = read_answer(lane.receive(ENVELOPE_BYTES, SILENCE_S))
    except LinkError as error:
        raise StageLostError(peer, str(error)) from None
    if isinstance(answer, Refusal):
        raise StageLostError(peer, answer.reason, answer.busy)
    return lane


def _ready_bytes(chunk_index: ChunkIndex, stage: Stage, holding: Holding) -> int:
    layers, pack = chunk_index.layer_mask(stage.layers), chunk_index.pack
    whole = layers & from_bitmap(holding.layers, len(layers))
    loose = (
        from_bitmap(holding.running, chunk_index.unit_count) & (layers & ~whole)[chunk_index.layer_of_unit]
    )
    return int(
        pack.layer_bytes[whole].sum() + (0 if chunk_index.is_dense else chunk_index.unit_bytes[loose].sum())
    )


@contextlib.contextmanager
def in_shape(
    view: PeerView, chunk_index: ChunkIndex, partition: Partition, peers: dict[str, Neighbour], job: Job
) -> Iterator[None]:
    """Donors keep their word against other chatters for as long as this lasts."""
    stages = [stage for stage in partition.stages if stage.machine.key]
    with contextlib.ExitStack() as opened:
        lanes = [
            _ask(view, chunk_index, peers[stage.machine.key], stage.layers, partition.positions, opened)
            for stage in stages
            if partition.positions
        ]
        totals = np.array([chunk_index.pack.layer_bytes[stage.layers].sum() for stage in stages])
        meter, done = None, np.zeros_like(totals)
        started = spoke_at = time.monotonic()
        moved_at = np.full(len(stages), started)
        changes = view.watch_holders(chunk_index.root)
        while True:
            changes.take()
            now, is_ready = time.monotonic(), True
            holdings, before = (
                {peer.key: holding for peer, holding in view.holders(chunk_index.root)},
                done.sum(),
            )
            for index, stage in enumerate(stages):
                peer, holding = peers[stage.machine.key], holdings.get(stage.machine.key)
                if not holding or holding.leaving:
                    raise StageLostError(peer, "has left")
                is_promised = chunk_index.promised_layers(holding)[stage.layers].all() and (
                    holding.cache_room >= chunk_index.shape.cache_bytes(stage.layers, partition.positions)
                )
                if (ready := _ready_bytes(chunk_index, stage, holding)) > done[index]:
                    done[index], moved_at[index] = ready, now
                if not is_promised and now - started > _PROMISE_S * bool(lanes):
                    raise StageLostError(peer, "does not take those layers")
                if ready < totals[index] and now - moved_at[index] > _STALLED_S:
                    raise StageLostError(peer, "does not get its layers")
                is_ready &= bool(is_promised and ready == totals[index])
            if meter:
                meter.advance(int(done.sum() - before))
            if is_ready:
                break
            meter = meter or Meter(job, Activity.DONORS_LOADING(), int(totals.sum()), int(done.sum()))
            if now - spoke_at > _KEEP_ALIVE_S:
                spoke_at = now
                for lane in lanes:
                    with contextlib.suppress(LinkError):
                        lane.post(encode(Echo()))
            job.check()
            changes.wait(0.1)
        yield
