"""The weekly schedule: a grid of hours to drag over, or to walk with the arrows and switch with Space."""

from PySide6.QtCore import QLocale, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from app.config.schedule import WEEK, format_schedule
from app.ui.i18n.language import tr
from app.ui.theme import colours

_ARROWS = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1, Qt.Key.Key_Up: -24, Qt.Key.Key_Down: 24}


class ScheduleGrid(QWidget):
    chosen = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.hours, self._cursor = WEEK, 0
        self._before_drag: frozenset[int] | None = None
        self._line = self.fontMetrics().height() + 4
        self._left = self.fontMetrics().horizontalAdvance("Wed") + 12
        self.setFixedHeight(8 * self._line)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAccessibleName(tr("Weekly schedule"))

    def display(self, hours: frozenset[int]) -> None:
        if self._before_drag is None and hours != self.hours:
            self.hours = hours
            self.update()

    def cell(self, hour: int) -> QRectF:
        width = (self.width() - self._left) / 24
        return QRectF(self._left + hour % 24 * width, (1 + hour // 24) * self._line, width, self._line)

    def _hour_at(self, point: QPointF) -> int:
        hour = min(max(int((point.x() - self._left) / self.cell(0).width()), 0), 23)
        return 24 * min(max(int(point.y() / self._line) - 1, 0), 6) + hour

    def paintEvent(self, event: QPaintEvent) -> None:
        theme, centred = colours(), Qt.AlignmentFlag.AlignVCenter
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QColor(theme.soft))
            for hour in range(0, 24, 3):
                painter.drawText(QRectF(self.cell(hour).left() + 1, 0, 60, self._line), centred, str(hour))
            for day in range(7):
                name = QLocale().dayName(day + 1, QLocale.FormatType.ShortFormat)
                painter.drawText(QRectF(0, (day + 1) * self._line, self._left, self._line), centred, name)
            for hour in WEEK:
                marked = hour == self._cursor and self.hasFocus()
                painter.setPen(QPen(QColor(theme.text), 2) if marked else Qt.PenStyle.NoPen)
                painter.setBrush(QColor(theme.holders[1] if hour in self.hours else theme.line))
                painter.drawRoundedRect(self.cell(hour).adjusted(1, 1, -1, -1), 3, 3)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._before_drag, self._cursor = self.hours, self._hour_at(event.position())
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if (before := self._before_drag) is not None:
            corners = divmod(self._cursor, 24), divmod(self._hour_at(event.position()), 24)
            days, hours = (range(min(ends), max(ends) + 1) for ends in zip(*corners, strict=True))
            block = {24 * day + hour for day in days for hour in hours}
            self.hours = before - block if self._cursor in before else before | block
            self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._before_drag = None
        self.chosen.emit(format_schedule(self.hours))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if key in _ARROWS:
            self._cursor = (self._cursor + _ARROWS[key]) % len(WEEK)
        elif key == Qt.Key.Key_Space:
            self.hours ^= {self._cursor}
            self.chosen.emit(format_schedule(self.hours))
        else:
            super().keyPressEvent(event)
        state = tr("on") if self._cursor in self.hours else tr("off")
        self.setAccessibleDescription(
            f"{QLocale().dayName(self._cursor // 24 + 1)} {self._cursor % 24}:00, {state}"
        )
        self.update()
