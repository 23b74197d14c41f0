"""With whom this PC works, and how the app behaves."""

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QCheckBox, QComboBox, QFormLayout

from app import VERSION
from app.control.commands import Overview
from app.errors import explain
from app.host.login import set_start_at_login, starts_at_login
from app.node.update_check import release_address
from app.sizes import format_size
from app.ui.bug_report.saver import ReportSaver
from app.ui.i18n.language import LANGUAGES, tr
from app.ui.i18n.wording import describe
from app.ui.node_client import NodeClient
from app.ui.widgets.api_card import ApiCard
from app.ui.widgets.audience import AudienceChooser, set_audience
from app.ui.widgets.controls import Dialog, Page, button, card, check_box, label, named, row, without_wheel


class SettingsPage(Page):
    def __init__(self, node_client: NodeClient) -> None:
        super().__init__()
        self._node_client, change = node_client, node_client.configure
        self.audience, self.relay = AudienceChooser(), QCheckBox()
        self.audience.chosen.connect(self._choose_audience)
        self.relay.clicked.connect(lambda on: change({"relay": on}))
        self.forget = button(tr("Forget my answers"), lambda: change({"networks": {}, "chat_circles": []}))
        self.login = check_box(tr("Start Potluck when I &log in"), starts_at_login())
        self.first_control = self.login
        self.login.clicked.connect(self._set_login)
        self.releases = QCheckBox(tr("Look for a newer &release once a day"))
        self.releases.clicked.connect(lambda on: change({"look_for_releases": on}))
        self.guess_ahead = QCheckBox(tr("&Guess ahead, so that the same replies come faster"))
        self.guess_ahead.clicked.connect(lambda on: change({"draft": "auto" if on else "off"}))
        self.checked_only = QCheckBox(tr("Use other PCs only for work that a second PC can check"))
        self.checked_only.clicked.connect(lambda on: change({"checked_only": on}))
        form, self.lists = QFormLayout(), dict[str, QComboBox]()
        for name, title, options in (
            ("theme", tr("Theme"), {"light": tr("Light"), "dark": tr("Dark")}),
            ("language", tr("Language (after a restart)"), LANGUAGES),
        ):
            box = self.lists[name] = without_wheel(named(QComboBox(), title))
            for value, text in {"system": tr("Same as the system"), **options}.items():
                box.addItem(text, value)
            box.activated.connect(lambda index, name=name: change({name: self.lists[name].itemData(index)}))
            form.addRow(title, box)
        remembered = label(
            tr("Potluck remembers on which networks you agreed to contribute and to chat."), "note"
        )
        about = label(tr("Potluck {version}. Its log holds no text of your chats.", version=VERSION), "note")
        folder = QUrl.fromLocalFile(node_client.profile.data)
        show_log = button(tr("Open the log's folder"), lambda: QDesktopServices.openUrl(folder))
        self.api = ApiCard(node_client)
        self.fill(
            tr("Settings"),
            card(
                label(tr("Who this PC works with"), "heading"),
                self.audience,
                self.relay,
                self.checked_only,
                row(remembered, self.forget, grow=remembered),
            ),
            card(
                label(tr("The app"), "heading"),
                self.login,
                self.releases,
                self.guess_ahead,
                form,
                row(about, show_log, grow=about),
                ReportSaver(node_client),
            ),
            self.api.widget,
        )
        self.releases.setVisible(bool(release_address()))

    def show_overview(self, overview: Overview) -> None:
        settings = overview.status.settings
        self.api.display(overview)
        self.audience.display(settings.audience)
        self.relay.setText(
            tr(
                "Relay traffic for PCs that cannot reach each other, up to {size}/s",
                size=format_size(settings.relay_limit),
            )
        )
        self.releases.setChecked(settings.look_for_releases)
        self.guess_ahead.setChecked(settings.draft != "off")
        self.checked_only.setChecked(settings.checked_only)
        self.relay.setChecked(settings.relay)
        self.relay.setVisible(settings.audience in ("friends", "open"))
        self.forget.setEnabled(bool(settings.networks or settings.chat_circles))
        for name, box in self.lists.items():
            box.setCurrentIndex(box.findData(getattr(settings, name)))

    def _choose_audience(self, audience: str) -> None:
        """A stray arrow key can change the choice, so any that lets other PCs in must be confirmed."""
        if not (overview := self._node_client.overview) or audience == overview.status.settings.audience:
            return
        if audience == "me":
            set_audience(self._node_client, audience)
            return
        leaves = overview.status.swarm == "private" and audience != "friends"
        effects = [self.audience.buttons[audience].accessibleDescription()]
        effects += [tr("This PC leaves its private swarm, and needs an invite to come back.")] * leaves
        dialog = Dialog(self, tr("Change who this PC works with?"), *map(label, effects))
        dialog.rejected.connect(lambda: self.show_overview(self._node_client.overview or overview))
        dialog.offer(tr("&Agree"), lambda: set_audience(self._node_client, audience)).open()

    def _set_login(self, wanted: bool) -> None:
        try:
            set_start_at_login(wanted)
        except OSError as error:
            self._node_client.refused.emit(describe(explain(error)))
        self.login.setChecked(starts_at_login())
