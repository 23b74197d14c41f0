"""Unmodified programs under `potluck run`, with the model on a peer."""

import contextlib
import hashlib
import json
import os
import random
import shutil
import signal
import socket
import stat
import struct
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from app.cli import run as run_command
from app.control import commands
from app.errors import PotluckError
from app.store import mirrors
from app.swarm.models.fetch_policy import GRACE_S
from app.swarm.peers.protocol import GetChunk
from tests.support import processes
from tests.support.checkpoints import write_safetensors
from tests.support.clock import FakeClock
from tests.support.in_process import failure, potluck, potluck_json
from tests.support.nodes import eventually, flip_a_bit, folder_bytes
from tests.support.processes import Serving, command_line, environment

linux = pytest.mark.skipif(sys.platform != "linux", reason="the shim is for Linux")
MIB = 1 << 20
WAYS = (  # noqa: SIM905
    "read pread readv preadv sendfile copy_file_range splice seek_data mmap mremap dup closefrom fork "
    "threads fdopen fopen freopen openat glob"
).split()
# Reads a part, says so, and waits for a line before it reads the rest.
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


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    sizes = {
        "big.bin": 12 * MIB + 17,
        "config.json": 300,
        "empty": 0,
        "sub/é 한.bin": MIB + 1,
        "sub/deep/x": 1,
    }
    return write_folder(tmp_path_factory.mktemp("original") / "model", sizes)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("programs"), Path(__file__).with_name("shim_calls.c")
    for name, flags in {
        "plain": "-U_FORTIFY_SOURCE",
        "fortified": "-O1 -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64",
        "static": "-static",
    }.items():
        subprocess.run(["cc", "-w", "-pthread", *flags.split(), source, "-o", folder / name], check=True)
    return folder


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


@pytest.fixture
def reader(nodes, original):
    return Reader(nodes, original)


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


@linux
def test_every_way_of_reading_gives_the_true_bytes_cold_and_warm(nodes, tmp_path, programs):
    names = [f"{build}-{way}.bin" for build in ("plain", "fortified") for way in WAYS]
    folder = write_folder(tmp_path / "model", dict.fromkeys(names, 2 * MIB + 4321))
    reader = Reader(nodes, folder)
    script = 'for n in "${@:4}"; do w=${n#*-}; "$2/${n%%-*}" "${w%.bin}" "$1" "$n" > "$3/$n"; done'
    for state in ("cold", "warm"):
        (tmp_path / state).mkdir()
        reader.shell(script, programs, tmp_path / state, *names)
        assert [n for n in names if sha256(tmp_path / state / n) != sha256(folder / n)] == []
        reader.origin.close()


@linux
@pytest.mark.parametrize(
    "script",
    [
        'cd "$1"; find . -type f | sort | xargs -d "\\n" sha256sum; test "$(/bin/pwd -P)" = "$1"',
        'cat "$1/big.bin" | sha256sum; tail -c 5 "$1"/sub/*.bin | od; wc -c < "$1/big.bin"',
        'ls -lR "$1" | awk \'/^-/ {print $5, $9, $10} /^d/ {print $9}\'; du -k "$1/big.bin" | cut -c 1-3',
        '{ head -c 10 | od; sha256sum; } < "$1/big.bin"; sha256sum /dev/stdin < "$1"/sub/*.bin',
        'ln -sfn "$1/sub" "$2/link"; cd "$2"; cat link/../sub//./deep/x link/*.bin | sha256sum',
        'cd "$1/sub/deep"; ls ..; cat ../../config.json | sha256sum; cd ../../..; ls "${1##*/}/sub"',
    ],
    ids=["sha256sum", "cat", "ls", "redirected", "links", "dots"],
)
def test_everyday_tools_agree_with_the_original(reader, original, tmp_path, script):
    expected = subprocess.check_output(["bash", "-c", script, "bash", original, tmp_path], text=True)
    assert expected and reader.shell(script, tmp_path) == expected


@linux
@pytest.mark.parametrize("tool", ["cp", "tar", "python"])
def test_a_cold_copy_is_the_original(reader, original, tmp_path, tool):
    script = {
        "cp": 'cp -a "$1" "$2"',
        "tar": 'tar -C "$1" --sparse -cf "$2.tar" .',
        "python": '"$3" -c "import shutil, sys; shutil.copytree(*sys.argv[1:])" "$1" "$2"',
    }[tool]
    reader.shell(script, tmp_path / "copy", sys.executable)
    if tool == "tar":
        (tmp_path / "copy").mkdir()
        subprocess.run(["tar", "-C", tmp_path / "copy", "-xf", tmp_path / "copy.tar"], check=True)
    assert contents(tmp_path / "copy") == contents(original)


