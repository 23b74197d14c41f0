"""The scrolling list of messages. Only the visible ones have widgets, so a long chat stays fast."""

import bisect
import itertools

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QAbstractScrollArea, QFrame, QPushButton, QWidget

from app.chat.history import Entry, Match
from app.ui.i18n.language import tr
from app.ui.pages.chat.message import MessageView, Standing
from app.ui.pages.chat.question import QuestionView
from app.ui.pages.chat.reply import ReplyView
from app.ui.widgets.controls import COLUMN_WIDTH

_MARGIN = 24
_REVEAL_AGAIN_MS = 30


def _guessed_height(entry: Entry) -> int:
    if entry.role == "user":  # a long one is folded
        return 70 + 20 * min(len(entry.text) // 90 + entry.text.count("\n", 0, 1000), 8)
    return 70 + 20 * (min(len(entry.text), 20_000) // 90 + entry.text.count("\n", 0, 20_000))


def _changes_of_model(entries: list[Entry]) -> set[int]:
    """The replies that name their model. In a chat that has had only one, none does."""
    replies = {index: entry for index, entry in enumerate(entries) if entry.model}
    mixed = {n for n, reply in replies.items() if any(v.model != reply.model for v in reply.other_versions)}
    before = zip(replies.items(), ["", *(reply.model for reply in replies.values())], strict=False)
    changes = {index for (index, reply), model in before if reply.model != model}
    has_unrecorded = any(entry.role == "assistant" and not entry.model for entry in entries)
    return changes | mixed if len(changes) > 1 or mixed or has_unrecorded else set()


class Transcript(QAbstractScrollArea):
    """The scroll position is a message and an offset in it, so it stays when other messages grow."""

    acted = Signal(int)
    continued = Signal()
    version_chosen = Signal(int, int)  # a reply's index, and the version

    def __init__(self) -> None:
        super().__init__()
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setAccessibleName(tr("Conversation"))
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.verticalScrollBar().setSingleStep(24)
        self.viewport().setAutoFillBackground(False)
        self.views: dict[int, MessageView] = {}
        self._entries: list[Entry] = []
        self._heights: list[int] = []
        self._status, self._arranging = "", False
        self._naming_model: set[int] = set()
        self._match: Match | None = None
        self._revealing = QTimer(self, singleShot=True, interval=_REVEAL_AGAIN_MS)
        self._revealing.timeout.connect(self._reveal)
        self._first, self._offset, self._following = 0, 0, True

    def clear(self) -> None:
        self._revealing.stop()
        self._entries, self._heights, self._first, self._offset, self._following = [], [], 0, 0, True
        self.rebuild()

    def rebuild(self) -> None:
        self._keep_only(range(0))
        self._arrange()

    def follow(self) -> None:
        self._following = True
        self._arrange()

    def scroll_to(self, index: int) -> None:
        self._first, self._offset, self._following = index, 0, False
        self._arrange()

    def reveal(self, match: Match) -> None:
        """Scrolls to what a search has found, and selects it."""
        if match.position < len(self._entries):
            self._match = match
            self.scroll_to(match.position)
            self._reveal()

    def _reveal(self) -> None:
        if (match := self._match) and match.position < len(self._entries):
            self._height(match.position)
            if (top := self.views[match.position].reveal(match)) is None:
                self._revealing.start()
                return
            self._first, self._offset = match.position, top - self.viewport().height() // 3
            self._following = False
            self._arrange()

    def display(self, entries: list[Entry], status: str = "") -> None:
        """`status` is that of the last entry, if it is a reply on its way."""
        self._heights = self._heights[: len(entries)] + list(
            map(_guessed_height, entries[len(self._heights) :])
        )
        self._entries, self._status, self._naming_model = list(entries), status, _changes_of_model(entries)
        self._keep_only(range(len(entries)))
        for index, view in self.views.items():
            if view.entry is not entries[index] or view.standing != self._standing(index):
                self._fill(index, view)
        self._arrange()

    def _standing(self, index: int) -> Standing:
        is_last = index == len(self._entries) - 1
        return Standing(
            not self._status, is_last, self._status if is_last else "", index in self._naming_model
        )

    def _fill(self, index: int, view: MessageView) -> None:
        view.display(self._entries[index], self._standing(index))
        self._measure(index, view)

    def _measure(self, index: int, view: MessageView) -> None:
        width = max(200, min(COLUMN_WIDTH, self.viewport().width() - 2 * _MARGIN))
        self._heights[index] = view.lay_out(width)
        view.resize(width, self._heights[index])

    def _height(self, index: int) -> int:
        if index not in self.views:
            kind = QuestionView if self._entries[index].role == "user" else ReplyView
            view = self.views[index] = kind(self.viewport())
            view.acted.connect(lambda: self.acted.emit(index))
            if isinstance(view, ReplyView):
                view.continued.connect(self.continued)
                view.version_chosen.connect(lambda version: self.version_chosen.emit(index, version))
            view.resized.connect(lambda caught_up: self._follow_growth(index, caught_up))
            view.ensurePolished()
            self._fill(index, view)
        return self._heights[index]

    def _follow_growth(self, index: int, caught_up: bool) -> None:
        """A reader who has scrolled up to the end of a long reply stays there while it is laid out."""
        if view := self.views.get(index):
            before = self._heights[index]
            ends_in_sight = index == self._first and before - self._offset <= self.viewport().height()
            self._measure(index, view)
            self._offset += (self._heights[index] - before) * (caught_up and ends_in_sight)
            self._arrange()

    def _keep_only(self, wanted: range) -> None:
        for index in self.views.keys() - wanted:
            view = self.views.pop(index)
            view.hide()
            view.deleteLater()

    def _normalise_position(self) -> None:
        while self._offset < 0 < self._first:
            self._first -= 1
            self._offset += self._height(self._first)
        self._offset = max(self._offset, 0)
        while self._first < len(self._entries) - 1 and self._offset >= self._height(self._first):
            self._offset -= self._height(self._first)
            self._first += 1

    def _arrange(self) -> None:
        count, room = len(self._entries), self.viewport().height()
        shown = range(0)
        for _ in range(2 if count else 0):
            if self._following or self._first >= count:
                self._first, self._offset = count - 1, self._height(count - 1) - room
            self._normalise_position()
            end, bottom = self._first, -self._offset
            while end < count and bottom < room:
                end, bottom = end + 1, bottom + self._height(end)
            shown = range(self._first, end)
            if self._following or end < count or bottom > room:
                break
            self._following = True
        # A neighbour on each side lets Tab move on, and scroll it into sight.
        kept = range(max(shown.start - 1, 0), min(shown.stop + 1, count))
        self._keep_only(kept)
        top = -self._offset - sum(self._heights[kept.start : shown.start])
        for index in kept:
            if view := self.views.get(index):
                view.move((self.viewport().width() - view.width()) // 2, top)
                view.show()
            top += self._heights[index]
        self._arranging, bar = True, self.verticalScrollBar()
        bar.setRange(0, max(0, sum(self._heights) - room))
        bar.setPageStep(max(room - 40, 40))
        bar.setValue(sum(self._heights[: self._first]) + self._offset)
        self._arranging = False

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        if self._arranging:
            return
        self._revealing.stop()
        bar = self.verticalScrollBar()
        self._following = bar.value() == bar.maximum()
        if abs(dy) <= self.viewport().height() and bar.value():
            self._offset -= dy
        else:
            tops = [0, *itertools.accumulate(self._heights)]
            self._first = bisect.bisect_right(tops, bar.value()) - 1
            self._offset = min(bar.value() - tops[self._first], self._height(self._first) - 1)
        self._arrange()

    def resizeEvent(self, event: QResizeEvent) -> None:
        for index, view in self.views.items():
            self._measure(index, view)
        self._arrange()

    def controls(self) -> list[QWidget]:
        """The controls of the visible messages, in reading order."""
        found = [
            child
            for view in self.views.values()
            for child in view.findChildren(QWidget)
            if isinstance(child, QPushButton | QAbstractScrollArea)
            and child.isVisible()
            and child.isEnabled()
        ]
        return sorted(
            found, key=lambda child: (self._top_of(child), child.mapTo(self, child.rect().topLeft()).x())
        )

    def _top_of(self, child: QWidget) -> int:
        return child.mapTo(self.viewport(), child.rect().topLeft()).y()

    def focusNextPrevChild(self, forward: bool) -> bool:
        """Qt tabs through widgets in the order of their creation, which scrolling makes arbitrary."""
        order: list[QWidget] = [self, *self.controls()]
        current = self.window().focusWidget()
        place = order.index(current) + (1 if forward else -1) if current in order else -1
        if 0 <= place < len(order):
            order[place].setFocus(Qt.FocusReason.TabFocusReason)
            if place and not 0 <= (top := self._top_of(order[place])) < self.viewport().height() - _MARGIN:
                self.verticalScrollBar().setValue(self.verticalScrollBar().value() + top - 2 * _MARGIN)
            return True
        self.setFocus()
        return super().focusNextPrevChild(forward)
