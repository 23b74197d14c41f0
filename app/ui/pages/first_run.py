"""The three steps before the first chat. Nothing is given before the second is confirmed."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QButtonGroup, QLineEdit, QRadioButton, QStackedWidget, QWidget

from app.control.commands import Overview
from app.engine.kernels.cores import usable_cores
from app.sizes import format_size
from app.ui.i18n.language import tr
from app.ui.model_choices import ModelChoice, choices_from
from app.ui.node_client import NodeClient
from app.ui.pages.models.pool_summary import PoolSummary
from app.ui.suggestions import suggestions
from app.ui.widgets.audience import AudienceChooser, set_audience
from app.ui.widgets.badges import Badge, Badges, choice_badges
from app.ui.widgets.budgets import Budgets, free_disk
from app.ui.widgets.controls import (
    COLUMN_WIDTH,
    NOTE_INDENT,
    Page,
    button,
    card,
    check_box,
    column,
    explained,
    frame,
    label,
    named,
    padded,
    row,
    show_text,
)
from app.ui.widgets.invites import clicked_notice

_SHEET_HEIGHT = 700


class FirstRun(QWidget):
    finished = Signal(object)  # a ModelChoice, or None

    def __init__(self, node_client: NodeClient, overview: Overview) -> None:
        super().__init__()
        self._node_client = node_client
        self.give, self.budgets = check_box(tr("&Contribute part of this PC"), True, "main"), Budgets()
        self.give.toggled.connect(self.budgets.setEnabled)
        self.invite = named(
            QLineEdit(placeholderText=tr("Paste a friend's invite, or leave this empty to start a swarm")),
            tr("Invite"),
        )
        self._opened = label(clicked_notice(), "note")
        self.audience = AudienceChooser(self.invite, self._opened)
        self._searching = label(
            tr(
                "Looking for your friend's PC, which can take a minute. Potluck must be running there. "
                "Its models will be listed here, and you can chat with them without downloading them whole."
            )
        )
        self._firewall = label(
            tr(
                "Windows will next ask whether to allow Potluck through its firewall. Choose Allow, so that "
                "other PCs can connect to this one."
            )
        )
        self._firewall_will_ask = self._invite_was_clicked = self._has_peers = False
        self.audience.chosen.connect(self._refresh)
        self._models, self._group = column(spacing=12), QButtonGroup(self)
        self.offered: dict[QRadioButton, ModelChoice] = {}
        self._picked, self.pool = "", PoolSummary(node_client)
        self._badges: list[tuple[Badges, Badges]] = []  # why each is offered, and its facts
        self._group.buttonClicked.connect(self._pick)
        self._group.buttonToggled.connect(self._refresh)

        self.steps = QStackedWidget()
        welcome = tr(
            "Potluck lets home PCs run large AI models together. Each PC runs a part, and everyone can chat."
        )
        later = tr(
            "Other PCs may then use this one's spare memory and processor for their chats. "
            "Potluck pauses while you need the PC. You can change all of this later."
        )
        for title, *parts in (
            (
                tr("Welcome to Potluck"),
                label(welcome),
                label(tr("May this PC help the others?"), "heading"),
                card(explained(self.give, later), self.budgets),
            ),
            (tr("Who should this PC work with?"), card(self.audience), self._firewall),
            (
                tr("Which model would you like to start with?"),
                self.pool,
                self._searching,
                card(self._models),
            ),
        ):
            self.steps.addWidget(page := Page())
            page.fill(title, *parts)
        self._count, self.problem = label(role="note"), label(role="problem")
        self.back, self.next = button(tr("&Back"), lambda: self._go(-1)), button("", self._advance, "main")
        self.skip = button(tr("&Later"), lambda: self.finished.emit(None))
        foot = frame(
            column(self.problem, row(self._count, self.back, self.skip, self.next, grow=self._count))
        )
        foot.setMaximumWidth(COLUMN_WIDTH)
        sheet = frame(column(self.steps, padded(row(foot), 14, 14), spacing=0, grow=self.steps))
        sheet.setMaximumHeight(_SHEET_HEIGHT)
        self.setLayout(column(sheet))
        self.first_control = self.next

        status = overview.status
        disk = round(min(max(status.settings.disk, 2 * status.settings.ram), free_disk(status) // 4), -8)
        self.budgets.display(
            status, status.settings.ram, disk, status.settings.cores or max(1, usable_cores() - 1)
        )
        self.audience.display("friends" if status.swarm == "private" else "network")
        self.show_overview(overview)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.next.hasFocus():
            self.next.click()

    @property
    def choice(self) -> ModelChoice | None:
        return next((choice for option, choice in self.offered.items() if option.isChecked()), None)

    def offer_invite(self, link: str) -> None:
        self.audience.display("friends")
        self.invite.setText(link)
        self.invite.setCursorPosition(0)
        self._invite_was_clicked = True
        self._go(-1 if self.steps.currentIndex() == 2 else 0)

    def _pick(self, option: QRadioButton) -> None:
        self._picked = self.offered[option].name

    def show_overview(self, overview: Overview) -> None:
        self._firewall_will_ask = overview.status.firewall == "unasked"
        self._has_peers = bool(overview.status.peers)
        self.pool.display(overview)
        offers = suggestions(choices_from(overview))
        if [(c.reference, c.place()) for c, _ in offers] != [
            (c.reference, c.place()) for c in self.offered.values()
        ]:
            self._list([choice for choice, _ in offers])
        self.offered = {option: choice for option, (choice, _) in zip(self.offered, offers, strict=True)}
        for (why, facts), (choice, reason) in zip(self._badges, offers, strict=True):
            why.display([Badge(reason, "main badge") if reason else Badge(choice.place())])
            facts.display(choice_badges(choice))
        self._refresh()

    def _list(self, choices: list[ModelChoice]) -> None:
        for old in self.offered:
            if holder := old.parentWidget():
                holder.hide()
                holder.deleteLater()
        self.offered = {QRadioButton(c.title.replace("&", "&&")): c for c in choices}
        self._badges = [(Badges(), Badges()) for _ in choices]
        for (option, choice), (why, facts) in zip(self.offered.items(), self._badges, strict=True):
            self._group.addButton(option)
            option.setAccessibleDescription(f"{choice.summary} {choice.facts()}".strip())
            summary = label()
            below = column(summary, facts, label(choice.facts(), "small"), spacing=4)
            below.setContentsMargins(NOTE_INDENT, 0, 0, 0)
            self._models.addWidget(frame(column(row(option, why, grow=why), below, spacing=2)))
            show_text(summary, choice.summary)
            if choice.name == self._picked or choice is choices[0]:
                option.setChecked(True)

    def _refresh(self) -> None:
        step, choice = self.steps.currentIndex(), self.choice
        more = tr("There are many more on the Models page.") if step == 2 else ""
        self._count.setText(" · ".join(filter(None, [tr("Step {number} of 3", number=step + 1), more])))
        self.back.setVisible(step > 0)
        self.skip.setVisible(step == 2)
        with_friends = self.audience.value == "friends"
        self.invite.setVisible(with_friends)
        self._opened.setVisible(self._invite_was_clicked and with_friends)
        self._searching.setVisible(with_friends and bool(self.invite.text().strip()) and not self._has_peers)
        self._firewall.setVisible(self._firewall_will_ask and self.audience.value != "me")
        self.problem.setVisible(bool(self.problem.text()))
        if step < 2:
            self.next.setText(tr("&Agree") if step else tr("&Next"))
        elif choice and choice.next_step == "together":
            self.next.setText(tr("&Run this on our PCs"))
        elif choice and choice.download_bytes:
            self.next.setText(tr("&Download {size}", size=format_size(choice.download_bytes)))
        else:
            self.next.setText(tr("&Start chatting"))

    def _go(self, steps: int, problem: str = "") -> None:
        self.steps.setCurrentIndex(self.steps.currentIndex() + steps)
        show_text(self.problem, problem)
        self.next.setEnabled(True)
        self.next.setFocus()
        self._refresh()

    def _advance(self) -> None:
        if self.steps.currentIndex() == 0:
            self._go(1)
        elif self.steps.currentIndex() == 2:
            self.finished.emit(self.choice)
        else:
            self.next.setEnabled(False)
            audience, invite = self.audience.value, self.invite.text().strip()
            set_audience(self._node_client, audience, invite, self._agreed, lambda why: self._go(0, why))

    def _agreed(self) -> None:
        amounts = {name: amount.value for name, amount in self.budgets.by_setting.items()}
        self._node_client.configure(
            amounts | {"contribute": self.give.isChecked() and self.audience.value != "me"}
        )
        self._go(1)
