"""A model in the store: its chunks, and the tensors that they load into."""

import functools
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from app.engine.kernels.buffers import Bytes, Expert, ExpertTable
from app.engine.model import EmbedAndHead, Layer
from app.engine.pack import MAX_DESCRIPTION_BYTES, PACK_FILE, Pack, tensor_path
from app.engine.tensors import Tensors
from app.errors import PotluckError
from app.jobs import Job, Meter
from app.messages.common import Activity
from app.messages.store import StoreCode
from app.store.manifest import Manifest
from app.store.store import Store
from app.swarm.gpu.placement import IN_RAM, Placement
from app.swarm.models.chunk_index import ChunkIndex
from app.swarm.models.lookups import RangeReader

# A dense model's share leaves room for a cache of this length, until a chatter asks for more.
USUAL_POSITIONS = 512
# Brings the chunks with these numbers into the store.
Supply = Callable[[Sequence[int]], None]
_Place = tuple[int, memoryview]  # a chunk's number, and where it goes
_Part = TypeVar("_Part", Expert, Layer)
_READERS = 4  # more than the cores, since they also wait for the disk
_BYTES_FOR_A_READER = 4 << 20  # less is read sooner than a thread is started


def fetch_nothing(chunks: Sequence[int]) -> None:
    """The supply for work that must make do with this disk."""
    raise PotluckError(StoreCode.NOT_ALL_HERE())


def read_chunks(
    store: Store, manifest: Manifest, files: Mapping[str, Bytes], supply: Supply, job: Job | Meter
) -> None:
    """Fills each file's memory. Chunks that turn out absent or damaged are asked of `supply`.

    In place of a job, a larger load that this is a part of gives its meter.
    """
    places = []
    for path, memory in files.items():
        start = 0
        for index in manifest.files[path]:
            places.append((index, memory[start : (start := start + int(manifest.sizes[index]))].data))
    _read_all(store, manifest, places, supply, job)


