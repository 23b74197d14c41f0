"""Selectable text that is as tall as it needs to be, and loads nothing."""

import math
from collections.abc import Callable

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QDesktopServices, QKeyEvent, QTextCursor, QTextOption, QWheelEvent
from PySide6.QtWidgets import QPushButton, QTextBrowser, QWidget

from app.ui.pages.chat.markdown import is_safe_link
from app.ui.theme import colours
from app.ui.widgets.controls import button, plain_tip

_SHEET = """
p, ul, ol, table {{ margin-top: 4px; margin-bottom: 8px; }}
p, li {{ line-height: 120%; }}
h1, h2 {{ font-size: large; }}
h3, h4, h5, h6 {{ font-size: medium; }}
a {{ color: {c.link}; }}
code {{ background: {c.side}; }}
blockquote {{ color: {c.soft}; margin-left: 16px; }}
table {{ border-collapse: collapse; }}
th, td {{ border: 1px solid {c.line}; padding: 5px 10px; }}
th {{ background: {c.side}; }}
"""


def quiet_button(text: str, clicked: Callable[[], object]) -> QPushButton:
    widget = button(text, clicked, "quiet")
    widget.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
    return widget


class TextView(QTextBrowser):
    def __init__(self, parent: QWidget, name: str) -> None:
        super().__init__(parent, openLinks=False)
        self.setAccessibleName(name)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.setLineWrapMode(QTextBrowser.LineWrapMode.FixedPixelWidth)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)  # the transcript does the tabbing
        self.setUndoRedoEnabled(False)
        self.document().setDocumentMargin(0)
        self.document().setIndentWidth(26)
        self.document().setDefaultStyleSheet(_SHEET.format(c=colours()))
        self.anchorClicked.connect(self._open)
        self.highlighted.connect(self._preview)
        self._plain = self._html = ""

    def loadResource(self, type: int, name: QUrl | str) -> None:
        return None

    def _open(self, url: QUrl) -> None:
        if is_safe_link(url.toString()):
            QDesktopServices.openUrl(url)

    def _preview(self, url: QUrl) -> None:
        """Shows the address, since a link's text may hide where it leads."""
        self.setToolTip("" if url.isEmpty() else plain_tip(url.toDisplayString()))

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown):
            event.ignore()  # for the transcript
        else:
            super().keyPressEvent(event)

    def show_plain(self, text: str) -> None:
        if self._plain and text.startswith(self._plain):
            cursor = QTextCursor(self.document())
            cursor.movePosition(QTextCursor.MoveOperation.End)
            cursor.insertText(text[len(self._plain) :])
        else:
            self.setPlainText(text)
        self._plain = text

    def show_html(self, html: str) -> None:
        """Only for HTML from the Markdown module. The selection is kept while the text grows."""
        if html != self._html:
            self._html, anchor, position = html, self.textCursor().anchor(), self.textCursor().position()
            self.setHtml(html)
            if anchor != position and max(anchor, position) < self.document().characterCount():
                cursor = self.textCursor()
                cursor.setPosition(anchor)
                cursor.setPosition(position, QTextCursor.MoveMode.KeepAnchor)
                self.setTextCursor(cursor)

    def heightForWidth(self, width: int) -> int:
        self.ensurePolished()
        if width != self.lineWrapColumnOrWidth():
            self.setLineWrapColumnOrWidth(width)
        if self.document().textWidth() != width:
            self.document().setTextWidth(width)
        return math.ceil(self.document().size().height())
