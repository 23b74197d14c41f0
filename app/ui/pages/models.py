"""The models on this PC, on the network and in the catalogue, and adding more."""

import functools
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QMimeData, Signal
from PySide6.QtWidgets import QFileDialog, QFrame, QLineEdit

from app.control.commands import Add, Overview, Remove, Trust
from app.schema.results import FoundModel
from app.sizes import format_size
from app.store.catalogue import STARTER
from app.store.hub_ids import hub_id
from app.ui.i18n.language import tr
from app.ui.model_choices import ModelChoice, choices_from
from app.ui.node_client import NodeClient
from app.ui.transfers import Transfer, Transfers
from app.ui.widgets.controls import (
    Dialog,
    Page,
    ProgressView,
    button,
    column,
    frame,
    label,
    named,
    padded,
    row,
    set_role,
    show_text,
)

_MAX_ROWS = 30  # for each section, since strangers can announce any number of models
Actions = dict[str, Callable[[], object]]


def dropped_source(data: QMimeData) -> str:
    """The folder, GGUF file or hub id to add. Any other file of a model stands for its folder."""
    if data.hasUrls() and data.urls()[0].isLocalFile():
        path = Path(data.urls()[0].toLocalFile())
        return str(path.parent if path.suffix in (".safetensors", ".json") else path)
    return hub_id(data.urls()[0].toString() if data.hasUrls() else data.text()[:2000]) or ""


class ModelRow(QFrame):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self.name, self._actions = name, Actions()
        self.facts, self.fit, self.error, self.progress_view = (
            label(role="note"),
            label(),
            label(role="problem"),
            ProgressView(),
        )
        self.buttons = [button("", lambda n=n: list(self._actions.values())[n]()) for n in range(3)]  # type: ignore[misc]
        foot = row(self.fit, *self.buttons, grow=self.fit)
        self.setLayout(
            padded(
                column(label(name, "name"), self.facts, self.progress_view, self.error, foot, spacing=4),
                16,
                12,
            )
        )

    def display(self, choice: ModelChoice | None, transfer: Transfer | None, actions: Actions) -> None:
        running = bool(transfer and transfer.task)
        show_text(self.facts, choice.facts() if choice else transfer.notice if transfer else "")
        self.fit.setText(
            choice.fit() if choice else "" if running or (transfer and transfer.error) else tr("Paused")
        )
        set_role(self.fit, "note" if not choice else "problem" if choice.lacking_bytes else "good")
        show_text(self.error, transfer.error if transfer else "")
        self.progress_view.display(transfer.progress if transfer and not transfer.error else None)
        self.offer(actions)

    def display_found(self, model: FoundModel, actions: Actions) -> None:
        self.display(None, None, actions)
        show_text(
            self.facts,
            tr("{size} · in the folder of {program}", size=format_size(model.bytes), program=model.program),
        )
        self.fit.setText(tr("Potluck makes its own copy, and leaves this one as it is."))

    def offer(self, actions: Actions) -> None:
        self._actions = actions
        for each, text in zip(self.buttons, [*actions, "", "", ""], strict=False):
            each.setText(text)
            each.setAccessibleName(f"{text}: {self.name}")
            each.setVisible(bool(text))


