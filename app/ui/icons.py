"""The cooking pot that stands for Potluck, in each state of the donor, and the small line icons."""

import functools
from typing import Literal

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPainterPath, QPen, QPixmap

from app.ui.theme import ART

State = Literal["off", "ready", "working", "paused", "trouble"]
_COLOURS = {
    "off": "#8d867e",
    "ready": "#e0662d",
    "working": "#e0662d",
    "paused": "#4f8fc0",
    "trouble": "#d93025",
}


def line_icon(name: str) -> QIcon:
    return QIcon(str(ART / f"{name}.svg"))


def _pen(colour: QColor, width: int) -> QPen:
    return QPen(colour, width, Qt.PenStyle.SolidLine, Qt.PenCapStyle.RoundCap, Qt.PenJoinStyle.RoundJoin)


@functools.cache
def pot_icon(state: State) -> QIcon:
    """Each state has its own shape: hollow, lidded, steaming, under two bars, with a warning sign."""
    image, colour = QPixmap(128, 128), QColor(_COLOURS[state])
    image.fill(Qt.GlobalColor.transparent)
    pot = QPainterPath(QPointF(24, 66))
    pot.lineTo(104, 66)
    pot.lineTo(104, 96)
    pot.quadTo(104, 118, 82, 118)
    pot.lineTo(46, 118)
    pot.quadTo(24, 118, 24, 96)
    pot.closeSubpath()
    with QPainter(image) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(_pen(colour, 11))
        for left in (36, 64, 92) if state == "working" else ():
            steam = QPainterPath(QPointF(left, 44))
            steam.cubicTo(left - 14, 30, left + 14, 24, left, 10)
            painter.drawPath(steam)
        painter.drawLine(7, 80, 22, 80)
        painter.drawLine(106, 80, 121, 80)
        if state not in ("off", "trouble"):
            painter.setBrush(colour)
        painter.drawPath(pot)
        painter.setPen(_pen(colour, 16))
        if state == "paused":
            painter.drawLine(48, 12, 48, 42)
            painter.drawLine(80, 12, 80, 42)
        elif state == "trouble":
            painter.setBrush(colour)
            painter.drawPolygon([QPointF(64, 10), QPointF(108, 92), QPointF(20, 92)])
            painter.setPen(_pen(QColor("white"), 15))
            painter.drawLine(64, 36, 64, 62)
            painter.drawPoint(64, 84)
        elif state == "ready":
            painter.drawPoint(64, 22)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.drawChord(QRectF(18, 27, 92, 52), 0, 180 * 16)
    return QIcon(image)
