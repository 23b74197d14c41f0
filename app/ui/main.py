"""Starts the app, or raises the one that is running."""

import hashlib
import os
import signal
import socket
import sys
from collections.abc import Sequence

from PySide6.QtCore import QSocketNotifier
from PySide6.QtNetwork import QLocalServer, QLocalSocket
from PySide6.QtWidgets import QApplication

from app.control.commands import Connect
from app.files import try_lock
from app.settings import Profile
from app.ui.backend import Backend
from app.ui.look import apply_theme
from app.ui.window import Window


def _quit_on_signals(application: QApplication) -> tuple[object, ...]:
    """Python runs a signal's handler only when it is called, so the signal must wake Qt. Keep the result."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.fileno())
    notifier = QSocketNotifier(reader.fileno(), QSocketNotifier.Type.Read)
    notifier.activated.connect(lambda: reader.recv(64))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: application.exit())
    return reader, writer, notifier


def run_app(profile: Profile, wish: Connect, flags: Sequence[str]) -> int:
    application = QApplication(sys.argv[:1])
    application.setApplicationName("Potluck")
    application.setQuitOnLastWindowClosed(False)
    profile.create()
    doorbell = f"potluck-{hashlib.sha256(os.fsencode(profile.data)).hexdigest()[:16]}"
    only_one = try_lock(profile.data / "window.lock")
    if only_one is None:
        caller = QLocalSocket()
        caller.connectToServer(doorbell)
        caller.waitForConnected(2000)
        return 0

    backend = Backend(profile, wish, flags)
    window = Window(backend)
    backend.start()
    apply_theme(application)
    application.styleHints().colorSchemeChanged.connect(lambda: apply_theme(application))
    server = QLocalServer()
    server.setSocketOptions(QLocalServer.SocketOption.UserAccessOption)
    QLocalServer.removeServer(doorbell)
    server.listen(doorbell)

    def answer_doorbell() -> None:
        server.nextPendingConnection().deleteLater()
        window.present()

    server.newConnection.connect(answer_doorbell)
    window.quit_wanted.connect(application.exit)
    _kept = _quit_on_signals(application)
    window.tray.show()
    window.present()
    try:
        return application.exec()
    finally:
        window.hide()
        window.tray.hide()
        backend.quit()
        server.close()
        only_one.release()
