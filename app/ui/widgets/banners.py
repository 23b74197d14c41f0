"""Banners about the installation: a blocking firewall, a newer release, and an upgrade while the app runs."""

import os
import sys
import threading
from collections.abc import Callable

from PySide6.QtCore import QTimer, QUrl, Signal
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from app.host.firewall import let_peers_in
from app.schema.results import Status
from app.ui.i18n.language import tr
from app.ui.widgets.controls import Banner, column

_CHECK_EVERY_MS = 15_000
Action = tuple[str, Callable[[], object]]


def _program_inode() -> int | None:
    """The executable's inode, which changes when a package manager replaces it. Windows forbids that."""
    try:
        return os.stat(sys.executable).st_ino if getattr(sys, "frozen", False) else 0  # noqa: PTH116
    except OSError:
        return None


class InstallationBanners(QWidget):
    failed = Signal(str)
    restart_wanted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.firewall, self.release, self.upgraded = (Banner("notice") for _ in range(3))
        self.setLayout(column(self.firewall, self.release, self.upgraded, spacing=0))
        self._dismissed: set[str] = set()
        self._program = _program_inode()
        if self._program:
            timer = QTimer(self, interval=_CHECK_EVERY_MS)
            timer.timeout.connect(self.check_for_upgrade)
            timer.start()

    def _show_unless_dismissed(self, banner: Banner, text: str, *actions: Action) -> None:
        def dismiss() -> None:
            self._dismissed.add(text)
            banner.hide()

        if text and text not in self._dismissed:
            banner.display(text, (tr("Not now"), dismiss), *actions)
        else:
            banner.hide()

    def show_status(self, status: Status) -> None:
        blocked = tr(
            "This PC's firewall keeps other PCs out. Potluck connects to them instead, which works "
            "unless their firewalls block connections too."
        )
        allow = [(tr("Allow Potluck…"), self._allow_in_firewall)] if sys.platform == "win32" else []
        self._show_unless_dismissed(self.firewall, blocked if status.firewall == "blocked" else "", *allow)
        if release := status.newer_release:
            page = tr("Open its page"), lambda: QDesktopServices.openUrl(QUrl(release.page))
            self._show_unless_dismissed(
                self.release, tr("Potluck {version} is out.", version=release.version), page
            )
        else:
            self.release.hide()

    def check_for_upgrade(self) -> None:
        if _program_inode() not in (self._program, None):
            restart = tr("Restart"), self.restart_wanted.emit
            self._show_unless_dismissed(
                self.upgraded, tr("Potluck has been upgraded, and needs a restart."), restart
            )

    def _allow_in_firewall(self) -> None:
        def ask_windows() -> None:
            if not let_peers_in():
                self.failed.emit(tr("The firewall was not changed. That needs an administrator's consent."))

        threading.Thread(target=ask_windows, name="firewall", daemon=True).start()
