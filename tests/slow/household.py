"""PCs on one network, each with its own screen, name and RAM and the real app, and the stand-in hub."""

import contextlib
import re
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from app.chat.history import History
from app.config.settings import Profile, Settings, save_settings
from app.control import client, commands
from app.store.catalogue import Listing, listing_named
from tests.slow.desktop import Desktop
from tests.support.hub import serving_hub
from tests.support.hub_search import Repository
from tests.support.nodes import eventually, folder_bytes
from tests.support.processes import potluck_json
from tests.support.real_models import SMOL

LAN = {"POTLUCK_DISCOVER": "lan"}
GREEDY = ("--raw", "--prompt", "The secret ingredient is", "--max-tokens", 24, "--temperature", 0)
# As a container does it. The mounts are seen only by that PC's processes, and end with them.
_OWN_MACHINE = 'hostname "$1" && mount --bind "$2" /proc/meminfo && shift 2 && exec "$@"'
_OWN_DISK = 'mount -t tmpfs -o size="$1" disk "$2" && shift 2 && exec "$@"'


class Pc:
    def __init__(self, lab, home, ram, variables, disk=0):
        self.host, self.home, self.screen = lab.host(), home, lab.enter_context(Desktop())
        self.name, self.profile, self._ram, self._variables = home.name, Profile(home, home), ram, variables
        self.profile.create()
        save_settings(self.profile, Settings(when_busy=True))  # the PCs are one machine, and keep it busy
        self._meminfo, self._machine_meminfo = home.with_suffix(".meminfo"), Path("/proc/meminfo").read_text()
        self._meminfo.touch()
        self.leave_free(0.5 * ram)
        own = ["unshare", "--uts", "--mount", "sh", "-c", _OWN_MACHINE, "-", self.name, self._meminfo]
        self.prefix = [*self.host.prefix, *own]
        if disk:
            (home / "store").mkdir()
            self.prefix += ["sh", "-c", _OWN_DISK, "-", disk, home / "store"]
        self.launch()

    def leave_free(self, size):
        """The file keeps its length and is never emptied, since the node may be reading it."""
        text = self._machine_meminfo
        for name, value in {"MemTotal": self._ram, "MemFree": size, "MemAvailable": size}.items():
            text = re.sub(rf"(?m)^{name}:.*", f"{name}: {round(value / 1024):12} kB", text)
        with self._meminfo.open("r+") as file:
            file.write(text)

    def launch(self):
        self.app = self.screen.launch(self.prefix, self.home, **LAN, **self._variables)

    def node(self):
        (child,) = psutil.Process(self.app.pid).children()
        return child

    def status(self):
        return client.call(self.profile, commands.GetStatus())

    def models(self):
        return client.call(self.profile, commands.ListModels()).models

    def messages(self):
        with contextlib.closing(History(self.home / "chats.db")) as history:
            return [entry for chat in history.conversations() for entry in history.entries(chat.id)]

    def ask(self, question):
        self.screen.xdotool("type", question)
        self.screen.press("Return")

    def start_without_a_model(self):
        self.screen.click("Contribute part of this PC", "Next", "Agree", "Later")


@dataclass(frozen=True)
class Sizes:
    """A model, and PCs of which none has the RAM for it."""

    listing: Listing
    laptop: int  # installed
    given: float  # GB, by each desktop


SMALL = Sizes(listing_named(SMOL), 400 * 10**6, 0.11)  # it needs 242 MB, and the laptop has 200


