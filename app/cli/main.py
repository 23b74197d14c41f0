"""The `potluck` command's entry point."""

import argparse
import ctypes
import gc
import importlib
import io
import os
import signal
import sys
from types import FrameType
from typing import NoReturn

from app.cli.arguments import UsageError, build_parser, network_wish
from app.cli.terminal import warn
from app.config.settings import Profile
from app.errors import PotluckError, explain
from app.messages.node import NodeCode
from app.schema.reachability import INTERNET_FILE, PUBLIC_NOTICE
from app.schema.requests import RunOptions

# Imported on use, so that a command pays only for what it needs.
_COMMANDS = {
    **{name: f"models.{name}" for name in ("add", "publish", "get", "remove", "models", "status", "store")},
    **{name: f"keys.{name}" for name in ("key", "trust", "block")},
    **{name: f"swarm.{name}" for name in ("invite", "join", "leave")},
    "set": "models.change",
    "chat": "chat.chat",
    "score": "chat.score",
    "serve": "serve.serve",
    "node": "serve.child_node",
    "run": "run.run",
    "api": "api.api",
    "bench": "bench.bench",
    "doctor": "doctor.doctor",
    **{name: f"installation.{name}" for name in ("register", "uninstall")},
    "quit": "installation.quit_app",
}
_ONLINE = ("get", "models", "serve", "chat", "score", "status", "run", "api")  # `doctor` tells by itself

_GIVEN_ENVIRONMENT = dict(os.environ)  # `run` passes it on without what `main` adds

_MAX_LINK_CHARACTERS = 2000
_ERROR_ICON = 0x10


class _Terminated(SystemExit):
    pass


def _terminate(number: int, frame: FrameType | None) -> NoReturn:
    raise _Terminated(128 + number)


def _has_display() -> bool:
    variables = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    return sys.platform in ("win32", "darwin") or any(os.environ.get(name) for name in variables)


def _tell_of_the_dht(profile: Profile, arguments: argparse.Namespace) -> None:
    """Before a profile first uses it."""
    wish = network_wish(arguments)
    if wish.discover == "internet" and not wish.dht_bootstrap and not (profile.data / INTERNET_FILE).exists():
        warn(PUBLIC_NOTICE)


def _run(words: list[str]) -> int:
    parser, profile, invite = build_parser(), Profile.current(), ""
    if words and words[0].lower().startswith("potluck:"):
        # A web page chooses a link's text, so whatever follows it is never taken for flags.
        invite, words = " ".join(words)[:_MAX_LINK_CHARACTERS], []
    # argparse would drop a `--` of the program's own.
    ours = words.index("--") if "--" in words and "run" in words[: words.index("--")] else len(words)
    arguments = parser.parse_args(words[:ours], argparse.Namespace(json=False))
    arguments.after_dashes, arguments.environment = words[ours + 1 :], _GIVEN_ENVIRONMENT
    if os.environ.get("LUMABRI_ENCRYPT", "").strip() == "0":
        warn("LUMABRI_ENCRYPT=0 changes nothing: encryption stays on.")
    if arguments.command is None:
        if _has_display():
            from app.ui.main import run_app

            RunOptions()  # refuses a wrong POTLUCK_VERIFY while there is a terminal to say so
            return run_app(profile, network_wish(arguments), words, arguments.background, invite)
        if invite:
            raise PotluckError(NodeCode.NO_DISPLAY_FOR_INVITE())
        warn("There is no display, so this is the terminal chat.")
        return _run([*words, "chat"])
    if arguments.command in _ONLINE:
        _tell_of_the_dht(profile, arguments)
    module, function = _COMMANDS[arguments.command].split(".")
    try:
        return int(getattr(importlib.import_module(f"app.cli.{module}"), function)(profile, arguments) or 0)
    except _Terminated:
        if module in ("serve", "api"):
            return 0
        raise


def _report(failure: str) -> None:
    warn(f"potluck: {failure}")
    if sys.platform == "win32" and sys.stderr is None:  # it was started by a click
        ctypes.windll.user32.MessageBoxW(None, failure, "Potluck", _ERROR_ICON)


def main() -> NoReturn:
    # Potluck never calls BLAS, whose idle threads would spin on the engine's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # importing makes many objects and no garbage
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    signal.signal(signal.SIGTERM, _terminate)
    try:
        status = _run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    except UsageError as error:
        _report(str(error))
        status = 2
    except (PotluckError, OSError, MemoryError) as error:
        _report(str(explain(error)))
        status = 1
    sys.exit(status)
