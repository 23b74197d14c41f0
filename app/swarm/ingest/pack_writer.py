"""Writes a pack into the store: all of it or a first part, and only what an earlier try has left to do."""

import threading
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from app.engine.pack import PACK_FILE, tensor_path
from app.engine.packing import Packer
from app.engine.tensors import TensorSpec
from app.errors import PotluckError
from app.jobs import Job, Meter
from app.messages.common import Activity
from app.messages.hub import HubCode
from app.schema.results import Added
from app.sizes import format_size
from app.store.blobs import DiskFullError, require_space, spare_space
from app.store.downloads import Download
from app.store.hub.errors import DOWNLOADS_OF_A_DAMAGED_FILE, ChecksumError
from app.store.manifest import Chunk, Manifest, as_chunks, digest_of
from app.swarm.models.convert import Take, convert_all, convert_from_hub
from app.swarm.models.registry import ModelRegistry

if TYPE_CHECKING:
    from app.store.hub.checkpoint import HubCheckpoint

# A larger file is read range by range and never stored.
MAX_SHARD_BYTES = 5_500_000_000


def _first_part(packer: Packer, keep: int | None) -> set[str]:
    """What every chatter needs comes first. Then come whole layers or experts, for as long as they fit."""
    if keep is None:
        return set(packer.sizes)
    groups: dict[tuple[int, int], list[str]] = {}
    for spec in packer.specs:
        place = (1, spec.expert) if spec.expert is not None else (0, -1 if spec.layer is None else spec.layer)
        groups.setdefault(place, []).append(spec.name)
    kept: set[str] = set()
    for _, names in sorted(groups.items()):
        if (keep := keep - sum(packer.sizes[name] for name in names)) < 0:
            break
        kept.update(names)
    return kept


class PackWriter:
    def __init__(
        self,
        registry: ModelRegistry,
        packer: Packer,
        keep: int | None,
        download: Download | None,
        hub: "HubCheckpoint | None",
        job: Job,
    ) -> None:
        self._registry, self._packer, self._download, self._hub, self._job = (
            registry,
            packer,
            download,
            hub,
            job,
        )
        self._kept, self._is_partial = _first_part(packer, keep), keep is not None
        self._files: dict[str, list[Chunk]] = {}
        self._lock, self._recipe = threading.Lock(), ""

    def run(self, texts: dict[str, bytes], name: str, threads: int, pinned_root: str | None = None) -> Added:
        packer, files, store = self._packer, self._files, self._registry.store
        self._recipe = digest_of(texts[PACK_FILE])
        if packer.widens:
            self._job.notify(HubCode.WIDENED(size=format_size(packer.total_bytes)))
        with store.writing() as writer:
            self._resume()
            left = [spec for spec in packer.specs if tensor_path(spec.name) not in files]
            self._check_space(sum(packer.sizes[spec.name] for spec in left if spec.name in self._kept))
            files |= {path: list(map(writer.add, as_chunks([text]))) for path, text in texts.items()}
            done = packer.total_bytes - sum(packer.sizes[spec.name] for spec in left)
            meter = Meter(self._job, Activity.PACKING(), packer.total_bytes, done)

            def take(spec: TensorSpec, pieces: Iterator[bytes]) -> None:
                chunks: list[Chunk] = []
                try:
                    for data in pieces:
                        is_kept = spec.name in self._kept
                        chunks.append(writer.add(data) if is_kept else (digest_of(data), len(data)))
                        meter.advance(len(data))
                except PotluckError:
                    meter.advance(-sum(size for _, size in chunks))  # a retry counts them again
                    raise
                self._note(spec, chunks)

            if self._hub:
                self._pack_from_hub(self._hub, left, take, threads, meter)
            else:
                convert_all(packer, left, take, threads)
            manifest = Manifest.of("pack", files)
            if pinned_root not in (None, manifest.root):
                raise PotluckError(HubCode.NOT_THE_PINNED_ROOT(name=name))
            paths = [*texts, *map(tensor_path, self._kept)]
            return self._registry.commit(
                writer, manifest, name, [digest for path in paths for digest, _ in files[path]]
            )

    def _note(self, spec: TensorSpec, chunks: list[Chunk]) -> None:
        """Records a packed tensor's chunks. An empty list marks it as still to be packed."""
        with self._lock:
            self._files[tensor_path(spec.name)] = chunks
            if self._download:
                self._download.note(self._recipe, tensor_path(spec.name), chunks)

    def _resume(self) -> None:
        earlier = self._download.packed(self._recipe) if self._download else {}
        meter = Meter(
            self._job, Activity.CHECKING(), sum(size for chunks in earlier.values() for _, size in chunks)
        )
        for name in self._packer.sizes:
            if chunks := earlier.get(tensor_path(name)):
                if name not in self._kept or all(
                    self._registry.store.kept.read(digest) for digest, _ in chunks
                ):
                    self._files[tensor_path(name)] = chunks
                meter.advance(self._packer.sizes[name])

    def _check_space(self, needed: int) -> None:
        try:
            require_space(self._registry.store.folder, needed - self._registry.kept_bytes())
        except DiskFullError as error:
            if not self._hub:
                raise
            raise DiskFullError(HubCode.OR_KEEP_A_PART(problem=error.message)) from None

    def _pack_from_hub(
        self, hub: "HubCheckpoint", specs: list[TensorSpec], take: Take, threads: int, meter: Meter
    ) -> None:
        """File by file, so that at most one is on the disk at a time."""
        packer = self._packer
        blobs = {spec.name: packer.spans(spec)[0].blob for spec in packer.specs}
        counts = Counter(blob.name for blob in blobs.values())
        by_file: dict[str, list[TensorSpec]] = {}
        for spec in specs:
            by_file.setdefault(blobs[spec.name].name, []).append(spec)
        for name, own in by_file.items():
            packed_bytes, is_untouched = (
                sum(packer.sizes[spec.name] for spec in own),
                len(own) == counts[name],
            )
            room = spare_space(self._registry.store.folder) - packed_bytes
            if (
                is_untouched
                and not self._is_partial
                and blobs[own[0].name].size <= min(MAX_SHARD_BYTES, room)
            ):
                hub.fetch([name])
            for tries_left in reversed(range(DOWNLOADS_OF_A_DAMAGED_FILE)):
                try:
                    # Only a file that is read in one go can be held to its checksum.
                    convert_from_hub(hub, packer, own, take, threads, name if is_untouched else None)
                    break
                except ChecksumError:
                    for spec in own:
                        self._note(spec, [])
                    self._registry.store.sweep_soon()
                    meter.advance(-packed_bytes)
                    hub.check_headers(name)
                    if not tries_left:
                        raise
            hub.drop(name)
