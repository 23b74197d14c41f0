"""Models on their way to this PC. Pausing one cancels its command, which resumes when it is given again."""

from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

from app.control.commands import Add, DiscardDownload, Get
from app.jobs import Notice, Progress
from app.messages.common import Activity
from app.messages.message import Message
from app.schema.results import Added
from app.ui.i18n.wording import describe
from app.ui.model_choices import ModelChoice
from app.ui.node_client import NodeClient, Task


@dataclass
class Transfer:
    command: Add | Get
    task: Task | None = None
    progress: Progress | None = None
    error: str = ""
    notice: str = ""
    unwanted: bool = False


class Transfers(QObject):
    changed = Signal()

    def __init__(self, node_client: NodeClient) -> None:
        super().__init__()
        self._node_client = node_client
        self.all: dict[str, Transfer] = {}  # by the name that each is shown under

    def fetch(self, choice: ModelChoice) -> None:
        self.start(choice.name, Add(choice.name) if choice.download_bytes else Get(choice.reference))

    def start(self, name: str, command: Add | Get) -> None:
        if name in self.all and self.all[name].task:
            return
        transfer = self.all[name] = Transfer(command, progress=Progress(Activity.STARTING(), 0, 0))

        def hear(event: Progress | Notice) -> None:
            if isinstance(event, Progress):
                transfer.progress = event
            else:
                transfer.notice = describe(event.message)
            self.changed.emit()

        def finish(added: Added) -> None:
            del self.all[name]
            self.changed.emit()

        def fail(message: Message) -> None:
            transfer.error, transfer.task = "" if task.cancelled else describe(message), None
            if transfer.unwanted:
                self.discard(name)
            self.changed.emit()

        task = transfer.task = self._node_client.task(command)
        task.heard.connect(hear)
        task.finished.connect(finish)
        task.failed.connect(fail)
        task.start()
        self.changed.emit()

    def pause(self, name: str) -> None:
        if (transfer := self.all.get(name)) and transfer.task:
            transfer.task.cancel()

    def resume(self, name: str) -> None:
        self.start(name, self.all[name].command if name in self.all else Add(name))

    def discard(self, name: str) -> None:
        if (transfer := self.all.get(name)) and transfer.task:
            transfer.unwanted = True
            transfer.task.cancel()
            return
        self.all.pop(name, None)
        self._node_client.run(DiscardDownload(name))
        self.changed.emit()
