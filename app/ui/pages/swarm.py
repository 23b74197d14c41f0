"""Who is in the swarm, and what they run."""

from collections.abc import Callable

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QComboBox, QHeaderView, QTreeWidget, QTreeWidgetItem

from app.control.commands import Block, Overview
from app.messages.net import ReachabilityCode
from app.schema.reachability import (
    OBSTACLES,
    STATES,
    WAYS,
    Reachability,
)
from app.schema.results import PeerInfo, Status
from app.ui.i18n.language import tr
from app.ui.i18n.wording import describe
from app.ui.node_client import NodeClient
from app.ui.plan_text import describe_plan, layer_warning
from app.ui.widgets import invites
from app.ui.widgets.controls import Dialog, Page, button, card, label, named, row, show_text, without_wheel
from app.ui.widgets.coverage_grid import CoverageGrid
from app.ui.widgets.stage_bar import StageBar

_KEY = Qt.ItemDataRole.UserRole
_MAX_LINES = 8


def _describe_audience(status: Status) -> str:
    return {
        "": tr("This PC works alone. You can change that under Settings."),
        "friends": tr("This PC is in a private swarm, and works only with its members."),
        "open": tr("This PC is in the open swarm, and works with anyone."),
    }.get(status.circle.partition(" ")[0], tr("This PC works with the PCs on its own network."))


def _describe_reach(found: Reachability) -> str:
    if found.state == "off":
        return ""
    tested = (
        [ReachabilityCode.CONFIRMED() if found.confirmed else ReachabilityCode.UNCONFIRMED()]
        if found.addresses
        else []
    )
    paragraphs = [[STATES[found.state], *tested], *([OBSTACLES[code]] for code in found.obstacles)]
    paragraphs += [[ReachabilityCode.PUBLIC_NOTICE()]] if found.public_dht else []
    return "\n\n".join(" ".join(map(describe, sentences)) for sentences in paragraphs)


def _cells(peer: PeerInfo, status: Status) -> list[str]:
    if status.swarm == "private":
        trust = tr("Invited")
    elif passed := status.checks_passed.get(peer.key):
        trust = tr("Checks passed: {count}", count=f"{passed:,}")
    else:
        trust = tr("Not checked yet")
    experts = sum(peer.experts.values())
    share = tr("{count} experts", count=f"{experts:,}") if experts else tr("No experts")
    if layers := sum(peer.layers.values()):
        share = tr("{count} layers", count=layers) + (f", {share}" if experts else "")
    place = peer.address or peer.key[:8] if peer.way == "direct" else describe(WAYS[peer.way])
    return [f"{peer.name} ({place})", f"{peer.latency_ms:.0f} ms", share, trust]


