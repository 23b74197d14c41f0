"""Packs tensors on several threads, so that reading, rounding and hashing overlap."""

import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from app.engine.kernels.cores import usable_cores
from app.engine.kernels.operations import Kernels
from app.engine.packing import Packer
from app.engine.tensors import TensorSpec
from app.store.manifest import as_chunks

_MAX_WORKERS = 4  # each has a few rows in memory, and a request on its way


def convert_all(
    packer: Packer,
    specs: Sequence[TensorSpec],
    take: Callable[[TensorSpec, Iterator[bytes]], None],
    threads: int,
    is_remote: bool,
) -> None:
    """`take` gets each tensor's chunks as they are made. The first error stops all."""
    threads = threads or usable_cores()
    workers = _MAX_WORKERS if is_remote else min(threads, _MAX_WORKERS)
    waiting: queue.SimpleQueue[TensorSpec | None] = queue.SimpleQueue()
    for spec in (*specs, *[None] * workers):
        waiting.put(spec)
    errors: list[BaseException] = []

    def work() -> None:
        try:
            kernels = Kernels(-(-threads // workers))
            while not errors and (spec := waiting.get()):
                take(spec, as_chunks(packer.convert(spec, kernels)))
        except BaseException as error:
            errors.append(error)

    with ThreadPoolExecutor(workers) as pool:
        for _ in range(workers):
            pool.submit(work)
    if errors:
        raise errors[0]
