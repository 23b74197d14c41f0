"""`potluck quit`, `potluck uninstall`, and links. tests/installers runs the installers themselves."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from app.config.settings import Profile
from app.control import client, single_instance
from app.host import login
from app.host.search_path import with_folder
from tests.support.in_process import failure, potluck, potluck_json
from tests.support.nodes import eventually
from tests.support.processes import Serving, command_line, environment

FOLDER = r"C:\Users\김\Programs\Potluck"


def test_quit_ends_a_donor_tidily(tmp_path):
    assert potluck_json(tmp_path / "home", "quit") == {"was_running": False} and not any(tmp_path.iterdir())
    with Serving(tmp_path / "home") as donor:
        assert potluck_json(donor.home, "quit") == {"was_running": True}
        assert donor.process.wait(30) == 0 and not (donor.home / "node.json").exists()


def test_a_link_reaches_the_running_app_and_quit_ends_that(tmp_path, stack):
    profile = Profile(tmp_path, tmp_path)
    app = stack.enter_context(subprocess.Popen(command_line(["--background"]), env=environment(tmp_path)))
    stack.callback(app.kill)
    eventually(lambda: client.is_running(profile), 60)
    second = potluck(tmp_path, "potluck://join/x", "--version", "--listen", "nonsense")
    assert (second.returncode, second.stdout, second.stderr) == (0, "", "")
    assert potluck_json(tmp_path, "quit") == {"was_running": True}
    assert app.wait(30) == 0 and not single_instance.has_window(profile) and not client.is_running(profile)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it would erase the developer's own profile")
def test_uninstalling_keeps_the_data_unless_it_is_told_otherwise(tmp_path, moe, monkeypatch):
    config, data, drive = (tmp_path / name for name in ("config", "data", "drive"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(config))
    monkeypatch.setenv("XDG_DATA_HOME", str(data))
    potluck_json("", "add", moe)
    potluck_json("", "store", "move", drive)
    (drive / "holiday.jpg").touch()
    login.set_start_at_login(True)
    (wanted := config / "systemd/user/default.target.wants").mkdir(parents=True)
    (wanted / "potluck.service").symlink_to("/nowhere")

    assert "POTLUCK_HOME" in failure(drive, "uninstall", "--erase") and login.starts_at_login()
    potluck_json("", "uninstall")
    assert not login.starts_at_login() and not any(wanted.iterdir())
    assert potluck_json("", "chat", "tiny", "--prompt", "Hi", "--max-tokens", 1)["prompt_tokens"]
    potluck_json("", "uninstall", "--erase")
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [drive / "holiday.jpg"]


@pytest.mark.parametrize(
    "path", ["", r"%USERPROFILE%\bin;", ";".join([r'"C:\a b"', "", *[r"D:\long"] * 400])], ids=len
)
def test_the_path_gains_one_entry_and_is_then_as_it_was(path):
    added = with_folder(path, FOLDER, True)
    assert added.split(";").count(FOLDER) == 1 and added.startswith(path)
    assert with_folder(added.replace(FOLDER, FOLDER.upper() + "\\"), FOLDER, True) == added
    assert with_folder(added, FOLDER, False) == path


def test_the_pins_cover_what_the_project_asks_for():
    """Else an installer would be built without a library."""
    checkout = Path(__file__).parents[2]
    pins = list(map(Requirement, (checkout / "packaging/pins/wheels.txt").read_text().splitlines()))
    for wish in map(
        Requirement, tomllib.loads((checkout / "pyproject.toml").read_text())["project"]["dependencies"]
    ):
        versions = [
            next(iter(pin.specifier)).version for pin in pins if pin.name == canonicalize_name(wish.name)
        ]
        assert versions and all(version in wish.specifier for version in versions), (
            f"run `make pins` for {wish}"
        )
