"""When a donor steps aside, and what it remembers of its giving."""

import contextlib
import datetime
import plistlib
import shutil
import subprocess
import sys
import threading
import time
import weakref
from ipaddress import IPv4Network

import pytest
import wakepy
from hypothesis import given
from hypothesis import strategies as st

from app.config.schedule import WEEK, format_schedule, parse_schedule
from app.config.settings import Settings, load_settings
from app.control import client, commands
from app.errors import PotluckError
from app.host import awake, conditions, login, network_id
from app.host.conditions import Conditions
from app.jobs import Notice
from app.schema.requests import RunOptions, Sampling
from app.swarm.donor import supervisor
from app.swarm.donor.pause_policy import PauseFacts, reason_to_pause
from app.swarm.donor.usage import UsageLog
from app.swarm.peers.protocol import RunExperts
from tests.support.nodes import EXPERTS, eventually

MONDAY_NOON = datetime.datetime(2026, 1, 5, 12).timestamp()


@pytest.mark.parametrize(
    ("settings", "pc", "before", "reason"),
    [
        ({}, {}, "", ""),
        ({"audience": "me"}, {}, "", "alone"),
        ({"paused_until": int(MONDAY_NOON) + 1}, {}, "", "paused"),
        ({"paused_until": int(MONDAY_NOON)}, {}, "paused", ""),
        ({"networks": {"home": True}}, {"network": "cafe"}, "", "network"),
        ({"networks": {"home": True}}, {"network": "home"}, "", ""),
        ({}, {"on_battery": True}, "", "battery"),
        ({"on_battery": True}, {"on_battery": True, "metered": True}, "", "metered"),
        ({"schedule": "Mon-Fri 18-8"}, {}, "", "schedule"),
        ({"schedule": "sun 20-13"}, {}, "", ""),
        ({}, {"load": 0.5}, "", ""),
        ({}, {"load": 0.8}, "", "busy"),
        ({}, {"load": 0.5}, "busy", "busy"),
        ({}, {"free_memory": 10**8}, "", "memory"),
        ({}, {"free_memory": 2 * 10**9}, "memory", "memory"),
        ({}, {"free_memory": 3 * 10**9}, "memory", ""),
    ],
)
def test_reasons_to_pause(settings, pc, before, reason):
    facts = PauseFacts(Settings().changed(settings), Conditions(**pc), MONDAY_NOON, True, before, 2 * 10**9)
    assert reason_to_pause(facts) == reason


@given(st.frozensets(st.sampled_from(sorted(WEEK))))
def test_a_schedule_survives_being_written(hours):
    assert parse_schedule(format_schedule(hours)) == hours


def test_schedules_as_people_type_them():
    assert format_schedule(parse_schedule("Saturday - Monday 9:00 – 17:00;")) == "mon,sat,sun 9-17"
    for wrong in ("evenings", "mon 9-25", "9-17 mon"):
        with pytest.raises(PotluckError, match=r"schedule is wrong.*Write it like"):
            Settings().changed({"Schedule": wrong})


@pytest.mark.parametrize(
    ("routes", "neighbours"),
    [
        (
            "Iface\tDestination\tGateway\nwg0\t00000000\t00000000\t0001\t0\t0\t0\n"
            "eth1\t00000000\t0100000A\t0003\t0\t0\t600\nwlan0\t00000000\t0101A8C0\t0003\t0\t0\t100\n",
            "192.168.1.10 0x1 0x2 11:11:11:11:11:11 * wlan0\n192.168.1.1  0x1 0x2 0a:1b:2c:3d:4e:05 * wlan0",
        ),
        (
            "   0.0.0.0    0.0.0.0    10.0.0.1   10.0.0.5   50\r\n"
            "   0.0.0.0   0.0.0.0   192.168.1.1  192.168.1.7  25",
            "Schnittstelle: 192.168.1.7 --- 0x4\r\n  192.168.1.1     0A-1B-2C-3D-4E-05     dynamisch",
        ),
        (
            "default   192.168.1.1   UGScg  en0",
            "? (192.168.1.1) at a:1b:2c:3d:4e:5 on en0 ifscope [ethernet]",
        ),
    ],
)
def test_the_router_is_found_in_each_systems_tables(routes, neighbours):
    assert network_id.hardware_address_in(neighbours, network_id.router_in(routes)) == "0a:1b:2c:3d:4e:05"


