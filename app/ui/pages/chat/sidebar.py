"""The list of conversations, with search, rename, export and delete."""

import re
from pathlib import Path

from msgspec.structs import replace
from PySide6.QtCore import QSignalBlocker, QStandardPaths, Qt, QTimer, Signal
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QFileDialog, QFrame, QLineEdit, QListWidget, QMenu

from app.chat.history import Conversation, as_json, as_markdown
from app.errors import explain
from app.files import write_whole
from app.ui.i18n.language import tr
from app.ui.i18n.wording import describe
from app.ui.pages.chat.history_store import HistoryStore
from app.ui.widgets.controls import Dialog, button, column, label, named, padded, show_text

_SEARCH_AFTER_MS = 200


class Sidebar(QFrame):
    opened = Signal(object)  # a Conversation, or None for a new one
    deleted = Signal(object)

    def __init__(self, history: HistoryStore) -> None:
        super().__init__()
        self._history, self._current = history, ""
        self._listed: list[Conversation] = []
        self._matches: set[str] | None = None
        self.new = button(tr("&New chat"), lambda: self.opened.emit(None))
        self.search = named(QLineEdit(placeholderText=tr("Search chats")), tr("Search chats"))
        self.list, self._empty = named(QListWidget(), tr("Chats")), label(role="note")
        self.list.setUniformItemSizes(True)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.menu = QMenu(self)
        for text, keys, act in (
            (tr("Rename…"), "F2", self._rename),
            (tr("Export…"), "Ctrl+E", self._choose_file),
            (tr("Delete…"), "Del", self._delete),
        ):
            action = QAction(
                text, self, shortcut=QKeySequence(keys), shortcutContext=Qt.ShortcutContext.WidgetShortcut
            )
            action.triggered.connect(lambda checked=False, act=act: self._chosen and act(self._chosen))
            self.list.addAction(action)
            self.menu.addAction(action)
        self.setProperty("role", "side")
        self.setFixedWidth(220)
        self.setLayout(padded(column(self.new, self.search, self._empty, self.list), 10, 12))

        timer = QTimer(self, singleShot=True, interval=_SEARCH_AFTER_MS)
        timer.timeout.connect(lambda: history.search(self.search.text()))
        self.search.textChanged.connect(lambda: timer.start())
        self.list.itemSelectionChanged.connect(self._open_selected)
        history.found.connect(self._show_matches)
        history.changed.connect(self._refresh)
        self._refresh()

    @property
    def _chosen(self) -> Conversation | None:
        return self._history.conversations.get(self._current)

    def _open_selected(self) -> None:
        for item in self.list.selectedItems():
            self.opened.emit(self._listed[self.list.row(item)])

    def mark(self, conversation: Conversation) -> None:
        self._current = conversation.id
        self._refresh()

    def _show_matches(self, text: str, matches: set[str]) -> None:
        self._matches = matches if text.strip() else None
        self._refresh()

    def _refresh(self) -> None:
        listed = [
            c for c in self._history.conversations.values() if self._matches is None or c.id in self._matches
        ]
        listed.sort(key=lambda conversation: -conversation.updated)
        with QSignalBlocker(self.list):
            if listed != self._listed:
                self._listed = listed
                self.list.clear()
                self.list.addItems([conversation.title for conversation in listed])
            self.list.setCurrentRow(next((row for row, c in enumerate(listed) if c.id == self._current), -1))
        nothing = (
            tr("Your chats will be listed here.") if self._matches is None else tr("No chat has those words.")
        )
        show_text(self._empty, "" if listed else nothing)

    def _rename(self, conversation: Conversation) -> None:
        title = named(QLineEdit(conversation.title, maxLength=200), tr("Title"))
        title.selectAll()

        def save() -> None:
            if title.text().strip() and (now := self._history.conversations.get(conversation.id)):
                self._history.save(replace(now, title=title.text().strip()))
            dialog.accept()

        dialog = Dialog(self, tr("Rename this chat"), title).offer(tr("Rename"), save, closes=False)
        dialog.open()

    def _delete(self, conversation: Conversation) -> None:
        warning = label(tr("“{title}” will be gone for good.", title=conversation.title))
        Dialog(self, tr("Delete this chat?"), warning).offer(
            tr("Delete"), lambda: self.deleted.emit(conversation)
        ).open()

    def _choose_file(self, conversation: Conversation) -> None:
        documents = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation)
        name = " ".join(re.findall(r"\w+", conversation.title))[:60] or "chat"
        path, kind = QFileDialog.getSaveFileName(
            self, tr("Export this chat"), str(Path(documents, f"{name}.md")), "Markdown (*.md);;JSON (*.json)"
        )
        if not path or (entries := self._history.entries(conversation)) is None:
            return
        wants_json = path.lower().endswith(".json") or (
            kind.startswith("JSON") and not path.lower().endswith(".md")
        )
        try:
            data = (
                as_json(conversation, entries)
                if wants_json
                else as_markdown(conversation, entries, tr("You"))
            )
            write_whole(Path(path), data)
        except OSError as error:
            self._history.failed.emit(describe(explain(error)))
