"""Hears a second launch, a clicked invite and `potluck quit`."""

import contextlib

import msgspec
from PySide6.QtCore import QEvent, QObject, Signal
from PySide6.QtGui import QFileOpenEvent
from PySide6.QtNetwork import QLocalServer, QLocalSocket

from app.config.settings import Profile
from app.control import single_instance


class SingleInstance(QObject):
    requested = Signal(object)  # a WindowRequest

    def __init__(self, profile: Profile) -> None:
        super().__init__()
        self._server = QLocalServer(self)
        self._server.setSocketOptions(QLocalServer.SocketOption.UserAccessOption)
        QLocalServer.removeServer(single_instance.address(profile))
        self._server.newConnection.connect(self._answer)
        self._server.listen(single_instance.address(profile))

    def close(self) -> None:
        self._server.close()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """macOS hands a link to the running app, and starts no second one."""
        if isinstance(event, QFileOpenEvent) and event.url().scheme() == "potluck":
            self.requested.emit(single_instance.WindowRequest(invite=event.url().toString()))
            return True
        return False

    def _answer(self) -> None:
        while caller := self._server.nextPendingConnection():
            caller.setReadBufferSize(single_instance.MAX_REQUEST_BYTES)
            caller.readyRead.connect(lambda caller=caller: self._listen(caller))
            caller.disconnected.connect(caller.deleteLater)
            self._listen(caller)

    def _listen(self, caller: QLocalSocket) -> None:
        if caller.canReadLine() or caller.bytesAvailable() >= single_instance.MAX_REQUEST_BYTES:
            line = bytes(caller.readLine().data())
            caller.abort()
            with contextlib.suppress(ValueError):
                self.requested.emit(msgspec.json.decode(line, type=single_instance.WindowRequest))
