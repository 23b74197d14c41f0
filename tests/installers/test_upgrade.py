"""Today's installers over each earlier release, while that is running and has been used."""

import time

import pytest

from app import VERSION
from tests.installers.constants import GREEDY
from tests.installers.pcs import PACKAGE, SETUP, DebianPc, WindowsPc
from tests.installers.releases import released_installer
from tests.support.json_comparison import changed_values
from tests.support.nodes import eventually
from tests.support.processes import potluck_json
from tests.support.real_models import GRANITE
from tests.support.releases import RELEASED

BANNED = "cd" * 32
SETTINGS = {"audience": "network", "when_busy": "on", "ram": "700MB", "theme": "dark", "schedule": "mon 1-2"}
pytestmark = [pytest.mark.parametrize("release", RELEASED), pytest.mark.usefixtures("checkpoints")]


def use(pc, release):
    """Leaves the app running. Returns all that it then has, and its swarm's invite."""
    assert pc.run(pc.program, "--version").strip() == f"Potluck {release}" != f"Potluck {VERSION}"
    pc.potluck("add", GRANITE)
    for name, value in SETTINGS.items():
        pc.potluck("set", name, value)
    pc.potluck("block", BANNED)
    invite = pc.potluck("invite")["invite"]
    pc.potluck("set", "audience", "network")  # friends would be sought on the internet
    pc.start(pc.app)
    pc.await_app()
    pc.chat_in_the_window(f"{pc.system}-{release}")
    return possessions(pc), invite


def possessions(pc):
    status, reply = pc.potluck("status"), pc.potluck("chat", GRANITE, *GREEDY, "--split", "local")
    return {
        **{command: pc.potluck(command) for command in ("set", "key")},
        "models": pc.potluck("models")["models"],
        "identity": status["key"],
        "swarm": status["swarm"],
        "banned": list(status["blocked"]),
        "chats": pc.messages(),
        "logits": reply["logits_sha256"],
    }


def assert_upgraded(pc, before, invite, lab, folder):
    assert pc.run(pc.program, "--version").strip() == f"Potluck {VERSION}"
    assert "older release" not in pc.attempt(pc.program, "status")[2]  # so the node is the new one too
    assert (before["swarm"], before["banned"], len(before["chats"])) == ("private", [BANNED], 2)
    assert changed_values(before, possessions(pc)) == []
    assert pc.potluck("store", "verify")["damaged"] == 0

    pc.desktop.await_window()
    pc.desktop.photograph(f"{pc.system}-upgraded-chats")
    pc.chat_in_the_window(f"{pc.system}-upgraded")
    assert len(pc.messages()) == 4 and all(entry in pc.messages() for entry in before["chats"])

    potluck_json(folder, "join", invite)
    with lab.host().serve(folder, "--ram", 0, POTLUCK_DISCOVER="lan") as member:
        eventually(lambda: [peer["key"] for peer in member.status()["peers"]] == [before["identity"]], 60)


def test_on_windows(release, lab, tmp_path):
    pc = WindowsPc(lab, tmp_path / "wine")
    pc.run(released_installer(release, SETUP), "/S")
    before, invite = use(pc, release)
    contact = pc.contact()
    pc.run(SETUP, "/S")
    eventually(lambda: pc.contact() not in (contact, None), 120)
    pc.run(pc.app)  # it has started in the tray
    assert_upgraded(pc, before, invite, lab, tmp_path / "member")


def test_on_debian(release, bare_debian, lab, tmp_path):
    bare_debian.install(released_installer(release, PACKAGE))
    pc = DebianPc(lab, bare_debian)
    before, invite = use(pc, release)
    contact = pc.contact()
    bare_debian.install(PACKAGE)
    pc.restart_when_asked()
    eventually(lambda: pc.contact() not in (contact, None), 120)
    time.sleep(2)
    pc.await_app()
    assert_upgraded(pc, before, invite, lab, tmp_path / "member")
