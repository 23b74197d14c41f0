"""Says how a chat would run before its first message, and asks again when the swarm changes."""

from PySide6.QtCore import QObject, QTimer, Signal

from app.control.commands import Overview, PlanChat
from app.schema.requests import RunOptions
from app.schema.results import PlanInfo
from app.ui.model_choices import ModelChoice
from app.ui.node_client import NodeClient, Task

_DEBOUNCE_MS = 300


def _may_have_plan(choice: ModelChoice) -> bool:
    """A model that was kept in part can be completed from its source."""
    return choice.is_at_hand or (choice.fits_here and choice.model.stored_bytes > 0)


class PlanPreview(QObject):
    changed = Signal()

    def __init__(self, parent: QObject, node_client: NodeClient) -> None:
        super().__init__(parent)
        self._node_client = node_client
        self.plan: PlanInfo | None = None
        self.only_pcs: tuple[str, ...] = ()  # of the chat that is shown
        self._command: PlanChat | None = None
        self._asked: PlanChat | None = None
        self._facts: object = None
        self._task: Task | None = None
        self._timer = QTimer(self, singleShot=True, interval=_DEBOUNCE_MS)
        self._timer.timeout.connect(self._ask)

    def follow(self, choice: ModelChoice | None, overview: Overview | None, use_peers: bool) -> None:
        """Plans again if the model or the peers' shares have changed. None clears the plan."""
        command, facts = None, None
        if choice and overview and _may_have_plan(choice):
            command = PlanChat(choice.reference, run_options(use_peers, self.only_pcs))
            root = choice.model.root
            facts = (
                choice.model,
                choice.fit.runs,
                overview.status.settings.checked_only,
                {p.key: (p.experts.get(root), p.layers.get(root)) for p in overview.status.peers},
            )
        if command != self._command or (choice and choice.next_step != "chat" and facts != self._facts):
            self.plan = None
        if (command, facts) != (self._command, self._facts):
            self._command, self._facts = command, facts
            if not self._timer.isActive():
                self._timer.start()

    def _ask(self) -> None:
        if self._task:
            self._timer.start()
        elif self._command:
            self._task, self._asked = self._node_client.task(self._command), self._command
            self._task.finished.connect(self._answered)
            self._task.failed.connect(self._failed)
            self._task.start()

    def _answered(self, plan: PlanInfo | None) -> None:
        self._task, self.plan = None, plan if self._asked == self._command else None
        self.changed.emit()

    def _failed(self) -> None:
        """The model's description already says why it cannot run."""
        self._answered(None)


def run_options(use_peers: bool, only_pcs: tuple[str, ...]) -> RunOptions:
    """The window offers other PCs instead of a download, so a chat on them downloads no model."""
    return RunOptions(use_peers=use_peers, may_fetch=not use_peers, only_pcs=only_pcs)
