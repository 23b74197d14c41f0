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
MAX_REQUEST_BYTES = 16_384
_MAX_SOCKET_PATH = 85  # bytes; systems allow 104, and Qt first makes the socket in a subfolder
_TIMEOUT_S = 10.0  # the window may still be starting
_ANY_PROCESS = -1


class WindowRequest(msgspec.Struct):
    """One line of JSON. The window answers by closing the connection."""

    quit: bool = False
    invite: str = ""
    format: int = 1


def address(profile: Profile) -> str:
    name = f"potluck-{hashlib.sha256(os.fsencode(profile.data)).hexdigest()[:16]}"
    if sys.platform == "win32":
        return rf"\\.\pipe\{name}"
    in_profile = profile.data / "window.sock"
    return str(
        in_profile if len(os.fsencode(in_profile)) <= _MAX_SOCKET_PATH else Path(tempfile.gettempdir(), name)
    )


def has_window(profile: Profile) -> bool:
    return (profile.data / LOCK_FILE).exists() and is_locked(profile.data / LOCK_FILE)


def _deliver(socket_name: str, line: bytes) -> None:
    with contextlib.ExitStack() as opened:
        if sys.platform == "win32":
            ctypes.windll.user32.AllowSetForegroundWindow(_ANY_PROCESS)  # else the window only blinks
            stream = opened.enter_context(open(socket_name, "r+b", buffering=0))  # noqa: PTH123
        else:
            connection = opened.enter_context(socket.socket(socket.AF_UNIX))
            connection.connect(socket_name)
            stream = opened.enter_context(connection.makefile("rwb", buffering=0))
        stream.write(line)
        with contextlib.suppress(OSError):
            stream.read(1)


def send(profile: Profile, request: WindowRequest) -> bool:
    """Returns whether a window has received it."""
    delivered, deadline = threading.Event(), time.monotonic() + _TIMEOUT_S

    def keep_trying() -> None:
        while has_window(profile) and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                _deliver(address(profile), msgspec.json.encode(request) + b"\n")
                delivered.set()
                return
            time.sleep(0.1)

    # In a thread, since reading a named pipe has no timeout.
    sender = threading.Thread(target=keep_trying, name="window request", daemon=True)
    sender.start()
    sender.join(_TIMEOUT_S)
    return delivered.is_set()
