"""Fetches all of a model, and writes its files out."""

import contextlib
import functools
from pathlib import Path

import numpy as np

from app.errors import PotluckError
from app.files import naming, retry_if_denied
from app.jobs import Job, Meter
from app.messages.common import Activity
from app.messages.store import StoreCode
from app.schema.results import Added
from app.store import folders
from app.store.blobs import require_space
from app.store.manifest import Manifest
from app.store.store import Store
from app.swarm.ingest.pull import ModelPuller
from app.swarm.models.registry import ModelRegistry
from app.swarm.models.weights import Supply, read_verified


def get(registry: ModelRegistry, reference: str, folder: Path | None, job: Job) -> Added:
    """The folder is checked first, so that a mistake in it does not come to light after a long fetch."""
    if folder:
        folders.require_empty(folder)
        if folder.resolve().is_relative_to(registry.store.folder.resolve()):  # a sweep might delete it
            raise PotluckError(StoreCode.NESTED_WITH_STORE(folder=folder))
    with folders.writable(folder) if folder else contextlib.nullcontext():
        puller = ModelPuller(registry)
        manifest = puller.manifest(puller.resolve(reference, 0, job), job)
        puller.keep(manifest, np.ones(len(manifest.digests), np.bool_), job)
        if registry.store.record(manifest.root) is None:
            raise PotluckError(StoreCode.REMOVED_WHILE_FETCHING())
        if folder:
            _write_files(
                registry.store, manifest, folder, functools.partial(puller.supply, manifest, job), job
            )
    return Added(registry.name_of(manifest.root), manifest.root, manifest.total_bytes)


def _write_files(store: Store, manifest: Manifest, folder: Path, supply: Supply, job: Job) -> None:
    require_space(folder, manifest.total_bytes, StoreCode.FOLDER_DISK_FULL)
    meter, draft = Meter(job, Activity.WRITING(), manifest.total_bytes), folder / f".{manifest.root}.part"
    for name, chunks in manifest.files.items():
        path = folder.joinpath(*name.split("/"))
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with naming(path), draft.open("wb") as file:
                for index in chunks:
                    meter.advance(file.write(read_verified(store, manifest, index, supply)))
            retry_if_denied(functools.partial(draft.replace, path))
        finally:
            draft.unlink(missing_ok=True)
