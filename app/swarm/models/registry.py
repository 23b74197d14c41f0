"""The models that this node knows of: finds, records and removes them by name or root."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from nacl.signing import SigningKey

from app.clock import SYSTEM_CLOCK, Clock
from app.config.keys import public_key, read_or_create_key
from app.errors import PotluckError
from app.jobs import Job
from app.messages.store import StoreCode
from app.schema.results import Added, ModelInfo, Models
from app.store import catalogue, downloads
from app.store.claims import PUBLISHER_KEY, Claim, TrustedKeys, is_root, signing_time
from app.store.manifest import Manifest
from app.store.store import ModelRecord, Store, StoreGoneError, Writer
from app.swarm.events import StatusChanged, StoreChanged
from app.swarm.gpu.service import GpuService
from app.swarm.members.roster import card_of
from app.swarm.models.importable import ImportableModels
from app.swarm.models.listing import licence_of, list_catalogue, list_models
from app.swarm.models.naming import SHORT_ROOT, NameTable, best_claims, match_name, mtp_name
from app.swarm.models.sources import Sources
from app.swarm.models.weights import PackedModel, Supply
from app.swarm.peers.network import Network
from app.swarm.peers.protocol import Holding

_SHOWN_CHARACTERS = 100  # of a name that matches nothing


class ModelRegistry:
    """Owns the current store and the open packs. What a name means is worked out in `naming`."""

    def __init__(self, store: Store, network: Network, config: Path, clock: Clock = SYSTEM_CLOCK) -> None:
        self.store, self.network, self.clock, self._config = store, network, clock, config
        self._packs: dict[str, PackedModel] = {}
        self.gpu = GpuService(config, clock, lambda: network.events.publish(StatusChanged()))
        self.sources = Sources(network, lambda: self.store, clock)
        self.importable = ImportableModels(config, clock, lambda: network.events.publish(StatusChanged()))

    def switch_to(self, store: Store) -> None:
        self.store, self._packs = store, {}

    def packed(self, manifest: Manifest, supply: Supply, job: Job) -> PackedModel:
        """Of two threads that open a pack at once, both get the same one."""
        packs, root = self._packs, manifest.root
        packed = packs.get(root) or packs.setdefault(root, PackedModel(self.store, manifest, supply, job))
        self.network.view.require_operations(root, packed.pack.operation_sets)
        return packed

    def publisher_key(self) -> SigningKey:
        return read_or_create_key(self._config / PUBLISHER_KEY)

    def sign(self, name: str, root: str) -> Claim:
        own, namings = self.publisher(), self.names().best_first
        given = [n.when for n in namings if n.signer == "you" or n.key == own]
        when = signing_time(self._config, self.clock, round(1000 * max(given, default=0)))
        return Claim.sign(name, root, self.publisher_key(), when)

    def commit(
        self, writer: Writer, manifest: Manifest, name: str, kept: Iterable[str] | None = None
    ) -> Added:
        writer.commit(manifest, self.sign(name, manifest.root), kept)
        self.network.events.publish(StoreChanged())
        return Added(name, manifest.root, manifest.total_bytes)

    def kept_bytes(self) -> int:
        """The bytes stored for the owner's models, which bounds what a new model need not store again."""
        manifests = [self.store.manifest(record.root) for record in self.store.records() if record.mine]
        kept = self.store.kept.inventory()
        return sum(int(manifest.sizes[manifest.mask_of(kept)].sum()) for manifest in manifests if manifest)

    def faulty_gpus(self) -> dict[str, str]:
        """This PC's and its peers' graphics cards that were wrong: names by key, as in `Status.faulty`."""
        faulty = {f"gpu:{gpu}": name for gpu, name in self.gpu.wrong.items()}
        for peer in self.network.view.peers():
            if card := card_of(peer):
                faulty |= {f"{peer.key}:{gpu}": card.name for gpu in card.wrong_gpus}
        return faulty

    def publisher(self) -> str:
        return public_key(self.publisher_key())

    def trusted_keys(self) -> set[str]:
        keys = set(TrustedKeys.load(self._config).keys)
        if (self._config / PUBLISHER_KEY).exists():
            keys.add(self.publisher())
        return keys

    def claims(self, record: ModelRecord) -> list[Claim]:
        """The best of the stored claims and those that peers announce."""
        heard = (claim for _, holding in self.network.view.holders(record.root) for claim in holding.claims)
        return best_claims(record, heard, self.trusted_keys())

    def remember_claims(self, root: str) -> None:
        self.store.update(root, lambda record: setattr(record, "claims", self.claims(record)))

    def licence(self, root: str, record: ModelRecord | None) -> str:
        return licence_of(root, record, (holding for _, holding in self.network.view.holders(root)))

    def trust(self, key: str, label: str | None) -> None:
        TrustedKeys.change(self._config, key, label)
        self.network.events.publish(StoreChanged())

    def _on_peers(self) -> dict[str, list[Holding]]:
        on_peers: dict[str, list[Holding]] = {}
        for peer in self.network.view.peers():
            for root, holding in peer.announced.items():
                on_peers.setdefault(root, []).append(holding)
        return on_peers

    def names(self) -> NameTable:
        return NameTable(self.store.records(), self._on_peers(), self.trusted_keys())

    def names_to_show(self) -> NameTable:
        """For a status, which is wanted most while the store's drive is away."""
        try:
            return self.names()
        except (StoreGoneError, OSError):
            return NameTable([], self._on_peers(), set())

    def find(self, reference: str) -> str | None:
        """The root that a root, its first digits or a trusted name stands for."""
        return reference.strip().lower() if is_root(reference.strip()) else self.names().find(reference)

    def locate(self, reference: str) -> str | None:
        """The root, if the model is also here or on a peer."""
        root = self.find(reference)
        if root and not self.store.record(root):
            self.network.search.want(root)
        return root if root and (self.store.record(root) or self.network.view.holders(root)) else None

    def default_model(self) -> str:
        """The pack that the owner added last, or else the starter."""
        named = (naming for naming in self.names().best_first if naming.signer == "you")
        packs = (
            n.root for n in named if (manifest := self.store.manifest(n.root)) and manifest.kind == "pack"
        )
        return next(packs, catalogue.STARTER)

    def attach(self, claim: Claim) -> Added:
        """Adds a claim that was signed elsewhere to a model that is here."""
        manifest = self.store.manifest(claim.root)
        if manifest is None:
            raise PotluckError(StoreCode.CLAIM_FOR_ABSENT_MODEL(root=claim.root))
        self.store.update(claim.root, lambda record: record.add_claim(claim))
        self.network.events.publish(StoreChanged())
        return Added(claim.name, claim.root, manifest.total_bytes)

    def unknown(self, reference: str) -> PotluckError:
        """The error for a reference that `find` has no root for."""
        naming = self.names().lookup(reference, trusted_only=False)
        if naming and naming.signer == "untrusted":
            return PotluckError(StoreCode.NAME_UNTRUSTED(name=naming.name, key=naming.key, root=naming.root))
        name = reference[:_SHOWN_CHARACTERS]
        return PotluckError(StoreCode.UNKNOWN_MODEL(name=name, hint=self.network.search.hint()))

    def remove(self, reference: str, job: Job) -> str:
        """A model with several of the owner's names loses only the one given."""
        naming = self.names().lookup(reference, trusted_only=False)
        root = self.find(reference) or (naming.root if naming else None)
        record = self.store.record(root) if root else None
        if record is None:
            raise PotluckError(StoreCode.MODEL_NOT_HERE(name=reference[:_SHOWN_CHARACTERS]))
        name = match_name(reference, record.names)
        if not (name and record.names.keys() - {name}):
            self._mark_unwanted(record.root)  # first, or the donor could take it up again in between
        if damaged := self.store.forget(record.root, name=name):
            job.notify(StoreCode.SPACE_FREED_LATER(root=damaged[:SHORT_ROOT]))
        if not (left := self.store.record(record.root)):
            self._mark_unwanted(record.root)  # a disk that was full has room now
            self._packs.pop(record.root, None)
        heads = {mtp_name(name) for name in record.names if not left or name not in left.names}
        for other in self.store.records():
            for name in heads.intersection(other.names):
                if (manifest := self.store.manifest(other.root)) and manifest.kind == "folder":
                    self.store.forget(other.root, name=name)
        self.network.events.publish(StoreChanged())
        return record.root

    def _mark_unwanted(self, root: str) -> None:
        with contextlib.suppress(OSError):  # a full disk must not stop a removal
            self.store.set_unwanted(root)

    def listing(self) -> tuple[list[ModelInfo], list[ModelInfo]]:
        """The models on this PC, and those that only peers have."""
        return list_models(self.store, self._on_peers(), self.names())

    def models(self) -> Models:
        here, elsewhere = self.listing()
        found = [model for model in self.importable.known() if all(model.name != mine.name for mine in here)]
        unfinished = downloads.unfinished(self.store.folder / "downloads")
        return Models(here, elsewhere, list_catalogue(), unfinished, found)

    def name_of(self, root: str) -> str:
        return self.names_to_show().labels(root)[0][0]