class SwarmPage(Page):
    def __init__(self, node_client: NodeClient) -> None:
        super().__init__()
        self._node_client = node_client
        self.audience, self.reach, self.problems = label(), label(role="note"), label(role="problem")
        self.invite = button(tr("&Invite…"), self._given_status(invites.invite), "main")
        self.join = button(tr("&Join…"), lambda: invites.join(self, node_client))
        self.add = button(tr("&Add by address…"), self._given_status(invites.add_by_address))
        self.model, self.coverage_grid, self.covered = (
            without_wheel(named(QComboBox(), tr("Model"))),
            CoverageGrid(),
            label(role="note"),
        )
        self.model.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.model.activated.connect(
            lambda: self._show_coverage(node_client.overview) if node_client.overview else None
        )
        self.peers, self._nobody = (
            named(QTreeWidget(), tr("Other PCs")),
            label(role="note"),
        )
        self.peers.setRootIsDecorated(False)
        self.peers.setHeaderLabels([tr("PC"), tr("Latency"), tr("What it runs"), tr("Trust level")])
        self.peers.header().setStretchLastSection(False)
        self.peers.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.peers.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.peers.itemSelectionChanged.connect(self._offer_block)
        self.block = button("", self._block)
        self.plan, self.stage_bar, self.layer_warning = label(), StageBar(), label(layer_warning(), "note")
        self._last_chat = card(
            label(tr("The plan of your last chat"), "heading"), self.plan, self.stage_bar, self.layer_warning
        )
        self.fill(
            tr("Swarm"),
            card(self.audience, self.reach, self.problems, row(self.invite, self.join, self.add, None)),
            card(
                row(label(tr("Other PCs"), "heading", wrap=False), None, self.block), self._nobody, self.peers
            ),
            self._last_chat,
            card(label(tr("Who runs what"), "heading"), self.model, self.covered, self.coverage_grid),
        )
        self.first_control = self.invite

    def _given_status(self, dialog: Callable[[Page, NodeClient, Status], None]) -> Callable[[], object]:
        node_client = self._node_client
        return lambda: (
            dialog(self, node_client, node_client.overview.status) if node_client.overview else None
        )

    def show_overview(self, overview: Overview) -> None:
        status = overview.status
        self.audience.setText(_describe_audience(status))
        show_text(self.reach, _describe_reach(status.reachability))
        show_text(self.problems, "\n".join(map(describe, status.problems[:5])))
        self._last_chat.setVisible(bool(status.plan))
        if plan := status.plan:
            self.plan.setText(describe_plan(plan))
            self.stage_bar.display(plan.stages)
            self.layer_warning.setVisible(plan.split == "layers")
        self._show_coverage(overview)
        self._show_peers(status)

    def _show_coverage(self, overview: Overview) -> None:
        names = {model.root: model.name for model in (*overview.models.network, *overview.models.models)}
        coverages = sorted(
            overview.coverage, key=lambda c: (not any(c.mine), not any(c.holders), names.get(c.root, ""))
        )
        items, chosen = (
            [(names.get(c.root, c.root[:12]), c.root) for c in coverages],
            self.model.currentData(),
        )
        if items != [(self.model.itemText(n), self.model.itemData(n)) for n in range(self.model.count())]:
            self.model.clear()
            for name, root in items:
                self.model.addItem(name, root)
            self.model.setCurrentIndex(max(self.model.findData(chosen), 0))
        self.model.setVisible(bool(coverages))
        self.coverage_grid.setVisible(bool(coverages))
        if not coverages:
            self.covered.setText(
                tr("No PC runs a model for others yet. Add a model, and switch Contribute on.")
            )
            return
        coverage = coverages[self.model.currentIndex()]
        self.coverage_grid.display(coverage)
        if coverage.is_dense:
            made_of = tr("This model has no experts: each row here is one of its layers.")
        else:
            made_of = tr("A model is made of experts: each is a cell here, and each row is a layer.")
        runs = tr(
            "Together, the PCs run {count} of the {total}. This PC runs {mine}.",
            count=f"{len(coverage.holders) - coverage.holders.count(0):,}",
            total=f"{len(coverage.holders):,}",
            mine=f"{sum(coverage.mine):,}",
        )
        self.covered.setText(f"{made_of} {runs}")

    def _show_peers(self, status: Status) -> None:
        lines = {
            peer.key: _cells(peer, status)
            for peer in sorted(status.peers, key=lambda peer: (peer.name, peer.key))
        }
        lines |= {
            key: [f"{key[:8]}: {describe(why)}", "", "", tr("Blocked")] for key, why in status.blocked.items()
        }
        chosen = self._chosen()
        with QSignalBlocker(self.peers):
            while self.peers.topLevelItemCount() > len(lines):
                self.peers.takeTopLevelItem(len(lines))
            for index, (key, cells) in enumerate(lines.items()):
                item = self.peers.topLevelItem(index) or QTreeWidgetItem(self.peers)
                item.setData(0, _KEY, key)
                for place, text in enumerate(cells):
                    item.setText(place, text)
                item.setSelected(key == chosen)
        line = self.peers.sizeHintForRow(0)
        self.peers.setFixedHeight(
            self.peers.header().sizeHint().height() + line * min(len(lines), _MAX_LINES) + 6
        )
        self.peers.setVisible(bool(lines))
        show_text(
            self._nobody,
            "" if lines else tr("No other PC is connected. A PC shows up here once it contributes."),
        )
        self._offer_block()

    def _chosen(self) -> str:
        return next((str(item.data(0, _KEY)) for item in self.peers.selectedItems()), "")

    def _is_blocked(self, key: str) -> bool:
        return bool(self._node_client.overview and key in self._node_client.overview.status.blocked)

    def _offer_block(self) -> None:
        self.block.setText(tr("Un&block") if self._is_blocked(self._chosen()) else tr("&Block…"))
        self.block.setEnabled(bool(self._chosen()))
        self.block.setVisible(not self.peers.isHidden())

    def _block(self) -> None:
        if self._is_blocked(key := self._chosen()):
            self._node_client.run(Block(key, blocked=False))
            return
        effect = tr(
            "This PC will not work with it again. To keep it out of a private swarm, also replace the invite."
        )
        dialog = Dialog(
            self, tr("Block this PC?"), label(self.peers.selectedItems()[0].text(0), "name"), label(effect)
        )
        dialog.offer(tr("Block"), lambda: self._node_client.run(Block(key))).open()
