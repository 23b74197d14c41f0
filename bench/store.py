"""Fetching between two network namespaces, and a store of 100,000 chunks. Needs root.

python -m bench.store
"""

import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from app.config.settings import Profile
from app.control import client, commands
from app.errors import PotluckError
from app.jobs import Progress
from app.store.manifest import Manifest
from app.store.store import Store
from bench.common import bench_home, ensure_model, timed
from tests.support.lab import Lab
from tests.support.nodes import folder_bytes
from tests.support.processes import Serving, potluck_json

CAP = 20_000_000
CHUNKS = 100_000


def fetch_rate(node: Serving, root: str, seconds: float = 1e9) -> float:
    """From the first progress report to the last, or to the first after `seconds`."""
    profile, marks = Profile(node.home, node.home), []
    request = client.Request(profile, commands.Get(root))

    def hear(event: commands.Event) -> None:
        if isinstance(event, Progress):
            marks.append((time.perf_counter(), event.done))
            if marks[-1][0] - marks[0][0] > seconds:
                request.cancel()

    try:
        request.wait(hear)
    except PotluckError as error:
        if str(error) != "Stopped.":
            raise
    request.close()
    stored = folder_bytes(node.home / "store")
    client.call(profile, commands.Remove(root))
    if seconds == 1e9:
        print(f"  {stored / marks[-1][1]:.4f} times the model's size on disk")
    return (marks[-1][1] - marks[0][1]) / (marks[-1][0] - marks[0][0])


def transfers(scratch: Path) -> None:
    root = ensure_model("q4")["root"]
    with Lab() as lab:
        origin = lab.enter_context(lab.host().serve(bench_home(), "--ram", 0, "--model", root))
        fetcher = lab.enter_context(
            lab.host().serve(scratch / "fetcher", "--ram", 0, "--disk", 0, "--peer", origin.address)
        )
        print(f"Encrypted and verified: {median(fetch_rate(fetcher, root) for _ in range(3)) / 1e6:.0f} MB/s")
        for node, setting in ((origin, "upload_limit"), (fetcher, "download_limit")):
            potluck_json(node.home, "set", setting, CAP)
            try:
                print(
                    f"With {setting} at {CAP / 1e6:.0f} MB/s: {fetch_rate(fetcher, root, 5) / CAP:.1%} of it"
                )
            finally:
                potluck_json(node.home, "set", setting, 0)


def many_chunks(home: Path) -> None:
    with Store(home / "store").writing() as writer:
        manifest = Manifest.of("folder", {"large": [writer.add(os.urandom(64)) for _ in range(CHUNKS)]})
        writer.keep(manifest)
    store = Store(home / "store")
    steps: dict[str, Callable[[], object]] = {
        "`potluck status` on an empty store": lambda: potluck_json(home.with_name("empty"), "status"),
        "`potluck status`": lambda: potluck_json(home, "status"),
        "`potluck models`": lambda: potluck_json(home, "models"),
        "`potluck serve` until ready": lambda: Serving(home).close(),
        "1,000 lookups": lambda: [store.read(digest) for digest in manifest.digests[::100]],
    }
    for title, step in steps.items():
        print(f"{CHUNKS:,} chunks, {title}: {median(timed(step) for _ in range(3)):.2f} s")


def main() -> None:
    scratch = Path(tempfile.mkdtemp(prefix="potluck-bench-"))
    try:
        transfers(scratch)
        many_chunks(scratch / "large")
    finally:
        shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
