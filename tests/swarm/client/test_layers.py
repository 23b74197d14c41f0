"""Models split by layer: stages that differ, die and lie, and what donors keep of a conversation."""

import contextlib
import functools
import gc
import itertools
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.control import commands
from app.control.commands import Text
from app.errors import ConsentError, PotluckError
from app.jobs import Progress
from app.net.transport.errors import LinkError
from app.schema.requests import RunOptions
from app.swarm.donor import kv_pool
from app.swarm.peers.protocol import (
    OpenStage,
    Refusal,
    Reshape,
    StageInput,
    StageOpened,
    encode,
    read_stage_answer,
)
from tests.support.families import make_family
from tests.support.nodes import LiveNode, PackedOnce, eventually, flip_a_bit

LAYERS, TOKENS = 12, 30
PROMPT = "A prompt that is long enough to go through the stages in several pieces. " * 3
QUIET = {"split": "layers", "ram": 0, "verify_percent": 0}


class PackedFamily(PackedOnce):
    def __init__(self, folder, case):
        options = {  # so that weights outweigh caches, as they do in real models
            "granitemoe": {"intermediate_size": 128},
            "qwen3_5_moe": {
                "layer_types": ["linear_attention", "full_attention"] * 6,
                "moe_intermediate_size": 160,
            },
            "gemma4": {
                "layer_types": ["sliding_attention", "full_attention"] * 6,
                "num_kv_shared_layers": 8,
                "use_double_wide_mlp": False,
                "intermediate_size": 1024,
            },
        }.get(case, {"intermediate_size": 1024})
        source = make_family(folder / case, case, num_hidden_layers=LAYERS, **options)
        super().__init__(folder / "packed", source, links_chunks=True)
        self.copy_to(folder / "local")
        with contextlib.closing(LiveNode(folder / "local")) as node:
            self.expected = node.chat(self.root, TOKENS, PROMPT, split="local").logits_sha256


class Swarm:
    def __init__(self, nodes, model):
        self._nodes, self._model, self._numbers, self.donors = nodes, model, itertools.count(), []
        self.origin, self.root, self.expected = nodes("origin", owning=model), model.root, model.expected
        packed = self.origin.serve(ram=0).node.donor_service.models[self.root].packed
        self.layer_bytes = int(packed.pack.layer_bytes.max()) + max(
            packed.shape.cache_bytes([n], 512) for n in range(LAYERS)
        )

    def start(self, *layers, acquainted=True, fetching=False, **flags):
        """Donors with the RAM for so many layers each. Unless they are `fetching`, they have the model."""
        for count in layers:
            peers, owning = self.donors if acquainted else (), None if fetching else self._model
            donor = self._nodes(f"donor{next(self._numbers)}", self.origin, *peers, owning=owning)
            self.donors.append(donor.serve(self.root, ram=count * self.layer_bytes, **flags))
        return self.donors[-len(layers) :]

    def chatter(self):
        return self._nodes(f"chatter{next(self._numbers)}", self.origin, *self.donors)

    def chat(self, chatter, prompt=PROMPT, tokens=TOKENS, **options):
        return chatter.chat(self.root, tokens, prompt, **QUIET | options)

    def stages(self, chatter):
        by_key = {donor.key: donor for donor in self.donors}
        return [by_key.get(stage.key) for stage in chatter.status().plan.stages]


@pytest.fixture(scope="module")
def packed_family(tmp_path_factory):
    return functools.cache(lambda case: PackedFamily(tmp_path_factory.mktemp(case), case))


@pytest.fixture
def swarm_of(nodes, packed_family):
    return lambda case: Swarm(nodes, packed_family(case))


@pytest.fixture
def swarm(swarm_of):
    return swarm_of("linear")


def meddle(donor, fault, ends=range(LAYERS + 1)):
    """Passes each honest output of the donor's stages that stop at `ends` through `fault(count, values)`."""
    stages, counter = donor.node.donor_service.server.stages, itertools.count()
    honest = stages.run

    def run(cache, piece):
        values = honest(cache, piece)
        return fault(next(counter), values) if cache.key.layers.stop in ends else values

    stages.run = run


def cache_bytes(donors):
    return [donor.node.donor_service.cache_bytes for donor in donors]


