"""Who gets a full donor's links, channels, queue, caches and RAM."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.messages.net import NetCode
from app.net.mesh import peer_table
from app.net.transport.errors import LinkError
from app.swarm.donor import channels, request_server, scheduler
from app.swarm.peers import precedence
from app.swarm.peers.precedence import Rank
from app.swarm.peers.protocol import Data, Echo, OpenStage, Reshape, StageOpened, encode, read_stage_answer
from tests.support import expert_split
from tests.support.layer_split import LAYERS, PROMPT, TOKENS
from tests.support.nodes import eventually


class Callers:
    """A member, a contributor and two newcomers, which send a donor single requests."""

    def __init__(self, nodes, donor, stack):
        self._donor, self._stack = donor, stack
        self.pcs = {name: nodes(name, donor) for name in ("member", "contributor", "new", "other")}
        self.pcs["member"].serve(ram=0)
        donor.meet(self.pcs["member"])
        donor.network.work.add(self.pcs["contributor"].key, 100)
        eventually(lambda: rank(donor, self.pcs["member"]) is Rank.MEMBER)

    def send(self, name, request):
        view = self.pcs[name].network.view
        channel = view.open_channel(eventually(lambda: view.peer(self._donor.key)))
        self._stack.callback(channel.close)
        channel.send(encode(request))
        return channel

    def hold(self, name, request):
        """The channel, or None if the donor is busy."""
        answer = answer_on(channel := self.send(name, request))
        if isinstance(answer, Data | StageOpened):
            return channel
        assert answer.busy
        channel.close()
        return None


def answer_on(channel):
    return read_stage_answer(channel.receive(1 << 20, 20))


def is_served(channel):
    with contextlib.suppress(LinkError):
        channel.send(encode(Echo()))
        return bool(answer_on(channel))
    return False


def rank(donor, pc):
    return donor.network.precedence.standing(pc.key).rank


@pytest.fixture
def callers_of(nodes):
    with contextlib.ExitStack() as stack:
        yield lambda donor: Callers(nodes, donor, stack)


def opening(root, number):
    return OpenStage(root, 0, LAYERS, bytes(16), bytes([number]) * 16, True, None, None)


@pytest.mark.parametrize("full_of", ["channels", "caches", "reservations"])
def test_a_place_goes_to_the_higher_rank_and_to_a_newcomer_that_has_waited(
    swarm, callers_of, monkeypatch, full_of
):
    (donor,) = swarm.start(7 if full_of == "reservations" else 24)
    callers, service, numbers = callers_of(donor), donor.node.donor_service, iter(range(100))
    if full_of == "channels":
        monkeypatch.setattr(request_server, "ORDINARY", one := channels.Limits(1, 1, 1))
        monkeypatch.setattr(channels, "ORDINARY", one)
    elif full_of == "caches":
        shape = service.models[swarm.root].packed.shape
        service.server.stages.caches._room = lambda: shape.cache_bytes(range(LAYERS), 1)

    def hold(name):
        first = 6 * (name == "contributor")  # whose layers do not fit beside the others'
        requests = {"channels": Echo(), "caches": opening(swarm.root, next(numbers))}
        return callers.hold(name, requests.get(full_of, Reshape(swarm.root, first, first + 6, 512)))

    new = hold("new")
    contributor = hold("contributor")
    assert new and not is_served(new) and not hold("new") and is_served(contributor)

    monkeypatch.setattr(precedence, "NEWCOMER_WAIT_S", 0)
    new = hold("new")
    assert not is_served(contributor) and not hold("contributor") and is_served(new)

    monkeypatch.setattr(precedence, "NEWCOMER_TURN_S", 0)
    contributor, member = hold("contributor"), hold("member")
    assert contributor and not is_served(contributor) and not hold("contributor") and is_served(member)


def test_idle_caches_of_the_lowest_rank_are_freed_first(swarm, callers_of):
    (donor,) = swarm.start(24)
    callers, service = callers_of(donor), donor.node.donor_service
    caches, shape = service.server.stages.caches, service.models[swarm.root].packed.shape
    caches._room = lambda: 3 * shape.cache_bytes(range(LAYERS), 1)
    for number, name in enumerate(("member", "contributor", "new", "other")):
        callers.hold(name, opening(swarm.root, number)).close()
        eventually(lambda: not service.replies)
    assert [key.chatter for key in caches._all] == [
        callers.pcs[it].key for it in ("member", "contributor", "other")
    ]


def test_expert_calls_are_answered_by_rank_and_the_lowest_leaves_a_full_queue(
    nodes, origin, callers_of, monkeypatch
):
    donor = nodes("donor", origin).serve(origin.root, ram=expert_split.ALL)
    callers, queue = callers_of(donor), donor.node.donor_service.server.scheduler
    answer_calls, thaw, order = scheduler.answer_calls, threading.Event(), []

    def frozen(*arguments):
        order.append(arguments[4][0].rows)
        return thaw.wait(20) and answer_calls(*arguments)

    monkeypatch.setattr(scheduler, "answer_calls", frozen)
    monkeypatch.setattr(scheduler, "MAX_WAITING_ROWS", 10)
    monkeypatch.setattr(queue, "_at_once", lambda *arguments: None)
    sent = {}
    for name, layer, rows, waiting in (
        ("other", 0, 1, 0),
        ("new", 0, 2, 1),
        ("other", 0, 5, 2),
        ("contributor", 1, 3, 3),
    ):
        sent[rows] = callers.send(name, expert_split.call_for(origin.root, layer, rows))
        eventually(lambda waiting=waiting: order and len(queue._waiting) == waiting)
    assert not callers.hold("new", expert_split.call_for(origin.root))
    sent[4] = callers.send("member", expert_split.call_for(origin.root, 2, 4))
    assert answer_on(sent.pop(5)).busy
    thaw.set()
    assert all(isinstance(answer_on(channel), Data) for channel in sent.values()) and order == [1, 4, 3, 2]


def test_a_donor_with_peers_enough_links_to_a_contributor_and_to_newcomers_in_turn(nodes, monkeypatch):
    donor = nodes("donor").serve(ram=0)
    monkeypatch.setattr(peer_table, "MAX_PEERS", 2)
    monkeypatch.setattr(peer_table, "MAX_GUESTS", 1)
    mesh, pcs = donor.network.mesh, []
    for name in ("first", "second", "guest"):
        pcs.append(nodes(name, donor))
        eventually(lambda: mesh.peer(pcs[-1].key))
    late, contributor = nodes("late", donor), nodes("contributor")
    donor.network.work.add(contributor.key, 100)
    contributor.meet(donor)
    eventually(lambda: mesh.peer(contributor.key) and late.network.mesh.targets.is_settled())
    assert not mesh.peer(late.key)

    mesh._table._guests[pcs[-1].key] -= peer_table.GUEST_TURN_S
    eventually(lambda: mesh.peer(late.key) and not mesh.peer(pcs[-1].key))
    assert all(mesh.peer(pc.key) for pc in (*pcs[:2], contributor))


@pytest.mark.parametrize("split", ["layers", "experts"])
def test_work_for_a_pc_earns_a_rank_there_that_outlasts_a_restart_but_no_block(swarm_of, nodes, split):
    swarm = swarm_of("granitemoe")
    (worker,), pc = swarm.start(24), swarm.chatter()
    reply = swarm.chat(pc, tokens=80, split=split, use_peers=True)
    # A call counts as one token in its layer, however many rows it has.
    counted = (reply.prompt_tokens if split == "layers" else 1) + len(reply.tokens) - 1
    assert pc.network.work.tokens(worker.key) == pytest.approx(counted, abs=2)
    assert not worker.network.work.tokens(pc.key)
    pc.close()
    pc = nodes(pc.home.name)
    assert rank(pc, worker) is Rank.CONTRIBUTOR
    pc.network.bans.ban(worker.key, NetCode.BLOCKED_BY_OWNER())
    assert rank(pc, worker) is Rank.NEWCOMER


def test_a_newcomers_reply_gives_way_to_a_contributors_and_then_goes_on_unchanged(swarm):
    (donor,), newcomer, contributor = swarm.start(24), swarm.chatter(), swarm.chatter()
    donor.network.work.add(contributor.key, 100)
    service, contributor_is_done, has_begun = donor.node.donor_service, threading.Event(), threading.Event()
    stages, shape = service.server.stages, service.models[swarm.root].packed.shape
    stages.caches._room = lambda: shape.cache_bytes(range(LAYERS), len(PROMPT) + TOKENS)

    def run(cache, microbatch, run=stages.run):
        if microbatch.position > len(PROMPT) and not has_begun.is_set():
            has_begun.set()
            contributor_is_done.wait(30)
        return run(cache, microbatch)

    stages.run = run
    with ThreadPoolExecutor(1) as pool:
        displaced = pool.submit(swarm.chat, newcomer)
        assert has_begun.wait(20)
        first = swarm.chat(contributor)
        contributor_is_done.set()
    assert (first.logits_sha256, first.failovers) == (swarm.expected, 0)
    assert displaced.result().logits_sha256 == swarm.expected and displaced.result().failovers
