"""Stages that nobody waits for keep their caches, and take nothing from real conversations."""

import contextlib

import pytest

from app.engine.stage import Microbatch
from app.jobs import Job
from app.swarm.client.layers.activation_log import ActivationLog
from app.swarm.client.layers.failures import StageLostError
from app.swarm.client.layers.pipeline import DonorStage, Keeping, Pipeline
from app.swarm.donor.channels import BACKGROUND
from app.swarm.peers.capabilities import IMPLIED_CAPABILITIES
from tests.support.conversations import pool_of
from tests.support.layer_split import LAYERS, PROMPT
from tests.support.nodes import eventually


class Replicas:
    """Of a chat that has run on one donor, on that same donor."""

    def __init__(self, swarm, capabilities=None):
        (self.donor,) = swarm.start(24)
        if capabilities:
            self.donor.network.mesh.identity.capabilities = capabilities
        self.chatter = swarm.chatter()
        swarm.chat(self.chatter)
        self.session, self.view = pool_of(self.chatter).last_used, self.chatter.network.view
        self.model = self.donor.node.donor_service.models[swarm.root].packed
        self.caches = self.donor.node.donor_service.server.stages.caches

    @contextlib.contextmanager
    def opened(self, name, kept=(), cuts=(LAYERS,)):
        """Gives the pipeline, and how many positions it remembers."""
        peer, spans = self.view.peer(self.donor.key), map(range, (0, *cuts), cuts)
        logs = [self.session.saved_logs[0], *(ActivationLog(self.model.shape, cut) for cut in cuts)]
        stages = [DonorStage(layers, peer) for layers in spans]
        with contextlib.closing(Pipeline(self.view, self.model, stages, logs, Job(), background=True)) as it:
            yield it, it.open(name, [Keeping(None, None, kept)] * len(cuts))[0].length

    def read(self, name, end, **options):
        """Returns from where it had to."""
        with self.opened(name, **options) as (pipeline, start):
            pipeline.run(Microbatch(start, end - start))
            assert pipeline.logs[-1].agrees_with(self.session.saved_logs[LAYERS], start, end)
        eventually(lambda: not self.donor.node.donor_service.server._channels)
        return start


@pytest.mark.parametrize("cuts", [(LAYERS,), (5, LAYERS)])
def test_a_replica_and_the_chat_keep_their_caches_on_one_donor(swarm, cuts):
    replicas = Replicas(swarm)
    name, other = replicas.session.name, bytes(16)
    assert replicas.read(name, 50, cuts=cuts) == 0
    again = swarm.chat(replicas.chatter)
    assert again.logits_sha256 == swarm.expected and again.cached_tokens >= len(PROMPT) - 1
    assert replicas.read(other, 10, kept=(name,)) == 0 and replicas.read(name, 60, cuts=cuts) == 50
    assert replicas.read(other, 20) == 0  # which was not among those to keep


def test_a_donor_without_the_capability_keeps_the_chat_instead(swarm):
    replicas = Replicas(swarm, IMPLIED_CAPABILITIES)
    assert [replicas.read(bytes(16), end) for end in (50, 60)] == [0, 0]
    assert swarm.chat(replicas.chatter).cached_tokens >= len(PROMPT) - 1


def test_a_replica_gets_only_room_that_no_conversation_of_its_chatter_wants(swarm):
    replicas = Replicas(swarm)
    caches, one = replicas.caches, replicas.caches.bytes
    caches._room = lambda: one
    with pytest.raises(StageLostError, match="no RAM left"):
        replicas.read(bytes(16), 50)
    caches._room = lambda: 2 * one
    with replicas.opened(bytes(16)) as (pipeline, _):
        pipeline.run(Microbatch(0, 200))
        swarm.chat(replicas.chatter, PROMPT[::-1])
        assert [key.is_background for key in caches._all] == [False, False]
        with pytest.raises(StageLostError):
            pipeline.run(Microbatch(200, 1))


def test_replicas_take_none_of_the_channels_of_replies(swarm):
    replicas = Replicas(swarm)
    with contextlib.ExitStack() as stack:
        for number in range(BACKGROUND.per_key):
            stack.enter_context(replicas.opened(bytes([number]) * 16))
        with pytest.raises(StageLostError, match="is busy"):
            replicas.read(b"one more than 8.", 1)
        assert swarm.chat(replicas.chatter).logits_sha256 == swarm.expected
