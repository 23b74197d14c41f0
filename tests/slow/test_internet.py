"""Real nodes behind real routers. The stories mostly wait, so they all run at once."""

import contextlib
import itertools
import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.control import commands
from app.errors import PotluckError
from app.net.mesh.invite import Invite
from app.schema import reachability
from tests.support.checkpoints import make_checkpoint
from tests.support.nodes import LiveNode
from tests.support.processes import potluck, potluck_json
from tests.support.routers import Pc, World

KINDS = ("public", "upnp", "cone", "symmetric")
STATES = dict(zip(KINDS, ("public", "mapped", "shielded", "shielded"), strict=True))
WAYS = {  # for each chatter, to each kind of donor
    "public": ("direct", "mapped", "reversed", "reversed"),
    "upnp": ("direct", "mapped", "reversed", "reversed"),
    "cone": ("direct", "mapped", "punched", "relayed"),
    "symmetric": ("direct", "mapped", "relayed", "relayed"),
}
DONATE, RELAY = ("--ram", "1GB"), ("--ram", 0, "--disk", 0, "--relay")
PORT = 41527
STORIES = {}
_ONE_NODE_HERE = threading.Lock()


def story(function):
    STORIES[function.__name__] = function
    return function


def until(look, wanted=True, seconds=100):
    deadline = time.monotonic() + seconds
    while (seen := look()) != wanted:
        assert time.monotonic() < deadline, f"{seen} never became {wanted}"
        time.sleep(0.25)


class Scene(World):
    def __init__(self, homes):
        super().__init__()
        self.homes, self._seeds = homes, itertools.count()
        self.expected = {}  # by root: the digest of the logits of a chat on one PC

    def prepare(self, name, invite=None, model=False, tokens=12):
        """Gives the root of a new model, which only this profile has."""
        with _ONE_NODE_HERE, contextlib.closing(LiveNode(self.homes / name, listen=None)) as node:
            if invite:
                node.call(commands.Join(invite))
            if model:
                root = node.add(
                    make_checkpoint(self.homes / f"{name}-model" / "tiny", seed=next(self._seeds))
                ).root
                self.expected[root] = node.chat(root, tokens).logits_sha256
                return root
        return None

    def pc(self, name, host, *serve, **options):
        return Pc(
            self, self.place(host) if isinstance(host, str) else host, self.homes / name, *serve, **options
        )

    def chat(self, chatter, root, **options):
        reply = chatter.chat(root, **options)
        assert (reply.logits_sha256, reply.peers_used) == (self.expected[root], 1)
        return reply


def invite_from(pc):
    return pc.call(commands.MakeInvite()).invite


def diagnosis(pc):
    found = pc.call(commands.Diagnose()).reachability
    return [found.state, found.obstacles]


def has_model(pc, root):
    return any(peer.experts.get(root) for peer in pc.status().peers)


@story
def every_pair_of_homes_chats_by_the_best_way(scene):
    relay = scene.pc("relay", "public", *RELAY)
    invite = invite_from(relay)
    roots = [scene.prepare(f"donor-{kind}", invite, model=True) for kind in KINDS]
    donors = [scene.pc(f"donor-{kind}", kind, *DONATE, wait=False) for kind in KINDS]
    chatters = [scene.pc(f"chatter-{kind}", kind, wait=False) for kind in KINDS]
    for pc in donors + chatters:
        pc.wait_ready()
    for chatter in chatters:
        chatter.call(commands.Join(invite))
    for kind, pc in zip(KINDS * 2, donors + chatters, strict=True):
        until(lambda pc=pc: len(pc.status().peers), 8)
        expected = (STATES[kind], STATES[kind] != "shielded")
        until(lambda pc=pc: ((found := pc.reachability()).state, found.confirmed), expected)
    assert [pc.reachability().nat for pc in donors] == ["none", "cone", "cone", "symmetric"]
    for kind, chatter in zip(KINDS, chatters, strict=True):
        for root in roots:
            scene.chat(chatter, root)
        assert tuple(chatter.way_to(donor) for donor in donors) == WAYS[kind], kind
    assert chatters[3].reachability().obstacles == ["no_mapping", "symmetric_nat"]
    assert list(donors[1].host.router.mappings().values()) == [f"{donors[1].host.ip}:{PORT}"]


