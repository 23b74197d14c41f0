"""The controls for how much RAM, disk, CPU and bandwidth are given."""

import contextlib
import shutil

import psutil
from PySide6.QtCore import QSignalBlocker, Qt, QTimer, Signal
from PySide6.QtWidgets import QLabel, QSlider, QWidget

from app.engine.kernels.cores import usable_cores
from app.schema.results import Status
from app.sizes import format_size
from app.ui.i18n.language import tr
from app.ui.widgets.controls import NumberBox, column, label, named, row, show_text, without_wheel

_DEBOUNCE_MS = 400  # so that dragging does not make the node plan for every position


class Amount(QWidget):
    """A number, with a slider unless it is only a cap. `unit` is what the number 1 stands for."""

    chosen = Signal(object)  # an int, which may not fit Qt's 32 bits

    def __init__(self, title: str, unit: int, suffix: str = "", lowest: int = 0, slides: bool = True) -> None:
        super().__init__()
        self._unit, self._step = unit, max(unit // 10, 1)
        name, heading = title.replace("&", ""), QLabel(title)
        self.slider = without_wheel(named(QSlider(Qt.Orientation.Horizontal), name))
        self.slider.setMinimum(lowest)
        self.number = without_wheel(named(NumberBox(decimals=2 * (unit > 1), minimum=lowest), name))
        self.number.setSingleStep(self._step / unit)
        self.number.setSuffix(suffix)
        self.number.setKeyboardTracking(False)
        self.number.setFixedWidth(self.fontMetrics().horizontalAdvance("00000.00 MB/s") + 24)
        self.use = label(role="note")
        heading.setBuddy(self.number)
        if slides:
            self.setLayout(column(heading, row(self.slider, self.number, spacing=14), self.use, spacing=2))
        else:
            self.setLayout(column(row(heading, None, self.number), self.use))
        self._timer = QTimer(self, singleShot=True, interval=_DEBOUNCE_MS)
        self.slider.valueChanged.connect(lambda steps: self.number.setValue(steps * self._step / unit))
        self.number.valueChanged.connect(self._edited)
        self._timer.timeout.connect(lambda: self.chosen.emit(self.value))

    @property
    def value(self) -> int:
        return round(self.number.value() * self._unit)

    def _edited(self) -> None:
        with QSignalBlocker(self.slider):
            self.slider.setValue(round(self.value / self._step))
        self._timer.start()

    def display(self, given: int, most: int, use: str = "") -> None:
        show_text(self.use, use)
        typing = self.number.hasFocus() and self.number.cleanText() != self.number.textFromValue(
            self.number.value()
        )
        if not (self._timer.isActive() or self.slider.isSliderDown() or typing):
            with QSignalBlocker(self.slider), QSignalBlocker(self.number):
                steps = min(max(most, given) // self._step, 1 << 30)
                self.slider.setMaximum(steps)
                self.slider.setPageStep(max(steps // 10, 1))
                self.slider.setValue(min(round(given / self._step), steps))
                # Setting the maximum or the value again would clear the user's selection.
                if abs(self.number.maximum() * self._unit - max(most, given)) > self._step:
                    self.number.setMaximum(max(most, given) / self._unit)
                if self.value != given:
                    self.number.setMaximum(max(most, given) / self._unit)
                    self.number.setValue(given / self._unit)


def free_disk(status: Status) -> int:
    with contextlib.suppress(OSError):
        return shutil.disk_usage(status.store).free
    return 0


class Budgets(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.ram, self.disk = (
            Amount(tr("&RAM to give"), 10**9, " GB"),
            Amount(tr("&Disk to give"), 10**9, " GB"),
        )
        self.cores = Amount(tr("CPU c&ores to give"), 1, lowest=1)
        self.by_setting = {"ram": self.ram, "disk": self.disk, "cores": self.cores}
        self.setLayout(column(self.ram, self.disk, self.cores, spacing=14))

    def display(self, status: Status, ram: int, disk: int, cores: int) -> None:
        memory, free = psutil.virtual_memory().total, free_disk(status)
        used = [
            tr("{size} in use.", size=format_size(size)) + " " if status.contributing else ""
            for size in (status.ram_used, status.disk_used)
        ]
        self.ram.display(ram, memory, used[0] + tr("This PC has {size}.", size=format_size(memory)))
        spare = tr(
            "The disk has {size} free. Models that you added do not count towards this limit.",
            size=format_size(free),
        )
        self.disk.display(disk, free + status.disk_used, used[1] + spare)
        priority = tr(
            "Cores that Potluck can use: {count}. Your own programs always come first.", count=usable_cores()
        )
        self.cores.display(cores or usable_cores(), usable_cores(), priority)
