"""Three PCs on one network, each with the real app, and Granite."""

import contextlib
import re
import subprocess
import time

import psutil
import pytest

from app.chat.history import History
from app.config.settings import Profile
from app.control import client, commands
from app.store.catalogue import CATALOGUE
from tests.slow.desktop import Desktop
from tests.support.nodes import eventually, folder_bytes
from tests.support.processes import command_line, environment, potluck_json
from tests.support.real_models import GRANITE

ROOT = CATALOGUE[0].roots["q8"]
LAN = {"POTLUCK_DISCOVER": "lan"}
GREEDY = ("--raw", "--prompt", "The secret ingredient is", "--max-tokens", 24, "--temperature", 0)


class Pc:
    def __init__(self, lab, home):
        self.host, self.home, self.desktop = lab.host(), home, lab.enter_context(Desktop())
        self.profile = Profile(home, home)
        # All the PCs are one machine, which they keep busy.
        potluck_json(home, "set", "when_busy", "on")
        self.launch()

    def launch(self):
        # The namespace has no way to the hub, so its download is in the Hugging Face cache.
        self.app = self.desktop.launch(self.host, self.home, **LAN)
        eventually(lambda: client.is_running(self.profile), 60)
        time.sleep(3)

    def status(self):
        return client.call(self.profile, commands.GetStatus())

    def models(self):
        return client.call(self.profile, commands.ListModels())

    def experts(self):
        return sum(share.experts for share in self.status().shares)

    def memory(self):
        return sum(child.memory_info().rss for child in psutil.Process(self.app.pid).children())

    def messages(self):
        with contextlib.closing(History(self.home / "chats.db")) as history:
            return [entry for chat in history.conversations() for entry in history.entries(chat.id)]

    def give_nothing_yet(self):
        """The first two steps of the first run."""
        self.desktop.press("alt+c", "alt+n", "alt+a")
        eventually(lambda: self.status().settings.audience == "network")
        time.sleep(1)

    def contribute(self, gigabytes):
        self.desktop.choose_in_tray("r")
        time.sleep(1)
        for shortcut in ("alt+r", "alt+d"):
            self.desktop.press(shortcut, "ctrl+a")
            self.desktop.xdotool("type", gigabytes)
            self.desktop.press("Return")
        eventually(
            lambda: (self.status().settings.ram, self.status().settings.disk) == (gigabytes * 1e9,) * 2
        )
        self.desktop.choose_in_tray("c", picture="tray")
        eventually(lambda: self.status().contributing)

    def ask(self, question):
        self.desktop.xdotool("type", question)
        self.desktop.press("Return")


def test_the_story(lab, checkpoints, tmp_path):
    first, second = Pc(lab, tmp_path / "first"), Pc(lab, tmp_path / "second")
    first.desktop.photograph("1-empty")
    first.give_nothing_yet()
    first.desktop.press("alt+d")
    second.give_nothing_yet()
    second.desktop.press("alt+l")
    first.desktop.photograph("2-adding")
    eventually(lambda: [model.root for model in first.models().models if model.complete] == [ROOT], 300)
    local = potluck_json(first.home, "chat", GRANITE, *GREEDY)
    assert (local["split"], first.status().peers) == ("local", [])

    first.contribute(0.8)
    second.contribute(0.8)

    def all_experts_run():
        status = second.status()
        return [share.uncovered_experts for share in status.shares] == [0] and str(status.activity) == "Ready"

    eventually(all_experts_run, 300)
    assert all(400 < pc.experts() < 500 for pc in (first, second))
    assert folder_bytes(second.home / "store") <= 0.8e9
    second.desktop.photograph("3-contributing")
    second.desktop.press("ctrl+3")
    second.desktop.photograph("3-swarm")

    third = Pc(lab, tmp_path / "third")
    eventually(lambda: [(model.name, model.donors) for model in third.models().network] == [(GRANITE, 2)])
    third.give_nothing_yet()
    third.desktop.press("alt+s")
    third.ask("What is a potluck dinner? Suggest three dishes to bring.")
    eventually(lambda: len(third.desktop.windows()) == 2)
    third.desktop.photograph("4-consent")
    assert first.status().calls_served == second.status().calls_served == 0
    third.desktop.press("alt+u")
    # On a busy machine the planner splits by layer, and then a token is one call instead of 24.
    eventually(lambda: any(len(entry.text) > 80 for entry in third.messages()[1:]), 300)
    assert min(pc.status().calls_served for pc in (first, second)) > 10
    third.desktop.photograph("5-streaming")

    # The window's reply comes first, since a node writes one at a time.
    remote = potluck_json(third.home, "chat", GRANITE, *GREEDY, "--split", "experts")
    third.desktop.photograph("6-answered")
    assert (remote["logits_sha256"], remote["peers_used"]) == (local["logits_sha256"], 2)
    assert folder_bytes(third.home / "store") < 0.2 * first.models().models[0].bytes

    earlier = third.messages()
    third.ask("Now write a very long story about one.")
    partial = eventually(lambda: "".join(entry.text for entry in third.messages()[3:]), 300)
    third.app.kill()
    eventually(lambda: not client.is_running(third.profile))
    third.launch()
    third.desktop.photograph("7-restarted")
    *kept, _, interrupted = third.messages()
    assert kept == earlier and earlier[1].outcome.peers_used == 2
    assert interrupted.text.startswith(partial) and interrupted.outcome.finish == "writing"

    eventually(lambda: [model.donors for model in third.models().models] == [2])
    second.desktop.choose_in_tray("c")
    eventually(lambda: [model.donors for model in third.models().models] == [1] and second.memory() < 200e6)
    second.desktop.choose_in_tray("c")
    eventually(lambda: [model.donors for model in third.models().models] == [2], 60)
    again = subprocess.run(
        command_line([], third.host.prefix), env=environment(third.home, **third.desktop.variables)
    )
    assert again.returncode == 0 and len(third.desktop.windows()) == 1
    for pc in (first, second, third):
        pc.desktop.choose_in_tray("q")
        assert pc.app.wait(30) == 0 and not client.is_running(pc.profile)


