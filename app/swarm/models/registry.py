"""What a name means here, and which models are on this PC and on the network."""

import contextlib
import functools
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from app.config.keys import lasting_key, public_key
from app.engine.checkpoints.gguf_config import ARCHITECTURES
from app.errors import PotluckError
from app.jobs import Job
from app.messages.message import printable
from app.schema.results import Added, CatalogueEntry, FoundModel, ModelInfo, Models, Signer
from app.store import catalogue, downloads
from app.store.claims import MAX_CLAIMS, PUBLISHER_KEY, Claim, TrustedKeys, is_root
from app.store.external_models import find_models
from app.store.manifest import Manifest
from app.store.store import ModelRecord, Store, Writer
from app.swarm.events import StoreChanged
from app.swarm.masks import Mask, union
from app.swarm.models.sources import Sources
from app.swarm.models.weights import PackedModel, Supply
from app.swarm.peers.network import Network
from app.swarm.peers.protocol import MAX_LICENCE_CHARACTERS, Holding, usual_layout

_SHORT_ROOT = 12
_LOOK_ELSEWHERE_EVERY_S = 30.0
_is_genuine = functools.lru_cache(maxsize=4096)(Claim.is_genuine)


def mask_of(manifest: Manifest, digests: set[str]) -> Mask:
    return np.fromiter(map(digests.__contains__, manifest.digests), np.bool_, len(manifest.digests))


@dataclass(frozen=True)
class Naming:
    """A name that somebody gives a root. Of several for one name, the greatest `rank` is what it means."""

    name: str
    root: str
    signer: Signer
    when: float
    key: str = ""

    @property
    def rank(self) -> tuple[int, float]:
        return ("untrusted", "trusted", "catalogue", "you").index(self.signer), self.when


