"""The window's link to the node: starts it, follows its state, and runs commands off the GUI thread."""

import contextlib
import subprocess
import threading
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from PySide6.QtCore import QObject, Signal

from app.config.settings import Profile, load_settings
from app.control import client
from app.control.commands import Command, Configure, Connect, Event, Overview, Text, Watch
from app.errors import ConsentError, PotluckError, explain
from app.host.awake import without_app_nap
from app.host.login import own_command
from app.messages.codec import from_builtins
from app.messages.message import Message
from app.messages.window import WindowCode
from app.schema.results import TakenBack
from app.ui.i18n.language import tr
from app.ui.i18n.wording import describe

_RESTART_S, _SLOWEST_RESTART_S = 0.5, 10.0
_QUIT_S = 8.0


class Task(QObject):
    """One command. Connect to its signals, then `start` it."""

    heard = Signal(object)  # a Progress or a Notice
    finished = Signal(object)  # the command's result
    failed = Signal(object, bool)  # a Message, and whether it could run on peers if the user agreed
    ended = Signal(object)  # itself, after either of those

    def __init__(self, profile: Profile, command: Command[Any]) -> None:
        super().__init__()
        self._profile, self._command = profile, command
        self._request: client.Request[Any] | None = None
        self._thread = threading.Thread(target=self._run, name="task", daemon=True)
        self.cancelled = False
        self.pieces: list[str] = []  # of a reply; waking the window for each would slow the engine

    def start(self) -> None:
        self._thread.start()

    def dispose(self) -> None:
        """Deleting it while its thread still emits would lose signals."""
        self._thread.join()
        self.deleteLater()

    def cancel(self) -> None:
        self.cancelled = True
        if self._request:
            self._request.cancel()

    def _hear(self, event: Event) -> None:
        if isinstance(event, Text):
            self.pieces.append(event.text)
        elif isinstance(event, TakenBack):
            del self.pieces[event.kept :]
        else:
            self.heard.emit(event)

    def _run(self) -> None:
        try:
            with (
                without_app_nap(),
                contextlib.closing(client.Request(self._profile, self._command)) as self._request,
            ):
                if self.cancelled:
                    self._request.cancel()
                result = self._request.wait(self._hear)
        except (PotluckError, OSError) as error:
            self.failed.emit(explain(error), isinstance(error, ConsentError))
        else:
            self.finished.emit(result)
        self.ended.emit(self)


class NodeClient(QObject):
    """Uses the profile's running node, or else runs one as a child and restarts it after a crash."""

    changed = Signal(object)  # an Overview
    lost = Signal(str, bool)  # why, and whether the settings file is the cause
    refused = Signal(str)
    _seen = Signal(object)

    def __init__(self, profile: Profile, connect: Connect, flags: Sequence[str]) -> None:
        super().__init__()
        self.profile, self._connect, self._flags = profile, connect, flags
        self.overview: Overview | None = None
        self.last_failure = ""  # why the node last could not start, in English
        self._tasks: set[Task] = set()
        self._changes: dict[str, Any] = {}
        self._changing = False
        self._seen.connect(self._publish)
        self.child: subprocess.Popen[str] | None = None
        self._watching: client.Request[None] | None = None
        self._quitting, self._wake = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._supervise, name="supervisor", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def task(self, command: Command[Any]) -> Task:
        self._tasks.add(task := Task(self.profile, command))  # held so that its signals arrive
        task.ended.connect(self._release)
        return task

    def _release(self, task: Task) -> None:
        self._tasks.remove(task)
        task.dispose()

    def run(
        self,
        command: Command[Any],
        then: Callable[[Any], object] = lambda result: None,
        otherwise: Callable[[str], object] | None = None,
        hear: Callable[[Any], object] = lambda event: None,
    ) -> Task:
        task = self.task(command)
        task.heard.connect(hear)
        task.finished.connect(then)
        task.failed.connect(lambda message: (otherwise or self.refused.emit)(describe(message)))
        task.start()
        return task

    def configure(self, changes: dict[str, Any]) -> None:
        """One command at a time, so that the last click wins."""
        self._changes |= changes
        if self._changes and not self._changing:
            self._changing, command, self._changes = True, Configure(self._changes), {}
            self.run(command, lambda settings: self._configured(""), self._configured)

    def _configured(self, refusal: str) -> None:
        self._changing = False
        if refusal:
            if self.overview:
                self.changed.emit(self.overview)  # so that the controls show the old settings again
            self.refused.emit(refusal)
        self.configure({})

    def _publish(self, overview: Overview) -> None:
        self.overview = overview
        self.changed.emit(overview)

    def _settings_are_damaged(self) -> bool:
        try:
            load_settings(self.profile)
        except PotluckError:
            return True
        except OSError:
            pass
        return False

    def retry_now(self) -> None:
        self._wake.set()

    def quit(self) -> None:
        self._quitting.set()
        self._wake.set()
        if self._watching:
            self._watching.cancel()
        self._thread.join(2 * _QUIT_S)

    def _supervise(self) -> None:
        delay = _RESTART_S
        while not self._quitting.is_set():
            try:
                if not client.is_running(self.profile):
                    self._start_child()
                client.call(self.profile, self._connect)
                with contextlib.closing(client.Request(self.profile, Watch())) as self._watching:
                    if not self._quitting.is_set():
                        self._watching.wait(self._relay)
            except client.NoNodeError:
                delay = _RESTART_S
                self.lost.emit(tr("Potluck's engine stopped, and is being started again."), False)
            except (PotluckError, OSError) as error:
                delay, self.last_failure = min(2 * delay, _SLOWEST_RESTART_S), str(explain(error))
                if not self._quitting.is_set():
                    self.lost.emit(describe(explain(error)), self._settings_are_damaged())
            self._wake.wait(delay)
            self._wake.clear()
        self._end_child()

    def _relay(self, event: Event) -> None:
        if isinstance(event, Overview):
            self._seen.emit(event)

    def _start_child(self) -> None:
        self._end_child()
        self.child = child = subprocess.Popen(
            [*own_command(), "node", *self._flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        assert child.stdout
        reason = WindowCode.NODE_DID_NOT_START()
        for line in filter(None, map(str.strip, child.stdout)):
            if line == "ready":
                # The node would block on a full pipe, so its output is read and dropped.
                threading.Thread(target=all, args=(child.stdout,), daemon=True).start()
                return
            try:
                reason = from_builtins(Message, msgspec.json.decode(line, type=dict))
            except msgspec.DecodeError:  # a traceback, whose last line names the error
                reason = WindowCode.NODE_CRASHED(output=line)
        raise PotluckError(reason)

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
