"""Choosing a model and talking to it."""

from typing import Any

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import (
    QHBoxLayout,
    QLabel,
    QMessageBox,
    QProgressBar,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from app.control.commands import Add, Chat, Command, Event, Overview, Text
from app.jobs import Notice, Progress
from app.options import Message, Placement
from app.reports import Reply
from app.ui.backend import Backend, Task
from app.ui.look import label
from app.ui.picker import Picker
from app.ui.transcript import Composer, Transcript

_REDRAW_MS = 60  # laying a long reply out again for every token would take a core from the engine
_CONSENT = (
    "The other PCs receive numbers from which the text of this chat can be recovered. The traffic is "
    "encrypted on the way, but their owners could read it. Agree only if you trust everyone on this network."
)


class ChatPage(QWidget):
    def __init__(self, backend: Backend) -> None:
        super().__init__()
        self._backend = backend
        self._history: list[Message] = []
        self._task: Task | None = None
        self._use_peers: bool | None = None  # asked once in each conversation
        self._question = self._answer = ""
        self._entries: tuple[QLabel, QLabel] | None = None
        self.consent: QMessageBox | None = None

        self.picker, self.about = Picker(), label(role="note")
        self.download, self.new_chat = QPushButton(), QPushButton("&New chat")
        self.transcript, self.composer, self.send = Transcript(), Composer(), QPushButton()
        self.bar, self.progress = QProgressBar(maximum=1000, textVisible=False), label(role="note")
        self._redraw = QTimer(self, singleShot=True, interval=_REDRAW_MS)
        self._lay_out()
        self.picker.currentIndexChanged.connect(self._refresh)
        self.download.clicked.connect(self._download)
        self.new_chat.clicked.connect(self._start_afresh)
        self.composer.submitted.connect(self._submit)
        self.send.clicked.connect(self._send_or_stop)
        self._redraw.timeout.connect(self._show_answer)
        self._end_task()

    def _lay_out(self) -> None:
        top, bottom, layout = QHBoxLayout(), QHBoxLayout(), QVBoxLayout(self)
        top.addWidget(self.picker, 1)
        top.addWidget(self.download)
        top.addWidget(self.new_chat)
        bottom.addWidget(self.composer, 1)
        bottom.addWidget(self.send, 0, Qt.AlignmentFlag.AlignBottom)
        layout.setContentsMargins(24, 14, 24, 18)
        layout.addLayout(top)
        layout.addWidget(self.about)
        layout.addWidget(self.transcript, 1)
        layout.addWidget(self.progress)
        layout.addWidget(self.bar)
        layout.addLayout(bottom)
        for button in (self.send, self.download):
            button.setProperty("role", "main")

    def show_overview(self, overview: Overview) -> None:
        self.picker.offer(overview.models)
        self._refresh()

    @property
    def busy(self) -> bool:
        return self._task is not None

    def _refresh(self) -> None:
        choice = self.picker.choice
        self.about.setText(choice.about if choice else "")
        self.download.setText(f"&Download {choice.download}" if choice else "")
        self.download.setVisible(bool(choice and choice.download) and not self.busy)
        self.send.setText("&Stop" if self.busy else "&Send")
        self.send.setEnabled(self.busy or choice is not None)
        self.picker.setEnabled(not self.busy)
        self.new_chat.setEnabled(not self.busy)

    def _start_afresh(self) -> None:
        self._history, self._use_peers = [], None
        self.transcript.remove(*self.transcript.entries)
        self.composer.setFocus()

    def _start(self, command: Command[Any]) -> None:
        self.picker.keep()
        self._task = self._backend.task(command)
        self._task.heard.connect(self._hear)
        self._task.finished.connect(self._finish)
        self._task.failed.connect(self._fail)
        self._task.start()
        self.composer.setFocus()
        self._refresh()

    def _download(self) -> None:
        if choice := self.picker.choice:
            self._hear(Progress("Asking Hugging Face", 0, 0))
            self._start(Add(choice.name))

    def _send_or_stop(self) -> None:
        if self._task:
            self._task.cancel()
        else:
            self._submit()

    def _submit(self) -> None:
        choice, text = self.picker.choice, self.composer.toPlainText().strip()
        if self.busy or not choice or not text:
            return
        if choice.needs_peers and self._use_peers is None:
            self._ask_consent(can_stay=True)
            return
        self._question, self._answer = text, ""
        self._entries = self.transcript.add("user", text), self.transcript.add("assistant", "…")
        self.composer.clear()
        placement = Placement(use_peers=bool(self._use_peers))
        self._start(Chat(choice.reference, [*self._history, Message("user", text)], placement=placement))

    def _ask_consent(self, can_stay: bool) -> None:
        self.consent = box = QMessageBox(
            QMessageBox.Icon.NoIcon, "Potluck", "Compute this chat on other PCs?", parent=self
        )
        box.setInformativeText(_CONSENT)
        agree = box.addButton("&Use other PCs", QMessageBox.ButtonRole.AcceptRole)
        stay = (
            box.addButton("&Fetch it all and run it here", QMessageBox.ButtonRole.ActionRole)
            if can_stay
            else None
        )
        box.setDefaultButton(box.addButton(QMessageBox.StandardButton.Cancel))

        def answered() -> None:
            if box.clickedButton() in (agree, stay or agree):
                self._use_peers = box.clickedButton() is agree
                self._submit()

        box.finished.connect(answered)
        box.open()

    def _hear(self, event: Event) -> None:
        if isinstance(event, Text):
            self._answer += event.text
            if not self._redraw.isActive():
                self._redraw.start()
        elif isinstance(event, Notice):
            self.transcript.add("note", event.text)
        elif isinstance(event, Progress):
            self.progress.setText(
                f"{event.activity}: {event.describe()}" if event.total else f"{event.activity}…"
            )
            self.bar.setValue(1000 * event.done // max(event.total, 1))
        for widget in (self.bar, self.progress):
            widget.setVisible(isinstance(event, Progress))

    def _show_answer(self) -> None:
        if self._entries:
            self._entries[1].setText(self._answer.strip())

    def _end_task(self, keep_answer: bool = True) -> None:
        """A question that got no answer goes back into the box, to be sent again."""
        if self._entries and self._answer:
            self._show_answer()
            if keep_answer:
                self._history += [Message("user", self._question), Message("assistant", self._answer)]
        elif self._entries:
            self.transcript.remove(*self._entries)
        if self._entries and not (self._answer and keep_answer):
            self.composer.setPlainText(f"{self._question}\n{self.composer.toPlainText()}".strip())
        self._task = self._entries = None
        self.bar.hide()
        self.progress.hide()
        self._refresh()

    def _finish(self, result: object) -> None:
        self._end_task()
        if isinstance(result, Reply):
            self.transcript.add("note", result.summary())

    def _fail(self, message: str, needs_consent: bool) -> None:
        cancelled = bool(self._task and self._task.cancelled)
        self._end_task(keep_answer=False)
        if needs_consent:
            self._ask_consent(can_stay=False)
        else:
            self.transcript.add("note" if cancelled else "problem", message)
