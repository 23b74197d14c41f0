"""The Contribute page: how much this PC gives, when, and how much it has given."""

from PySide6.QtWidgets import QCheckBox, QFileDialog, QLabel

from app.config.schedule import parse_schedule
from app.control.commands import MoveStore, Overview
from app.engine.kernels.cores import usable_cores
from app.jobs import Notice, Progress
from app.messages.common import Activity
from app.schema.results import ShareInfo
from app.sizes import format_size
from app.ui.i18n.language import tr
from app.ui.icons import pot_icon
from app.ui.node_client import NodeClient
from app.ui.status_text import describe_state, in_an_hour, tomorrow
from app.ui.widgets.budgets import Amount, Budgets
from app.ui.widgets.controls import Page, ProgressView, button, card, column, label, row, show_text
from app.ui.widgets.gpu_share import GpuShare
from app.ui.widgets.help_view import HelpView
from app.ui.widgets.pool_requests import RequestChooser
from app.ui.widgets.schedule_grid import ScheduleGrid
from app.ui.widgets.usage_chart import UsageView

_FASTEST_CAP = 10**10


def _describe_share(share: ShareInfo) -> str:
    if not share.all_layers:
        return tr("{name}: stores {size} for others.", name=share.name, size=format_size(share.stored_bytes))
    if share.all_experts:
        count, total = f"{share.experts + share.slow_experts:,}", f"{share.all_experts:,}"
        runs = tr("{name}: runs {count} of its {total} experts.", name=share.name, count=count, total=total)
    else:
        count, total = str(len(share.layers)), str(share.all_layers)
        runs = tr("{name}: runs {count} of its {total} layers.", name=share.name, count=count, total=total)
    gap = tr("No PC runs {count} of them yet.", count=f"{share.uncovered_experts:,}")
    return " ".join([runs, gap if share.uncovered_experts else tr("Together, the PCs run all of them.")])


class ContributePage(Page):
    def __init__(self, node_client: NodeClient) -> None:
        super().__init__()
        self._node_client, change = node_client, node_client.configure
        self.switch, self._pot, self.state = QCheckBox(tr("&Contribute")), QLabel(), label()
        self.switch.setProperty("role", "main")
        self.switch.clicked.connect(lambda on: change({"contribute": on, "paused_until": 0}))
        self._pauses = [
            button(tr("Pause for an hour"), lambda: change({"paused_until": in_an_hour()})),
            button(tr("Pause until tomorrow"), lambda: change({"paused_until": tomorrow()})),
        ]
        self.resume = button(tr("Resume"), lambda: change({"paused_until": 0}))
        self.budgets, self.shares, self.usage, self.schedule_grid = (
            Budgets(),
            label(),
            UsageView(),
            ScheduleGrid(),
        )
        self.budgets.ram.chosen.connect(lambda size: change({"ram": size}))
        self.budgets.disk.chosen.connect(lambda size: change({"disk": size}))
        self.budgets.cores.chosen.connect(lambda count: change({"cores": count * (count != usable_cores())}))
        self.gpu = GpuShare()
        self.gpu.memory.chosen.connect(lambda size: change({"gpu_memory": size}))
        self.schedule_grid.chosen.connect(lambda schedule: change({"schedule": schedule}))
        self.reshape = QCheckBox(tr("Run other layers when that makes a chat faster"))
        self.reshape.clicked.connect(lambda on: change({"reshape": on}))
        self.requests, self.help = RequestChooser(), HelpView()
        self.requests.chosen.connect(lambda choice: change({"pool_requests": choice}))
        self.pause_conditions = {
            "on_battery": QCheckBox(tr("On battery")),
            "on_metered": QCheckBox(tr("On a metered network")),
            "when_busy": QCheckBox(tr("When this PC is busy or short of memory")),
        }
        for name, box in self.pause_conditions.items():
            box.clicked.connect(lambda pauses, name=name: change({name: not pauses}))
        self.caps = {
            "upload_limit": Amount(tr("Uploading models"), 10**6, " MB/s", slides=False),
            "download_limit": Amount(tr("Downloading models"), 10**6, " MB/s", slides=False),
        }
        for name, cap in self.caps.items():
            cap.number.setSpecialValueText(tr("No limit"))
            cap.chosen.connect(lambda rate, name=name: change({name: rate}))
        self.folder, self.move_folder, self._moving = (
            label(role="note"),
            button(tr("Move…"), self._move),
            ProgressView(),
        )

        self._help_card = card(label(tr("Help given and received"), "heading"), self.help)
        self._requests_card = card(label(tr("Requests from your PCs"), "heading"), self.requests)
        words = column(None, self.switch, self.state, None, spacing=2)
        self.fill(
            tr("Contribute"),
            card(row(self._pot, words, column(*self._pauses, self.resume), spacing=12, grow=words)),
            self._help_card,
            card(label(tr("What to give"), "heading"), self.budgets, self.gpu, self.reshape, self.shares),
            self._requests_card,
            card(label(tr("Given so far"), "heading"), self.usage),
            card(
                label(tr("When to pause"), "heading"),
                *self.pause_conditions.values(),
                label(
                    tr("This PC contributes in the green hours. Drag over the grid to change them."), "note"
                ),
                self.schedule_grid,
            ),
            card(label(tr("Speed limits"), "heading"), *self.caps.values()),
            card(
                label(tr("The models' folder"), "heading"),
                row(self.folder, self.move_folder, grow=self.folder),
                self._moving,
            ),
        )
        self.first_control = self.switch

    def show_overview(self, overview: Overview) -> None:
        status, settings = overview.status, overview.status.settings
        state, line = describe_state(status)
        self._pot.setPixmap(pot_icon(state).pixmap(40))
        self.state.setText(line)
        self.switch.setChecked(settings.contribute)
        for pause in self._pauses:
            pause.setVisible(settings.contribute and not status.resting)
        self.resume.setVisible(status.resting == "paused")
        self.budgets.display(status, settings.ram, settings.disk, settings.cores)
        self.gpu.display(status.gpu, settings.gpu_memory)
        show_text(self.shares, "\n".join(map(_describe_share, status.shares)))
        self.reshape.setChecked(settings.reshape)
        self._help_card.setVisible(bool(status.help.now or status.help.history))
        self.help.display(status.help)
        self._requests_card.setVisible(status.swarm == "private")
        self.requests.display(settings.pool_requests)
        self.usage.display(overview.given)
        for name, box in self.pause_conditions.items():
            box.setChecked(not getattr(settings, name))
        self.schedule_grid.display(parse_schedule(settings.schedule))
        for name, cap in self.caps.items():
            cap.display(getattr(settings, name), _FASTEST_CAP)
        self.folder.setText(status.store)

    def _move(self) -> None:
        def hear(event: Progress | Notice) -> None:
            if isinstance(event, Progress):
                self._moving.display(event)

        def ended(refusal: str = "") -> None:
            self._moving.display(None)
            self.move_folder.setEnabled(True)
            if refusal:
                self._node_client.refused.emit(refusal)

        if folder := QFileDialog.getExistingDirectory(self, tr("An empty folder for the models")):
            self.move_folder.setEnabled(False)
            self._moving.display(Progress(Activity.MOVING(), 0, 0))
            self._node_client.run(
                MoveStore(folder),
                lambda _: ended(),
                ended,
                hear,
            )
