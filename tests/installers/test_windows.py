"""Potluck-Setup.exe under Wine."""

import shutil
import subprocess

import pytest
import runtime
import windows
from wine import Wine, windows_path

from app import VERSION
from tests.installers.constants import CHECKOUT, GREEDY, NOTICES, ROOT
from tests.installers.pcs import SETUP, WindowsPc
from tests.support.nodes import eventually
from tests.support.processes import potluck_json
from tests.support.real_models import GRANITE

WINDOWS = r"HKCU\Software\Microsoft\Windows\CurrentVersion"
FIREWALL = r"HKLM\SYSTEM\CurrentControlSet\Services\SharedAccess\Parameters\FirewallPolicy"
LAN = {"POTLUCK_DISCOVER": "lan"}
NOT_FOR_WINE = (
    # Wine gives the caller's CPU time as a child's, so the waiting test uses up the worker's limit.
    "tests/ui/test_formulas.py::test_a_models_formulas_are_drawn_and_copied_as_written",
    # One step of this template takes over a second there.
    "tests/chat/test_text.py::test_a_hostile_template_is_stopped[{{ ('a ' * 3000000) | urlize }}]",
    # Wine makes a folder named `file:`, which Windows forbids, and then cannot remove it.
    "tests/cli/test_odd_input.py::test_an_odd_home['file:///%00']",
)


def traces(pc):
    """All that an installation leaves outside its folder."""
    return {
        "login": pc.registry(rf"{WINDOWS}\Run", "Potluck"),
        "listing": pc.registry(rf"{WINDOWS}\Uninstall\Potluck", "DisplayVersion"),
        "links": pc.registry(r"HKCU\Software\Classes\potluck", "URL Protocol") is not None,
        "path": pc.is_on_the_path(),
        "menu": any(pc.user.glob("AppData/Roaming/Microsoft/Windows/Start Menu/Programs/Potluck.lnk")),
    }


def test_the_installer_is_under_80_mb():
    print(f"{SETUP.stat().st_size:,} bytes")
    assert SETUP.stat().st_size < 80e6