@story
def two_members_behind_cones_need_only_the_invite(scene):
    root = scene.prepare("founder", model=True)
    founder, friend = scene.pc("founder", "cone", *DONATE), scene.pc("friend", "shifting")
    friend.call(commands.Join(invite_from(founder)))
    until(lambda: has_model(friend, root))
    scene.chat(friend, root)
    assert friend.way_to(founder) == "punched"

    friend.host.router.restart([])
    friend.await_word_from(founder)
    until(lambda: has_model(friend, root))
    scene.chat(friend, root)
    assert friend.way_to(founder) == "punched"


@story
def two_lone_members_meet_again_after_an_outage_and_a_new_address(scene):
    """bench/router_restart.py measures how soon."""
    founder, friend = scene.pc("founder", "cone"), scene.pc("friend", "cone")
    friend.call(commands.Join(invite_from(founder)))
    friend.await_word_from(founder)
    friend.host.router.switch_off()
    until(lambda: friend.reachability().nat, "unknown")
    friend.host.router.change_address()
    friend.host.router.restart([])
    friend.await_word_from(founder)


@story
def an_invite_outlasts_the_inviters_address(scene):
    root = scene.prepare("founder", model=True)
    founder, friend = scene.pc("founder", "upnp", *DONATE), scene.place("symmetric")
    until(lambda: founder.reachability().state, "mapped")
    invite = invite_from(founder)
    assert Invite.parse(invite).addresses[0] == (founder.host.router.host.ip, PORT)
    founder.host.router.change_address()
    potluck_json(scene.homes / "friend", "join", invite, prefix=friend.prefix)
    words = ("--split", "experts", "--raw", "--prompt", "Hello there", "--max-tokens", 12, "--temperature", 0)
    reply = potluck_json(scene.homes / "friend", "chat", "tiny", *words, *scene.flags, prefix=friend.prefix)
    assert (reply["logits_sha256"], reply["peers_used"]) == (scene.expected[root], 1)


@story
def a_download_outlasts_its_sources_address(scene):
    root = scene.prepare("donor", model=True)
    donor, chatter = scene.pc("donor", "upnp", *DONATE), scene.pc("chatter", "symmetric")
    until(lambda: has_model(chatter, root))
    donor.call(commands.Configure({"upload_limit": 20_000}))
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(scene.chat, chatter, root)
        until(lambda: donor.status().bytes_served > 40_000)
        donor.host.router.change_address()
        assert not reply.done()
        reply.result()


@story
def a_router_restarts_and_then_has_upnp_off(scene):
    root = scene.prepare("donor", model=True)
    donor, chatter = scene.pc("donor", scene.behind("cone", ["upnp"]), *DONATE), scene.pc("chatter", "cone")
    router = donor.host.router
    donor.call(commands.Configure({"api": True, "api_network": True}))  # which must add no mapping
    assert donor.status().api_network_urls == [f"http://{donor.host.ip}:41580/v1"]
    for speaks, mapped_by in ((None, "upnp"), (["upnp"], "upnp"), (["natpmp"], "nat-pmp"), ([], None)):
        if speaks is not None:
            router.restart(speaks)
        until(
            lambda: (donor.reachability().mapped_by, len(router.mappings())),
            (mapped_by, int(bool(mapped_by))),
        )
        until(lambda: has_model(chatter, root))
        scene.chat(chatter, root)
        assert chatter.way_to(donor) == ("mapped" if mapped_by else "punched")
    until(lambda: donor.reachability().obstacles, ["no_mapping"])


