"""Reaches the profile's node, or runs one for the length of a command."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from app.cli.terminal import ProgressDisplay, warn
from app.config.settings import Profile
from app.control import client
from app.control.commands import CONTROL_REVISION, Command, Connect, Result
from app.errors import BusyError

_HANDOVER_S = 15.0  # for another process's node to finish starting or stopping
_OLDER_NODE = (
    "The Potluck that is running is an older release, which ignores newer options. "
    "End it with `potluck quit`, and start it again."
)


def ask(profile: Profile, command: Command[Result]) -> Result:
    with contextlib.closing(ProgressDisplay()) as display:
        return client.call(profile, command, display.hear)


def _wait_for_others(finish_work: Callable[[], None]) -> None:
    """A program under `potluck run` may need the node for hours."""
    notice = threading.Timer(
        3, warn, ["This command is done, and stays until the others that use its node are."]
    )
    notice.start()
    try:
        finish_work()
    finally:
        notice.cancel()


@contextlib.contextmanager
def node_for(profile: Profile, wish: Connect | None = None) -> Iterator[None]:
    own, deadline = None, time.monotonic() + _HANDOVER_S
    while own is None and not (running := client.running_node(profile)):
        from app.node.node import Node  # slow to import, and not needed beside a running node

        try:
            own = Node(profile, resident=False)
        except BusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
    if running and running.revision < CONTROL_REVISION:
        warn(_OLDER_NODE)
    try:
        if wish:
            ask(profile, wish)
        try:
            yield
        except Exception:
            if own:
                _wait_for_others(own.finish_work)
            raise
        if own:
            _wait_for_others(own.finish_work)
    finally:
        if own:
            own.close()
