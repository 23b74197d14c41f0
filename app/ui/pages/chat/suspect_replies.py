"""Marks the replies that a machine may have spoiled before its fault was found, and says where they are."""

from PySide6.QtCore import QObject, Signal

from app.control.commands import Overview
from app.ui.i18n.language import tr
from app.ui.node_client import NodeClient
from app.ui.pages.chat.history_store import HistoryStore, in_listed_order
from app.ui.widgets.controls import Banner


class SuspectReplies(QObject):
    found = Signal(object)  # the keys of the faulty machines, for entries that are held in memory
    opened = Signal(object)  # a Conversation

    def __init__(self, node_client: NodeClient, history: HistoryStore) -> None:
        super().__init__()
        self._history, self.banner = history, Banner("alarm")
        self._faulty: dict[str, str] = {}
        self._chats: set[str] = set()  # which the owner has yet to be shown
        node_client.changed.connect(self._follow)
        history.marked.connect(self._add)

    def _follow(self, overview: Overview) -> None:
        """A fault that was found while the window was closed counts as new at its start."""
        before, self._faulty = self._faulty, overview.status.faulty
        if self._faulty.keys() - before.keys():
            self._history.mark_suspect(set(self._faulty))
            self.found.emit(set(self._faulty))

    def _add(self, chats: set[str]) -> None:
        self._chats |= chats
        self._show()

    def _show(self) -> None:
        known = self._history.conversations
        if not (chats := in_listed_order(known[chat] for chat in self._chats if chat in known)):
            self.banner.hide()
            return

        def dismiss() -> None:
            self._chats.clear()
            self._show()

        def open_next() -> None:
            self._chats.discard(chats[0].id)
            self.opened.emit(chats[0])
            self._show()

        text = tr(
            "A wrong result has been found, so earlier replies from the same source may be wrong too. "
            "They are marked. Chats to look through: {count}.",
            count=len(chats),
        )
        self.banner.display(text, (tr("Not now"), dismiss), (tr("Show the next"), open_next))