@story
def one_mapping_is_kept_and_none_is_left(scene):
    host = scene.place("upnp")
    take = (
        "import miniupnpc; u = miniupnpc.UPnP(); u.selectigd('http://192.168.1.1:5000/rootDesc.xml');"
        f"u.addportmapping({PORT}, 'TCP', '192.168.1.9', 4000, 'a game', '')"
    )
    host.run(sys.executable, "-c", take)
    taken = {PORT: "192.168.1.9:4000"}

    def start(*flags):
        pc = scene.pc("pc", host, flags=[*scene.flags, *flags])
        until(lambda: pc.reachability().state, "mapped")
        (address,) = pc.reachability().addresses
        assert host.router.mappings() == taken | {
            int(address.rpartition(":")[2]): pc.status().listening.replace("0.0.0.0", host.ip)
        }
        return pc

    start().kill()
    start("--listen", ":4001").quit()
    assert host.router.mappings() == taken
    (crashed := start()).kill()
    potluck_json(crashed.home, "uninstall", prefix=host.prefix, XDG_CONFIG_HOME=crashed.home)
    assert host.router.mappings() == taken
    start().kill()
    scene.pc("pc", host, flags=["--discover", "lan"])
    until(host.router.mappings, taken)


def relayed_reply(scene, end):
    """`end` gets the relay in use, in the middle of the reply."""
    root = scene.prepare("donor", model=True, tokens=150)
    relays = [scene.pc(f"relay{number}", "public", *RELAY) for number in range(2)]
    donor, chatter = scene.pc("donor", "symmetric", *DONATE), scene.pc("chatter", "symmetric")
    for pc in (donor, chatter):
        until(lambda pc=pc: len(pc.status().peers), 3)
    scene.chat(chatter, root, tokens=150)
    for relay in relays:
        relay.call(commands.Configure({"relay_limit": 20_000}))
    before = [relay.host.traffic()[0] for relay in relays]

    def watch():
        def gains():
            return [relay.host.traffic()[0] - sent for relay, sent in zip(relays, before, strict=True)]

        until(lambda: max(gains()) > 40_000)
        spare, used = (
            relay for _, relay in sorted(zip(gains(), relays, strict=True), key=lambda pair: pair[0])
        )
        end(used)
        spare.call(commands.Configure({"relay_limit": 10**6}))

    with ThreadPoolExecutor() as pool:
        watching = pool.submit(watch)
        reply = scene.chat(chatter, root, tokens=150)
        watching.result()
    assert reply.failovers == 1
    until(lambda: chatter.way_to(donor), "relayed")


@story
def a_relay_is_killed_in_mid_reply(scene):
    relayed_reply(scene, Pc.kill)


@story
def a_relay_falls_silent_in_mid_reply(scene):
    relayed_reply(scene, lambda relay: scene.silence(relay.host))


@story
def with_no_way_it_says_what_would_help_and_that_helps(scene):
    root = scene.prepare("donor", model=True)
    donor, chatter = scene.pc("donor", "symmetric", *DONATE), scene.pc("chatter", "cone")
    third = scene.pc("third", "public")
    until(lambda: any("serve --relay" in str(problem) for problem in chatter.status().problems))
    with pytest.raises(PotluckError, match="Turn on UPnP in either router"):
        chatter.chat(root)
    assert donor.reachability().obstacles == ["no_mapping", "symmetric_nat", "no_relay"]
    third.call(commands.Configure({"relay": True}))
    until(lambda: has_model(chatter, root))
    scene.chat(chatter, root)
    assert (chatter.way_to(donor), chatter.status().problems) == ("relayed", [])


@story
def ipv6_goes_round_two_strict_routers(scene):
    root, hosts = scene.prepare("donor", model=True), [scene.place("symmetric") for _ in range(2)]
    address, _ = map(scene.give_ipv6, hosts)
    donor, chatter = scene.pc("donor", hosts[0], *DONATE), scene.pc("chatter", hosts[1])
    until(lambda: has_model(chatter, root))
    scene.chat(chatter, root)
    assert chatter.way_to(donor) == "direct"
    until(
        lambda: ((found := donor.reachability()).confirmed, found.addresses), (True, [f"[{address}]:{PORT}"])
    )