class Household:
    def __init__(self, lab, tmp_path, sizes, checkpoint):
        self._lab, self._folder, self.sizes, self._checkpoint = lab, tmp_path, sizes, Path(checkpoint)
        self.listing, self.model_bytes = sizes.listing, sizes.listing.download_bytes
        with (host := lab.host()).entered():
            self.hub = lab.enter_context(serving_hub(self._checkpoint, tmp_path, host.ip))
        self.hub.listed[self.listing.name] = Repository(self._checkpoint, "llama")
        self.hub.revisions.add(self.listing.revision)
        self.laptop = self._pc("Laptop", sizes.laptop)
        self.laptop.start_without_a_model()

    def _pc(self, name, ram, disk=0):
        variables = {"HF_ENDPOINT": self.hub.address, "HF_HOME": self._folder / f"{name}.hf"}
        return Pc(
            self._lab, self._folder / name, ram, variables | {"HF_HUB_CACHE": variables["HF_HOME"]}, disk
        )

    def add_desktop(self, name, requests="Always take part", disk=0):
        """A new PC, paired with the laptop."""
        desktop = self._pc(name, 8 * 10**9, disk)
        desktop.start_without_a_model()
        here, there = self.laptop.screen, desktop.screen
        here.click("Swarm", "Add a PC")
        there.click("Swarm", "Pair this PC", "Pair with Laptop")
        assert here.see(r"(?m)^\d{3} \d{3}$") == there.see(r"(?m)^\d{3} \d{3}$")
        here.photograph("1-pairing")
        for screen in (here, there):
            screen.click("The codes match")
        here.click("Not now")
        there.click(requests)
        there.press("alt+r", "ctrl+a")
        there.xdotool("type", self.sizes.given)
        there.press("Tab")
        there.click("Done")
        eventually(lambda: desktop.status().contributing, 60)
        assert desktop.status().settings.ram == round(self.sizes.given * 1e9)
        return desktop

    def run_together(self):
        screen = self.laptop.screen
        screen.click("Models")
        screen.xdotool("type", self.listing.aliases[0])
        screen.see(f"(?s){self.listing.title}.*Runs on your PCs together")
        screen.photograph("3-search")
        screen.click("Run this on our PCs")

    def chat(self, seconds=300):
        """In the chat that has opened by itself. Returns the whole reply."""
        laptop = self.laptop
        laptop.screen.see("What is on your mind", seconds)
        laptop.screen.find("Send")
        laptop.screen.photograph("5-ready")
        laptop.ask("Suggest three dishes for a potluck dinner. Answer briefly.")
        laptop.screen.click("Use other PCs")
        eventually(lambda: any(entry.text for entry in laptop.messages()[1:]), seconds)
        # A small model may go on and on, until the desktops together have no room for its cache.
        deadline = time.monotonic() + 20
        while (partial := laptop.messages()[1]).outcome.finish == "writing":
            if time.monotonic() > deadline or len(partial.text) > 3000:
                laptop.screen.press("Escape")
            time.sleep(0.5)
        laptop.screen.photograph("6-answered")
        reply = laptop.messages()[1]
        assert reply.outcome.peers_used and not reply.outcome.error
        return reply

    def await_download(self, share):
        eventually(lambda: self.hub.sent_bytes > share * self.model_bytes, 300)

    def assert_local_logits(self, own_ram=0):
        name, alone = self.listing.name, self._folder / "alone"
        together = potluck_json(
            self.laptop.home, "chat", name, *GREEDY, "--split", "layers", "--ram", own_ram
        )
        root = potluck_json(alone, "add", self._checkpoint)["root"]
        assert [model.root for model in self.laptop.models()] == [root] == [self.listing.roots["q8"]]
        local = potluck_json(alone, "chat", root, *GREEDY)
        assert (local["split"], together["split"]) == ("local", "layers")
        assert together["logits_sha256"] == local["logits_sha256"]


def tell_the_story(house):
    """Returns the desktops, which nobody has touched since they were paired."""
    desktops, laptop = [house.add_desktop(name) for name in ("Study", "Attic")], house.laptop
    laptop.screen.see("Your 3 PCs")
    laptop.screen.photograph("2-paired")
    go_on = house.hub.hold_after(0.55 * house.model_bytes)
    house.run_together()
    house.await_download(0.55)
    laptop.screen.see("(?s)The PCs are downloading their parts(?=.*Study)(?=.*Attic)")
    laptop.screen.photograph("4-downloading")
    go_on()
    assert house.chat().outcome.peers_used == 2
    house.assert_local_logits()
    stored = {pc.name: folder_bytes(pc.home / "store") for pc in (laptop, *desktops)}
    print(f"the hub sent {house.hub.sent_bytes / house.model_bytes:.3f} of the model; stored: {stored}")
    assert house.hub.sent_bytes <= 1.15 * house.model_bytes
    assert stored["Laptop"] < 0.3 * house.listing.pack_bytes
    assert all(pc.status().ram_used <= house.sizes.given * 1e9 for pc in desktops)
    return desktops