def _read_all(
    store: Store, manifest: Manifest, places: list[_Place], supply: Supply, job: Job | Meter
) -> None:
    size = sum(len(place) for _, place in places)
    meter = job if isinstance(job, Meter) else Meter(job, Activity.LOADING(), size)
    store.checksums.load(manifest)

    def read(part: list[_Place]) -> list[_Place]:
        failed = []
        for index, place in part:
            if store.read_into(manifest.digests[index], place):
                meter.advance(len(place))
            else:
                failed.append((index, place))
        return failed

    readers = min(_READERS, len(places), size // _BYTES_FOR_A_READER)
    if readers > 1:
        step = -(-len(places) // readers)
        with ThreadPoolExecutor(readers) as pool:
            parts = pool.map(read, (places[start : start + step] for start in range(0, len(places), step)))
            failed = [place for part in parts for place in part]
    else:
        failed = read(places)
    if failed:
        store.check_present()
        supply([index for index, _ in failed])
        if read(failed):
            raise PotluckError(StoreCode.DISK_LOSES_DATA(folder=store.folder))


def read_verified(store: Store, manifest: Manifest, index: int, supply: Supply) -> bytes:
    memory = bytearray(int(manifest.sizes[index]))
    _read_all(store, manifest, [(index, memoryview(memory))], supply, Job())
    return bytes(memory)


def read_file(store: Store, manifest: Manifest, path: str, supply: Supply, job: Job) -> bytes:
    """Reads one of a pack's small files, such as its tokenizer."""
    if manifest.kind != "pack":
        raise PotluckError(StoreCode.NOT_A_PACK())
    if not 0 < manifest.file_sizes.get(path, 0) <= MAX_DESCRIPTION_BYTES:
        raise PotluckError(StoreCode.PACK_LACKS_FILE(path=path))
    memory = np.empty(manifest.file_sizes[path], np.uint8)
    read_chunks(store, manifest, {path: memory}, supply, job)
    return memory.tobytes()


@dataclass(frozen=True)
class LoadedWeights:
    """Replaced whole, so that a layer is never seen without all its experts."""

    experts: dict[int, Expert] = field(default_factory=dict)
    trunks: dict[int, Layer] = field(default_factory=dict)  # layers without their routed experts
    tables: list[ExpertTable] = field(default_factory=list)
    whole: dict[int, Layer] = field(default_factory=dict)  # the layers whose experts are all here too


class _LoadedParts(Generic[_Part]):
    """Layers or experts that somebody still uses, by their placement's key and their number."""

    def __init__(
        self, names: Sequence[Sequence[str]], build: Callable[[int, Tensors], _Part], are_experts: bool
    ) -> None:
        self.names, self.are_experts = names, are_experts
        self.build: Callable[[int, Tensors], _Part] = build
        self.by_key: dict[str, weakref.WeakValueDictionary[int, _Part]] = {}

    def find(self, number: int, placement: Placement) -> _Part | None:
        keys = [placement.offer.key, *(self.by_key if placement.reuses else ())]
        return next(filter(None, (self.by_key[key].get(number) for key in keys if key in self.by_key)), None)


class PackedModel(ChunkIndex):
    """One for each root in a node, so that the owner's chat and the donor share what is loaded."""

    def __init__(self, store: Store, manifest: Manifest, supply: Supply, job: Job) -> None:
        super().__init__(
            manifest, Pack(read_file(store, manifest, PACK_FILE, supply, job), manifest.file_sizes)
        )
        self.store = store
        self.read_range = RangeReader(
            store, manifest, functools.partial(read_verified, store, manifest, supply=supply)
        )
        self._experts = _LoadedParts(self.pack.expert_names, self.pack.expert, are_experts=True)
        self._layers = _LoadedParts(self.pack.trunk_names, self.pack.layer, are_experts=False)
        self._lock = threading.Lock()

    def _read(self, tensors: Mapping[str, Bytes], supply: Supply, job: Job | Meter) -> None:
        files = {tensor_path(name): memory for name, memory in tensors.items()}
        read_chunks(self.store, self.manifest, files, supply, job)

    def _placed(self, tensors: dict[str, Bytes], placement: Placement, are_experts: bool) -> Tensors:
        """Weights on the graphics card are read from the store again, to check it or to do without it."""
        return placement.place(self.pack, tensors, are_experts, self.read_range, self.root)

    def load_ends(self, supply: Supply, job: Job, placement: Placement = IN_RAM) -> EmbedAndHead:
        tensors = self.pack.allocate(self.pack.end_names)
        self._read(tensors, supply, job)
        return self.pack.config.ends(
            self.pack.weights(self._placed(tensors, placement, False), self.read_range)
        )

    def supply_lookups(self, supply: Supply) -> None:
        """The ends outlast the job that loaded them, so each job says how to get a chunk that is lost."""
        self.read_range.read_verified = functools.partial(
            read_verified, self.store, self.manifest, supply=supply
        )

    def load_layers(
        self, numbers: Iterable[int], supply: Supply, job: Job | Meter, placement: Placement = IN_RAM
    ) -> dict[int, Layer]:
        """Loads the layers without their routed experts."""
        return self._load(self._layers, numbers, supply, job, placement)

    def load_experts(
        self, numbers: Iterable[int], supply: Supply, job: Job | Meter, placement: Placement = IN_RAM
    ) -> dict[int, Expert]:
        return self._load(self._experts, numbers, supply, job, placement)

    def unloaded(
        self, layers: Iterable[int], experts: Iterable[int], placement: Placement = IN_RAM
    ) -> tuple[list[int], list[int]]:
        """Those of them that loading would have to read."""
        with self._lock:
            return (
                [number for number in layers if not self._layers.find(number, placement)],
                [number for number in experts if not self._experts.find(number, placement)],
            )

    def unloaded_bytes(
        self, layers: Iterable[int], experts: Iterable[int], placement: Placement = IN_RAM
    ) -> tuple[int, int]:
        layers, experts = self.unloaded(layers, experts, placement)
        return int(self.pack.trunk_bytes[layers].sum()), int(self.pack.expert_bytes[experts].sum())

    def _load(
        self,
        loaded: _LoadedParts[_Part],
        numbers: Iterable[int],
        supply: Supply,
        job: Job | Meter,
        placement: Placement,
    ) -> dict[int, _Part]:
        """Each has memory of its own, which goes back to the system when its last user drops it."""
        with self._lock:
            found = {int(number): loaded.find(number, placement) for number in numbers}
        parts = {number: part for number, part in found.items() if part}
        absent = {number: self.pack.allocate(loaded.names[number]) for number in found if number not in parts}
        self._read({name: memory for own in absent.values() for name, memory in own.items()}, supply, job)
        placed = {
            number: self._placed(absent.pop(number), placement, loaded.are_experts) for number in list(absent)
        }
        with self._lock:
            own = loaded.by_key.setdefault(placement.offer.key, weakref.WeakValueDictionary())
            for number, tensors in placed.items():
                parts[number] = own.setdefault(number, loaded.build(number, tensors))
        return parts