@story
def the_doctor_names_what_is_in_the_way(scene):
    scene.pc("witness", "public", "--ram", 0)
    walled, forwarded = scene.place("upnp"), scene.place("symmetric")
    wall = f"table inet wall {{ chain in {{ type filter hook input priority 0; tcp dport {PORT} drop; }}; }}"
    walled.run("nft", "-f", "-", stdin=wall)
    rule = f"add rule inet filter prerouting iifname eth0 tcp dport {PORT} dnat ip to {forwarded.ip}"
    forwarded.router.host.run("nft", rule)
    cases = [
        (walled, "shielded", ["firewall"]),
        (forwarded, "forwarded", []),
        (
            scene.behind("cone", ["upnp", "natpmp"], scene.behind("cone", network="192.168.0")),
            "shielded",
            ["double_nat"],
        ),
        (
            scene.behind("symmetric", network="100.64.0"),
            "shielded",
            ["carrier_nat", "symmetric_nat", "no_relay"],
        ),
    ]
    pcs = [scene.pc(f"pc{number}", case[0]) for number, case in enumerate(cases)]
    for pc, (_, *expected) in zip(pcs, cases, strict=True):
        until(lambda pc=pc: diagnosis(pc), expected)
    text = " ".join(potluck(pc.home, "doctor", prefix=pc.host.prefix).stdout.split())
    assert str(reachability.STATES["shielded"]) in text and str(reachability.OBSTACLES["carrier_nat"]) in text


@story
def a_stranger_lists_the_models_and_outlives_the_dht(scene):
    roots = [scene.prepare(kind, model=True) for kind in ("public", "cone")]
    donors = [scene.pc(kind, kind, *DONATE) for kind in ("public", "cone")]
    stranger = scene.pc("stranger", "cone")
    until(lambda: {model.root for model in stranger.call(commands.ListModels()).network}, set(roots))
    stranger.quit()
    scene.dht.kill()
    remembered = json.loads((stranger.home / "internet.json").read_text())
    assert remembered["peers"] == [[donors[0].host.ip, PORT]]
    stranger = scene.pc("stranger", stranger.host)
    scene.chat(stranger, roots[1])
    assert stranger.way_to(donors[1]) == "punched"
    until(lambda: stranger.reachability().in_dht)


@story
def it_starts_with_no_network_and_joins_when_one_comes(scene):
    host, other = scene.public(), scene.pc("other", "public", "--ram", 0)
    host.configure("link set eth0 down")
    found = potluck_json(scene.homes / "pc", "doctor", *scene.flags, prefix=host.prefix)["reachability"]
    assert (found["state"], found["obstacles"]) == ("offline", [])
    pc = scene.pc("pc", host)
    host.configure("link set eth0 up", f"route add default via {host.ip.rpartition('.')[0]}.1")
    until(lambda: bool(pc.way_to(other)) and pc.reachability().confirmed and pc.reachability().in_dht)


def tell(name, homes):
    with Scene(homes) as scene:
        started = time.monotonic()
        STORIES[name](scene)
        print(f"{name}: {time.monotonic() - started:.0f} s")


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    """Under xdist a worker cannot know which tests it will get, so there each runs by itself."""
    chosen = [item.callspec.id for item in request.session.items if item.path == request.path]
    with ThreadPoolExecutor(len(STORIES)) as pool:
        names = [] if hasattr(request.config, "workerinput") else chosen
        yield {name: pool.submit(tell, name, tmp_path_factory.mktemp("pcs")) for name in names}


@pytest.mark.parametrize("name", STORIES)
def test_across_the_internet(outcomes, name, tmp_path):
    outcomes[name].result() if outcomes else tell(name, tmp_path)