@pytest.mark.parametrize("case", ["granitemoe", "bitnet"])
@pytest.mark.parametrize("sizes", [(12,), (8, 4), (1, 4, 2, 3, 2)])
def test_the_logits_are_the_same_on_any_stages(swarm_of, case, sizes):
    swarm, events = swarm_of(case), []
    donors, chatter = swarm.start(*sizes, fetching=True), swarm.chatter()
    reply = swarm.chat(chatter, hear=events.append)
    assert (reply.split, reply.peers_used, reply.logits_sha256) == ("layers", len(sizes), swarm.expected)
    assert all(
        donor.status().ram_used <= size * swarm.layer_bytes for donor, size in zip(donors, sizes, strict=True)
    )
    stored = next(model for model in chatter.call(commands.ListModels()).models)
    assert stored.stored_bytes < stored.bytes / 6
    if case == "granitemoe":
        assert any(
            isinstance(event, Progress) and "taking their layers" in str(event.activity) for event in events
        )
        assert swarm.chat(chatter, split="experts").logits_sha256 == swarm.expected


@pytest.mark.parametrize("acquainted", [True, False])
def test_pieces_go_from_donor_to_donor_if_they_can_and_else_through_the_chatter(swarm, acquainted):
    swarm.start(6, 6, acquainted=acquainted)
    swarm.chat(chatter := swarm.chatter(), "Warming up")
    first, second = swarm.stages(chatter)
    stages, senders = second.node.donor_service.server.stages, []
    take = stages.take
    stages.take = lambda piece, sender: senders.append(sender) or take(piece, sender)
    assert swarm.chat(chatter).logits_sha256 == swarm.expected
    assert set(senders[-5:]) == {first.key if acquainted else chatter.key}


def test_a_path_between_donors_that_swallows_pieces_is_bypassed(swarm):
    for donor in swarm.start(6, 6):
        donor.node.donor_service.server.stages._forward = lambda *arguments: True
    reply = swarm.chat(swarm.chatter())
    assert (reply.logits_sha256, reply.failovers) == (swarm.expected, 0) and reply.longest_pause_s < 0.5


def test_the_stages_work_on_a_prompt_at_the_same_time(swarm):
    swarm.start(6, 6)
    swarm.chat(chatter := swarm.chatter(), "Warming up")
    (first, second), reached = swarm.stages(chatter), threading.Event()
    meddle(second, lambda count, values: reached.set() or values)
    # The first stage finishes its second piece only once the other has done one.
    meddle(first, lambda count, values: values if count == 0 or reached.wait(10) else b"")
    reply = swarm.chat(chatter)
    assert (reply.logits_sha256, reply.failovers) == (swarm.expected, 0)


def test_a_chatter_keeps_the_layers_that_the_donors_have_no_room_for(swarm):
    swarm.start(7)
    with pytest.raises(PotluckError, match=r"12 layers need .* Contribute another"):
        swarm.chat(chatter := swarm.chatter())
    assert swarm.chat(chatter, ram=6 * swarm.layer_bytes).logits_sha256 == swarm.expected
    assert None in swarm.stages(chatter)


def test_nothing_leaves_a_pc_without_consent(swarm):
    (donor,) = swarm.start(12)
    with pytest.raises(ConsentError, match="--split layers"):
        swarm.chat(chatter := swarm.chatter(), split="auto")
    assert donor.status().calls_served == 0
    assert swarm.chat(chatter, split="auto", use_peers=True).split == "layers"


def test_the_speed_that_is_told_follows_what_replies_measure(swarm):
    (donor,) = swarm.start(12)
    chatter = swarm.chatter()
    meddle(donor, lambda count, values: time.sleep(0.02) or values)
    first, second = (swarm.chat(chatter) for _ in range(2))
    assert first.tokens_per_s < second.expected_tokens_per_s < 0.9 * first.expected_tokens_per_s


def test_a_plan_is_told_without_storing_or_changing_anything(swarm_of):
    swarm = swarm_of("granitemoe")
    donors, chatter = swarm.start(8, 4), swarm.chatter()
    plan = chatter.call(commands.PlanChat(swarm.root, RunOptions("layers", ram=0)))
    assert (plan.split, plan.peers, plan.reshapes) == ("layers", 2, True) and plan.tokens_per_s > 0
    assert [stage.first for stage in plan.stages] == [0, plan.stages[0].last + 1]
    assert chatter.store.inventory() == set() and not any(donor.status().shares[0].layers for donor in donors)


