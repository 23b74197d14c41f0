"""The .deb, in a Debian that has no Python."""

import hashlib
import shutil
import statistics
import subprocess
import sys
import time

from tests.installers.constants import CHECKOUT, GREEDY, NOTICES, ROOT
from tests.installers.pcs import PACKAGE, DebianPc
from tests.support.ggufs import write_granite
from tests.support.lab import run
from tests.support.nodes import eventually
from tests.support.processes import potluck_json
from tests.support.real_models import GRANITE


def test_from_installing_to_uninstalling(lab, debian, linux_home, linux_alone):
    assert not list(debian.folder.glob("usr/bin/python*"))
    linked = "find /usr/lib/potluck -name '*.so*' | LD_LIBRARY_PATH=/usr/lib/potluck/_internal xargs ldd"
    assert "not found" not in debian.as_root("sh", "-c", linked)
    assert not [
        p for name in ("torch*", "*Qml*", "*Quick*") for p in debian.folder.glob(f"usr/lib/potluck/**/{name}")
    ]
    notices = (debian.folder / "usr/share/doc/potluck/NOTICES.txt").read_text()
    assert [name for name in NOTICES if name not in notices] == []
    run("desktop-file-validate", debian.folder / "usr/share/applications/potluck.desktop")

    pc = DebianPc(lab, debian)
    assert pc.potluck("add", GRANITE)["root"] == ROOT
    assert pc.potluck("chat", GRANITE, *GREEDY)["logits_sha256"] == linux_alone["logits_sha256"]
    pc.potluck("set", "when_busy", "on")
    app = pc.start("potluck")
    pc.pass_first_run("debian")
    pc.chat_in_the_window("debian")
    pc.toggle_in_the_tray("debian")
    pc.start_at_login()
    eventually((entry := debian.home / ".config/autostart/potluck.desktop").exists)
    pc.run("potluck", potluck_json(linux_home.with_name("friend"), "invite")["invite"])
    eventually(lambda: len(pc.desktop.windows()) == 2)
    pc.desktop.await_window()
    pc.desktop.press("alt+j")
    eventually(lambda: pc.settings()["audience"] == "friends" and pc.potluck("doctor")["swarm"] == "private")

    before = pc.belongings()
    debian.as_root("dpkg", "--install", "/tmp/potluck.deb")
    contact = pc.contact()
    pc.restart_when_asked()
    eventually(lambda: pc.contact() not in (contact, None), 120)
    pc.await_app()
    assert pc.belongings() == before and entry.exists()

    debian.as_root("apt-get", "remove", "-qq", "-y", "potluck")
    assert app.wait(30) == 0 and not entry.exists() and not (debian.folder / "usr/lib/potluck").exists()
    assert pc.messages() == before[3]


def test_the_build_asks_for_every_library_that_the_package_depends_on(bare_debian):
    """Otherwise a build on another machine could pass its check, and fail minutes later."""
    listed = (CHECKOUT / "packaging/linux/build-packages.txt").read_text().split()
    plan = bare_debian.as_root("apt-get", "install", "--simulate", "--no-install-recommends", *listed)
    present = {line.split()[1] for line in plan.splitlines() if line.startswith("Inst ")}
    present |= set(bare_debian.as_root("dpkg-query", "--show", "--showformat", "${Package} ").split())
    depends = {part.split()[0] for part in run("dpkg-deb", "--field", PACKAGE, "Depends").split(",")}
    assert depends - present <= {"ca-certificates"}


def test_uninstalling_after_a_crash_leaves_no_port_mapped(world, debian, moe, tmp_path):
    shutil.copytree(moe, debian.folder / "tmp/tiny")
    pc = DebianPc(world, debian)
    pc.help_a_friend_in_another_home("/tmp/tiny", tmp_path / "friend").kill()
    assert pc.host.router.mappings()
    pc.host.run(*debian.command("env", "PATH=/usr/sbin:/usr/bin", "dpkg", "--remove", "potluck"))
    assert not pc.host.router.mappings()


def test_the_units_command_donates_without_a_screen(lab, debian, moe, tmp_path):
    unit = (debian.folder / "usr/lib/systemd/user/potluck.service").read_text()
    command = next(line for line in unit.splitlines() if line.startswith("ExecStart=")).partition("=")[2]
    shutil.copytree(moe, debian.folder / "tmp/tiny")
    pc = DebianPc(lab, debian)
    root = pc.potluck("add", "/tmp/tiny")["root"]
    donor = pc.start("env", "-u", "DISPLAY", *command.split(), stdout=subprocess.PIPE)
    assert donor.stdout.readline() == b"ready\n"
    words = "chat", root, *GREEDY, "--split", "experts", "--ram", 0
    reply = potluck_json(tmp_path / "chatter", *words, prefix=lab.host().prefix, POTLUCK_DISCOVER="lan")
    assert reply["peers_used"] == 1
    donor.terminate()
    assert donor.wait(30) == 0


def test_gguf_files_the_api_and_the_shim_work_in_the_bundle(lab, debian):
    file = write_granite(debian.folder / "tmp/files/tiny.gguf")
    pc = DebianPc(lab, debian)
    root = pc.potluck("add", "/tmp/files/tiny.gguf")["root"]
    files = pc.potluck("publish", "/tmp/files", "--name", "files")["root"]
    summed = pc.run("potluck", "run", files, "--", "sha256sum", "{}/tiny.gguf").split()
    assert summed[0] == hashlib.sha256(file.read_bytes()).hexdigest() and summed[1].startswith("/proc/")

    expected = pc.potluck("chat", root, *GREEDY)["text"]
    server = pc.start("potluck", "api", "--api-key", key := "k" * 32, stdout=subprocess.PIPE)
    assert b"ready\n" in server.stdout
    ask = f"""if True:
        from openai import OpenAI
        client = OpenAI(base_url="http://127.0.0.1:41580/v1", api_key="{key}")
        reply = client.completions.create(model="{root}", prompt="{GREEDY[2]}", max_tokens=24, temperature=0)
        assert reply.choices[0].text == {expected!r}"""
    pc.host.run(sys.executable, "-c", ask)
    server.terminate()
    assert server.wait(30) == 0


def test_how_soon_the_window_shows(lab, debian):
    """A measurement: the time is printed, and not judged."""
    pc, seconds = DebianPc(lab, debian), []
    for _ in range(7):
        started, app = time.monotonic(), pc.start("potluck")
        eventually(pc.desktop.windows, 60)
        seconds.append(time.monotonic() - started)
        assert pc.potluck("quit")["was_running"] and app.wait(30) == 0
    print(f"first {seconds[0]:.2f} s, median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s")
