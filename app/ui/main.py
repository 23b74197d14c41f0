"""Starts the app, or raises the one that is running."""

import contextlib
import ctypes
import logging
import os
import signal
import socket
import sys
import traceback
from collections.abc import Sequence
from types import TracebackType

from PySide6.QtCore import QSocketNotifier, Qt, QTimer
from PySide6.QtNetwork import QNetworkInformation
from PySide6.QtWidgets import QApplication

from app.config.settings import Profile, Settings, load_settings
from app.control import single_instance
from app.control.commands import Connect, Overview, SetMetered
from app.errors import PotluckError
from app.files import try_lock
from app.host.login import BACKGROUND_FLAG, own_command, update_login_item
from app.logs import start_log
from app.messages.window import WindowCode
from app.ui.i18n.language import use_language
from app.ui.node_client import NodeClient
from app.ui.single_instance import SingleInstance
from app.ui.theme import apply_theme

_TRAY_WAIT_MS = 10_000  # at login, the tray may start after us
_RESTART = 75
_STAY_INACTIVE = "QT_MAC_DISABLE_FOREGROUND_APPLICATION_TRANSFORM"
log = logging.getLogger(__name__)


def _log_crash(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Leaves out the error's message, which could quote a chat."""
    log.error("%s\n%s", kind.__name__, "".join(traceback.format_tb(trace)))
    sys.__excepthook__(kind, error, trace)


def _report_metering(node_client: NodeClient) -> None:
    """Tells the node whether the network is metered, and tells it again after it has restarted."""
    if sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version"):
        return  # Qt crashes on an interface that Wine lacks
    if QNetworkInformation.loadBackendByFeatures(QNetworkInformation.Feature.Metered):
        system = QNetworkInformation.instance()

        def tell(overview: Overview | None) -> None:
            if overview and overview.status.metered != system.isMetered():
                node_client.run(SetMetered(system.isMetered()), otherwise=lambda message: None)

        system.isMeteredChanged.connect(lambda: tell(node_client.overview))
        node_client.changed.connect(tell)


def _quit_on_signals(application: QApplication) -> tuple[object, ...]:
    """A handler runs only while Python code does, so a signal must wake Qt. The caller keeps the result."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.fileno())
    notifier = QSocketNotifier(reader.fileno(), QSocketNotifier.Type.Read)
    notifier.activated.connect(lambda: reader.recv(64))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: application.exit())
    return reader, writer, notifier


def run_app(profile: Profile, connect: Connect, flags: Sequence[str], background: bool, invite: str) -> int:
    profile.create()
    while not (lock := try_lock(profile.data / single_instance.LOCK_FILE)):
        if single_instance.send(profile, single_instance.WindowRequest(invite=invite)):
            return 0
        if single_instance.has_window(profile):
            raise PotluckError(WindowCode.NOT_ANSWERING())

    application = QApplication(sys.argv[:1])
    if background and sys.platform == "darwin":
        # Qt would activate the app as its loop starts, which opens the window. Set any earlier, this would
        # also keep a program outside a bundle from ever getting the keyboard.
        os.environ[_STAY_INACTIVE] = "1"
    update_login_item()
    application.setApplicationName("Potluck")
    application.setQuitOnLastWindowClosed(False)
    application.setDesktopFileName("potluck")
    start_log(profile.data / "window.log")
    sys.excepthook = _log_crash
    settings = Settings()
    with contextlib.suppress(PotluckError, OSError):  # the node will say what is wrong with them
        settings = load_settings(profile)
    use_language(application, settings.language)
    apply_theme(settings.theme)
    node_client = NodeClient(profile, connect, [flag for flag in flags if flag != BACKGROUND_FLAG])
    node_client.start()

    from app.ui.window import Window  # while the node starts

    window = Window(node_client, undecided=settings.audience == "undecided")
    application.styleHints().colorSchemeChanged.connect(window.follow_theme)
    QTimer.singleShot(0, lambda: _report_metering(node_client))

    def answer(request: single_instance.WindowRequest) -> None:
        if request.quit:
            application.exit()
        else:
            window.present()
            window.offer_invite(request.invite)

    listener = SingleInstance(profile)
    listener.requested.connect(answer)
    if sys.platform == "darwin":  # where a second launch only activates the first
        application.installEventFilter(listener)
        active = Qt.ApplicationState.ApplicationActive
        application.applicationStateChanged.connect(
            lambda state: window.present() if state == active else None
        )
    window.quit_wanted.connect(application.exit)
    window.banners.restart_wanted.connect(lambda: application.exit(_RESTART))
    _kept = _quit_on_signals(application)
    window.tray.show()
    if background:
        QTimer.singleShot(_TRAY_WAIT_MS, window.stay_reachable)
    else:
        answer(single_instance.WindowRequest(invite=invite))
    try:
        status = application.exec()
    finally:
        listener.close()
        window.hide()
        window.tray.hide()
        window.finish()
        node_client.quit()
        lock.release()
    if status == _RESTART:
        command = [*own_command(), *(flag for flag in flags if flag != BACKGROUND_FLAG)]
        os.environ.pop(_STAY_INACTIVE, None)
        os.execv(command[0], command)
    return status
