"""A model in the store: its chunks, and the tensors that they load into."""

import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from app.engine.kernels.buffers import Bytes, Expert
from app.engine.kernels.cores import usable_cores
from app.engine.pack import MAX_DESCRIPTION_BYTES, PACK_FILE, Pack, tensor_path
from app.engine.state import Model
from app.errors import PotluckError
from app.jobs import Job, Meter
from app.store.manifest import Manifest
from app.store.store import Store
from app.swarm.messages import Mask

# Brings the chunks with these numbers into the store.
Supply = Callable[[Sequence[int]], None]
_Place = tuple[int, memoryview]  # a chunk's number, and where it goes
_MAX_READERS = 4


def read_chunks(
    store: Store, manifest: Manifest, files: Mapping[str, Bytes], supply: Supply, job: Job
) -> None:
    """Fills each file's memory. Chunks that turn out absent or damaged are asked of `supply`."""
    places = []
    for path, memory in files.items():
        start = 0
        for index in manifest.files[path]:
            places.append((index, memory[start : (start := start + int(manifest.sizes[index]))].data))
    _read_all(store, manifest, places, supply, job)


def _read_all(store: Store, manifest: Manifest, places: list[_Place], supply: Supply, job: Job) -> None:
    meter = Meter(job, "Loading", sum(len(place) for _, place in places))

    def read(part: list[_Place]) -> list[_Place]:
        failed = []
        for index, place in part:
            if store.read_into(manifest.digests[index], place):
                meter.advance(len(place))
            else:
                failed.append((index, place))
        return failed

    readers = min(_MAX_READERS, usable_cores()) if len(places) > 16 else 1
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
            raise PotluckError(f"The disk of {store.folder} does not keep what is written. Check the drive.")


def read_verified(store: Store, manifest: Manifest, index: int, supply: Supply) -> bytes:
    memory = bytearray(int(manifest.sizes[index]))
    _read_all(store, manifest, [(index, memoryview(memory))], supply, Job())
    return bytes(memory)


def read_file(store: Store, manifest: Manifest, path: str, supply: Supply, job: Job) -> bytes:
    """One of a pack's descriptions."""
    if manifest.kind != "pack":
        raise PotluckError("This is a published folder, not a packed model. Pack it with `potluck add`.")
    if not 0 < manifest.file_sizes.get(path, 0) <= MAX_DESCRIPTION_BYTES:
        raise PotluckError(f"This model's pack has no usable {path}. Add the model again.")
    memory = np.empty(manifest.file_sizes[path], np.uint8)
    read_chunks(store, manifest, {path: memory}, supply, job)
    return memory.tobytes()


class PackedModel:
    """One for each root in a node, so that the owner's chat and the donor share loaded experts."""

    def __init__(self, store: Store, manifest: Manifest, supply: Supply, job: Job) -> None:
        self.store, self.manifest, self.root = store, manifest, manifest.root
        self.pack = Pack(read_file(store, manifest, PACK_FILE, supply, job), manifest.file_sizes)
        self.shape = self.pack.shape
        self.expert_count = len(self.pack.expert_names)
        self.expert_of_chunk = np.full(len(manifest.digests), -1)
        for number, names in enumerate(self.pack.expert_names):
            self.expert_of_chunk[manifest.chunks_of(map(tensor_path, names))] = number
        self._loaded: weakref.WeakValueDictionary[int, Expert] = weakref.WeakValueDictionary()
        self._lock = threading.Lock()

    def chunks_for(self, experts: Mask, dense: bool = False) -> Mask:
        """The dense part is everything that is no routed expert, the tokenizer included."""
        chunks: Mask = np.append(experts, dense)[self.expert_of_chunk]
        return chunks

    def experts_within(self, chunks: Mask) -> Mask:
        complete = np.ones(self.expert_count + 1, np.bool_)
        complete[self.expert_of_chunk[~chunks]] = False
        return complete[:-1]

    def _read(self, tensors: Mapping[str, Bytes], supply: Supply, job: Job) -> None:
        files = {tensor_path(name): memory for name, memory in tensors.items()}
        read_chunks(self.store, self.manifest, files, supply, job)

    def load_dense(self, supply: Supply, job: Job) -> Model:
        tensors = self.pack.allocate(self.pack.dense_names)
        self._read(tensors, supply, job)
        return self.pack.model(tensors)

    def load_experts(self, numbers: Iterable[int], supply: Supply, job: Job) -> dict[int, Expert]:
        """Each has memory of its own, which goes back to the system when its last user drops it."""
        with self._lock:
            found = {int(number): self._loaded.get(number) for number in numbers}
        experts = {number: expert for number, expert in found.items() if expert}
        absent = [number for number in found if number not in experts]
        tensors: dict[str, Bytes] = {}
        for number in absent:
            tensors |= self.pack.allocate(self.pack.expert_names[number])
        self._read(tensors, supply, job)
        with self._lock:
            for number in absent:
                experts[number] = self._loaded.setdefault(number, self.pack.expert(number, tensors))
        return experts