def test_another_programs_work_counts_as_load(monkeypatch):
    monkeypatch.setattr(conditions, "LOAD_WINDOW_S", 0.5)
    sensors = conditions.Sensors()
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            eventually(lambda: sensors.read().load * conditions.psutil.cpu_count() > 0.2)
        finally:
            busy.kill()


@pytest.fixture
def laptop(nodes, talker, monkeypatch):
    """Contributes as the app does, and has a plug to pull."""
    monkeypatch.setattr(supervisor, "POLL_EVERY_S", 0.02)
    node, plugged = nodes("laptop"), threading.Event()
    plugged.set()
    node.node.controller.supervisor.sensors.read = lambda: Conditions(on_battery=not plugged.is_set())
    node.root, node.plugged = node.add(talker).root, plugged
    node.call(commands.Configure({"contribute": True, "cores": 1}))
    eventually(lambda: len(node.share(node.root)) == EXPERTS)
    node.corrupt(RunExperts, lambda count, data: time.sleep(0.002) or data)
    return node


def chat_until(chatter, laptop, enough):
    """Pulls the plug in mid-reply, and stops the reply when `enough` says so of the notices."""
    notices, options = [], RunOptions("experts", 0, True, 1, verify_percent=0)
    command = commands.Chat(laptop.root, "Hi", Sampling(temperature=0), 4000, options)

    def hear(event):
        notices.extend([str(event.message)] if isinstance(event, Notice) else [])
        if isinstance(event, commands.Text):
            laptop.plugged.clear()
            if enough(notices):
                request.cancel()
            else:
                time.sleep(0.001)

    with contextlib.closing(client.Request(chatter.profile, command)) as request:
        reply = request.wait(hear)
    assert reply.finish == "cancelled" and "because it is on battery" in notices[0]
    assert reply.logits_sha256 == laptop.chat(laptop.root, len(reply.tokens), "Hi").logits_sha256
    return reply


def test_a_reply_that_nobody_can_take_over_is_finished_first(laptop, nodes):
    chatter, late, refusals = nodes("chatter", laptop), nodes("late", laptop), []

    def a_new_chat_was_refused(notices):
        if notices and not refusals:
            assert (laptop.status().resting, laptop.status().contributing) == ("battery", True)
            assert not any(
                holding.share for _, holding in eventually(lambda: late.network.view.holders(laptop.root))
            )
            with pytest.raises(PotluckError) as refusal:
                late.chat(laptop.root, split="experts")
            refusals.append(refusal)
        return refusals

    assert chat_until(chatter, laptop, a_new_chat_was_refused).failovers == 0
    eventually(lambda: not laptop.status().contributing)
    laptop.plugged.set()
    eventually(lambda: len(laptop.share(laptop.root)) == EXPERTS)


def test_a_donor_with_a_replica_goes_in_mid_reply(laptop, nodes):
    replica = nodes("replica", laptop).serve(laptop.root, ram=10**9)
    eventually(lambda: len(replica.share(laptop.root)) == EXPERTS)
    replica.corrupt(RunExperts, lambda count, data: time.sleep(0.002) or data)
    chatter = nodes("chatter", laptop, replica)
    eventually(lambda: len(chatter.network.view.holders(laptop.root)) == 2)
    reply = chat_until(chatter, laptop, lambda notices: not laptop.node.donor_service.reconciler)
    assert (reply.peers_used, reply.failovers) == (2, 0)