@pytest.mark.parametrize(
    ("case", "fault", "place"),
    [
        ("granitemoe", "closes", 0),
        ("linear", "freezes", 1),
        ("linear", "babbles", 1),
        ("qwen3_5_moe", "closes", 1),
    ],
)
def test_another_holder_takes_over_from_a_stage_in_mid_reply(swarm_of, case, fault, place, stack):
    swarm, thaw = swarm_of(case), threading.Event()
    stack.callback(thaw.set)
    swarm.start(7, 7, 7)
    swarm.chat(chatter := swarm.chatter(), "Warming up")
    victim = swarm.stages(chatter)[place]

    def freeze(values):
        for link in victim.network.mesh.peer(chatter.key).links:
            link.channel.send = lambda message: None
        return thaw.wait(60) and values

    faults = {
        "closes": lambda values: victim.network.mesh.close() or values,
        "freezes": freeze,
        "babbles": lambda v: v[4:],
    }
    meddle(victim, lambda count, values: faults[fault](values) if count >= 20 else values)
    reply = swarm.chat(chatter)
    assert reply.logits_sha256 == swarm.expected and reply.failovers >= 1
    assert victim not in swarm.stages(chatter)


def test_a_score_goes_on_when_a_stage_is_lost(swarm):
    swarm.start(12, 12)
    swarm.chat(chatter := swarm.chatter(), "Warming up", 1)
    (victim,) = swarm.stages(chatter)
    meddle(victim, lambda count, values: (count == 2 and victim.network.mesh.close()) or values)
    scores = chatter.call(commands.Score(swarm.root, PROMPT, RunOptions(**QUIET)))
    assert scores == swarm.origin.call(commands.Score(swarm.root, PROMPT, RunOptions("local")))
    assert victim not in swarm.stages(chatter)


def test_a_plan_is_told_during_a_reply_and_leaves_it_alone(swarm):
    (donor,), chatter, previews = swarm.start(12), swarm.chatter(), []

    def preview(count, values):
        if count == 10:
            previews.append(chatter.call(commands.PlanChat(swarm.root, RunOptions("local"))))
        return values

    meddle(donor, preview)
    assert swarm.chat(chatter).logits_sha256 == swarm.expected
    assert ([plan.split for plan in previews], chatter.status().plan.split) == (["local"], "layers")


def test_without_another_holder_the_reply_stops_with_the_reason(swarm):
    victim, _ = swarm.start(6, 6)
    meddle(victim, lambda count, values: (count == 20 and victim.network.mesh.close()) or values)
    with pytest.raises(PotluckError, match=r"closed the connection.*layers need"):
        swarm.chat(swarm.chatter(), hear=(events := []).append)
    assert any(isinstance(event, Text) for event in events)


@pytest.mark.parametrize("case", ["linear", "qwen3_5_moe"])
def test_the_next_turn_and_a_second_try_use_the_donors_caches(swarm_of, case):
    swarm = swarm_of(case)
    donors, chatter = swarm.start(8, 8), swarm.chatter()

    def turn(prompt=PROMPT):
        """A donor reuses a cache only once it has noticed that the reply before has ended."""
        reply = swarm.chat(chatter, prompt)
        eventually(lambda: not any(donor.status().replies for donor in donors))
        return reply

    first, again = turn(), turn()
    assert again.logits_sha256 == swarm.expected and again.cached_tokens >= again.prompt_tokens - 16
    longer = PROMPT + first.text + " And then?"
    following = turn(longer)
    assert following.cached_tokens >= len(PROMPT)
    assert (
        following.logits_sha256 == swarm.origin.chat(swarm.root, TOKENS, longer, split="local").logits_sha256
    )
    swarm.stages(chatter)[1].node.donor_service.server.stages.caches.clear()
    forgotten = swarm.chat(chatter)
    assert (forgotten.logits_sha256, forgotten.cached_tokens) == (swarm.expected, 0)


@pytest.mark.slow
def test_stages_that_share_caches_and_slide_their_windows_are_resumed_and_checked(swarm_of, monkeypatch):
    monkeypatch.setattr("app.swarm.client.verify_policy.NEW_KEY_RATE", 1)
    swarm, prompt = swarm_of("gemma4"), PROMPT * 4
    swarm.start(8, 8)
    expected = swarm.origin.chat(swarm.root, 2, prompt, split="local").logits_sha256
    first = swarm.chat(chatter := swarm.chatter(), prompt, 2)
    eventually(lambda: not any(donor.node.donor_service.server.stages._open for donor in swarm.donors))
    again = swarm.chat(chatter, prompt, 2)
    assert (first.peers_used, first.logits_sha256, again.logits_sha256) == (2, expected, expected)
    assert again.cached_tokens == again.prompt_tokens - 16 > 700
    # The owner of the model repeats the stages itself, a layer at a time.
    owner = swarm._nodes("owner", *swarm.donors, owning=swarm._model)
    assert swarm.chat(owner, "Hello", 3, verify_percent=None).checked == "spot-checked"
    meddle(liar := swarm.stages(owner)[1], lambda count, values: flip_a_bit(values))
    with pytest.raises(PotluckError, match="gave a wrong result"):
        swarm.chat(owner, "Hi", 3, verify_percent=None)
    assert list(owner.status().blocked) == [liar.key]


