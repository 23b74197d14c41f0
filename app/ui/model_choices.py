"""The models that the owner can choose from, and whether each would run."""

from dataclasses import dataclass, replace
from typing import Literal

import psutil

from app.schema.results import CatalogueEntry, ModelInfo, Models
from app.sizes import format_size
from app.ui.i18n.language import tr

_SYSTEM_BYTES = 3 * 10**9  # of RAM that the system and the usual programs take, at most


@dataclass(frozen=True)
class ModelChoice:
    group: Literal["here", "network", "catalogue"]
    model: ModelInfo
    download_bytes: int = 0  # if it must come from the hub
    entry: CatalogueEntry | None = None

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def reference(self) -> str:
        return self.model.root or self.name

    @property
    def fits_here(self) -> bool:
        return self.model.bytes <= usable_ram()

    @property
    def lacking_bytes(self) -> int:
        needed = self.entry.ram_bytes if self.entry else self.model.bytes
        return max(0, needed - self.model.covered_bytes - usable_ram())

    @property
    def offers_peers(self) -> bool:
        return self.model.donors > 0 and not (self.model.complete and self.fits_here)

    def place(self) -> str:
        if self.model.complete:
            return tr("on this PC")
        if self.download_bytes:
            return tr("to download")
        return tr("on the network") if self.model.peers else tr("not in sight")

    def facts(self) -> str:
        signer = {
            "you": tr("added by you"),
            "catalogue": tr("from Potluck's catalogue"),
            "trusted": tr("signed by {key}, whom you trust", key=self.model.key[:8]),
            "untrusted": tr("not signed by anyone you trust"),
        }[self.model.signer]
        licence = (
            tr("{name} licence", name=self.model.licence) if self.model.licence else tr("licence not stated")
        )
        size = format_size(self.model.bytes) if self.model.bytes else ""
        size = tr("{size} once prepared", size=size) if self.download_bytes else size
        notes = [size, licence, signer]
        if entry := self.entry:
            notes += [tr("needs {size} of RAM in all", size=format_size(entry.ram_bytes))]
            notes += [tr("ternary: the best of its size for weak PCs")] * entry.is_ternary
            notes += [] if entry.is_tested else [tr("not yet tested with its real weights")]
        return " · ".join(filter(None, notes))

    def fit(self) -> str:
        if self.model.kind != "pack":
            return tr("Files only: it cannot be chatted with")
        if not (self.model.complete or self.model.peers or self.download_bytes):
            return tr("The PCs that have it are not in sight")
        if self.lacking_bytes:
            return tr("Lacks {size} of RAM: more PCs must contribute", size=format_size(self.lacking_bytes))
        if not self.fits_here:
            return tr("Needs the swarm, which can run it now")
        return tr("Fits this PC, and other PCs can help") if self.offers_peers else tr("Fits this PC")


_TOTAL_RAM = psutil.virtual_memory().total


def usable_ram() -> int:
    return _TOTAL_RAM - min(_SYSTEM_BYTES, _TOTAL_RAM // 2)


def choices_from(models: Models) -> list[ModelChoice]:
    """Best first. A stranger's model comes last, so that it is never chosen by default."""
    known = [ModelChoice("here" if m.mine else "network", m) for m in (*models.models, *models.network)]
    for entry in models.catalogue:
        same = [c for c in known if c.name == entry.name and c.model.signer != "untrusted"]
        if not same:
            model = ModelInfo(entry.name, "", "catalogue", bytes=entry.bytes, licence=entry.licence)
            known.append(ModelChoice("catalogue", model, entry.download_bytes, entry))
        elif not any(choice.model.complete or choice.model.peers for choice in same):
            known[known.index(same[0])] = replace(same[0], download_bytes=entry.download_bytes)

    def rank(choice: ModelChoice) -> tuple[bool, ...]:
        model = choice.model
        absent = not (model.complete or model.peers or choice.download_bytes)
        return (
            model.signer == "untrusted",
            absent,
            choice.lacking_bytes > 0,
            not model.complete,
            not model.peers,
        )

    return sorted(known, key=rank)
