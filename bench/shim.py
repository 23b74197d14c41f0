"""Reads under the shim against plain reads, and what a cold read costs. For Linux.

python -m bench.shim
"""

import itertools
import json
import os
import subprocess
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

from bench.common import timed
from tests.support.checkpoints import write_safetensors
from tests.support.processes import Serving, potluck, potluck_json

MIB = 1 << 20
READ_BYTES, TENSOR_BYTES, ROUNDS = 256 * MIB, 64 * MIB, 101
WAYS = (("read", MIB), ("read", 128 << 10), ("pread", 4096), ("fread", MIB), ("mmap", 4096))
# The second file has a tail that is never read, so its mirror keeps a hole.
FILES = {"whole.bin": READ_BYTES, "partial.bin": READ_BYTES + 32 * MIB}


def run(home: Path, root: str, *words: object) -> str:
    done = potluck(home, "run", root, *words)
    assert done.returncode == 0, done.stderr
    return done.stdout


def warm_reads(home: Path, root: str, reader: Path) -> None:
    """The plain reads are of the mirror's own file, since the page cache's layout sways them by more."""
    variables = json.loads(
        run(home, root, "--", "python3", "-c", "import os, json; print(json.dumps({**os.environ}))")
    )
    (mirror,) = (home / "store" / "mirrors").iterdir()

    def seconds(folder: object, name: str, way: str, step: int, env: dict[str, str] | None) -> float:
        words = [reader, way, f"{folder}/{name}", step, READ_BYTES]
        return float(subprocess.check_output(list(map(str, words)), env=env))

    for name in FILES:
        for way, step in WAYS:
            places = (mirror / "files", None), (f"/proc/potluck-{root[:12]}", variables)
            pairs = []
            for order in itertools.islice(itertools.cycle((1, -1)), ROUNDS):  # each goes first in turn
                pairs.append(
                    [seconds(place, name, way, step, env) for place, env in places[::order]][::order]
                )
            rate, ratio = READ_BYTES / median(p for p, _ in pairs), median(p / s for p, s in pairs)
            print(f"{name}, {way} of {step >> 10} KiB: {ratio:.3f} of the plain {rate / 1e9:.1f} GB/s")


def one_tensor(scratch: Path, root: str, peer: Serving, file: Path) -> None:
    skipped = file.stat().st_size - 2 * TENSOR_BYTES
    span = f"iflag=skip_bytes,count_bytes skip={skipped} count={TENSOR_BYTES}"
    script = f'head -c 4096 "$0" && dd if="$0" bs=128K {span}'
    before = peer.status()["bytes_served"]
    words = "sh", "-c", f"({script}) >/dev/null", f"{{}}/{file.name}"
    run(scratch / "tensor", root, "--peer", peer.address, "--", *words)
    extra = peer.status()["bytes_served"] - before - TENSOR_BYTES
    print(f"A header and one tensor of {TENSOR_BYTES // MIB} MiB: {extra / MIB:.1f} MiB more are fetched")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="potluck-bench-") as name:
        scratch, noise = Path(name), np.random.default_rng(0)
        folder, reader, home = scratch / "model", scratch / "reader", scratch / "home"
        folder.mkdir()
        for file, size in FILES.items():
            (folder / file).write_bytes(os.urandom(size))
        tensors = {letter: noise.random(TENSOR_BYTES // 4, np.float32) for letter in "abc"}
        write_safetensors(folder / "model.safetensors", tensors, "F32")
        subprocess.run(["cc", "-O2", Path(__file__).with_suffix(".c"), "-o", reader], check=True)
        published = potluck_json(scratch / "origin", "publish", folder)
        root = published["root"]
        with Serving(scratch / "origin", "--ram", 0) as peer:
            one_tensor(scratch, root, peer, folder / "model.safetensors")
            with Serving(scratch / "getter", "--ram", 0, "--disk", 0, "--peer", peer.address) as getter:
                bulk = published["bytes"] / timed(lambda: potluck_json(getter.home, "get", root))
            for file, (way, step) in zip(FILES, (("mmap", 4096), ("read", 128 << 10)), strict=True):
                words = "--peer", peer.address, "--", reader, way, f"{{}}/{file}", step, READ_BYTES
                rate = READ_BYTES / float(run(home, root, *words))
                print(f"Cold, by {way}: {rate / 1e6:.0f} MB/s, {rate / bulk:.2f} of `potluck get`")
        warm_reads(home, root, reader)


if __name__ == "__main__":
    main()
