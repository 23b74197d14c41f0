"""Finds a model for the owner, and fetches the parts of it that this PC is to keep."""

from collections.abc import Sequence

import numpy as np

from app.engine.pack import PACK_FILE, Pack
from app.jobs import Job
from app.sizes import format_size
from app.store import catalogue
from app.store.manifest import Manifest
from app.store.names import hub_id
from app.store.shelf import require_space
from app.swarm import adding
from app.swarm.atlas import Atlas
from app.swarm.fetch import UnavailableError, fetch_manifest
from app.swarm.library import Library, mask_of
from app.swarm.messages import Mask
from app.swarm.network import Network


def _from_peers(network: Network, root: str, job: Job) -> Manifest:
    network.want(root)
    network.search(lambda: network.holders(root), job)
    return fetch_manifest(network, root, job)


def peek(library: Library, root: str, job: Job) -> Atlas:
    """What a model is made of, without storing any of it."""
    manifest = library.store.manifest(root) or _from_peers(library.network, root, job)
    return Atlas(manifest, Pack(library.sources.read_small(manifest, PACK_FILE, job), manifest.file_sizes))


class Keeper:
    def __init__(self, library: Library) -> None:
        self._library, self._network = library, library.network
        self.fetched_bytes = 0

    def resolve(self, reference: str, threads: int, job: Job) -> str:
        """The root. A hub id that no peer offers is downloaded."""
        library = self._library
        if not library.locate(reference):
            self._network.search(lambda: library.locate(reference), job)
        if root := library.find(reference):
            return root
        claimed = any(naming.name == reference for naming in library.namings())
        if hub_id(reference) and (not claimed or catalogue.listing_named(reference)):
            return adding.add(library, reference, adding.Wish(threads=threads), job).root
        raise library.unknown(reference)

    def manifest(self, root: str, job: Job) -> Manifest:
        """From here on the model is the owner's, and stays until it is removed."""
        store, record = self._library.store, self._library.store.record(root)
        manifest = store.manifest(root) or _from_peers(self._network, root, job)
        if not (record and record.mine and store.kept.path(root).exists()):
            with store.writing() as writer:
                writer.keep(manifest)
            self._library.remember_claims(root)
        return manifest

    def supply(self, manifest: Manifest, job: Job, chunks: Sequence[int]) -> None:
        """Makes the chunks the owner's, from the donated ones or from peers."""
        if not len(chunks):
            return
        store, network = self._library.store, self._network
        with store.writing() as writer:
            absent = [index for index in chunks if not writer.adopt(manifest.digests[index])]
            if absent:
                network.want(manifest.root, len(manifest.digests))
                require_space(store.folder, int(manifest.sizes[absent].sum()))
                is_on_the_hub = self._library.sources.offers(manifest)[absent].all()
                if not is_on_the_hub and not network.search(lambda: network.holders(manifest.root), job):
                    raise UnavailableError(
                        f"{format_size(int(manifest.sizes[absent].sum()))} of the model are missing or "
                        "damaged "
                        "here, and no peer has them. "
                        f"Add the model again, or start a PC that has it.{network.hint()}"
                    )

                def put(digest: str, data: bytes) -> None:
                    writer.put(digest, data)
                    self.fetched_bytes += len(data)

                self._library.sources.obtain(manifest, absent, put, job)
        network.changes.notify()

    def keep(self, manifest: Manifest, wanted: Mask, job: Job) -> None:
        absent = wanted & ~mask_of(manifest, self._library.store.kept.inventory())
        self.supply(manifest, job, np.flatnonzero(absent).tolist())
