"""Colours, the icon, and labels that never interpret what they show."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPainterPath, QPen, QPixmap
from PySide6.QtWidgets import QApplication, QLabel

ACCENT = "#b9481a"
_LIGHT = {
    "page": "#faf7f2",
    "card": "#ffffff",
    "text": "#2a2521",
    "soft": "#6d645b",
    "line": "#ddd5c9",
    "mine": "#f3e4d4",
    "bad": "#a8231b",
}
_DARK = {
    "page": "#201d1a",
    "card": "#2b2723",
    "text": "#eee8e0",
    "soft": "#a99f93",
    "line": "#463f38",
    "mine": "#47362a",
    "bad": "#ff9a8f",
}
_STYLE = """
QWidget {{ background: {page}; color: {text}; font-size: 10.5pt; }}
QWidget:disabled, QLabel[role="note"] {{ color: {soft}; }}
QLabel, QCheckBox, QSlider {{ background: transparent; }}
QLabel[role="note"] {{ font-size: 9.5pt; }}
QLabel[role="title"] {{ font-size: 14pt; font-weight: 600; }}
QLabel[role="problem"] {{ color: {bad}; }}
QLabel[role="user"], QLabel[role="assistant"] {{ border-radius: 10px; padding: 10px 12px; }}
QLabel[role="user"] {{ background: {mine}; margin-left: 80px; }}
QLabel[role="assistant"] {{ background: {card}; border: 1px solid {line}; margin-right: 40px; }}
QPlainTextEdit, QDoubleSpinBox, QComboBox, QAbstractItemView {{ background: {card}; }}
QPlainTextEdit {{ border: 1px solid {line}; border-radius: 8px; padding: 4px; }}
QComboBox, QDoubleSpinBox {{ min-height: 28px; }}
QPushButton {{ background: {card}; border: 1px solid {line}; border-radius: 8px; padding: 7px 16px; }}
QPlainTextEdit:focus, QPushButton:focus, QPushButton:hover {{ border-color: {accent}; }}
QPushButton[role="main"]:enabled {{ background: {accent}; border-color: {accent}; color: white; }}
QPushButton[role="main"]:focus {{ border-color: {text}; }}
QTabWidget::pane, QScrollArea {{ border: none; }}
QTabBar::tab {{ padding: 10px 20px; color: {soft}; border-bottom: 2px solid transparent; }}
QTabBar::tab:selected {{ color: {text}; border-color: {accent}; }}
QProgressBar {{ background: {line}; border: none; border-radius: 3px; max-height: 6px; }}
QProgressBar::chunk {{ background: {accent}; border-radius: 3px; }}
QCheckBox {{ font-weight: 600; spacing: 10px; }}
QCheckBox::indicator {{ width: 16px; height: 16px; border: 2px solid {soft}; border-radius: 5px; }}
QCheckBox::indicator:checked {{ background: {accent}; border-color: {accent}; }}
QCheckBox::indicator:focus, QSlider::handle:horizontal:focus {{ border-color: {text}; }}
QSlider {{ min-height: 22px; }}
QSlider::groove:horizontal {{ background: {line}; height: 6px; border-radius: 3px; }}
QSlider::sub-page:horizontal {{ background: {accent}; border-radius: 3px; }}
QSlider::handle:horizontal {{ background: {card}; border: 2px solid {accent}; border-radius: 9px;
    width: 14px; margin: -6px 0; }}
QScrollBar:vertical {{ width: 10px; }}
QScrollBar::handle:vertical {{ background: {line}; border-radius: 5px; min-height: 30px; }}
QScrollBar::add-line, QScrollBar::sub-line {{ height: 0; }}
QScrollBar::add-page, QScrollBar::sub-page {{ background: none; }}
QMenu {{ border: 1px solid {line}; }}
QMenu::item:selected {{ background: {mine}; }}
"""


def apply_theme(application: QApplication) -> None:
    dark = application.styleHints().colorScheme() == Qt.ColorScheme.Dark
    application.setStyleSheet(_STYLE.format(accent=ACCENT, **(_DARK if dark else _LIGHT)))


def label(text: str = "", role: str = "") -> QLabel:
    """Text from users, models and peers must stay text, and Qt would guess at HTML."""
    widget = QLabel()
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    widget.setWordWrap(True)
    widget.setProperty("role", role)
    widget.setText(text)
    return widget


def pot_icon(steaming: bool) -> QIcon:
    """A cooking pot: steaming while this PC contributes, and grey with its lid on while it does not."""
    image = QPixmap(128, 128)
    image.fill(Qt.GlobalColor.transparent)
    colour = QColor("#e0662d" if steaming else "#8d867e")
    with QPainter(image) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(colour, 11, Qt.PenStyle.SolidLine, Qt.PenCapStyle.RoundCap))
        for left in (36, 64, 92) if steaming else ():
            steam = QPainterPath()
            steam.moveTo(left, 44)
            steam.cubicTo(left - 14, 30, left + 14, 24, left, 10)
            painter.drawPath(steam)
        painter.drawLine(7, 76, 121, 76)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(colour)
        painter.drawRoundedRect(QRectF(18, 70, 92, 52), 20, 20)
        painter.drawRect(QRectF(18, 60, 92, 30))
        if not steaming:
            painter.drawChord(QRectF(18, 32, 92, 44), 0, 180 * 16)
            painter.drawEllipse(QRectF(55, 20, 18, 18))
    return QIcon(image)
