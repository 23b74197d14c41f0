"""The window and the tray, joined to the node."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QCloseEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QSystemTrayIcon, QTabWidget, QVBoxLayout, QWidget

from app.control.commands import Configure, Overview
from app.ui.backend import Backend, Task
from app.ui.chat_page import ChatPage
from app.ui.contribute_page import ContributePage
from app.ui.look import label, pot_icon
from app.ui.tray import Tray


class Window(QWidget):
    quit_wanted = Signal()

    def __init__(self, backend: Backend) -> None:
        super().__init__()
        self._backend = backend
        self._overview: Overview | None = None
        self._changes: list[tuple[str, object]] = []
        self._changing: Task | None = None
        self.chat, self.contribute, self.tray = ChatPage(backend), ContributePage(), Tray()
        self.trouble, self.tabs = label(role="problem"), QTabWidget()
        self.setWindowTitle("Potluck")
        self.setWindowIcon(pot_icon(steaming=True))
        self.resize(820, 620)
        self.tabs.addTab(self.chat, "C&hat")
        self.tabs.addTab(self.contribute, "Con&tribute")
        self.trouble.setContentsMargins(24, 12, 24, 4)
        self.trouble.hide()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.trouble)
        layout.addWidget(self.tabs)
        self.chat.composer.setFocus()

        backend.changed.connect(self._show_overview)
        backend.lost.connect(self._show_trouble)
        backend.lost.connect(self.tray.show_loss)
        self.contribute.setting_chosen.connect(self._change_setting)
        self.tray.contribution_switched.connect(lambda on: self._change_setting("contribute", on))
        self.tray.chat_wanted.connect(lambda: self.present(self.chat))
        self.tray.settings_wanted.connect(lambda: self.present(self.contribute))
        self.tray.quit_wanted.connect(self.quit_wanted)
        QShortcut(QKeySequence("Ctrl+Q"), self).activated.connect(self.quit_wanted)

    def present(self, page: QWidget | None = None) -> None:
        self.tabs.setCurrentWidget(page or self.tabs.currentWidget())
        self.showNormal() if self.isMinimized() else self.show()
        self.raise_()
        self.activateWindow()

    def closeEvent(self, event: QCloseEvent) -> None:
        """With no tray to bring the window back from, closing it quits."""
        if not QSystemTrayIcon.isSystemTrayAvailable():
            self.quit_wanted.emit()

    def _show_overview(self, overview: Overview) -> None:
        self._overview = overview
        self.trouble.hide()
        for view in (self.chat, self.contribute, self.tray):
            view.show_overview(overview)

    def _show_trouble(self, message: str) -> None:
        self.trouble.setText(message)
        self.trouble.show()

    def _change_setting(self, name: str, value: object) -> None:
        self._changes.append((name, value))
        if not self._changing:
            self._send_changes()

    def _send_changes(self) -> None:
        """One command at a time, so that the last click wins."""
        self._changing = self._backend.task(Configure(dict(self._changes))) if self._changes else None
        self._changes = []
        if self._changing:
            self._changing.finished.connect(self._send_changes)
            self._changing.failed.connect(self._refused)
            self._changing.start()

    def _refused(self, message: str) -> None:
        if self._overview:
            self._show_overview(self._overview)
        self._show_trouble(message)
        self.present()
        self._send_changes()
