"""Unmodified programs under `potluck run`, with the model on a peer."""

import hashlib
import json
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
from app.swarm.models.fetch_policy import GRACE_S
from app.swarm.peers.protocol import GetChunk
from tests.support import processes
from tests.support.checkpoints import write_safetensors
from tests.support.clock import FakeClock
from tests.support.in_process import failure
from tests.support.nodes import eventually, flip_a_bit
from tests.support.processes import command_line
from tests.support.shim import (
    MIB,
    Reader,
    contents,
    linux,
    paused,
    resume,
    sha256,
    write_folder,
)

WAYS = (  # noqa: SIM905
    "read pread readv preadv sendfile copy_file_range splice seek_data mmap mremap dup closefrom fork "
    "threads fdopen fopen freopen openat glob"
).split()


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