def test_an_empty_chatter_stays_small_and_its_traffic_holds_no_plaintext(lab, real_home, tmp_path):
    origin, host, capture = lab.host(), lab.host(), tmp_path / "capture"
    lab.enter_context(origin.serve(real_home, "--ram", "2GB", "--model", GRANITE, **LAN))
    sniffing = [*host.prefix, "tcpdump", "-i", "eth0", "-Z", "root", "-U", "-w", capture]
    with subprocess.Popen(sniffing, stderr=subprocess.PIPE) as sniffer:
        sniffer.stderr.readline()
        measured = [*host.prefix, "/usr/bin/time", "-f", "%M", "-o", tmp_path / "peak"]
        try:
            reply = potluck_json(
                tmp_path / "chatter", "chat", GRANITE, *GREEDY, "--split", "experts", prefix=measured, **LAN
            )
        finally:
            sniffer.terminate()
    peak = int((tmp_path / "peak").read_text()) * 1024
    print(f"fetched {reply['weight_bytes_fetched']:,} bytes, peak {peak:,}")
    assert reply["peers_used"] == 1 and reply["weight_bytes_fetched"] <= 0.2 * 1_421e6 and peak < 400e6
    packets = capture.read_bytes()
    assert len(packets) > 50e6 and b"_potluck" in packets
    assert not re.search(
        b"|".join([b"ingredient", b"granite", b"tensors/", b"end_of_text", ROOT.encode()]), packets
    )


@pytest.mark.parametrize("private", [False, True])
def test_mdns_follows_a_change_of_network_and_picks_the_address_that_works(lab, tmp_path, private):
    mover, watcher = lab.host(), lab.host()
    mover.run("ip", "link", "add", "other", "up", "type", "bridge")
    mover.run("ip", "address", "add", "10.66.0.1/24", "dev", "other")
    watcher.run("ip", "link", "add", "other", "up", "type", "bridge")
    watcher.run("ip", "address", "add", "10.66.0.2/24", "dev", "other")
    if private:
        potluck_json(tmp_path / "watcher", "join", potluck_json(tmp_path / "mover", "invite")["invite"])
    nodes = [
        lab.enter_context(host.serve(tmp_path / name, "--listen", "0.0.0.0:4000", **LAN))
        for host, name in ((mover, "mover"), (watcher, "watcher"))
    ]

    def seen_at():
        return [peer["address"] for peer in nodes[1].status()["peers"]]

    eventually(lambda: seen_at() == [f"{mover.ip}:4000"])
    for host, ip in ((mover, "10.88.0.1"), (watcher, "10.88.0.2")):
        host.run("ip", "address", "flush", "dev", "eth0")
        host.run("ip", "address", "add", f"{ip}/24", "dev", "eth0")
    assert eventually(lambda: seen_at() == ["10.88.0.1:4000"], 60)
