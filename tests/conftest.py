import builtins
import contextlib
import gc
import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.support.checkpoints import make_checkpoint
from tests.support.lab import Lab
from tests.support.nodes import LiveNode, PackedOnce
from tests.support.real_models import PINNED
from tests.support.release_site import serving_release

# Nothing in a test may send a packet beyond loopback, or touch the developer's own profile.
for name in [name for name in os.environ if name.startswith(("POTLUCK_", "LUMABRI_"))]:
    del os.environ[name]
os.environ["POTLUCK_DISCOVER"] = "off"
os.environ["TOKENIZERS_PARALLELISM"] = "false"  # as the command sets it
os.environ["POTLUCK_GPU"] = "off"  # tests/gpu/ uses Mesa's software device, and no test a real card
os.environ["QT_QPA_PLATFORM"] = "offscreen"

_CORES = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def moe(tmp_path_factory):
    return make_checkpoint(tmp_path_factory.mktemp("moe") / "tiny")


@pytest.fixture(scope="session")
def talker(tmp_path_factory):
    """The same, with a context so long that a reply goes on until it is stopped."""

    def speak_ascii(tensors):
        tensors["lm_head.weight"][94:] = 0

    folder = tmp_path_factory.mktemp("talker") / "tiny"
    return make_checkpoint(folder, edit=speak_ascii, max_position_embeddings=1 << 17)


@pytest.fixture(autouse=True)
def without_flushing(request):
    """Only a power cut could tell the difference. Slow tests, other processes and other systems do flush."""
    with pytest.MonkeyPatch.context() as patches:
        if sys.platform == "linux" and not request.node.get_closest_marker("slow"):
            patches.setattr(os, "fsync", os.fstat)
        yield


@pytest.fixture
def stack(tmp_path):
    """Asks for `tmp_path` so that it closes before that folder is deleted."""
    with contextlib.ExitStack() as opened:
        yield opened


@pytest.fixture
def nodes(tmp_path, stack):
    """Makes nodes in this process, which talk over real sockets. `owning` is a `PackedOnce`."""

    def start(name, *peers, owning=None, **options):
        if owning:
            owning.copy_to(tmp_path / name)
        return stack.enter_context(contextlib.closing(LiveNode(tmp_path / name, *peers, **options)))

    return start


@pytest.fixture(scope="session")
def packed_moe(tmp_path_factory, moe):
    return PackedOnce(tmp_path_factory.mktemp("packed"), moe)


@pytest.fixture
def origin(nodes, packed_moe):
    """Has the model `tiny`, and serves only its bytes."""
    node = nodes("origin", owning=packed_moe)
    node.root = packed_moe.root
    return node.serve(ram=0)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Where this build looks for a newer release."""
    with serving_release() as server:
        monkeypatch.setattr("app.node.update_check._ADDRESS_FILE", file := tmp_path / "release-url.txt")
        file.write_text(f"http://127.0.0.1:{server.server_port}/latest\n")
        yield server


@pytest.fixture(scope="session")
def checkpoints():
    """The real models, in the Hugging Face cache."""
    from huggingface_hub import snapshot_download

    patterns = ["*.json", "*.txt", "*.safetensors"]
    return {m.name: snapshot_download(m.name, revision=m.revision, allow_patterns=patterns) for m in PINNED}


@pytest.fixture
def lab():
    with Lab() as made:
        yield made


def pytest_sessionstart():
    """PySide replaces `import` to read the source of each new module, for a feature that we do not use."""
    builtins.__import__ = getattr(builtins, "__orig_import__", builtins.__import__)


def pytest_runtest_setup(item):
    """Keeps each worker of a parallel run on a core of its own, except for the engine's and the slow tests.

    A test's nodes share one interpreter, and passing its lock between cores costs more than their work.
    """
    if _CORES and (worker := os.environ.get("PYTEST_XDIST_WORKER")):
        needs_all = item.get_closest_marker("slow") or item.path.parent.name in ("engine", "gpu")
        os.sched_setaffinity(
            0, _CORES if needs_all else [_CORES[int(worker.removeprefix("gw")) % len(_CORES)]]
        )


def pytest_collection_finish():
    gc.freeze()  # so that no collection goes through all the imported modules again


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """On Linux, CI has every program installed, so a skip there means that something is missing."""
    report = yield
    if report.skipped and os.environ.get("CI") and sys.platform == "linux":
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report
