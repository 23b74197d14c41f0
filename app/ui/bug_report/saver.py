"""The button that saves the report."""

import contextlib
import threading
import time
from pathlib import Path

from PySide6.QtCore import QStandardPaths, Signal
from PySide6.QtWidgets import QFileDialog, QWidget

from app.errors import explain
from app.files import write_whole
from app.ui.i18n.language import tr
from app.ui.i18n.wording import describe
from app.ui.node_client import NodeClient
from app.ui.widgets.controls import button, column, label, row, show_text


class ReportSaver(QWidget):
    _ended = Signal(str, str)  # the file, and why it could not be written

    def __init__(self, node_client: NodeClient) -> None:
        super().__init__()
        self._node_client = node_client
        self._button, self._state = button(tr("Save a report for a &bug…"), self._choose_file), label()
        contents = tr(
            "A report has the versions, this PC's hardware and settings, a check of the network, and the "
            "logs. It has no keys, invites or text of your chats, and Potluck sends it nowhere."
        )
        note = label(contents, "note")
        self.setLayout(column(row(note, self._button, grow=note), self._state))
        self._state.hide()
        self._ended.connect(self._show_end)

    def _choose_file(self) -> None:
        documents = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation)
        proposal = Path(documents, time.strftime("potluck-report-%Y-%m-%d.txt"))
        path, _ = QFileDialog.getSaveFileName(self, tr("Save a report"), str(proposal), tr("Text (*.txt)"))
        if path:
            self._button.setEnabled(False)
            show_text(self._state, tr("Checking this PC for the report…"))
            threading.Thread(target=self._save, args=(Path(path),), name="report", daemon=True).start()

    def _save(self, path: Path) -> None:
        from app.ui.bug_report.contents import gather  # slow to import

        failure = ""
        try:
            report = gather(self._node_client.profile, self._node_client.last_failure)
            write_whole(path, report.encode(errors="replace"))
        except OSError as error:
            failure = describe(explain(error))
        with contextlib.suppress(RuntimeError):  # the app has quit meanwhile
            self._ended.emit(str(path), failure)

    def _show_end(self, path: str, failure: str) -> None:
        saved = tr(
            "Saved as {path}. It may name your PCs and models, so read it before you share it.", path=path
        )
        show_text(self._state, failure or saved)
        self._button.setEnabled(True)
