"""The tray icon and its menu, which only show the node's state."""

import sys

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QMenu, QSystemTrayIcon

from app.schema.results import Status
from app.ui.i18n.language import tr
from app.ui.icons import State, pot_icon
from app.ui.status_text import describe_state, in_an_hour, tomorrow

_LINE_CHARACTERS = 70


class Tray(QSystemTrayIcon):
    settings_chosen = Signal(object)  # a dict of the changed settings
    page_wanted = Signal(str)
    quit_wanted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.menu = menu = QMenu()
        self.line = menu.addAction("")
        self.line.setEnabled(False)
        menu.addSeparator()
        self.contribute = menu.addAction(tr("&Contribute"))
        self.contribute.setCheckable(True)
        self.contribute.triggered.connect(
            lambda on: self.settings_chosen.emit({"contribute": on, "paused_until": 0})
        )
        self.pause_hour = menu.addAction(tr("&Pause for an hour"), lambda: self._pause(in_an_hour()))
        self.pause_day = menu.addAction(tr("Pause until &tomorrow"), lambda: self._pause(tomorrow()))
        self.resume = menu.addAction(tr("R&esume"), lambda: self._pause(0))
        menu.addSeparator()
        menu.addAction(tr("C&hat"), lambda: self.page_wanted.emit("chat"))
        menu.addAction(tr("&RAM and disk"), lambda: self.page_wanted.emit("contribute"))
        menu.addAction(tr("&Settings"), lambda: self.page_wanted.emit("settings"))
        menu.addSeparator()
        menu.addAction(tr("&Quit"), self.quit_wanted.emit)
        self.setContextMenu(menu)
        self.activated.connect(self._clicked)
        self.messageClicked.connect(lambda: self.page_wanted.emit(""))
        self.state: State | None = None
        self._display("off", tr("Starting"), None)

    def _pause(self, until: int) -> None:
        self.settings_chosen.emit({"paused_until": until})

    def _clicked(self, reason: QSystemTrayIcon.ActivationReason) -> None:
        # On macOS a click opens the menu.
        if reason == QSystemTrayIcon.ActivationReason.Trigger and sys.platform != "darwin":
            self.page_wanted.emit("")

    def show_status(self, status: Status) -> None:
        self._display(*describe_state(status), status)

    def show_node_failure(self) -> None:
        self._display("trouble", tr("Not running. The window says why."), None)

    def _display(self, state: State, line: str, status: Status | None) -> None:
        if state != self.state:
            self.state = state
            self.setIcon(pot_icon(state))
        line = line if len(line) <= _LINE_CHARACTERS else f"{line[:_LINE_CHARACTERS]}…"
        self.setToolTip(f"Potluck: {line}".replace("<", "\u2039"))  # some trays take a tip for HTML
        self.line.setText(line.replace("&", "&&"))
        wanted, paused = (
            bool(status and status.settings.contribute),
            bool(status and status.resting == "paused"),
        )
        self.contribute.setEnabled(status is not None)
        self.contribute.setChecked(wanted)
        self.pause_hour.setEnabled(wanted)
        self.pause_day.setEnabled(wanted)
        self.resume.setVisible(paused)
