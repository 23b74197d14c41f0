"""The commands that installers need: ending the app, and undoing what it has set up."""

import argparse
import contextlib
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from app.cli.terminal import show, show_json, warn
from app.config.settings import Profile, load_settings
from app.control import client, commands, single_instance
from app.errors import PotluckError
from app.files import is_locked
from app.host.login import disable_service, set_start_at_login
from app.host.search_path import set_on_path
from app.messages.node import NodeCode
from app.schema.reachability import MAPPING_FILE

_QUIT_S = 20.0  # the window waits 16 s for its node to end


def _await_end(is_running: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _QUIT_S
    while is_running():
        if time.monotonic() > deadline:
            raise PotluckError(NodeCode.STILL_RUNNING())
        time.sleep(0.1)


def _end(profile: Profile) -> bool:
    """Returns whether anything was running. The window ends first, or it would restart its node."""
    lock = profile.data / "node.lock"

    def has_node() -> bool:
        # A node that is already quitting refuses commands. Only its lock says when it has gone.
        with contextlib.suppress(PotluckError):
            client.call(profile, commands.Quit())
        return lock.exists() and is_locked(lock)

    was_running = single_instance.has_window(profile) or (lock.exists() and is_locked(lock))
    single_instance.send(profile, single_instance.WindowRequest(quit=True))
    _await_end(lambda: single_instance.has_window(profile))
    _await_end(has_node)
    return was_running


def quit_app(profile: Profile, arguments: argparse.Namespace) -> None:
    was_running = _end(profile)
    if arguments.json:
        show_json({"was_running": was_running})
    else:
        show("Potluck has quit." if was_running else "Potluck was not running.")


def register(profile: Profile, arguments: argparse.Namespace) -> None:
    set_on_path(True)


def _erase(profile: Profile) -> None:
    from app.store import maintenance  # slow to import, and `quit` does not need it

    if moved := load_settings(profile).store:
        maintenance.erase(Path(moved))
    for folder in (profile.data, profile.config):
        if folder.exists():
            shutil.rmtree(folder)


def uninstall(profile: Profile, arguments: argparse.Namespace) -> None:
    from app.net.nat.portmap import remove_leftover  # as above

    if arguments.erase and os.environ.get("POTLUCK_HOME"):
        raise PotluckError(NodeCode.HOME_NOT_ERASED())
    set_start_at_login(False)
    disable_service()
    set_on_path(False)
    _end(profile)
    if not remove_leftover(profile.data / MAPPING_FILE):
        warn(
            "A router that passed a port on to this PC does not answer. Its lease usually ends in 20 minutes."
        )
    if arguments.erase:
        _erase(profile)
    if arguments.json:
        show_json({"erased": arguments.erase})
    else:
        rest = "are deleted" if arguments.erase else f"are still in {profile.data}"
        show(f"Potluck has quit, and no longer starts by itself. Your models and chats {rest}.")
