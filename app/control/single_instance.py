"""How another process tells a profile's window to show itself, to offer an invite, or to quit."""

import contextlib
import ctypes
import hashlib
import os
import socket
import sys
import tempfile
import threading
import time
from pathlib import Path

import msgspec

from app.config.settings import Profile
from app.files import is_locked

LOCK_FILE = "window.lock"
MAX_RING_BYTES = 16_384
_MAX_SOCKET_PATH = 85  # bytes; systems allow 104, and Qt first makes it in a folder beside
_PATIENCE_S = 10.0  # the window may still be starting
_ANY_PROCESS = -1


class Ring(msgspec.Struct):
    """One line of JSON. The window answers by hanging up."""

    quit: bool = False
    invite: str = ""
    format: int = 1


def address(profile: Profile) -> str:
    name = f"potluck-{hashlib.sha256(os.fsencode(profile.data)).hexdigest()[:16]}"
    if sys.platform == "win32":
        return rf"\\.\pipe\{name}"
    beside = profile.data / "window.sock"
    return str(beside if len(os.fsencode(beside)) <= _MAX_SOCKET_PATH else Path(tempfile.gettempdir(), name))


def has_window(profile: Profile) -> bool:
    return (profile.data / LOCK_FILE).exists() and is_locked(profile.data / LOCK_FILE)


def _deliver(place: str, line: bytes) -> None:
    with contextlib.ExitStack() as opened:
        if sys.platform == "win32":
            ctypes.windll.user32.AllowSetForegroundWindow(_ANY_PROCESS)  # else it would only blink
            door = opened.enter_context(open(place, "r+b", buffering=0))  # noqa: PTH123
        else:
            connection = opened.enter_context(socket.socket(socket.AF_UNIX))
            connection.connect(place)
            door = opened.enter_context(connection.makefile("rwb", buffering=0))
        door.write(line)
        with contextlib.suppress(OSError):
            door.read(1)


def ring(profile: Profile, wish: Ring) -> bool:
    """Whether a window has heard it."""
    heard, deadline = threading.Event(), time.monotonic() + _PATIENCE_S

    def keep_ringing() -> None:
        while has_window(profile) and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                _deliver(address(profile), msgspec.json.encode(wish) + b"\n")
                heard.set()
                return
            time.sleep(0.1)

    # A pipe has no time limit of its own.
    caller = threading.Thread(target=keep_ringing, name="doorbell", daemon=True)
    caller.start()
    caller.join(_PATIENCE_S)
    return heard.is_set()