@linux
def test_what_escapes_the_shim_gets_an_error_and_never_a_hole(reader, programs):
    attempts = [
        '"$2/static" read "$1" big.bin',
        '"$2/static" stdin . . < "$1/big.bin"',
        '"$2/static" read /dev stdin < "$1/big.bin"',
        'cd "$1" && "$2/static" read . big.bin',
        'exec 3< "$1" && "$2/static" read /proc/self/fd/3 big.bin',
        '"$2/plain" raw "$1" big.bin',
        'env -i cat "$1/big.bin"',
    ]
    script = "; ".join(f"({attempt}) 2>/dev/null || echo refused" for attempt in attempts)
    assert reader.shell(script, programs) == "refused\n" * len(attempts)
    whole = 'cat "$1/big.bin" | sha256sum; "$2/static" stdin . . < "$1/big.bin" | sha256sum'
    first, second = reader.shell(whole, programs).splitlines()
    assert first == second


@linux
def test_a_write_is_refused_and_other_paths_are_untouched(reader, original, tmp_path):
    program = """
import errno, json, os, sys
os.chdir(sys.argv[1])
def outcome(call):
    try:
        eval(call)
    except OSError as error:
        return errno.errorcode[error.errno]
print(json.dumps({call: outcome(call) for call in sys.argv[2:]}))
"""
    refused = [
        *(f"open({name!r}, {mode!r})" for name in ("big.bin", "empty") for mode in ("w", "a", "r+")),
        "open('new', 'x')",
        "os.unlink('big.bin')",
        "os.mkdir('sub/new')",
        "os.rmdir('sub')",
        "os.rename('empty', 'other')",
        "os.truncate('big.bin', 0)",
        "os.chmod('big.bin', 0)",
        "os.utime(os.open('big.bin', 0))",
        "os.symlink('a', 'b')",
    ]
    expected = dict.fromkeys(refused, "EROFS") | {
        "open('absent')": "ENOENT",
        "open('absent/new', 'w')": "ENOENT",
        "open('big.bin/x')": "ENOTDIR",
        "os.listdir('big.bin')": "ENOTDIR",
        "os.chdir('big.bin')": "ENOTDIR",
        "open('sub')": "EISDIR",
        "os.mkdir('sub')": "EEXIST",
        "os.readlink('big.bin')": "EINVAL",
        "os.write(os.open('big.bin', 0), b'x')": "EBADF",
        f"open('../..{tmp_path}/elsewhere', 'w').write('x')": None,
        f"open('{tmp_path}/absent')": "ENOENT",
        f"os.read(os.open('{tmp_path}', 0), 1)": "EISDIR",
    }
    assert json.loads(reader.run(sys.executable, "-c", program, "{}", *expected).stdout) == expected
    assert (tmp_path / "elsewhere").read_text() == "x" and reader.fetched == 0


@linux
@pytest.mark.parametrize("step", [64 << 10, 24 * MIB], ids=["in pieces", "at once"])
def test_one_tensor_costs_little_more_than_itself_and_only_once(nodes, tmp_path, step):
    (folder := tmp_path / "model").mkdir()
    noise = np.random.default_rng(0)
    tensors = {name: noise.random(6 * MIB, np.float32) for name in "abc"}
    write_safetensors(folder / "model.safetensors", tensors, "F32")
    program = """
import hashlib, json, sys
file, step = open(sys.argv[1], "rb"), int(sys.argv[2])
start, end = json.loads(file.read(int.from_bytes(file.read(8), "little")))["b"]["data_offsets"]
file.seek(start, 1)
print(hashlib.sha256(b"".join(file.read(step) for _ in range(start, end, step))).hexdigest())
"""
    reader, words = Reader(nodes, folder), (sys.executable, "-c", program, "{}/model.safetensors", step)
    expected = hashlib.sha256(tensors["b"]).hexdigest() + "\n"
    assert reader.run(*words).stdout == expected
    assert 24 * MIB < reader.fetched <= 32 * MIB
    sparse = (reader.mirror / "files" / "model.safetensors").stat()
    assert sparse.st_size == (folder / "model.safetensors").stat().st_size > 2 * 512 * sparse.st_blocks

    # Without its socket, the shim cannot have made a round trip.
    reader.origin.close()
    unplugged = f'rm "$POTLUCK_SOCKET_{reader.root[:12]}"; "${{@:2}}"'
    assert reader.shell(unplugged, *words) == expected


