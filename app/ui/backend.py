"""The window's link to the node: starts it, follows its state, and runs commands off the GUI thread."""

import contextlib
import subprocess
import sys
import threading
from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import QObject, Signal

from app.control import client
from app.control.commands import Command, Connect, Event, Overview, Watch
from app.errors import ConsentError, PotluckError, explain
from app.settings import Profile

_RESTART_S, _SLOWEST_RESTART_S = 0.5, 10.0
_QUIT_S = 8.0


class Task(QObject):
    """One command. Connect to its signals, then `start` it."""

    heard = Signal(object)  # an Event
    finished = Signal(object)  # the command's result
    failed = Signal(str, bool)  # the message, and whether consent to peers would help

    def __init__(self, profile: Profile, command: Command[Any]) -> None:
        super().__init__()
        self._profile, self._command = profile, command
        self._request: client.Request[Any] | None = None
        self.cancelled = False

    def start(self) -> None:
        threading.Thread(target=self._run, name="task", daemon=True).start()

    def cancel(self) -> None:
        self.cancelled = True
        if self._request:
            self._request.cancel()

    def _run(self) -> None:
        try:
            with contextlib.closing(client.Request(self._profile, self._command)) as self._request:
                if self.cancelled:
                    self._request.cancel()
                result = self._request.wait(self.heard.emit)
        except (PotluckError, OSError) as error:
            self.failed.emit(explain(error), isinstance(error, ConsentError))
        else:
            self.finished.emit(result)


class Backend(QObject):
    """Uses the profile's running node, or else runs one as a child and restarts it after a crash."""

    changed = Signal(object)  # an Overview
    lost = Signal(str)

    def __init__(self, profile: Profile, wish: Connect, flags: Sequence[str]) -> None:
        super().__init__()
        self._profile, self._wish, self._flags = profile, wish, flags
        self.child: subprocess.Popen[str] | None = None
        self._watching: client.Request[None] | None = None
        self._quitting = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name="supervisor", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def task(self, command: Command[Any]) -> Task:
        return Task(self._profile, command)

    def quit(self) -> None:
        self._quitting.set()
        if self._watching:
            self._watching.cancel()
        self._thread.join(2 * _QUIT_S)

    def _supervise(self) -> None:
        delay = _RESTART_S
        while not self._quitting.is_set():
            try:
                if not client.is_running(self._profile):
                    self._start_child()
                client.call(self._profile, self._wish)
                with contextlib.closing(client.Request(self._profile, Watch())) as self._watching:
                    if not self._quitting.is_set():
                        self._watching.wait(self._relay)
            except client.NoNodeError:
                delay = _RESTART_S
                self.lost.emit("Potluck's engine stopped, and is being started again.")
            except (PotluckError, OSError) as error:
                delay = min(2 * delay, _SLOWEST_RESTART_S)
                if not self._quitting.is_set():
                    self.lost.emit(explain(error))
            self._quitting.wait(delay)
        self._end_child()

    def _relay(self, event: Event) -> None:
        if isinstance(event, Overview):
            self.changed.emit(event)

    def _start_child(self) -> None:
        self._end_child()
        # -P keeps a folder named `app` in the working directory from being taken for this package.
        program = [sys.executable] if getattr(sys, "frozen", False) else [sys.executable, "-P", "-m", "app"]
        self.child = child = subprocess.Popen(
            [*program, "node", *self._flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        assert child.stdout
        last = "Potluck's engine did not start. See potluck.log."
        for line in child.stdout:
            if line.strip() == "ready":
                # A pipe that nobody empties would one day stop the node.
                threading.Thread(target=all, args=(child.stdout,), daemon=True).start()
                return
            last = line.strip().removeprefix("potluck: ") or last
        raise PotluckError(last)

    def _end_child(self) -> None:
        if child := self.child:
            assert child.stdin
            child.stdin.close()
            try:
                child.wait(_QUIT_S)
            except subprocess.TimeoutExpired:
                child.kill()
                child.wait()
            self.child = None
