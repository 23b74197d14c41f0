"""Fetches and loads what a donor has planned to hold, one batch at a time."""

import functools

import numpy as np

from app.jobs import Job
from app.messages.donor import DonorCode
from app.swarm.donor.donated_models import DonatedModels
from app.swarm.donor.model_state import ModelState
from app.swarm.donor.status import DonorStatus
from app.swarm.gpu.offer import GpuOffer
from app.swarm.gpu.placement import Placement
from app.swarm.masks import Mask

_BATCH_BYTES = 64 << 20  # fetched before the donor plans again


class ShareLoader:
    """Each method does one batch, and returns False if nothing was left to do."""

    def __init__(self, models: DonatedModels, status: DonorStatus) -> None:
        self._models, self._status = models, status
        self._has_had_gpu = False

    def load_shares(self, gpu: GpuOffer, job: Job) -> bool:
        """Pinned layers come first, then the rest of the shares, then the chunks that every chatter needs."""
        models = self._models.by_root.values()
        self._has_had_gpu |= bool(gpu.gpu)
        placement = self._placement(gpu)
        if any(
            self._load(model, only_pinned, placement, job)
            for only_pinned in (True, False)
            for model in models
        ):
            return True
        return any(self._fetch(model, model.needed() | (model.spare & model.dense), job) for model in models)

    def fetch_spares(self, job: Job) -> bool:
        return any(self._fetch(model, model.spare, job) for model in self._models.by_root.values())

    def _placement(self, gpu: GpuOffer) -> Placement:
        """Others' work never runs on weights that the owner's chat has put on the graphics card."""
        sizes, placement = np.zeros(2, np.int64), Placement(gpu, reuses=False)
        for model in self._models.by_root.values() if gpu.gpu else ():
            if packed := model.packed:
                experts = np.flatnonzero(model.share[: packed.expert_count])
                sizes += packed.unloaded_bytes(np.flatnonzero(model.layers), experts, placement)
        return Placement(gpu, int(sizes[0]), int(sizes[1]), reuses=False)

    def _load(self, model: ModelState, only_pinned: bool, placement: Placement, job: Job) -> bool:
        """What was loaded for another part of the graphics card goes on working until it is replaced."""
        if not (packed := model.packed):
            return False
        supply, loaded = functools.partial(self._models.fetch, model.manifest, job), model.loaded
        layers = np.flatnonzero(model.pinned if only_pinned else model.layers)
        trunks = np.setdiff1d(layers, list(loaded.trunks))
        absent = model.share & ~model.running & (model.pinned[packed.layer_of_unit] | (not only_pinned))
        if self._has_had_gpu and not only_pinned and not len(trunks) and not absent.any():
            trunks, experts = map(np.array, packed.unloaded(loaded.trunks, loaded.experts, placement))
            absent[experts.astype(np.int64)] = True
        if len(trunks):
            self._status.set_activity(
                DonorCode.LOADING_LAYERS(done=len(loaded.trunks), total=model.layers.sum())
            )
            model.hold(
                trunks=packed.load_layers(_batch(trunks, packed.pack.trunk_bytes), supply, job, placement)
            )
        elif absent.any():
            self._status.set_activity(
                DonorCode.LOADING_EXPERTS(done=len(loaded.experts), total=model.share.sum())
            )
            batch = _batch(np.flatnonzero(absent), packed.unit_bytes)
            model.hold(packed.load_experts(batch, supply, job, placement))
        else:
            return False
        packed.store.save_checksums(model.manifest)
        return True

    def _fetch(self, model: ModelState, wanted: Mask, job: Job) -> bool:
        # Spare chunks are never made from the hub, which has them anyway.
        available = model.on_peers(self._models.on_peers(model.root)) | model.at_source & model.needed()
        absent = np.flatnonzero(wanted & ~model.present & available)
        if len(absent):
            self._status.set_activity(DonorCode.STORING_CHUNKS(count=len(absent)))
            batch = _batch(absent, model.manifest.sizes)
            if model.packed and model.at_source[batch].any():
                # An expert's chunks are made from the same bytes on the hub, which are then read once.
                units = model.packed.unit_of_chunk
                rest = absent[(units[absent] >= 0) & np.isin(units[absent], units[batch])]
                batch = np.union1d(batch, rest).tolist()
            self._models.fetch(model.manifest, job, batch)
        return bool(len(absent))


def _batch(items: np.ndarray, sizes: np.ndarray) -> list[int]:
    """The first few. A large model gets larger batches, since planning it takes longer."""
    limit = max(_BATCH_BYTES, int(sizes.sum()) // 200)
    return list(items[: 1 + np.searchsorted(np.cumsum(sizes[items]), limit)].tolist())