def test_from_installing_to_uninstalling(lab, linux_home, linux_alone, tmp_path):
    pc = WindowsPc(lab, tmp_path / "wine")
    pc.run(
        "reg", "add", rf"{FIREWALL}\PublicProfile", "/v", "EnableFirewall", "/t", "REG_DWORD", "/d", 1, "/f"
    )
    pc.click_through_setup()
    pc.await_app()
    assert pc.run("cmd", "/c", "potluck", "--version").strip() == f"Potluck {VERSION}"
    notices = (pc.folder / "NOTICES.txt").read_text()
    assert [name for name in NOTICES if name not in notices] == []
    assert "\0" not in notices
    assert not [path for name in ("torch*", "*Qml*", "*OpenGL*", "opengl*") for path in pc.folder.rglob(name)]

    # Nothing listens until the firewall's question has been explained.
    status = pc.potluck("status")
    assert (status["firewall"], status["discover"], status["listening"]) == ("unasked", "off", None)
    assert pc.potluck("add", GRANITE)["root"] == ROOT
    pc.potluck("set", "when_busy", "on")
    pc.potluck("set", "ram", "800MB")
    pc.pass_first_run("windows")
    pc.chat_in_the_window("windows")
    assert pc.potluck("chat", GRANITE, *GREEDY)["logits_sha256"] == linux_alone["logits_sha256"]

    # Each computes for the other, and finds it by mDNS.
    with lab.host().serve(linux_home, "--ram", "2GB", **LAN) as donor:
        eventually(lambda: pc.potluck("status")["peers"], 60)
        reply = pc.potluck("chat", GRANITE, *GREEDY, "--split", "experts", "--ram", 0)
        assert (reply["logits_sha256"], reply["peers_used"]) == (linux_alone["logits_sha256"], 1)
        assert donor.status()["calls_served"] > 0
    pc.toggle_in_the_tray("windows")
    eventually(lambda: pc.potluck("status")["activity"] == "Ready", 120)
    words = "chat", GRANITE, *GREEDY, "--split", "experts", "--ram", 0
    reply = potluck_json(linux_home, *words, prefix=lab.host().prefix, **LAN)
    assert (reply["logits_sha256"], reply["peers_used"]) == (linux_alone["logits_sha256"], 1)

    program = "C:" + windows_path(pc.program).partition("drive_c")[2]
    block = f"v2.10|Action=Block|Active=TRUE|Dir=In|Protocol=6|Profile=Public|App={program.lower()}|"
    pc.run("reg", "add", rf"{FIREWALL}\FirewallRules", "/v", "Potluck", "/d", block, "/f")
    eventually(lambda: pc.potluck("status")["firewall"] == "blocked", 60)
    pc.start_at_login()
    pc.desktop.photograph("windows-firewall")
    pc.click_link(potluck_json(linux_home.with_name("friend"), "invite")["invite"])
    eventually(lambda: len(pc.desktop.windows()) == 2, 60)
    pc.desktop.photograph("windows-invite")
    pc.desktop.await_window()
    pc.desktop.press("alt+j")
    eventually(lambda: pc.potluck("status")["swarm"] == "private", 60)
    installed = traces(pc)
    assert all(installed.values()) and "potluckw.exe" in installed["login"], installed

    before, contact = pc.belongings(), pc.contact()
    (stale := pc.folder / "_internal/stale.dll").touch()
    pc.run(SETUP, "/S")
    eventually(lambda: pc.contact() not in (contact, None), 120)
    assert not stale.exists()
    assert (pc.belongings(), traces(pc)) == (before, installed)

    pc.run(pc.folder / "uninstall-potluck.exe", "/S")
    eventually(lambda: not pc.folder.exists(), 120)
    assert not any(traces(pc).values()) and not (pc.data / "node.json").exists()
    pc.run(SETUP, "/S")
    assert pc.belongings() == before

    pc.run(pc.folder / "uninstall-potluck.exe")
    pc.desktop.await_window("Potluck Uninstall")
    pc.desktop.press("Return")
    eventually(lambda: len(pc.desktop.windows("Potluck Uninstall")) == 2, 60)
    pc.desktop.photograph("windows-uninstall")
    assert pc.messages()
    pc.desktop.await_window("Potluck Uninstall")
    pc.desktop.press("alt+y")
    eventually(lambda: not pc.folder.exists() and not pc.data.exists(), 120)


def test_uninstalling_after_a_crash_leaves_no_port_mapped(world, moe, tmp_path):
    pc = WindowsPc(world, tmp_path / "wine")
    pc.run(SETUP, "/S")
    pc.help_a_friend_in_another_home(windows_path(moe), tmp_path / "friend")
    pc.wine.stop()
    assert pc.host.router.mappings()
    pc.run(pc.folder / "uninstall-potluck.exe", "/S")
    eventually(lambda: not pc.folder.exists(), 120)
    assert not pc.host.router.mappings()


def test_the_quick_tests_pass(lab, tmp_path):
    # A copy, since the next bundle would take in whatever the tests install.
    python = shutil.copytree(runtime.prepare(windows.PLATFORM), tmp_path / "python", symlinks=True)
    lab.callback(shutil.rmtree, python, ignore_errors=True)  # pytest removes it first, unless the test fails
    pins = "--constraints", runtime.PINS / "wheels.txt"
    runtime.install(python, windows.PLATFORM, *pins, "--requirements", "pyproject.toml", "--extra", "test")
    windows.copy_app(tmp_path / "app")
    for name in ("tests", "packaging", "docs"):
        shutil.copytree(CHECKOUT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, tmp_path)
    wine = Wine(runtime.WORK / windows.PLATFORM / "wine", python)
    wine.stop()  # its server must be in the namespace too
    wine.command[:0] = lab.host().prefix
    lab.callback(wine.stop)
    try:
        wine.python(
            "-m", "pytest", "-q", "-n", 2, "-rs", *(f"--deselect={it}" for it in NOT_FOR_WINE), cwd=tmp_path
        )
    except subprocess.CalledProcessError:
        pytest.fail("See the output above.", pytrace=False)
