"""Reaches the profile's node, or runs one for the length of a command."""

import argparse
import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator

from app.cli.arguments import UsageError
from app.cli.progress import ProgressDisplay
from app.cli.terminal import show, show_json, warn
from app.config.addresses import parse_address
from app.config.settings import Profile
from app.control import client
from app.control.commands import CONTROL_REVISION, Command, Connect, Result
from app.errors import BusyError
from app.schema.requests import strict_builds
from app.typed import unquote

NODE_CHANGE_S = 15.0  # for another process's node to finish starting or stopping
_OLDER_NODE = (
    "The Potluck that is running is an older release, which ignores newer options. "
    "End it with `potluck quit`, and start it again."
)


def connect_command(arguments: argparse.Namespace) -> Connect:
    """What the flags and the variables ask of the network."""
    discover = unquote(getattr(arguments, "discover", os.environ.get("POTLUCK_DISCOVER", ""))).lower()
    if discover not in ("", "off", "lan", "internet"):
        raise UsageError(f"Potluck cannot discover peers by {discover!r:.80}. Use off, lan or internet.")
    stun, bootstrap = (tuple(getattr(arguments, name, ())) for name in ("stun", "dht_bootstrap"))
    for address in (*stun, *bootstrap):
        parse_address(address)  # refuses a wrong one before a node is started
    listen = getattr(arguments, "listen", None)
    if listen and unquote(listen).isdecimal():  # a port alone
        listen = f":{unquote(listen)}"
    return Connect(
        "off" if discover == "off" else "internet" if discover == "internet" else "lan",
        bool(discover),
        listen,
        getattr(arguments, "peer", []),
        os.environ.get("POTLUCK_KERNELS", "").strip().lower(),
        strict_builds(),
        stun,
        bootstrap,
        gpu=os.environ.get("POTLUCK_GPU", "").strip().lower(),
    )


def ask(profile: Profile, command: Command[Result]) -> Result:
    with contextlib.closing(ProgressDisplay()) as display:
        return client.call(profile, command, display.hear)


def _wait_for_others(finish_work: Callable[[], None]) -> None:
    """A program under `potluck run` may need the node for hours."""
    notice = threading.Timer(
        3, warn, ["This command is done. It waits for other commands that use its node."]
    )
    notice.start()
    try:
        finish_work()
    finally:
        notice.cancel()


def _join(profile: Profile, holds: contextlib.ExitStack) -> bool:
    """False if no node is running, or if it is ending."""
    if not (running := client.running_node(profile)):
        return False
    if running.revision < CONTROL_REVISION:
        return True
    with contextlib.suppress(client.NoNodeError):
        holds.enter_context(client.holding(profile))
        return True
    return False


@contextlib.contextmanager
def node_for(profile: Profile, connect: Connect | None = None, holds: bool = True) -> Iterator[None]:
    """Unless this `holds` it, a node that another command runs may end within the block."""
    own, deadline = None, time.monotonic() + NODE_CHANGE_S
    with contextlib.ExitStack() as opened:
        while own is None and not _join(profile, opened):
            from app.node.node import Node  # slow to import, and not needed beside a running node

            try:
                own = opened.enter_context(contextlib.closing(Node(profile, resident=False)))
            except BusyError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)
        if not own and (running := client.running_node(profile)) and running.revision < CONTROL_REVISION:
            warn(_OLDER_NODE)
        try:
            if connect:
                ask(profile, connect)
            if not own and not holds:
                opened.close()
            yield
        except Exception:
            if own:
                _wait_for_others(own.finish_work)
            raise
        if own:
            _wait_for_others(own.finish_work)


class PassingNodes(contextlib.ExitStack):
    """For a command that waits for its user, and must not keep another command from ending meanwhile."""

    def __init__(self, profile: Profile, connect: Connect) -> None:
        super().__init__()
        self._profile, self._connect = profile, connect

    def connect(self) -> None:
        self.enter_context(node_for(self._profile, self._connect, holds=False))

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """A node runs within the block. If the last one has ended, this command runs the next."""
        with contextlib.ExitStack() as holds:
            while not _join(self._profile, holds):
                self.connect()
            yield


def run_command(
    profile: Profile,
    arguments: argparse.Namespace,
    command: Command[Result],
    describe: Callable[[Result], str],
    online: bool = False,
) -> Result:
    """Sends one command to the node, and prints its result as text or as JSON."""
    with node_for(profile, connect_command(arguments) if online else None):
        result = ask(profile, command)
    if arguments.json:
        show_json({} if result is None else result)
    else:
        show(describe(result))
    return result
