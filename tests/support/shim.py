"""Published folders, and programs that read them through the shim."""

import contextlib
import hashlib
import random
import subprocess
import sys

import pytest

from app.control import commands
from tests.support.in_process import potluck
from tests.support.processes import command_line, environment

linux = pytest.mark.skipif(sys.platform != "linux", reason="the shim is for Linux")
MIB = 1 << 20
PAUSING_READER = """
import hashlib, os, sys
file = open(sys.argv[1], "rb", buffering=0)
start = file.read(1 << 20)
print("begun", flush=True)
input()
try:
    print(hashlib.sha256(start + file.readall()).hexdigest())
except OSError as error:
    print(os.strerror(error.errno), flush=True)
"""


def write_folder(folder, sizes):
    for name, size in sizes.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(random.Random(name).randbytes(size))
    return folder


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


class Reader:
    """A node without the model, beside the one that has published it."""

    def __init__(self, nodes, folder, **options):
        self.origin = nodes("origin")
        self.root = self.origin.call(commands.Publish(str(folder), "model")).root
        # Too long for a Unix socket's address. Windows has no room for that in its 260 characters.
        home = "a reader" + " with a long path" * (0 if sys.platform == "win32" else 6)
        self.node = nodes(home, self.origin.serve(ram=0), **options)
        self.home, self.store = self.node.home, self.node.store

    def run(self, *words):
        return potluck(self.home, "run", self.root, "--", *words)

    def shell(self, script, *words):
        done = self.run("bash", "-euo", "pipefail", "-c", script, "bash", "{}", *words)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    @property
    def fetched(self):
        return self.origin.node.donor_service.usage.bytes

    @property
    def mirror(self):
        (folder,) = (self.store.folder / "mirrors").iterdir()
        return folder


@contextlib.contextmanager
def paused(home, root, *flags):
    words = ["run", root, *flags, "--", sys.executable, "-c", PAUSING_READER, "{}/big.bin"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command_line(words), env=environment(home), text=True, **pipes) as process:
        assert process.stdout.readline() == "begun\n"
        yield process


def resume(process):
    print(file=process.stdin, flush=True)
    return process.stdout.readline().strip()
