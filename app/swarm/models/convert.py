"""Packs tensors on several threads, so that reading, rounding and hashing overlap."""

import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from app.engine.kernels.cores import usable_cores
from app.engine.kernels.operations import Kernels
from app.engine.packing import Packer
from app.engine.tensors import TensorSpec
from app.errors import CancelledError, PotluckError
from app.store.blobs import DiskFullError
from app.store.hub.errors import HubError
from app.store.manifest import as_chunks
from app.store.quota import QuotaError

if TYPE_CHECKING:
    from app.store.hub.checkpoint import HubCheckpoint

_MAX_WORKERS = 4  # each has a few rows in memory
# Errors that do not mean that the checkpoint's bytes are damaged.
INTERRUPTIONS = (CancelledError, DiskFullError, QuotaError, HubError)

Take = Callable[[TensorSpec, Iterator[bytes]], None]


def convert_all(packer: Packer, specs: Sequence[TensorSpec], take: Take, threads: int) -> None:
    """`take` gets each tensor's chunks as they are made. The first error stops all."""
    _in_parallel(len(specs), lambda n, kernels: _convert(packer, specs[n], take, kernels), threads)


def convert_from_hub(
    hub: "HubCheckpoint",
    packer: Packer,
    specs: Sequence[TensorSpec],
    take: Take,
    threads: int,
    checked: str | None = None,
) -> None:
    """Like `convert_all`, in the order of the files. `take` may get a tensor again after it has refused it.

    The file `checked` is held to the hub's checksum.
    """
    extents = {
        spec.name: [(span.blob.name, span.offset, span.offset + span.size) for span in packer.spans(spec)]
        for spec in specs
    }
    specs = sorted(specs, key=lambda spec: extents[spec.name][0])

    def convert(number: int, kernels: Kernels) -> None:
        try:
            with read_ahead.task(number):
                _convert(packer, specs[number], take, kernels)
        except INTERRUPTIONS:
            raise
        except PotluckError:
            # Its bytes may have been damaged on their way. Outside a task, they are fetched anew.
            _convert(packer, specs[number], take, kernels)

    with hub.reading([extents[spec.name] for spec in specs], checked) as read_ahead:
        _in_parallel(len(specs), convert, threads)


def _convert(packer: Packer, spec: TensorSpec, take: Take, kernels: Kernels) -> None:
    take(spec, as_chunks(packer.convert(spec, kernels)))


def _in_parallel(count: int, task: Callable[[int, Kernels], None], threads: int) -> None:
    """Starts the tasks in the order of their numbers."""
    threads = threads or usable_cores()
    workers = min(threads, _MAX_WORKERS)
    waiting: queue.SimpleQueue[int | None] = queue.SimpleQueue()
    for number in (*range(count), *[None] * workers):
        waiting.put(number)
    errors: list[BaseException] = []

    def work() -> None:
        try:
            kernels = Kernels(-(-threads // workers))
            while not errors and (number := waiting.get()) is not None:
                task(number, kernels)
        except BaseException as error:
            errors.append(error)

    with ThreadPoolExecutor(workers) as pool:
        for _ in range(workers):
            pool.submit(work)
    if errors:
        raise errors[0]