def test_sleep_is_held_off_only_during_a_reply(request, nodes, monkeypatch):
    held = []

    @contextlib.contextmanager
    def running(**options):
        held.append(True)
        yield
        held.pop()

    monkeypatch.setattr(wakepy.keep, "running", running)
    monkeypatch.setattr(awake, "_SHORT_S", 0)
    laptop = request.getfixturevalue("laptop")
    time.sleep(0.1)
    assert not held
    chat_until(nodes("chatter", laptop), laptop, lambda notices: notices and len(held) == 2)
    eventually(lambda: not held)


def test_what_was_given_outlasts_the_node_and_a_damaged_record_is_kept(laptop, nodes):
    tokens = len(nodes("chatter", laptop).chat(laptop.root, split="experts").tokens)
    laptop.close()
    (given,) = UsageLog(laptop.home).days().values()
    assert given.calls == 3 * tokens and given.bytes > 0 < given.core_seconds
    (laptop.home / "given.json").write_text("{")
    assert UsageLog(laptop.home).days() == {} and [f.read_text() for f in laptop.home.glob("given-*")] == [
        "{"
    ]


def test_an_edit_by_hand_while_the_node_runs_is_not_overwritten(nodes):
    node = nodes("pc")
    node.profile.settings_file.write_bytes('\ufeff{\r\n"RAM": "1,5 GB", "Theme": "Dark"}'.encode("utf-16-le"))
    node.call(commands.Configure({"disk": "2g"}))
    saved = load_settings(node.profile)
    assert (saved.ram, saved.theme, saved.disk) == (1_500_000_000, "dark", 2 * 10**9)


@pytest.mark.parametrize("typed", [{"peers": ["127.0.0.1:port"]}, {"RAM": 10**20}, {"theme": "pink"}])
def test_a_wrong_setting_is_refused_by_name(typed):
    with pytest.raises(PotluckError, match=f"The setting {next(iter(typed)).lower()} "):
        Settings().changed(typed)


def test_switching_off_frees_the_share_even_after_a_chat_and_on_a_full_disk(laptop, monkeypatch):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    laptop.chat(laptop.root)
    experts = weakref.WeakSet(laptop.node.donor_service.models[laptop.root].loaded.experts.values())
    monkeypatch.setattr("app.config.live_settings.save_settings", full)
    with pytest.raises(PotluckError, match="No space"):
        laptop.call(commands.Configure({"contribute": False}))
    laptop.call(commands.Configure())
    assert not laptop.status().contributing and eventually(lambda: not experts, 5)


def test_a_donor_that_could_not_start_tries_again(laptop):
    laptop.call(commands.Configure({"contribute": False}))
    away = laptop.store.folder.rename(laptop.home / "unplugged")
    with pytest.raises(PotluckError, match="Plug its drive in"):
        laptop.call(commands.Configure({"contribute": True}))
    away.rename(laptop.store.folder)
    eventually(lambda: len(laptop.share(laptop.root)) == EXPERTS)


def test_two_networks_differ_behind_the_same_vpn(monkeypatch):
    names = set()
    monkeypatch.setattr(network_id, "_router", lambda: ("10.8.0.1", ""))
    for lan in ("192.168.1.0/24", "172.20.0.0/16"):
        monkeypatch.setattr(
            network_id, "_subnets", lambda lan=lan: [IPv4Network("10.8.0.0/24"), IPv4Network(lan)]
        )
        names.add(network_id.NetworkId().name())
    assert len(names) == 2


def test_the_login_entries_hold_any_path():
    command = ['/home/김 "100%"/$x\\potluck', "--background"]
    assert plistlib.loads(login.launch_agent(command))["ProgramArguments"] == command
    assert (
        r'Exec="/home/김 \\"100%%\\"/\\$x\\\\potluck" "--background"' in login.desktop_entry(command).decode()
    )
    assert shutil.which(login.own_command()[0])