class ModelsPage(Page):
    chat_wanted = Signal(object)  # a ModelChoice

    def __init__(self, node_client: NodeClient, transfers: Transfers) -> None:
        super().__init__()
        self._node_client, self._transfers = node_client, transfers
        self.rows: dict[tuple[str, str], ModelRow] = {}
        self.source = named(QLineEdit(placeholderText=STARTER), tr("A model's name or page on Hugging Face"))
        self.source.returnPressed.connect(self._add_typed)
        self._sections = {group: (label(role="note"), column()) for group in ("here", "network", "catalogue")}
        self.found_rows: dict[str, ModelRow] = {}
        self._found_list = column()
        self._found = frame(column(label(tr("Already in other programs"), "heading"), self._found_list))
        titles = tr("On this PC"), tr("On the network"), tr("Catalogue")
        self.fill(
            tr("Models"),
            column(
                row(
                    self.source,
                    button(tr("&Add"), self._add_typed, "main"),
                    button(tr("Add a &folder…"), self._browse),
                    button(tr("Add a &GGUF file…"), self._browse_file),
                ),
                label(
                    tr(
                        "Paste a model's name or page from Hugging Face, "
                        "or drop its folder or GGUF file on this window."
                    ),
                    "note",
                ),
            ),
            self._found,
            *(
                column(label(title, "heading"), rows, note)
                for title, (note, rows) in zip(titles, self._sections.values(), strict=True)
            ),
        )
        self.first_control = self.source
        transfers.changed.connect(self._follow_transfers)

    def _follow_transfers(self) -> None:
        if self.isVisible() and self._node_client.overview:
            self.show_overview(self._node_client.overview)

    def add(self, source: str) -> None:
        folder = Path(source.strip().strip('"'))
        if source.strip():
            source = str(folder) if folder.is_absolute() else hub_id(source) or source.strip()
            self._transfers.start(folder.name if folder.is_absolute() else source[:200], Add(source))

    def _add_typed(self) -> None:
        self.add(self.source.text())
        self.source.clear()

    def _browse(self) -> None:
        self.add(QFileDialog.getExistingDirectory(self, tr("The folder with the model's files")))

    def _browse_file(self) -> None:
        self.add(QFileDialog.getOpenFileName(self, tr("The model's GGUF file"), filter="GGUF (*.gguf)")[0])

    def _show_found(self, found: list[FoundModel]) -> None:
        wanted = {model.path: model for model in found[:_MAX_ROWS] if model.name not in self._transfers.all}
        for path in self.found_rows.keys() - wanted.keys():
            (view := self.found_rows.pop(path)).hide()
            view.deleteLater()
        for path, model in wanted.items():
            if path not in self.found_rows:
                self._found_list.addWidget(self.found_rows.setdefault(path, ModelRow(model.name)))
            add = functools.partial(self._transfers.start, model.name, Add(path))
            self.found_rows[path].display_found(model, {tr("Add"): add})
        self._found.setVisible(bool(wanted))

    def show_overview(self, overview: Overview) -> None:
        self._show_found(overview.models.found)
        choices, unfinished = choices_from(overview.models), overview.models.unfinished
        coming = dict.fromkeys([*self._transfers.all, *unfinished])
        groups: dict[str, list[tuple[str, ModelChoice | None]]] = {group: [] for group in self._sections}
        groups["here"] += [(name, None) for name in coming if all(choice.name != name for choice in choices)]
        for choice in choices:
            groups["here" if choice.name in coming else choice.group].append((choice.name, choice))
        empty = {
            "here": tr("None yet. Download one below, or chat with one on the network."),
            "network": tr("No other PC offers a model that you do not have."),
            "catalogue": tr("All of them are listed above."),
        }
        old, self.rows = self.rows, {}
        for group, members in groups.items():
            note, layout = self._sections[group]
            more = (
                tr("… and {count} more", count=len(members) - _MAX_ROWS) if len(members) > _MAX_ROWS else ""
            )
            show_text(note, more if members else empty[group])
            for place, (name, member) in enumerate(members if group == "here" else members[:_MAX_ROWS]):
                key = name, member.model.root if member else ""
                view = self.rows[key] = old.pop(key) if key in old else ModelRow(name)
                if layout.indexOf(view) != place:
                    layout.insertWidget(place, view)
                transfer = self._transfers.all.get(name)
                actions = (
                    self._transfer_actions(name, transfer)
                    if name in coming or not member
                    else self._model_actions(member)
                )
                view.display(member, transfer, actions)
        for view in old.values():
            view.hide()
            view.deleteLater()

    def _transfer_actions(self, name: str, transfer: Transfer | None) -> Actions:
        transfers = self._transfers
        if transfer and transfer.task:
            return {tr("Pause"): lambda: transfers.pause(name), tr("Cancel"): lambda: transfers.discard(name)}
        again = tr("Try again") if transfer and transfer.error else tr("Resume")
        return {again: lambda: transfers.resume(name), tr("Remove"): lambda: transfers.discard(name)}

    def _model_actions(self, choice: ModelChoice) -> Actions:
        model, actions = choice.model, Actions()
        if model.kind == "pack" and (model.complete or model.peers):
            actions[tr("Chat")] = lambda: self.chat_wanted.emit(choice)
        if not model.complete and (model.peers or choice.download_bytes):
            size = format_size(choice.download_bytes or model.bytes - model.stored_bytes)
            actions[tr("Download {size}", size=size)] = lambda: self._transfers.fetch(choice)
        if choice.entry and not choice.fits_here and (overview := self._node_client.overview):
            part = Add(choice.name, keep=min(overview.status.settings.disk, overview.status.settings.ram))
            actions[tr("Download only this PC's part")] = lambda: self._transfers.start(choice.name, part)
        if model.mine:
            actions[tr("Remove")] = lambda: self._confirm_removal(choice)
        elif model.signer == "untrusted" and model.key:
            actions[tr("Trust its publisher…")] = lambda: self._confirm_trust(choice)
        return actions

    def _confirm_removal(self, choice: ModelChoice) -> None:
        model = choice.model
        effect = tr(
            "{name} takes up to {size} here. Your chats with it stay.",
            name=model.name,
            size=format_size(model.stored_bytes),
        )
        command = Remove(model.name if model.signer == "you" else model.root)
        Dialog(self, tr("Remove this model?"), label(effect)).offer(
            tr("Remove"), lambda: self._node_client.run(command)
        ).open()

    def _confirm_trust(self, choice: ModelChoice) -> None:
        key = choice.model.key
        effect = tr(
            "This PC then believes the names that this key gives to models, "
            "and may store and run those models for others. Ask its owner whether this is their key:"
        )
        spaced = label(" ".join(key[start : start + 8] for start in range(0, len(key), 8)), "name")
        dialog = Dialog(self, tr("Trust this publisher?"), label(effect), spaced)
        dialog.offer(tr("Trust"), lambda: self._node_client.run(Trust(key, f"signed {choice.name}"))).open()
