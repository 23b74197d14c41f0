"""Installs earlier releases from this repository's history, and runs their `potluck` command."""

import functools
import os
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from tests.support import in_process, processes

# The compatibility tests run against each of these.
RELEASED = {
    "0.1.0": "e43b7f9",
}

REPOSITORY = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "potluck-ci", "releases")


@dataclass(frozen=True)
class Release:
    """An installed release or, without a folder, the current code."""

    name: str
    folder: Path | None = None

    @property
    def variables(self):
        """With these, a Python process finds the release's `app` before the one in the working folder."""
        return {"PYTHONPATH": self.folder, "PYTHONSAFEPATH": 1} if self.folder else {}

    def potluck(self, home, *words, **options):
        return (processes if self.folder else in_process).potluck(home, *words, **self.variables, **options)

    def potluck_json(self, home, *words, **options):
        return processes.json_output(self.potluck(home, *words, "--json", **options))

    def serve(self, home, *words, **options):
        return processes.Serving(home, *words, **self.variables, **options)

    def python(self, script, *arguments):
        environment = processes.environment("", **self.variables)
        return _output(sys.executable, "-c", script, *arguments, env=environment)


CURRENT = Release("current")


def _output(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def _full_hash(commit):
    try:
        return _output("git", "-C", REPOSITORY, "rev-parse", "--verify", f"{commit}^{{commit}}")
    except (AssertionError, FileNotFoundError):
        raise LookupError(
            f"Git does not find the commit {commit} in {REPOSITORY}. Work in a clone with its whole history: "
            "run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`."
        ) from None


def _build(commit, folder):
    """The release's own `setup.py` compiles its kernels. Its dependencies are those installed here."""
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        archive, source, built = (Path(scratch, name) for name in ("source.zip", "source", "built"))
        _output("git", "-C", REPOSITORY, "archive", "--output", archive, commit)
        with zipfile.ZipFile(archive) as files:
            files.extractall(source)
        _output(sys.executable, "-m", "pip", "install", "--no-deps", "--target", built, source)
        built.rename(folder)  # so that an interrupted build is never taken for a finished one


@functools.cache
def install(reference):
    """Takes a released version, or any commit."""
    commit = _full_hash(RELEASED.get(reference, reference))
    release = Release(reference, CACHE / f"{commit}-{sys.implementation.cache_tag}")
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "lock"):
        if not release.folder.exists():
            _build(commit, release.folder)
    found = Path(release.python("import app; print(app.__file__)"))
    assert found.is_relative_to(release.folder), f"{found} runs instead of {reference}"
    return release
