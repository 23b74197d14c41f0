"""A block of code, with colours and a copy button."""

import contextlib
from concurrent.futures import Future, ThreadPoolExecutor

from PySide6.QtCore import QTimer
from PySide6.QtGui import (
    QColor,
    QFontDatabase,
    QGuiApplication,
    QResizeEvent,
    QSyntaxHighlighter,
    QTextDocument,
)
from PySide6.QtWidgets import QFrame, QPushButton, QWidget

from app.ui.i18n.language import tr
from app.ui.pages.chat.markdown import Code
from app.ui.pages.chat.text import TextView, quiet_button
from app.ui.theme import colours
from app.ui.widgets.controls import frame, label, row

Line = list[tuple[int, str]]  # each run's length in Qt's units, and its colour
_MAX_CHARACTERS, _MAX_LINE = 40_000, 500  # beyond these it stays plain: lexers can be very slow
_LINES_AT_ONCE = 40
_SOON_MS, _WHILE_GROWING_MS = 15, 700
_MARGIN = 12
_LEXING = ThreadPoolExecutor(1, "lexer")  # loading a lexer would stall the window


def coloured_lines(code: Code, style_name: str) -> list[Line]:
    from pygments import lexers, styles, util

    lines: list[Line] = [[]]
    if len(code.text) <= _MAX_CHARACTERS and max(map(len, code.text.split("\n"))) <= _MAX_LINE:
        with contextlib.suppress(util.ClassNotFound):
            lexer, style = (
                lexers.get_lexer_by_name(code.language, stripnl=False),
                styles.get_style_by_name(style_name),
            )
            for kind, text in lexer.get_tokens(code.text):
                colour = style.styles_token(kind) and style.style_for_token(kind)["color"]
                for number, piece in enumerate(text.split("\n")):
                    lines += [[]] * bool(number)
                    lines[-1].append((len(piece.encode("utf-16-le", "replace")) // 2, colour or ""))
    return lines


def copy(text: str, pressed: QPushButton) -> None:
    QGuiApplication.clipboard().setText(text)
    pressed.setText(tr("Copied"))
    QTimer.singleShot(1500, pressed, lambda: pressed.setText(tr("Copy")))


class _Painter(QSyntaxHighlighter):
    def __init__(self, document: QTextDocument) -> None:
        super().__init__(document)
        self.lines: dict[int, Line] = {}

    def highlightBlock(self, text: str) -> None:
        start = 0
        for length, colour in self.lines.get(self.currentBlock().blockNumber(), ()):
            if colour:
                self.setFormat(start, length, QColor(f"#{colour}"))
            start += length


class CodeView(QFrame):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setProperty("role", "code")
        self._code = Code("", "")
        self._language = label(role="note", wrap=False)
        self.copy = quiet_button(tr("Copy"), lambda: copy(self._code.text, self.copy))
        self.copy.setAccessibleName(tr("Copy the code"))
        self._head = frame(row(self._language, None, self.copy))
        self._head.setParent(self)
        self.text = TextView(self, tr("Code"))
        font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
        font.setPointSizeF(0.95 * QGuiApplication.font().pointSizeF())
        self.text.setFont(font)
        self._painter = _Painter(self.text.document())
        self._lexed = self._code
        self._lexing: Future[list[Line]] | None = None
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._colour)

    def display(self, code: Code) -> None:
        if code != self._code:
            if not self._timer.isActive():
                self._timer.start(_WHILE_GROWING_MS if self._code.text else 0)
            self._code = code
            self._language.setText(code.language)
            self.text.show_plain(code.text)

    def _colour(self) -> None:
        if self._lexing is None:
            self._lexed = self._code
            self._lexing = _LEXING.submit(coloured_lines, self._code, colours().code_style)
        if self._lexing.done():
            stale = [
                item
                for item in enumerate(self._lexing.result())
                if self._painter.lines.get(item[0]) != item[1]
            ]
            for number, line in stale[:_LINES_AT_ONCE]:
                self._painter.lines[number] = line
                self._painter.rehighlightBlock(self.text.document().findBlockByNumber(number))
            if len(stale) <= _LINES_AT_ONCE:
                self._lexing = None
        if self._lexing or self._lexed != self._code:
            self._timer.start(_SOON_MS if self._lexing else _WHILE_GROWING_MS)

    def heightForWidth(self, width: int) -> int:
        return self._head.sizeHint().height() + self.text.heightForWidth(width - 2 * _MARGIN) + 2 * _MARGIN

    def resizeEvent(self, event: QResizeEvent) -> None:
        head = self._head.sizeHint().height()
        self._head.setGeometry(_MARGIN, 4, self.width() - _MARGIN - 4, head)
        self.text.setGeometry(
            _MARGIN, head + 8, self.width() - 2 * _MARGIN, self.height() - head - _MARGIN - 8
        )
