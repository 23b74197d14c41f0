"""The sparse copies behind the shim: shared, resumed, doubted and evicted."""

import json
import os

import pytest

from app.control import commands
from app.errors import PotluckError
from app.store import mirrors
from tests.support.in_process import potluck, potluck_json
from tests.support.nodes import eventually, folder_bytes
from tests.support.processes import Serving
from tests.support.shim import (
    MIB,
    linux,
    paused,
    resume,
    sha256,
    write_folder,
)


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
