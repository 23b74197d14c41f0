"""A mixture three times the size of the memory: `speed` against llama.cpp with mmap, as root on Linux.

`routing` shows how often Granite's real routing misses the cache, beside what the planner expects.
"""

import argparse
import contextlib
import os
import random
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from app.jobs import Job
from app.schema.fit import Disk
from app.store.direct_io import read_direct
from app.store.manifest import MAX_CHUNK_BYTES
from app.store.store import Store
from app.swarm.disk_experts.speed import READERS, aligned_memory
from app.swarm.models.weights import PackedModel, fetch_nothing
from bench import large_mixture
from bench.common import bench_home, ensure_model, llama_bench, timed
from tests.support.processes import potluck_json

# Any token may follow any other, as in llama-bench.
_RANDOM_TEXT = "--raw", "--prompt", "a", "--temperature", 2, "--top-k", 0, "--top-p", 1, "--min-p", 0
_REPEATABLE = "--seed", 1, "--draft", "off"


@contextlib.contextmanager
def memory_limit(size: int) -> Iterator[list[str]]:
    """Yields the words that run a command in a new child of our control group. Its cached files count."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    controller, limit = ("memory", "memory.limit_in_bytes") if "memory" in groups else ("", "memory.max")
    folder = Path("/sys/fs/cgroup", controller, groups[controller].lstrip("/"), f"potluck-{os.getpid()}")
    folder.mkdir()
    try:
        (folder / limit).write_text(str(size))
        yield ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(folder / "cgroup.procs")]
    finally:
        folder.rmdir()


def disk_speed(paths: list[Path]) -> float:
    """Bytes a second, over many more chunks than the planner reads."""
    chosen = random.sample(paths, 1200)
    # One block gets huge pages, as the experts' cache does. Reads into small pages can be 4 times slower.
    rooms = aligned_memory(READERS * MAX_CHUNK_BYTES).reshape(READERS, -1)

    def read(reader: int) -> int:
        return sum(read_direct(str(path), rooms[reader].data) for path in chosen[reader::READERS])

    sizes: list[int] = []
    with ThreadPoolExecutor(READERS) as readers:
        seconds = timed(lambda: sizes.extend(readers.map(read, range(READERS))))
    return sum(sizes) / seconds


def open_pack(home: Path, root: str) -> PackedModel:
    store = Store(home / "store")
    return PackedModel(store, store.manifest(root), fetch_nothing, Job())


def miss_rate(model: PackedModel, reply: dict) -> float:
    """For a reply to a short prompt, from an empty cache."""
    chosen = int((model.pack.layer_work - model.pack.trunk_bytes).sum())
    return reply["disk_bytes_read"] / chosen / (reply["prompt_tokens"] + len(reply["tokens"]) - 1)


def limited_reply(root: str, limit: int, tokens: int) -> tuple[dict, int]:
    """With its peak memory."""
    with memory_limit(limit) as limited, tempfile.NamedTemporaryFile() as peak:
        words = "chat", root, *_RANDOM_TEXT, "--max-tokens", tokens, *_REPEATABLE
        prefix = *limited, "/usr/bin/time", "-f", "%M", "-o", peak.name
        return potluck_json(large_mixture.home(), *words, prefix=prefix), int(peak.read()) * 1024


def llama_speed(llama: Path, gguf: Path, limit: int, tokens: int) -> float:
    # Repacked weights would be copied out of the mapping, and so could not stay within the limit.
    flags = "-p", 0, "-n", tokens, "--load-mode", "mmap", "--repack", 0, "--no-warmup"
    with memory_limit(limit) as limited:
        return llama_bench([*limited, llama, "-m", gguf, "-t", os.cpu_count(), *flags])[0]


def speed(llama: Path | None, tokens: int, rounds: int) -> None:
    root, gguf = large_mixture.ensure_pack(), large_mixture.ensure_gguf()
    paths, model = large_mixture.chunk_paths(root), open_pack(large_mixture.home(), root)
    limit, speeds, shares = gguf.stat().st_size // 3, [], []
    large_mixture.evict([gguf, *paths])
    after = disk_speed(paths)
    for _ in range(rounds):
        reply, peak = limited_reply(root, limit, tokens)
        before, after = after, disk_speed(paths)
        disk = (before + after) / 2
        speeds.append(reply["tokens_per_s"])
        shares.append(speeds[-1] * reply["disk_bytes_read"] / len(reply["tokens"]) / disk)
        print(
            f"{speeds[-1]:.2f} tokens a second ({reply['expected_tokens_per_s']:.2f} expected), "
            f"{miss_rate(model, reply):.0%} missed, {shares[-1]:.0%} of the disk's {disk / 1e9:.2f} GB/s, "
            f"peak {peak / 1e9:.2f} of {limit / 1e9:.2f} GB",
            flush=True,
        )
    ours = median(speeds)
    print(f"Potluck: {ours:.2f} tokens a second, {median(shares):.0%} of what the disk allows.", flush=True)
    if llama:
        theirs = llama_speed(llama, gguf, limit, tokens)
        print(f"llama.cpp: {theirs:.2f} tokens a second. Potluck is {ours / theirs:.2f} times as fast.")
    large_mixture.evict([gguf, *paths])


def routing(tokens: int) -> None:
    model = open_pack(bench_home(), ensure_model("q4")["root"])
    words = "chat", model.root, "--raw", "--prompt", "Once", "--max-tokens", tokens, *_REPEATABLE
    for share in (0.2, 0.5, 0.75):
        ram = int(share * model.pack.expert_bytes.sum())
        missed = miss_rate(model, potluck_json(bench_home(), *words, "--split", "local", "--ram", ram))
        print(f"{share:.0%} in RAM: {missed:.0%} missed, {Disk(1).wait_s(1, share):.0%} expected", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "routing"])
    parser.add_argument("--llama-bench", type=Path, help="a native build of that program")
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.what == "speed":
        speed(arguments.llama_bench, arguments.tokens, arguments.rounds)
    else:
        routing(arguments.tokens)
