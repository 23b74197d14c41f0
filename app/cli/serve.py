"""The commands that are the node: `potluck serve`, and the window's child."""

import argparse
import contextlib
import json
import sys
import time

from app.cli.connect import NODE_CHANGE_S, connect_command
from app.cli.progress import ProgressDisplay
from app.cli.terminal import warn
from app.cli.wording import remarks_on
from app.config.settings import Profile
from app.control.client import running_node
from app.errors import BusyError, PotluckError, explain
from app.jobs import Job
from app.messages.codec import to_builtins
from app.node.node import Node
from app.sizes import format_size

_FLAGS = ("ram", "gpu_memory", "disk", "from_disk", "upload_limit", "download_limit", "relay")


def _resident_node(profile: Profile) -> Node:
    """Waits a while for a node that lasts only as long as some command."""
    deadline = time.monotonic() + NODE_CHANGE_S
    while True:
        try:
            return Node(profile, resident=True)
        except BusyError:
            if time.monotonic() > deadline or ((other := running_node(profile)) and other.resident):
                raise
            time.sleep(0.1)


def serve(profile: Profile, arguments: argparse.Namespace) -> int:
    connect, job = connect_command(arguments), Job(ProgressDisplay().hear)
    flags = {name: value for name in _FLAGS if (value := getattr(arguments, name)) is not None}
    flags |= {"cores": arguments.threads} if arguments.threads else {}
    with contextlib.closing(_resident_node(profile)) as node, contextlib.suppress(KeyboardInterrupt):
        node.controller.connect(connect, job)
        node.serve(flags, arguments.model, job)
        status = node.reporter.status()
        in_ram = format_size(status.ram_used)
        on_card = f" and {format_size(status.gpu.used)} on {status.gpu.name}" if status.gpu.used else ""
        warn(f"Listening on {status.listening}, with {in_ram} of experts in RAM{on_card}.")
        print("ready", flush=True)
        told: set[str] = set()
        while True:
            firewall, release = node.network.discovery.firewall(), node.controller.update_check.newer
            problems = set(remarks_on(node.reporter.problems(), firewall, release))
            for problem in problems - told:
                warn(problem)
            told = problems
            time.sleep(1)
    return 0


def child_node(profile: Profile, arguments: argparse.Namespace) -> int:
    """Prints `ready`, or else why not: as a Message in JSON, which the window puts into its language."""
    try:
        _run_until_input_closes(profile, arguments)
    except (PotluckError, OSError) as error:
        print(json.dumps(explain(error), default=to_builtins), flush=True)
        return 1
    return 0


def _run_until_input_closes(profile: Profile, arguments: argparse.Namespace) -> None:
    """The parent closes it, also by crashing."""
    with contextlib.closing(_resident_node(profile)) as node, contextlib.suppress(KeyboardInterrupt):
        connect = connect_command(arguments)
        # The first run explains Windows' firewall question.
        connect.after_first_run = node.network.discovery.firewall() == "unasked"
        node.controller.connect(connect, Job())
        with contextlib.suppress(PotluckError, OSError):  # the status reports it
            node.controller.apply_settings()
        print("ready", flush=True)
        sys.stdin.read()