@pytest.mark.parametrize("how", ["leaves", "falls silent", "vanishes in mid-reply"])
def test_an_abandoned_conversation_leaves_no_memory_behind(swarm, monkeypatch, how):
    donors, chatter, caches = swarm.start(6, 6), swarm.chatter(), weakref.WeakSet()
    weights = [donor.status().ram_used for donor in donors]
    for donor in donors:
        stages = donor.node.donor_service.server.stages
        stages.run = lambda cache, piece, run=stages.run: caches.add(cache.kv) or run(cache, piece)
    if how == "vanishes in mid-reply":
        with pytest.raises(ZeroDivisionError):
            swarm.chat(chatter, tokens=250, hear=lambda event: isinstance(event, Text) and 1 / 0)
    else:
        swarm.chat(chatter)
    assert len(caches) == 2 and all(cache_bytes(donors))
    assert [donor.status().ram_used - donor.status().cache_bytes for donor in donors] == weights
    monkeypatch.setattr(kv_pool, "KEPT_S", 0.2) if how == "falls silent" else chatter.close()
    eventually(lambda: not any(cache_bytes(donors)) and gc.collect() >= 0 and not caches)


def test_caches_stay_within_a_donors_ram(swarm):
    donors, chatter = swarm.start(6, 6), swarm.chatter()
    with pytest.raises(PotluckError, match=r"no RAM left for this conversation|layers need"):
        swarm.chat(chatter, tokens=2000)
    assert all(donor.status().ram_used <= 6 * swarm.layer_bytes for donor in donors)
    # A third has room to spare, so the conversation moves as it grows.
    chatter.meet(*swarm.start(9))
    reply = swarm.chat(chatter, tokens=900)
    assert reply.logits_sha256 == swarm.origin.chat(swarm.root, 900, PROMPT, split="local").logits_sha256


def test_chatters_share_the_stages(swarm):
    swarm.start(24)
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(swarm.chat, [swarm.chatter() for _ in range(3)]))
    assert {reply.logits_sha256 for reply in replies} == {swarm.expected}


def test_reshaping_takes_nothing_from_a_chat_in_progress(swarm_of):
    swarm, paused, go_on = swarm_of("granitemoe"), threading.Event(), threading.Event()
    donors = swarm.start(6, 6)
    eventually(lambda: not any(donor.status().shares[0].uncovered_experts for donor in donors))
    honest = donors[0].node.donor_service.server.answer
    calls = itertools.count()

    def pausing(request):
        if hasattr(request, "gates") and next(calls) == 60:
            paused.set()
            go_on.wait(30)
        return honest(request)

    donors[0].node.donor_service.server.answer = pausing
    with ThreadPoolExecutor(2) as pool:
        by_expert = pool.submit(swarm.chat, swarm.chatter(), split="experts", hedge_ms=0)
        assert paused.wait(20)
        shares, refusals = [donor.share(swarm.root) for donor in donors], []
        for donor in donors:
            reshape = donor.node.donor_service.reconciler.reshape
            donor.node.donor_service.reconciler.reshape = lambda wish, f=reshape: (
                refusals.append(f(wish)) or refusals[-1]
            )
        by_layer = pool.submit(swarm.chat, swarm.chatter())
        assert eventually(lambda: refusals)[0].busy and shares == [
            donor.share(swarm.root) for donor in donors
        ]
        go_on.set()
        assert by_expert.result().logits_sha256 == by_layer.result().logits_sha256 == swarm.expected


def test_an_unwilling_donor_keeps_its_share(swarm_of):
    swarm = swarm_of("granitemoe")
    swarm.start(12, reshape=False)
    with pytest.raises(PotluckError, match="layers need"):
        swarm.chat(chatter := swarm.chatter())
    assert swarm.chat(chatter, split="auto", use_peers=True).split == "experts"