@linux
def test_two_programs_share_a_cold_mirror(reader, original):
    reader.node.close()  # so that the first one runs the node
    place = reader.home, reader.root, "--peer", reader.origin.address
    with paused(*place) as one, paused(*place) as other:
        print(file=other.stdin, flush=True)
        assert resume(one) == other.stdout.readline().strip() == sha256(original / "big.bin")
    assert reader.fetched == (original / "big.bin").stat().st_size
    assert sha256(reader.mirror / "files" / "big.bin") == sha256(original / "big.bin")


@linux
@pytest.mark.parametrize("victim", ["peer", "node", "run"])
def test_a_kill_in_mid_read_is_eio_and_the_next_run_resumes(tmp_path, original, stack, victim):
    root, home = potluck_json(tmp_path / "origin", "publish", original)["root"], tmp_path / "reader"
    peer = stack.enter_context(Serving(tmp_path / "origin", "--ram", 0))
    node = victim == "node" and stack.enter_context(Serving(home, "--ram", 0, "--peer", peer.address))
    with paused(home, root, "--peer", peer.address) as process:
        killed = {"peer": peer.process, "node": node and node.process, "run": process}[victim]
        killed.kill()
        killed.wait()
        assert resume(process) == "Input/output error"
        assert {"peer": "on no peer", "node": "node has stopped", "run": ""}[victim] in process.stderr.read()
    peer.close()

    (mirror,) = (home / "store" / "mirrors").iterdir()
    alone = potluck(home, "run", root, "--", "cmp", "-n", MIB // 2, "{}/big.bin", original / "big.bin")
    assert (alone.returncode, alone.stderr) == (0, "")
    peer = stack.enter_context(Serving(tmp_path / "origin", "--ram", 0))
    before = peer.status()["bytes_served"]
    again = potluck(home, "run", root, "--peer", peer.address, "--", "sha256sum", "{}/big.bin")
    assert again.stdout.split()[0] == sha256(original / "big.bin")
    assert 0 < peer.status()["bytes_served"] - before <= 11 * MIB + 17
    assert list(mirror.parent.iterdir()) == [mirror] and not list((home / "shim").iterdir())


@linux
def test_a_false_chunk_is_never_read(nodes, original):
    reader, ended = Reader(nodes, original, clock=(clock := FakeClock())), threading.Event()

    def let_time_pass():
        while not ended.wait(0.02):
            clock.advance(GRACE_S if reader.node.network.bans.entries else 0)

    reader.origin.corrupt(GetChunk, lambda count, payload: flip_a_bit(payload))
    threading.Thread(target=let_time_pass, daemon=True).start()
    try:
        done = reader.run("cat", "{}/big.bin")
    finally:
        ended.set()
    assert (done.returncode, done.stdout) == (1, "") and "Input/output error" in done.stderr


@linux
@pytest.mark.parametrize("harm", ["written to", "power cut", "file gone", "chunk damaged"])
def test_a_mirror_in_doubt_is_made_anew(reader, original, harm):
    assert reader.run("cmp", "{}/big.bin", original / "big.bin").returncode == 0
    file, record = reader.mirror / "files" / "big.bin", reader.mirror / "mirror.json"
    when = file.stat().st_mtime
    with file.open("r+b") as opened:
        opened.write(bytes(4096))
    os.utime(file, (when, when + 2 * (harm == "written to")))
    if harm == "power cut":
        record.write_text(json.dumps(json.loads(record.read_text()) | {"unflushed_since": "another boot"}))
    elif harm != "written to":
        file.unlink()
    if harm == "chunk damaged":
        reader.store.kept.path(reader.store.manifest(reader.root).digests[3]).write_bytes(b"rot")
    before = reader.fetched
    assert reader.run("cmp", "{}/big.bin", original / "big.bin").returncode == 0
    assert (
        reader.fetched - before == (MIB if harm == "chunk damaged" else 0) and reader.mirror != record.parent
    )


@linux
def test_mirrors_count_against_the_quota_and_go_first(reader, original, tmp_path):
    node, store = reader.node, reader.store
    reader.run("cmp", "{}/big.bin", original / "big.bin")
    assert 12 * MIB < node.status().disk_used < 13 * MIB
    other = reader.origin.call(commands.Publish(str(write_folder(tmp_path / "other", {"a": 5 * MIB})))).root
    node.serve(other, ram=0, disk=16 * MIB)
    eventually(lambda: folder_bytes(store.donated.folder) > 5 * MIB)
    assert not mirrors.used(store)

    with paused(reader.home, reader.root) as process:
        node.call(commands.Configure({"disk": 6 * MIB}))
        with pytest.raises(PotluckError, match="being added or fetched"):
            node.call(commands.MoveStore(str(tmp_path / "moved")))
        assert resume(process) == sha256(original / "big.bin")
        assert "did not fit in the disk quota" in process.stderr.read()
    assert not mirrors.used(store) and folder_bytes(store.donated.folder) > 5 * MIB


@linux
def test_a_mirror_goes_with_its_model_or_with_a_lower_quota(reader):
    for command in (commands.Configure({"disk": 0}), commands.Remove(reader.root)):
        reader.node.call(commands.Configure({"disk": 100 * MIB}))
        assert reader.run("test", "-f", "{}/empty").returncode == 0 and mirrors.used(reader.store)
        reader.node.call(command)
        assert not list((reader.store.folder / "mirrors").iterdir())


@linux
def test_the_socket_is_private_and_survives_nonsense(reader, original, monkeypatch):
    with paused(reader.home, reader.root) as process:
        (path,) = (reader.home / "shim").glob("*.sock")
        assert (stat.S_IMODE(path.stat().st_mode), stat.S_IMODE(path.parent.stat().st_mode)) == (0o600, 0o700)
        monkeypatch.chdir(path.parent)
        for request in (b"x", *(struct.pack("=III", *r) for r in ((2, 0, 9), (1, 5, 0), (1, 1, 2**32 - 1)))):
            with socket.socket(socket.AF_UNIX) as line:
                line.connect(path.name)
                line.sendall(request)
                assert line.recv(1) == b""
        assert reader.fetched <= 2 * MIB and resume(process) == sha256(original / "big.bin")


@linux
def test_two_models_at_once(reader, original, tmp_path):
    other = write_folder(tmp_path / "other", {"b": 2 * MIB})
    root = reader.origin.call(commands.Publish(str(other))).root
    eventually(lambda: reader.node.network.view.holders(root))
    inner = command_line(["run", root, "--", "sh", "-c", 'cat "$0/big.bin" "$1/b" | sha256sum'])
    both = (original / "big.bin").read_bytes() + (other / "b").read_bytes()
    assert reader.shell('"${@:2}" "$1" {""}', *inner).split()[0] == hashlib.sha256(both).hexdigest()


@linux
def test_the_program_keeps_its_arguments_environment_input_and_status(reader, monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    script = 'echo "$@" "${OPENBLAS_NUM_THREADS-unset}" "$LD_PRELOAD"; cat; exit 7'
    words = "run", reader.root, "--", "sh", "-c", script, "sh", "--", "--json", "-m={}/a"
    done = processes.potluck(reader.home, *words, stdin="in", LD_PRELOAD="libm.so.6")
    folder = f"/proc/potluck-{reader.root[:12]}"
    assert done.stdout == f"-- --json -m={folder}/a unset libm.so.6:{run_command.LIBRARY}\nin"
    assert done.returncode == 7 and not Path(folder).exists()
    with paused(reader.home, reader.root) as process:
        process.terminate()
        assert process.wait(20) == 128 + signal.SIGTERM and process.stdout.read() == ""


def test_mistakes_are_one_line(reader):
    assert "no program to run" in failure(reader.home, "run", reader.root)
    assert "no model 'absent'" in failure(reader.home, "run", "absent", "--", sys.executable)
    assert reader.run("no-such-program").returncode == 127


def test_without_the_shim_the_whole_folder_is_fetched_first(reader, original, tmp_path, monkeypatch):
    program = "import shutil, sys; shutil.copytree(*sys.argv[1:])"
    words = sys.executable, "-c", program, "{}", tmp_path / "copy"
    monkeypatch.setattr(run_command, "LIBRARY", tmp_path / "absent.so")
    done = reader.run(*words)
    assert done.returncode == 0 and "whole folder is fetched first" in done.stderr
    assert contents(tmp_path / "copy") == contents(original)


@linux
def test_the_shim_may_be_installed_under_a_name_with_a_space(reader, original, tmp_path, monkeypatch):
    (folder := tmp_path / "My Programs").mkdir()
    monkeypatch.setattr(run_command, "LIBRARY", Path(shutil.copy(run_command.LIBRARY, folder)))
    done = reader.run("cmp", "{}/config.json", original / "config.json")
    assert (done.returncode, done.stderr) == (0, "")
    assert reader.fetched == 300
