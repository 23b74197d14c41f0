"""How much this PC gives, and what comes of it."""

import contextlib
import shutil

import psutil
from PySide6.QtCore import QSignalBlocker, Qt, QTimer, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QDoubleSpinBox,
    QGridLayout,
    QLabel,
    QScrollArea,
    QSlider,
    QVBoxLayout,
    QWidget,
)

from app.control.commands import Overview
from app.reports import counted
from app.sizes import format_size
from app.ui.look import label

_STEP_BYTES = 10**8
_SETTLE_MS = 400  # so that dragging does not make the node plan for every position


class Amount(QWidget):
    """A slider and a number for one budget."""

    chosen = Signal(object)  # bytes, which outgrow Qt's int

    def __init__(self, name: str) -> None:
        super().__init__()
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.number = QDoubleSpinBox(decimals=2, singleStep=0.1, suffix=" GB")
        self.number.setKeyboardTracking(False)
        self.number.setMinimumWidth(120)
        self._use = label(role="note")
        self._timer = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 6, 0, 6)
        layout.addWidget(title := QLabel(name), 0, 0)
        title.setBuddy(self.number)
        layout.addWidget(self.slider, 1, 0)
        layout.addWidget(self.number, 1, 1)
        layout.addWidget(self._use, 2, 0, 1, 2)
        layout.setColumnStretch(0, 1)
        for control in (self.slider, self.number):
            control.setAccessibleName(name.replace("&", ""))
        self.slider.valueChanged.connect(lambda steps: self.number.setValue(steps * _STEP_BYTES / 1e9))
        self.number.valueChanged.connect(self._edited)
        self._timer.timeout.connect(lambda: self.chosen.emit(round(self.number.value() * 1e9)))

    def _edited(self, gigabytes: float) -> None:
        with QSignalBlocker(self.slider):
            self.slider.setValue(round(gigabytes * 1e9 / _STEP_BYTES))
        self._timer.start()

    def display(self, given: int, most: int, use: str) -> None:
        self._use.setText(use)
        typing = self.number.hasFocus() and self.number.cleanText() != self.number.textFromValue(
            self.number.value()
        )
        if not (self._timer.isActive() or self.slider.isSliderDown() or typing):
            with QSignalBlocker(self.slider), QSignalBlocker(self.number):
                self.slider.setMaximum(max(most, given) // _STEP_BYTES)
                self.slider.setValue(round(given / _STEP_BYTES))
                self.number.setMaximum(max(most, given) / 1e9)
                self.number.setValue(given / 1e9)


class ContributePage(QScrollArea):
    setting_chosen = Signal(str, object)

    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.switch = QCheckBox("&Contribute to PCs on this network")
        self.ram, self.disk = Amount("&RAM to give"), Amount("&Disk to give")
        self.activity, self.shares, self.peers = label(role="title"), label(), label()
        self.problems = label(role="problem")
        about = (
            "This PC then runs parts of models for others, at low priority, and lets them fetch the models "
            "that you have added."
        )
        self.setWidget(page := QWidget())
        layout = QVBoxLayout(page)
        layout.setContentsMargins(24, 18, 24, 18)
        layout.setSpacing(8)
        for widget in (
            self.switch,
            label(about, "note"),
            self.ram,
            self.disk,
            self.activity,
            self.problems,
            self.shares,
            self.peers,
        ):
            layout.addWidget(widget)
        layout.addStretch()
        self.switch.clicked.connect(lambda on: self.setting_chosen.emit("contribute", on))
        self.ram.chosen.connect(lambda size: self.setting_chosen.emit("ram", size))
        self.disk.chosen.connect(lambda size: self.setting_chosen.emit("disk", size))

    def show_overview(self, overview: Overview) -> None:
        status, memory, free = overview.status, psutil.virtual_memory().total, 0
        with contextlib.suppress(OSError):
            free = shutil.disk_usage(status.store).free
        self.switch.setChecked(status.contributing)
        self.ram.display(
            status.settings.ram,
            memory,
            f"{format_size(status.ram_used)} in use. This PC has {format_size(memory)}.",
        )
        use = f"{format_size(status.disk_used)} in use, besides your own models. {format_size(free)} free."
        self.disk.display(status.settings.disk, free + status.disk_used, use)
        self.activity.setText(status.activity)
        lines = [f"{share.name}: {share.summary()}." for share in status.shares]
        if status.contributing:
            lines.append(
                f"Given so far: {counted(status.calls_served, 'calculation')} and "
                f"{format_size(status.bytes_served)}."
            )
        peers = [f"{peer.name}: {peer.summary()}, {peer.latency_ms:.0f} ms away." for peer in status.peers]
        peers.insert(0, f"{counted(len(peers), 'other PC')} in sight." if peers else "No other PC in sight.")
        for widget, texts in ((self.shares, lines), (self.peers, peers), (self.problems, status.problems)):
            widget.setText("\n".join(texts))
            widget.setVisible(bool(texts))