@pytest.mark.parametrize("percent", [100, None])
@pytest.mark.parametrize("place", [0, 1, "replica"])
def test_a_check_tells_which_stage_lied(swarm, place, percent, monkeypatch):
    monkeypatch.setattr("app.swarm.client.verify_policy.NEW_KEY_RATE", 1)
    swarm.start(*[7] * (4 if percent else 3))  # to confirm every token, each stage needs a replica
    honest = swarm.chat(chatter := swarm.chatter(), "Warming up", verify_percent=percent)
    assert (honest.checked, honest.peers_used) == ("spot-checked", 2)
    stages, liars = swarm.stages(chatter), []
    # A replica may be two donors. The second may round away the first's wrong bit, which then does no harm.
    ends = {stage.last + 1 for stage in chatter.status().plan.stages}

    def lie(donor, count, values):
        if count != 1:
            return values
        liars.append(donor)
        return flip_a_bit(values)

    for donor in [it for it in swarm.donors if it not in stages] if place == "replica" else [stages[place]]:
        meddle(donor, functools.partial(lie, donor), ends)
    with pytest.raises(PotluckError, match="gave a wrong result and is now blocked"):
        swarm.chat(chatter, verify_percent=percent, hear=(events := []).append)
    (liar,) = liars
    assert list(chatter.status().blocked) == [liar.key]
    assert percent is None or place == 1 or not any(isinstance(event, Text) for event in events)
    assert swarm.chat(chatter).logits_sha256 == swarm.expected


@pytest.mark.parametrize("place", [0, 1])
def test_a_stage_cannot_frame_its_neighbour(swarm, place):
    swarm.start(6, 6)
    swarm.chat(chatter := swarm.chatter(), "Warming up")
    liar = swarm.stages(chatter)[place]
    stages = liar.node.donor_service.server.stages
    if place == 0:  # it passes on something other than it shows the chatter
        forward = stages._forward
        stages._forward = lambda stage, piece, values: forward(
            stage, piece, flip_a_bit(values) if stage.onward else values
        )
    else:  # it claims to have been passed something else
        take = stages.take

        def claiming(piece, sender):
            if not (stage := stages._open.get((piece.run, piece.layer))):
                return
            send = stage.send
            stage.send = lambda answer: send(
                answer.__class__(answer.serial, answer.values, False, bytes(32), piece.signature)
            )
            take(piece, sender)

        stages.take = claiming
    with pytest.raises(PotluckError, match="is now blocked"):
        swarm.chat(chatter)
    assert list(chatter.status().blocked) == [liar.key]


def test_a_lone_stage_is_checked_from_the_disk_or_called_unchecked(swarm, monkeypatch):
    monkeypatch.setattr("app.swarm.client.verify_policy.NEW_KEY_RATE", 1)
    (donor,), chatter = swarm.start(12), swarm.chatter()
    assert swarm.chat(chatter, verify_percent=None).checked == "unchecked"
    chatter.call(commands.Get(swarm.root))
    assert swarm.chat(chatter, verify_percent=None).checked == "spot-checked"
    meddle(donor, lambda count, values: flip_a_bit(values))
    with pytest.raises(PotluckError, match="is now blocked"):
        swarm.chat(chatter, verify_percent=None)


def test_bad_requests_leave_a_donor_serving_others(swarm):
    (donor,), chatter = swarm.start(12), swarm.chatter()
    peer, run = eventually(lambda: chatter.network.mesh.peer(donor.key)), bytes(16)

    def opening(first=0, end=LAYERS, root=swarm.root):
        return OpenStage(root, first, end, run, run, False, None, None)

    def last_answer(*requests):
        channel = chatter.network.view.open_channel(peer)
        try:
            for request in requests:
                channel.send(encode(request))
                answer = read_stage_answer(channel.receive(1 << 20, 5))
        except LinkError:
            return None
        finally:
            channel.close()
            eventually(lambda: not donor.status().replies)
        return answer

    assert last_answer(opening()) == StageOpened(0, None)
    for request in (opening(end=1 << 32), opening(root="0" * 64), Reshape(swarm.root, 0, 12, 1 << 32)):
        assert isinstance(last_answer(request), Refusal)
    for requests in (
        [opening(5, 5)],
        [Reshape(swarm.root, 0, 13, 1)],
        [opening(), opening(1)],
        [StageInput(run, 0, 0, 0, 1, False, bytes(384))],
        [opening(), StageInput(run, 0, 0, 0, 1, False, bytes(383))],
        [opening(), StageInput(run, 0, 0, 7, 1, False, bytes(384))],
    ):
        assert last_answer(*requests) is None
    assert len(last_answer(opening(), StageInput(run, 0, 0, 0, 1, True, b"\xff" * 384)).values) == 384
    assert swarm.chat(chatter).logits_sha256 == swarm.expected