class ModelRegistry:
    def __init__(self, store: Store, network: Network, config: Path) -> None:
        self.store, self.network, self._config = store, network, config
        self._packs: dict[str, PackedModel] = {}
        self.sources = Sources(network, lambda: self.store)
        self._found: tuple[float, list[FoundModel]] | None = None

    def switch_to(self, store: Store) -> None:
        self.store, self._packs = store, {}

    def packed(self, manifest: Manifest, supply: Supply, job: Job) -> PackedModel:
        if manifest.root not in self._packs:
            self._packs.setdefault(manifest.root, PackedModel(self.store, manifest, supply, job))
        return self._packs[manifest.root]

    def sign(self, name: str, root: str) -> Claim:
        return Claim.sign(name, root, lasting_key(self._config / PUBLISHER_KEY))

    def commit(
        self, writer: Writer, manifest: Manifest, name: str, kept: Iterable[str] | None = None
    ) -> Added:
        writer.commit(manifest, self.sign(name, manifest.root), kept)
        self.network.events.publish(StoreChanged())
        return Added(name, manifest.root, manifest.total_bytes)

    def kept_bytes(self) -> int:
        """The most that a new model could share with those that are here."""
        manifests = [self.store.manifest(record.root) for record in self.store.records() if record.mine]
        kept = self.store.kept.inventory()
        return sum(int(manifest.sizes[mask_of(manifest, kept)].sum()) for manifest in manifests if manifest)

    def found(self) -> list[FoundModel]:
        if not self._found or time.monotonic() - self._found[0] > _LOOK_ELSEWHERE_EVERY_S:
            self._found = time.monotonic(), find_models(ARCHITECTURES)
        return self._found[1]

    def publisher(self) -> str:
        return public_key(lasting_key(self._config / PUBLISHER_KEY))

    def _trusted_keys(self) -> set[str]:
        keys = set(TrustedKeys.load(self._config).keys)
        if (self._config / PUBLISHER_KEY).exists():
            keys.add(self.publisher())
        return keys

    def claims(self, record: ModelRecord) -> list[Claim]:
        """The genuine ones, stored or heard. Strangers' claims cannot crowd out the trusted."""
        heard = (claim for _, holding in self.network.view.holders(record.root) for claim in holding.claims)
        newest = {
            (c.key, c.name): c for c in sorted(_genuine(record.root, [*record.claims, *heard]), key=_age)
        }
        trusted = self._trusted_keys()
        ranked = sorted(
            newest.values(), key=lambda c: (c.key not in trusted, c not in record.claims, -c.signed_at)
        )
        return ranked[:MAX_CLAIMS]

    def remember_claims(self, root: str) -> None:
        self.store.update(root, lambda record: setattr(record, "claims", self.claims(record)))

    def licence(self, root: str, record: ModelRecord | None) -> str:
        if listing := catalogue.listing_of(root):
            return listing.licence
        heard = (holding.licence for _, holding in self.network.view.holders(root))
        return printable(next(filter(None, (record.licence if record else "", *heard)), ""))[
            :MAX_LICENCE_CHARACTERS
        ]

    def trust(self, key: str, label: str | None) -> None:
        TrustedKeys.change(self._config, key, label)
        self.network.events.publish(StoreChanged())

    def _offered(self) -> dict[str, list[Holding]]:
        offered: dict[str, list[Holding]] = {}
        for peer in self.network.view.peers():
            for root, holding in peer.announced.items():
                offered.setdefault(root, []).append(holding)
        return offered

    def namings(self) -> list[Naming]:
        """Of every model that is here or on offer, best first."""
        records, offered, trusted = self.store.records(), self._offered(), self._trusted_keys()
        found = {Naming(name, r.root, "you", when) for r in records for name, when in r.names.items()}
        claims = [claim for record in records for claim in _genuine(record.root, record.claims)]
        for root, holdings in offered.items():
            claims += _genuine(root, (claim for holding in holdings for claim in holding.claims))
        for claim in claims:
            signer: Signer = "trusted" if claim.key in trusted else "untrusted"
            found.add(Naming(claim.name, claim.root, signer, claim.signed_at / 1000, claim.key))
        mine = {record.root for record in records if record.mine}
        for root in offered.keys() | {record.root for record in records}:
            if listing := catalogue.listing_of(root):
                # What is here already is preferred, and then the default precision.
                preference = 10 * (root in mine) - list(listing.roots.values()).index(root)
                found.add(Naming(listing.name, root, "catalogue", preference))
        return sorted(found, key=lambda naming: (naming.rank, naming.root, naming.name), reverse=True)

    def vouched_roots(self) -> set[str]:
        """Those that a trusted name stands for today, which leaves out what a publisher has replaced."""
        namings = [naming for naming in self.namings() if naming.signer != "untrusted"]
        current = {(naming.name, naming.signer): naming.root for naming in reversed(namings)}
        return {*current.values(), *(naming.root for naming in namings if naming.signer == "catalogue")}

    def find(self, reference: str) -> str | None:
        """The root that a root, its first digits or a trusted name stands for."""
        if is_root(reference):
            return reference.lower()
        namings = self.namings()
        trusted = [naming for naming in namings if naming.signer != "untrusted"]
        for matches in (
            [n.root for n in trusted if n.name == reference],
            [n.root for n in trusted if n.name.casefold() == reference.casefold()],
        ):
            if matches:
                return matches[0]
        # So few digits could be forged, so they stand only for what is already here.
        digits = reference.rpartition("@")[2].lower()
        roots = [record.root for record in self.store.records() if record.root.startswith(digits)]
        return roots[0] if len(digits) >= _SHORT_ROOT and len(roots) == 1 else None

    def locate(self, reference: str) -> str | None:
        """The root, if the model is also here or on a peer."""
        root = self.find(reference)
        if root and not self.store.record(root):
            self.network.search.want(root)
        return root if root and (self.store.record(root) or self.network.view.holders(root)) else None

    def default_model(self) -> str:
        """The pack that the owner added last, or else the starter."""
        named = (naming for naming in self.namings() if naming.signer == "you")
        packs = (
            n.root for n in named if (manifest := self.store.manifest(n.root)) and manifest.kind == "pack"
        )
        return next(packs, catalogue.STARTER)

    def attach(self, claim: Claim) -> Added:
        """Adds a claim that was signed elsewhere to a model that is here."""
        manifest = self.store.manifest(claim.root)
        if manifest is None:
            raise PotluckError(
                f"The claim is for the model {claim.root}, which is not on this PC. Add it first."
            )
        self.store.update(claim.root, lambda record: record.add_claim(claim))
        self.network.events.publish(StoreChanged())
        return Added(claim.name, claim.root, manifest.total_bytes)

    def unknown(self, reference: str) -> PotluckError:
        for naming in self.namings():
            if naming.name.casefold() == reference.casefold():
                return PotluckError(
                    f"Only a key that you do not trust names a model {reference!r}. "
                    "If you know its publisher, "
                    f"run `potluck trust {naming.key}`; or use its root, {naming.root}."
                )
        return PotluckError(
            f"There is no model {reference!r:.100} on this PC or its peers. See `potluck models`, or get it "
            f"with `potluck add`.{self.network.search.hint()}"
        )

    def remove(self, reference: str, job: Job) -> str:
        """A model with several of the owner's names loses only the one given."""
        root = self.find(reference) or next((n.root for n in self.namings() if n.name == reference), None)
        record = self.store.record(root) if root else None
        if record is None:
            raise PotluckError(f"There is no model {reference!r:.100} on this PC. See `potluck models`.")

        if reference not in record.names:
            reference = next(
                (name for name in record.names if name.casefold() == reference.casefold()), reference
            )

        def drop_name(record: ModelRecord) -> None:
            record.names.pop(reference, None)
            record.claims = [claim for claim in record.claims if claim.name != reference]

        if reference in record.names and len(record.names) > 1:
            self.store.update(record.root, drop_name)
        else:
            if damaged := self.store.forget(record.root):
                job.notify(
                    f"Its space is freed once the damaged model {damaged[:_SHORT_ROOT]} is added again "
                    "or removed."
                )
            self._packs.pop(record.root, None)
        self.network.events.publish(StoreChanged())
        return record.root

    def listing(self) -> tuple[list[ModelInfo], list[ModelInfo]]:
        """The models on this PC, and those that only peers have."""
        namings, offered, present = self.namings(), self._offered(), self.store.inventory()
        here = []
        records = {record.root: record for record in self.store.records()}
        for record in records.values():
            manifest = None
            with contextlib.suppress(PotluckError):
                manifest = self.store.manifest(record.root)
            for name, naming in _labels(record.root, namings):
                info = ModelInfo(name, record.root, naming.signer, naming.key, mine=record.mine)
                if manifest:
                    info.kind, info.bytes = manifest.kind, manifest.total_bytes
                    info.stored_bytes = int(manifest.sizes[mask_of(manifest, present)].sum())
                here.append(info)
        elsewhere = [
            ModelInfo(name, root, naming.signer, naming.key, held[0].kind, held[0].total_bytes)
            for root, held in offered.items()
            if all(root != info.root for info in here)
            for name, naming in _labels(root, namings)
        ]
        for info in (*here, *elsewhere):
            held = offered.get(info.root, [])
            info.peers, info.donors = len(held), sum(bool(h.share or h.slow_share) for h in held)
            info.licence = self.licence(info.root, records.get(info.root))
            if layout := usual_layout(held):
                shares = (bitmap for holding in held for bitmap in (holding.share, holding.slow_share))
                covered = int(union(shares, layout.layers * layout.experts).sum())
                info.covered_bytes = min(covered * layout.expert_bytes, info.bytes)
        return sorted(here, key=_by_name), sorted(elsewhere, key=_by_name)

    def models(self) -> Models:
        entries = [
            CatalogueEntry(
                m.name, m.licence, m.download_bytes, m.pack_bytes, m.ram_bytes, bool(m.roots), m.is_ternary
            )
            for m in catalogue.CATALOGUE
        ]
        here, elsewhere = self.listing()
        found = [model for model in self.found() if all(model.name != mine.name for mine in here)]
        return Models(here, elsewhere, entries, downloads.unfinished(self.store.folder / "downloads"), found)

    def name_of(self, root: str) -> str:
        return _labels(root, self.namings())[0][0]


def _genuine(root: str, claims: Iterable[Claim]) -> list[Claim]:
    return [claim for claim in claims if claim.root == root and _is_genuine(claim)]


def _age(claim: Claim) -> int:
    return claim.signed_at


def _by_name(info: ModelInfo) -> tuple[bool, str]:
    return info.signer == "untrusted", info.name


def _labels(root: str, namings: Sequence[Naming]) -> list[tuple[str, Naming]]:
    """The owner's names, or else the best one. A name that means another root gets this one's digits."""
    own = [naming for naming in namings if naming.root == root]
    chosen = (
        [n for n in own if n.signer == "you"] or own[:1] or [Naming(root[:_SHORT_ROOT], root, "untrusted", 0)]
    )
    meanings = {naming.name: naming.root for naming in reversed(namings)}
    return [
        (n.name if meanings.get(n.name, root) == root else f"{n.name}@{root[:_SHORT_ROOT]}", n)
        for n in chosen
    ]
