"""The list of models: on this PC, on the network, and in the catalogue."""

from dataclasses import dataclass

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QComboBox

from app.reports import ModelInfo, Models, counted
from app.sizes import format_size


@dataclass(frozen=True)
class Choice:
    name: str
    reference: str  # a root, or the name of a model that must be downloaded
    place: str
    about: str
    download: str = ""  # its size, if it must come from the hub
    needs_peers: bool = False  # others run its experts, and this PC lacks some


def _known(model: ModelInfo) -> Choice:
    size = format_size(model.bytes)
    warning = " Nobody that you trust vouches for this name." if model.signer == "untrusted" else ""
    if model.complete:
        return Choice(model.name, model.root, "on this PC", f"{size}. Chats stay on this PC.{warning}")
    if model.donors:
        about = f"{size}. {counted(model.donors, 'other PC')} can run its experts for you.{warning}"
        return Choice(model.name, model.root, "on the network", about, needs_peers=True)
    if model.peers:
        return Choice(
            model.name, model.root, "on the network", f"{size}. It will be fetched and run here.{warning}"
        )
    return Choice(
        model.name, model.root, "partly here", f"{size}. The PCs that have the rest are not in sight."
    )


def choices_from(models: Models) -> list[Choice]:
    packs = [model for model in (*models.models, *models.network) if model.kind == "pack"]
    usable = {
        model.name for model in packs if model.signer != "untrusted" and (model.complete or model.peers)
    }
    downloads = [
        Choice(
            entry.name,
            entry.name,
            "to download",
            f"From Hugging Face, under the {entry.licence} licence.",
            format_size(entry.download_bytes),
        )
        for entry in models.catalogue
        if entry.name not in usable
    ]
    listed = {choice.name for choice in downloads}
    trusted = [_known(model) for model in packs if model.signer != "untrusted" and model.name not in listed]
    # A stranger's model comes last, so that it is never chosen by default.
    return [*trusted, *downloads, *(_known(model) for model in packs if model.signer == "untrusted")]


class Picker(QComboBox):
    def __init__(self) -> None:
        super().__init__(placeholderText="Starting…")
        self.setAccessibleName("Model")
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self._choices: list[Choice] = []
        self._kept: Choice | None = None
        self.activated.connect(self.keep)

    @property
    def choice(self) -> Choice | None:
        return self._choices[self.currentIndex()] if self.currentIndex() >= 0 else None

    def keep(self) -> None:
        """From now on the selection is the user's, and does not follow what turns up."""
        self._kept = self.choice

    def offer(self, models: Models) -> None:
        choices, kept = choices_from(models), self._kept
        if choices == self._choices:
            return
        same = [i for i, c in enumerate(choices) if kept and c.reference == kept.reference]
        same += [
            i for i, c in enumerate(choices) if kept and c.name == kept.name and (c.download or kept.download)
        ]
        if kept and not same:
            same = [len(choices)]
            choices.append(Choice(kept.name, kept.reference, "gone", "No PC in sight has it any more."))
        with QSignalBlocker(self):
            self._choices = choices
            self.clear()
            self.addItems([f"{choice.name}  ({choice.place})" for choice in choices])
            self.setCurrentIndex(same[0] if same else 0)
