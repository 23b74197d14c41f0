"""Fetches all of a model, and writes its files out."""

import functools
from pathlib import Path

import numpy as np

from app.errors import PotluckError
from app.files import patiently
from app.jobs import Job, Meter
from app.messages.common import Activity
from app.schema.results import Added
from app.store.blobs import require_space
from app.swarm.ingest.pull import ModelPuller
from app.swarm.models.registry import ModelRegistry
from app.swarm.models.weights import read_verified


def get(registry: ModelRegistry, reference: str, folder: Path | None, job: Job) -> Added:
    if folder and folder.exists() and any(folder.iterdir()):
        raise PotluckError(f"{folder} is not empty. Choose an empty or a new folder.")
    puller = ModelPuller(registry)
    manifest = puller.manifest(puller.resolve(reference, 0, job), job)
    puller.keep(manifest, np.ones(len(manifest.digests), np.bool_), job)
    if registry.store.record(manifest.root) is None:
        raise PotluckError("The model was removed while it was being fetched. Get it again.")
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        require_space(folder, manifest.total_bytes)
        meter, supply = (
            Meter(job, Activity.WRITING(), manifest.total_bytes),
            functools.partial(puller.supply, manifest, job),
        )
        for name, chunks in manifest.files.items():
            path = folder.joinpath(*name.split("/"))
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = folder / f".{manifest.root}.part"
            try:
                with draft.open("wb") as file:
                    for index in chunks:
                        meter.advance(file.write(read_verified(registry.store, manifest, index, supply)))
                patiently(functools.partial(draft.replace, path))
            finally:
                draft.unlink(missing_ok=True)
    return Added(registry.name_of(manifest.root), manifest.root, manifest.total_bytes)
