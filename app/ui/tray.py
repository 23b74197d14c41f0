"""The tray icon and its menu."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QMenu, QSystemTrayIcon

from app.control.commands import Overview
from app.ui.look import pot_icon


class Tray(QSystemTrayIcon):
    contribution_switched = Signal(bool)
    chat_wanted = Signal()
    settings_wanted = Signal()
    quit_wanted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._icons = {steaming: pot_icon(steaming) for steaming in (False, True)}
        self.menu = QMenu()
        self.activity = self.menu.addAction("")
        self.activity.setEnabled(False)
        self.contribute = self.menu.addAction("&Contribute")
        self.contribute.setCheckable(True)
        self.contribute.triggered.connect(self.contribution_switched)
        self.menu.addSeparator()
        self.menu.addAction("C&hat").triggered.connect(self.chat_wanted)
        self.menu.addAction("&RAM and disk…").triggered.connect(self.settings_wanted)
        self.menu.addSeparator()
        self.menu.addAction("&Quit").triggered.connect(self.quit_wanted)
        self.setContextMenu(self.menu)
        self.activated.connect(self._clicked)
        self._display("Starting", None)

    def _clicked(self, reason: QSystemTrayIcon.ActivationReason) -> None:
        if reason == QSystemTrayIcon.ActivationReason.Trigger:
            self.chat_wanted.emit()

    def show_overview(self, overview: Overview) -> None:
        self._display(overview.status.activity, overview.status.contributing)

    def show_loss(self, message: str) -> None:
        self._display("Not running: see the window", None)

    def _display(self, activity: str, contributing: bool | None) -> None:
        self.setIcon(self._icons[bool(contributing)])
        self.setToolTip(f"Potluck: {activity}")
        self.activity.setText(activity)
        self.contribute.setEnabled(contributing is not None)
        self.contribute.setChecked(bool(contributing))
