"""`potluck run`."""

import argparse
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path

from app import shim
from app.cli.arguments import UsageError
from app.cli.connect import connect_command, node_for
from app.cli.progress import ProgressDisplay
from app.cli.signals import handling
from app.cli.terminal import warn
from app.config.settings import Profile
from app.control.client import NoNodeError, Request
from app.control.commands import Event, Mount
from app.errors import PotluckError, explain
from app.schema.results import Mounted

LIBRARY = Path(shim.__file__).with_name("libpotluck-shim.so")
_NOT_FOUND, _NOT_RUNNABLE = 127, 126  # the exit statuses that a shell uses


@contextlib.contextmanager
def _mounted(profile: Profile, model: str, lazy: bool) -> Iterator[Mounted]:
    ready: Future[Mounted] = Future()
    display, request = ProgressDisplay(), Request(profile, Mount(model, lazy))

    def hear(event: Event) -> None:
        display.hear(event)
        if isinstance(event, Mounted):
            ready.set_result(event)

    def listen() -> None:
        try:
            request.wait(hear)
        except PotluckError as error:
            display.close()
            if not ready.done():
                ready.set_exception(error)
            elif isinstance(error, NoNodeError):
                warn("potluck: The node has stopped, so reading what is not yet here fails. Run this again.")
            else:
                warn(f"potluck: {explain(error)}")

    listener = threading.Thread(target=listen, name="mount", daemon=True)
    listener.start()
    try:
        while not ready.done():
            with contextlib.suppress(TimeoutError):  # on Windows, Ctrl+C does not end an endless wait
                ready.result(0.2)
        yield ready.result()
    finally:
        request.cancel()
        listener.join()
        request.close()


def _environment(given: dict[str, str], mounted: Mounted) -> dict[str, str]:
    variables = given | mounted.variables

    def add(name: str, value: str) -> None:
        if value not in (others := [part for part in variables.get(name, "").split(":") if part]):
            variables[name] = ":".join([*others, value])

    if getattr(sys, "frozen", False):  # the bundle's libraries are not for other programs
        variables = {k: v for k, v in variables.items() if k != "LD_LIBRARY_PATH" and k[:5] != "_PYI_"}
        if original := variables.pop("LD_LIBRARY_PATH_ORIG", ""):
            variables["LD_LIBRARY_PATH"] = original
    if mounted.variables and " " in str(LIBRARY):  # LD_PRELOAD takes a space as a separator
        add("LD_LIBRARY_PATH", str(LIBRARY.parent))
        add("LD_PRELOAD", LIBRARY.name)
    elif mounted.variables:
        add("LD_PRELOAD", str(LIBRARY))
    return variables


def _wait_for(program: subprocess.Popen[bytes]) -> int:
    """The terminal sends Ctrl+C and Ctrl+\\ to the program too, and only the program may act on them."""

    def pass_on(number: int, frame: object) -> None:
        program.send_signal(number)

    with contextlib.ExitStack() as stack:
        for name in ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP"):
            if number := getattr(signal, name, None):
                passes_on = name in ("SIGTERM", "SIGHUP") or not _is_in_foreground()
                stack.enter_context(handling(number, pass_on if passes_on else signal.SIG_IGN))
        status = program.wait()
    return 128 - status if status < 0 else status


def _is_in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def run(profile: Profile, arguments: argparse.Namespace) -> int:
    words = [*arguments.program, *arguments.after_dashes]
    if not words:
        raise UsageError("There is no program to run. Write it like `potluck run MODEL -- ls -l {}`.")
    if arguments.json:
        raise UsageError("The output of `run` is the program's own. Leave out --json.")
    if not shutil.which(words[0]):
        warn(f"potluck: There is no program {words[0]!r:.100} that can be run. Check its name and the PATH.")
        return _NOT_RUNNABLE if Path(words[0]).exists() else _NOT_FOUND
    lazy = LIBRARY.exists() and ":" not in str(LIBRARY)
    with node_for(profile, connect_command(arguments)), _mounted(profile, arguments.model, lazy) as mounted:
        program = subprocess.Popen(
            [word.replace("{}", mounted.folder) for word in words],
            executable=shutil.which(words[0]),
            env=_environment(arguments.environment, mounted),
            close_fds=False,
        )
        return _wait_for(program)
