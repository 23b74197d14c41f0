"""The choice of who this PC works with."""

from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QButtonGroup, QRadioButton, QWidget

from app.control.commands import Configure, Join, Leave, MakeInvite
from app.ui.i18n.language import tr
from app.ui.node_client import NodeClient
from app.ui.widgets.controls import NOTE_INDENT, column, explained


def internet_notice() -> str:
    return tr("PCs find each other through the public BitTorrent DHT, which shows your IP address.")


def set_audience(
    node_client: NodeClient,
    audience: str,
    invite: str = "",
    then: Callable[[], object] = lambda: None,
    otherwise: Callable[[str], object] | None = None,
) -> None:
    """First joins or founds a private swarm for "friends", or leaves it for "network" and "open"."""

    def configure(result: object = None) -> None:
        node_client.run(Configure({"audience": audience}), lambda _: then(), otherwise)

    private = bool(node_client.overview and node_client.overview.status.swarm == "private")
    if audience == "friends" and (invite or not private):
        node_client.run(Join(invite, trust=True) if invite else MakeInvite(), configure, otherwise)
    elif audience in ("network", "open") and private:
        node_client.run(Leave(), configure, otherwise)
    else:
        configure()


class AudienceChooser(QWidget):
    chosen = Signal(str)

    def __init__(self, *for_friends: QWidget) -> None:
        super().__init__()
        options = {
            "me": (tr("Only &me"), tr("Nothing is given, and every chat stays on this PC.")),
            "network": (
                tr("My &home network"),
                tr("The PCs on the network that you are on now. On any other network you are asked first."),
            ),
            "friends": (
                tr("&Friends by invite"),
                tr("Only PCs that have your invite, wherever they are.") + " " + internet_notice(),
            ),
            "open": (tr("The &open swarm"), tr("Anyone who runs Potluck.") + " " + internet_notice()),
        }
        self.buttons = {name: QRadioButton(title) for name, (title, _) in options.items()}
        self._group = QButtonGroup(self)
        for name, option in self.buttons.items():
            self._group.addButton(option)
            option.clicked.connect(lambda checked=False, name=name: self.chosen.emit(name))
        parts = {name: explained(self.buttons[name], note) for name, (_, note) in options.items()}
        below = column(*for_friends)
        below.setContentsMargins(NOTE_INDENT, 0, 0, 0)
        parts["friends"].addLayout(below)
        self.setLayout(column(*parts.values(), spacing=12))

    @property
    def value(self) -> str:
        return next(name for name, option in self.buttons.items() if option.isChecked())

    def display(self, audience: str) -> None:
        self.buttons.get(audience, self.buttons["network"]).setChecked(True)
