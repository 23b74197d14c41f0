"""PCs with an installed Potluck, worked from outside."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from huggingface_hub.constants import HF_HUB_CACHE
from runtime import WORK, prepare
from wine import Wine, own_wine_will_do, windows_path

from app.chat.history import History
from tests.slow.desktop import Desktop
from tests.support.lab import run
from tests.support.nodes import eventually
from tests.support.processes import potluck_json
from tests.support.routers import Pc, World

SETUP, PACKAGE = (Path(__file__).parents[2] / "dist" / n for n in ("Potluck-Setup.exe", "potluck_amd64.deb"))
_INSTALL = "apt-get", "install", "-qq", "-y", "--no-install-recommends"
_VULKAN = "libvulkan1", "mesa-vulkan-drivers"
_MOUNTS = """
    root=$1 cache=$2 && shift 2
    for folder in /dev /proc /sys; do mount --rbind $folder "$root$folder"; done
    mkdir -p "$root/tmp/.X11-unix" "$root/hub" /tmp/.X11-unix
    mount --bind /tmp/.X11-unix "$root/tmp/.X11-unix"
    mount --bind -o ro "$cache" "$root/hub"
    exec chroot "$root" "$@"
"""


class InstalledPc:
    """In a network namespace, with a screen. `program` is the command, and `app` opens the window."""

    def __init__(self, lab):
        self.host = lab.place("upnp") if isinstance(lab, World) else lab.host()
        self._lab, self.desktop = lab, lab.enter_context(Desktop())

    def start(self, *words, **options):
        options = {"stdin": subprocess.DEVNULL, "env": self.variables, "cwd": "/"} | options
        process = subprocess.Popen([*self.host.prefix, *map(str, self.command(*words))], **options)
        self._lab.callback(process.kill)
        return process

    def attempt(self, *words, typed=""):
        """Its status, output and errors. A pipe would stay open in any program that it leaves running."""
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            keyboard = subprocess.PIPE if typed else subprocess.DEVNULL
            process = self.start(*words, stdin=keyboard, stdout=output, stderr=errors)
            process.communicate(typed.encode(), 900)
            return process.returncode, *(
                os.pread(f.fileno(), 1 << 24, 0).decode(errors="replace") for f in (output, errors)
            )

    def run(self, *words, typed=""):
        status, output, errors = self.attempt(*words, typed=typed)
        assert status == 0, output + errors
        return output

    def potluck(self, *words, typed=""):
        return json.loads(self.run(self.program, *words, "--json", typed=typed))

    def contact(self):
        """Differs from one run of the node to the next."""
        with contextlib.suppress(FileNotFoundError):
            return (self.data / "node.json").read_bytes()
        return None

    def settings(self):
        return json.loads(self.settings_file.read_bytes()) if self.settings_file.exists() else {}

    def messages(self):
        """From a copy, since the locks of Wine and of Linux do not see each other."""
        with tempfile.TemporaryDirectory() as folder:
            for name in ("chats.db", "chats.db-wal"):
                with contextlib.suppress(FileNotFoundError):
                    shutil.copy(self.data / name, folder)
            with contextlib.closing(History(Path(folder, "chats.db"))) as history:
                return [entry for chat in history.conversations() for entry in history.entries(chat.id)]

    def await_app(self):
        self.desktop.await_window()
        eventually((self.data / "node.json").exists, 120)
        time.sleep(8)

    def pass_first_run(self, name):
        """Gives nothing, and takes the first model."""
        self.await_app()
        self.desktop.press("alt+c", "alt+n")
        self.desktop.photograph(f"{name}-with-whom")
        self.desktop.press("alt+a")
        eventually(lambda: self.settings().get("audience") == "network", 60)
        time.sleep(2)
        self.desktop.press("alt+s")

    def chat_in_the_window(self, name, on_peers=False):
        time.sleep(2)
        earlier = self.messages()
        self.desktop.xdotool("type", "What is the capital of France? Answer in one sentence.")
        self.desktop.press("Return")
        if on_peers:
            eventually(lambda: len(self.desktop.windows()) == 2, 60)
            self.desktop.await_window()
            self.desktop.press("alt+u")

        def new_replies():
            replies = [entry for entry in self.messages() if entry.role == "assistant"]
            replies = [entry for entry in replies if entry.outcome.finish != "writing"]
            return replies if len(replies) > len(earlier) // 2 else None

        replies = eventually(new_replies, 300)
        reply = next((entry for entry in replies if entry not in earlier), replies[-1])
        self.desktop.photograph(f"{name}-chat")
        assert reply.outcome.finish == "stop" and "Paris" in reply.text, reply
        return reply

    def toggle_in_the_tray(self, name):
        for wanted in (True, False, True):
            self.desktop.choose_in_tray("c", picture=f"{name}-tray")
            eventually(lambda wanted=wanted: self.settings()["contribute"] == wanted, 60)
            time.sleep(3)

    def start_at_login(self):
        self.desktop.await_window()
        self.desktop.press("ctrl+5", "alt+l")

    def save_report(self):
        self.desktop.await_window()
        self.desktop.press("ctrl+5", "alt+b")
        self.desktop.await_window("Save a report")
        path, typed = self.place("report.txt")
        self.desktop.press("ctrl+a")
        self.desktop.xdotool("type", typed)
        self.desktop.press("Return")
        eventually(path.exists, 120)
        self.desktop.photograph(f"{self.system}-report")
        return path.read_text("utf-8")

    def given(self, source):
        """Puts a file or a folder on this PC, and returns what it is called there."""
        path, name = self.place(source.name)
        run("cp", "-r", "--no-preserve=mode", source, path)
        return name

    def help_a_friend_in_another_home(self, model, folder):
        """That needs every library that is imported late. Its node is left running, with a port mapped."""
        world, root = self._lab, self.potluck("add", model)["root"]
        potluck_json(folder, "join", self.potluck("invite")["invite"])
        node = self.start(self.program, "serve", *world.flags)
        eventually(self.host.router.mappings, 120)
        friend = Pc(world, world.place("cone"), folder)
        assert friend.chat(root).peers_used == 1 and self.potluck("status")["reachability"]["in_dht"]
        return node

    def belongings(self):
        models = [(model["root"], model["stored_bytes"]) for model in self.potluck("models")["models"]]
        return self.potluck("status")["key"], self.potluck("key"), self.settings(), self.messages(), models


class WindowsPc(InstalledPc):
    system = "windows"

    def __init__(self, lab, folder):
        super().__init__(lab)
        self.wine = Wine(folder, prepare("win-64"))
        lab.callback(shutil.rmtree, folder, ignore_errors=True)
        lab.callback(self.wine.stop)
        hub = {"HF_HUB_CACHE": windows_path(Path(HF_HUB_CACHE))}
        self.variables = self.wine.variables | hub | {"DISPLAY": self.desktop.variables["DISPLAY"]}
        self.user = next(path for path in (folder / "drive_c/users").iterdir() if path.name != "Public")
        self.data, self.folder = (
            self.user / "AppData/Local/Potluck",
            self.user / "AppData/Local/Programs/Potluck",
        )
        self.program, self.settings_file = self.folder / "potluck.exe", self.data / "settings.json"
        self.app = self.folder / "potluckw.exe"

    def place(self, name):
        """A file in the user's folder, as Linux and as this PC call it."""
        return self.user / name, "C:" + windows_path(self.user / name).partition("drive_c")[2]

    def command(self, *words):
        return [*self.wine.command, *words]

    def force_a_software_gpu(self):
        """Wine passes Vulkan on to the Linux that it runs in."""
        if not own_wine_will_do():
            run("chroot", WORK / "roots/wine", *_INSTALL, *_VULKAN)
        self.variables["POTLUCK_GPU"] = "force"

    def click_through_setup(self):
        setup = self.start(SETUP)
        self.desktop.await_window("Potluck Setup")
        self.desktop.photograph("windows-setup")
        self.desktop.press("Return")
        eventually(lambda: self.program.exists() and self.is_on_the_path(), 300)
        time.sleep(5)
        self.desktop.photograph("windows-installed")
        self.desktop.press("Return")
        assert setup.wait(60) == 0

    def click_link(self, link):
        # Unlike Windows, Wine looks for a link's program only among the machine's classes.
        classes = r"\Software\Classes\potluck"
        self.run("reg", "copy", f"HKCU{classes}", f"HKLM{classes}", "/s", "/f")
        self.run("start", link)

    def is_on_the_path(self):
        return "Potluck" in (self.registry(r"HKCU\Environment", "Path") or "")

    def registry(self, key, name):
        status, output, _ = self.attempt("reg", "query", key, "/v", name)
        return None if status else output.split("    ")[-1].strip()


