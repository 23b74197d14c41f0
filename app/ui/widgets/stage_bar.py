"""The stages of a chat that is split by layer, as a bar in which each PC has its run of layers."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from app.schema.results import StageInfo
from app.ui.i18n.language import tr
from app.ui.theme import colours

_BAR_HEIGHT, _GAP = 14, 4


def _captions(stage: StageInfo) -> tuple[str, str]:
    name, first, last = stage.name or tr("This PC"), stage.first + 1, stage.last + 1
    if first == last:
        return name, tr("Layer {number}", number=first)
    return name, tr("Layers {first} to {last}", first=first, last=last)


class StageBar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.stages: list[StageInfo] = []
        self._colours: dict[str, str] = {}
        self.setAccessibleName(tr("Which PC runs which layers"))

    def display(self, stages: list[StageInfo], pc_colours: dict[str, str]) -> None:
        """The colours are by key, as in a stage."""
        self.stages, self._colours = stages, pc_colours
        self.setAccessibleDescription("; ".join(": ".join(_captions(stage)) for stage in stages))
        self.setFixedHeight(_BAR_HEIGHT + _GAP + 2 * self.fontMetrics().height())
        self.setVisible(bool(stages))
        self.update()

    def stage_widths(self) -> list[float]:
        """In proportion to the layers, except that a short stage gets the room for its captions."""
        whole, measure = self.width() - _GAP * (len(self.stages) - 1), self.fontMetrics().horizontalAdvance
        per_layer, equal = whole / (self.stages[-1].last + 1), whole / len(self.stages)
        least = [min(max(map(measure, _captions(stage))) + 2 * _GAP, equal) for stage in self.stages]
        wanted = [
            max((stage.last + 1 - stage.first) * per_layer - width, 0)
            for stage, width in zip(self.stages, least, strict=True)
        ]
        granted = (whole - sum(least)) / (sum(wanted) or 1)
        return [width + more * granted for width, more in zip(least, wanted, strict=True)]

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.stages:
            return
        theme, metrics, left = colours(), self.fontMetrics(), 0.0
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for stage, width in zip(self.stages, self.stage_widths(), strict=True):
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(QColor(self._colours.get(stage.key, theme.soft)))
                painter.drawRoundedRect(QRectF(left, 0, width, _BAR_HEIGHT), 4, 4)
                for line, (text, colour) in enumerate(
                    zip(_captions(stage), (theme.text, theme.soft), strict=True)
                ):
                    painter.setPen(QColor(colour))
                    place = QRectF(
                        left, _BAR_HEIGHT + _GAP + line * metrics.height(), width, metrics.height()
                    )
                    painter.drawText(place, metrics.elidedText(text, Qt.TextElideMode.ElideRight, int(width)))
                left += width + _GAP
