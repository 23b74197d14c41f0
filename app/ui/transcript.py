"""The messages of a conversation, and the box to write the next one in."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLabel, QPlainTextEdit, QScrollArea, QVBoxLayout, QWidget

from app.ui.look import label


class Transcript(QScrollArea):
    """Follows the end, unless the reader has scrolled away from it."""

    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.setAccessibleName("Conversation")
        self.setWidget(page := QWidget())
        self._layout = QVBoxLayout(page)
        self._layout.setContentsMargins(0, 6, 6, 6)
        self._layout.addStretch()
        self.entries: list[QLabel] = []
        self._following = True
        bar = self.verticalScrollBar()
        bar.valueChanged.connect(lambda value: setattr(self, "_following", value >= bar.maximum() - 4))
        bar.rangeChanged.connect(lambda _, end: bar.setValue(end) if self._following else None)

    def add(self, role: str, text: str) -> QLabel:
        self._following |= role == "user"
        self._layout.insertWidget(len(self.entries), entry := label(text, role))
        self.entries.append(entry)
        return entry

    def remove(self, *entries: QLabel) -> None:
        for entry in entries:
            self.entries.remove(entry)
            self._layout.removeWidget(entry)
            entry.deleteLater()


class Composer(QPlainTextEdit):
    submitted = Signal()

    def __init__(self) -> None:
        super().__init__(
            placeholderText="Write a message. Shift+Enter starts a new line.", tabChangesFocus=True
        )
        self.setAccessibleName("Message")
        self.setFixedHeight(72)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        is_enter = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
        if is_enter and not event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.submitted.emit()
        else:
            super().keyPressEvent(event)
