"""The saved conversations. A thread of their own reads and writes them, so a slow disk stalls no window."""

import contextlib
import logging
import sqlite3
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import msgspec
from PySide6.QtCore import QObject, Signal

from app.chat.history import DEFAULTS_ID, Conversation, Entry, History, Match, Preset
from app.errors import PotluckError, explain
from app.files import set_aside
from app.swarm.client.conversations.names import CACHE_FOLDER, delete_files
from app.ui.i18n.language import tr
from app.ui.i18n.wording import describe

Result = TypeVar("Result")
_CHATS_WITH_MATCHES = 50  # a short word is in every chat, and opening one waits for the search
log = logging.getLogger(__name__)


def in_listed_order(chats: Iterable[Conversation]) -> list[Conversation]:
    return sorted(chats, key=lambda chat: (not chat.is_pinned, -chat.updated))


class HistoryStore(QObject):
    changed = Signal()
    found = Signal(str, object)  # what was searched for, and by the id of each chat that has it, its matches
    failed = Signal(str)
    marked = Signal(object)  # the ids of the chats in which replies have become suspect

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path, self._worker = path, ThreadPoolExecutor(1, "history")
        self._unsaved: set[str] = set()
        self.warning = ""  # for the window to show at its start, when no signal is connected yet
        self._db = self._worker.submit(self._open, path).result()
        self.conversations = {c.id: c for c in self._worker.submit(self._db.conversations).result()}
        self.presets = self._worker.submit(self._db.presets).result()
        self.defaults = self.conversations.pop(DEFAULTS_ID, Conversation(DEFAULTS_ID))

    def _open(self, path: Path) -> History:
        try:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch(0o600) if not path.exists() else None
                return History(path)
            except (sqlite3.DatabaseError, msgspec.MsgspecError) as error:
                if isinstance(error, sqlite3.OperationalError):  # locked or read-only, but not damaged
                    raise
                aside = set_aside(path)
                for suffix in ("-wal", "-shm"):
                    if (companion := path.with_name(path.name + suffix)).exists():
                        companion.rename(aside.with_name(aside.name + suffix))
                self.warning = tr("The file of chats was damaged, and is kept as {path}.", path=aside)
                return History(path)
        except (sqlite3.Error, PotluckError, OSError) as error:
            cause = str(error) if isinstance(error, sqlite3.Error) else describe(explain(error))
            self.warning = tr("Chats will not be saved: {cause}", cause=cause)
            return History(None)

    def close(self) -> None:
        with contextlib.suppress(RuntimeError):  # it is closed already
            self._worker.submit(self._db.close)
        self._worker.shutdown()

    def _submit(self, work: Callable[[], Result]) -> Future[Result | None]:
        def guarded() -> Result | None:
            try:
                return work()
            except (sqlite3.Error, msgspec.MsgspecError) as error:
                log.warning("the history failed: %s", type(error).__name__)
                if isinstance(error, sqlite3.OperationalError):
                    message = tr(
                        "Chats cannot be saved or read ({cause}). Check that the disk has room.", cause=error
                    )
                else:
                    message = tr(
                        "Part of {path} is damaged. Export the chats that still open, then move it away.",
                        path=self._path,
                    )
                self.warning = message
                self.failed.emit(message)
                return None

        return self._worker.submit(guarded)

    def entries(self, conversation: Conversation) -> list[Entry] | None:
        """None if they cannot be read."""
        return self._submit(lambda: self._db.entries(conversation.id)).result()

    def save(
        self, conversation: Conversation, entries: Sequence[Entry] | None = None, first: int = 0
    ) -> None:
        """`entries` are all of the conversation's, and those before `first` are unchanged."""
        snapshot = list(entries or ())

        def write() -> None:
            if entries is None:
                self._db.save(conversation)
                return
            start = 0 if conversation.id in self._unsaved else first  # makes up for a write that failed
            self._unsaved.add(conversation.id)
            self._db.save(conversation, start, snapshot[start:])
            self._unsaved.remove(conversation.id)

        self._submit(write)
        if conversation.id == DEFAULTS_ID:
            self.defaults = conversation
        elif self.conversations.get(conversation.id) != conversation:
            self.conversations[conversation.id] = conversation
            self.changed.emit()

    def mark_suspect(self, faulty: Collection[str]) -> None:
        self._submit(lambda: self.marked.emit(self._db.mark_suspect(faulty)))

    def delete(self, conversation: Conversation) -> None:
        self.conversations.pop(conversation.id, None)
        self._submit(lambda: self._db.delete(conversation.id))
        # The node deletes these too, but it may be down.
        self._submit(lambda: delete_files(self._path.parent / CACHE_FOLDER, conversation.id))
        self.changed.emit()

    def save_preset(self, name: str, preset: Preset | None) -> None:
        """None deletes it."""
        self.presets = {other: kept for other, kept in self.presets.items() if other != name}
        self.presets |= {name: preset} if preset else {}
        self._submit(lambda: self._db.save_preset(name, preset))

    def search(self, text: str) -> None:
        chats = list(self.conversations.values())

        def matches() -> dict[str, list[Match]]:
            found = self._db.search(text) if text.strip() else set()
            first = in_listed_order(chat for chat in chats if chat.id in found)[:_CHATS_WITH_MATCHES]
            return {key: [] for key in found} | {chat.id: self._db.matches(chat.id, text) for chat in first}

        self._submit(lambda: self.found.emit(text, matches()))
