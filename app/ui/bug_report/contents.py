"""Gathers the report. It is in English, for whoever mends the bug."""

import contextlib
import functools
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import psutil
from PySide6.QtCore import qVersion

from app import VERSION
from app.api.key import KEY_FILE, api_key
from app.config.settings import Profile, load_settings
from app.control import client
from app.engine.kernels.cores import usable_cores
from app.engine.kernels.library import kernel_sets
from app.errors import PotluckError, explain
from app.host.cpu_name import cpu_name
from app.host.login import own_command
from app.sizes import format_size
from app.ui.bug_report.redaction import redact, without_error_texts

_DOCTOR_S = 60.0  # its checks of the internet take up to half of that
_PRIVATE_SETTINGS = ("networks", "chat_circles", "peers", "api_origins")
_SECRET_VARIABLE = re.compile("TOKEN|KEY|SECRET|PASSWORD", re.IGNORECASE)
_LOGS = ("potluck.log.1", "potluck.log", "window.log.1", "window.log")


def _versions() -> str:
    import numpy as np

    origin = "an installer" if getattr(sys, "frozen", False) else "pip"
    libraries = f"Python {platform.python_version()}, Qt {qVersion()}, NumPy {np.__version__}"
    return f"Potluck {VERSION}, from {origin}\n{libraries}\n{platform.platform()}"


def _hardware() -> str:
    memory = psutil.virtual_memory()
    return "\n".join(
        [
            f"CPU: {cpu_name()}",
            f"{psutil.cpu_count(logical=False)} cores, of which Potluck uses {usable_cores()}",
            f"Kernels: {', '.join(kernel_sets())}",
            f"RAM: {format_size(memory.total)}, of which {format_size(memory.available)} are free",
        ]
    )


def _doctor(profile: Profile) -> str:
    """The command's own output, which also names the graphics card."""
    if not client.is_running(profile):
        return "The node is not running."
    done = subprocess.run(
        [*own_command(), "doctor", "--discover", "off"],  # a running node keeps its own way
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=_DOCTOR_S,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    return done.stderr if done.returncode else done.stdout


def _settings(profile: Profile) -> str:
    values = msgspec.structs.asdict(load_settings(profile))
    return "\n".join(f"{name}: {value}" for name, value in values.items() if name not in _PRIVATE_SETTINGS)


def _log(path: Path) -> str:
    return "\n".join(without_error_texts(path.read_text("utf-8", "replace"))) if path.exists() else ""


def _secrets(profile: Profile) -> Iterator[str]:
    """Those that a user may have chosen, and that so have no form to be known by."""
    yield from (value.strip() for name, value in os.environ.items() if _SECRET_VARIABLE.search(name))
    if (profile.config / KEY_FILE).exists():
        with contextlib.suppress(PotluckError, OSError):
            yield api_key(profile)


def gather(profile: Profile, node_failure: str) -> str:
    """A part that cannot be read says why, since a report is wanted most when things are broken."""
    parts: dict[str, Callable[[], str]] = {
        "Versions": _versions,
        "This PC": _hardware,
        "potluck doctor": lambda: _doctor(profile),
        "The node's last failure": lambda: node_failure,
        "Settings": lambda: _settings(profile),
    }
    parts |= {name: functools.partial(_log, profile.data / name) for name in _LOGS}
    sections = []
    for title, read in parts.items():
        try:
            text = read().strip()
        except (PotluckError, OSError) as error:
            text = str(explain(error))
        except subprocess.TimeoutExpired:
            text = f"It did not end in {_DOCTOR_S:.0f} s."
        sections += [f"== {title} ==\n{text}\n"] * bool(text)
    return redact("\n".join(sections), _secrets(profile))