class Debian:
    """A copy of the least Debian 12 that there is, with the ordinary user ada."""

    def __init__(self, folder):
        self.folder, bare = folder, WORK / "roots/bare"
        if not (made := bare.with_suffix(".made")).exists():
            shutil.rmtree(bare, ignore_errors=True)
            bare.mkdir(parents=True)
            run("unshare", "--mount", "debootstrap", "--variant=minbase", "bookworm", bare)
            made.touch()
        run("cp", "-a", bare, folder)
        (folder / "etc/dpkg/dpkg.cfg.d/fast").write_text("force-unsafe-io\n")
        self.as_root("useradd", "--create-home", "ada")
        self.home = folder / "home/ada"

    def command(self, *words):
        return ["unshare", "--mount", "sh", "-ec", _MOUNTS, "sh", self.folder, HF_HUB_CACHE, *words]

    def as_root(self, *words):
        return run(
            *self.command("env", "-i", "PATH=/usr/sbin:/usr/bin", "DEBIAN_FRONTEND=noninteractive", *words)
        )

    def install(self, package):
        shutil.copy(package, self.folder / "tmp/potluck.deb")
        self.as_root(*_INSTALL, "/tmp/potluck.deb")

    def as_ada(self, *words):
        """The command. The words may begin with variables."""
        variables = "HOME=/home/ada", "PATH=/usr/bin", "LANG=C.UTF-8", "HF_HUB_CACHE=/hub"
        user = "setpriv", "--reuid=ada", "--regid=ada", "--clear-groups"
        return self.command(*user, "env", "-i", "--chdir=/home/ada", *variables, *words)


class DebianPc(InstalledPc):
    system, program, app, variables = "debian", "potluck", "potluck", None

    def __init__(self, lab, debian):
        super().__init__(lab)
        self.debian, self.data = debian, debian.home / ".local/share/Potluck"
        self.settings_file = debian.home / ".config/Potluck/settings.json"
        self._assignments = [f"DISPLAY={self.desktop.variables['DISPLAY']}"]

    def command(self, *words):
        return self.debian.as_ada(*self._assignments, *words)

    def force_a_software_gpu(self):
        self.debian.as_root(*_INSTALL, *_VULKAN)
        self._assignments.append("POTLUCK_GPU=force")

    def place(self, name):
        return self.debian.home / name, f"/home/ada/{name}"

    def restart_when_asked(self):
        """The window looks for an upgrade every 15 s, and then has the button at its top right."""
        time.sleep(16)
        self.desktop.photograph("debian-asks-to-restart")
        self.desktop.xdotool("mousemove", "--window", self.desktop.windows()[0], 1025, 26, "click", 1)
