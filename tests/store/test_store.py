"""Manifests, sharing between models, repair, and the store's folder."""

import errno
import json
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest

from app.control import commands
from app.errors import PotluckError
from app.store import blobs
from app.store.manifest import Manifest, digest_of
from app.store.store import Store
from tests.support.checkpoints import make_checkpoint, write_safetensors
from tests.support.nodes import eventually, folder_bytes

CHUNK = ["0" * 64, 1]


def manifest_of(*paths, chunks=(CHUNK,), **fields):
    files = [{"path": path, "chunks": chunks} for path in paths]
    return Manifest(json.dumps({"format": 1, "kind": "folder", "files": files} | fields).encode())


@pytest.mark.parametrize(
    "paths",
    [
        *(
            [path]
            for path in (
                "../x",
                "a/../x",
                "/x",
                "C:/x",
                "a\\x",
                "a//x",
                "a/",
                "",
                ".",
                "x.",
                "x ",
                "x\0",
                "x\n",
                "x:y",
            )
        ),
        *(
            [path]
            for path in ("CON", "a/nul.txt", "com1", "LPT9.tar.gz", "aux .c", "x" * 256, "x/" * 600 + "x")
        ),
        ["a", "a"],
        ["README", "readme"],
        ["A/x", "a/y"],
        ["a", "a/x"],
        ["a/x", "a"],
        ["é", "e\u0301"],
    ],
)
def test_unsafe_names_are_refused(paths):
    with pytest.raises(PotluckError, match="The name"):
        manifest_of(*paths)


def test_ordinary_names_are_not():
    paths = [".gitattributes", "a/b/모델 (1).gguf", "a/b/c", "config.json", "console.txt", "com10"]
    assert list(manifest_of(*paths).files) == paths


@pytest.mark.parametrize(
    "chunk",
    [
        ["0" * 64, 0],
        ["0" * 64, -1],
        ["0" * 64, (1 << 20) + 1],
        ["0" * 64, 10**30],
        ["../" * 21 + "x", 1],
        ["0" * 64 + "\n", 1],
    ],
)
def test_absurd_chunks_are_refused(chunk):
    with pytest.raises(PotluckError, match="manifest is refused"):
        manifest_of("x", chunks=[chunk])


def test_a_newer_format_is_named(tmp_path):
    with pytest.raises(PotluckError, match="newer Potluck"):
        manifest_of("x", format=2, novelty=True)
    (Store(tmp_path).folder / "store.json").write_text('{"format": 2}')
    with pytest.raises(PotluckError, match="newer Potluck"):
        Store(tmp_path)


def change_layer_one(tensors):
    for name in tensors:
        tensors[name] *= -1 if ".layers.1." in name else 1


def test_a_checkpoint_that_differs_in_one_layer_costs_that_layer(nodes, origin, tmp_path):
    tuned = origin.add(make_checkpoint(tmp_path / "tuned", edit=change_layer_one))
    layer = sum(
        size for path, size in origin.store.manifest(tuned.root).file_sizes.items() if ".layers.1." in path
    )
    chatter = nodes("chatter", origin)
    assert chatter.chat(origin.root).weight_bytes_fetched == tuned.bytes
    assert folder_bytes(chatter.store.folder) <= 1.1 * tuned.bytes
    assert chatter.chat(tuned.root).weight_bytes_fetched == layer

    chatter.call(commands.Remove(origin.root))
    origin.close()
    assert chatter.store.inventory() == {tuned.root, *chatter.store.manifest(tuned.root).digests}
    assert len(chatter.chat(tuned.root).tokens) == 12
    chatter.call(commands.Remove(tuned.root[:12]))
    assert chatter.store.inventory() == set()


def write_gguf(path, tensors):
    writer = gguf.GGUFWriter(path, "test")
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.parametrize(
    ("suffix", "write"), [("safetensors", lambda *a: write_safetensors(*a, "F32")), ("gguf", write_gguf)]
)
def test_published_files_are_cut_at_tensors_and_experts(nodes, tmp_path, suffix, write):
    node, experts = nodes("pc"), np.random.default_rng(0).standard_normal((4, 200, 128), np.float32)
    for name, first in (("a", np.ones(100, np.float32)), ("b", np.ones(777, np.float32))):
        (tmp_path / name).mkdir()
        write(tmp_path / name / f"model.{suffix}", {name * len(first[::20]): first, "experts": experts})
        manifest = node.store.manifest(node.call(commands.Publish(str(tmp_path / name))).root)
        assert {digest_of(expert.tobytes()) for expert in experts} <= set(manifest.digests)
        assert (
            b"".join(map(node.store.read, manifest.digests))
            == (tmp_path / name / f"model.{suffix}").read_bytes()
        )


def test_a_published_folder_arrives_as_it_was(nodes, origin, tmp_path):
    files = {
        "empty": b"",
        "deep/er/모델.bin": os.urandom(2_500_000),
        "broken.gguf": b"GGUF" + struct.pack("<IQQQcIIQ", 3, 0, 1, 1, b"k", 9, 0, 1 << 40),
        "twice": bytes(2 << 20),
    }
    for name, data in files.items():
        (path := tmp_path / "folder" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    if sys.platform != "win32":
        (tmp_path / "blob").write_bytes(files.setdefault("linked.json", b"{}"))
        (tmp_path / "folder/linked.json").symlink_to("../blob")
    published = origin.call(commands.Publish(str(tmp_path / "folder"), "files"))
    assert published.bytes == sum(map(len, files.values()))
    out, friend = tmp_path / "out", nodes("friend", origin)
    friend.call(commands.Get(published.root, str(out)))
    assert {p.relative_to(out).as_posix(): p.read_bytes() for p in out.rglob("*") if p.is_file()} == files
    with pytest.raises(PotluckError, match="not empty"):
        friend.call(commands.Get(published.root, str(out)))
    with pytest.raises(PotluckError, match="published folder"):
        friend.chat(published.root)


@pytest.mark.skipif(sys.platform != "linux", reason="makes files that other systems cannot")
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda folder: None, "is empty"),
        (lambda folder: (folder / "x").symlink_to("absent"), "is a link"),
        (lambda folder: (folder / "x").symlink_to("."), "is a link"),
        (lambda folder: (folder / os.fsdecode(b"caf\xe9")).symlink_to("absent"), "is a link"),
        (lambda folder: os.mkfifo(folder / "x"), "not an ordinary file"),
        (lambda folder: [(folder / name).touch() for name in "aA"], "the same file"),
        (lambda folder: (folder / os.fsdecode(b"\xff")).touch(), "cannot be published"),
    ],
)
def test_what_cannot_be_published(nodes, tmp_path, make, message):
    (tmp_path / "folder").mkdir()
    make(tmp_path / "folder")
    with pytest.raises(PotluckError, match=message):
        nodes("pc").call(commands.Publish(str(tmp_path / "folder")))


def damage(store, root):
    """Rots, shortens, lengthens and deletes four chunks. Returns their bytes."""
    manifest = store.manifest(root)
    paths = [store.kept.path(digest) for digest in manifest.digests[5:45:10]]
    for path, change in zip(
        paths, (lambda d: bytes(len(d)), lambda d: d[:-1], lambda d: b"x" + d), strict=False
    ):
        path.write_bytes(change(path.read_bytes()))
    paths[3].unlink()
    return manifest.sizes[5:45:10].sum()


def test_damaged_chunks_are_fetched_again(nodes, origin):
    chatter = nodes("chatter", origin)
    chatter.call(commands.Get(origin.root))
    lost = damage(chatter.store, origin.root)
    reply = chatter.chat(origin.root)
    assert (reply.logits_sha256, reply.weight_bytes_fetched) == (origin.chat("tiny").logits_sha256, lost)


def test_without_a_peer_damage_is_named_and_adding_again_mends_it(nodes, moe):
    node = nodes("pc")
    damage(node.store, node.add(moe).root)
    found = node.call(commands.VerifyStore())
    assert (found.damaged, found.incomplete) == (3, ["tiny"])
    with pytest.raises(PotluckError, match="missing or damaged"):
        node.chat("tiny")
    node.add(moe)
    assert len(node.chat("tiny").tokens) == 12


def test_a_damaged_record_or_manifest_loses_no_chunk(nodes, moe, tmp_path):
    node = nodes("pc")
    root, other = node.add(moe).root, node.add(make_checkpoint(tmp_path / "other", seed=1))
    chunks = set(node.store.manifest(root).digests)
    node.close()
    (node.store.folder / f"models/{root}.json").write_text("{")
    node.store.kept.path(root).write_text("rot")
    node = nodes("pc")
    node.call(commands.Remove(other.name), (notices := []).append)
    assert root[:12] in str(notices[0].message)
    assert chunks <= node.store.inventory()
    assert [(model.root, model.complete) for model in node.call(commands.ListModels()).models] == [
        (root, False)
    ]


def test_a_donor_with_a_rotten_chunk_mends_it_and_is_not_blamed(nodes, origin):
    donor = nodes("donor", origin).serve(origin.root, ram=0)
    rotten = donor.store.manifest(origin.root).digests[9]
    donor.store.donated.path(rotten).write_bytes(b"rot")
    friend = nodes("friend", donor)
    friend.call(commands.Get(origin.root))
    assert friend.store.read(rotten) == origin.store.read(rotten) and friend.status().blocked == {}


def test_the_floor_of_free_space_is_kept(nodes, moe, monkeypatch):
    node = nodes("pc")
    usage = shutil.disk_usage(node.home)._replace(total=10**12, free=10**9 + 100_000)
    monkeypatch.setattr(blobs.shutil, "disk_usage", lambda folder: usage)
    with pytest.raises(PotluckError, match=r"too full.*100 kB can be spared"):
        node.add(moe)


def test_a_disk_that_fills_meanwhile_leaves_nothing_half_written(nodes, moe, monkeypatch):
    node, write, room = nodes("pc"), Path.write_bytes, iter(range(20))

    def write_until_full(path, data):
        if next(room, None) is None:
            write(path, data[:10])
            raise OSError(errno.ENOSPC, "No space left on device", str(path))
        return write(path, data)

    monkeypatch.setattr(Path, "write_bytes", write_until_full)
    with pytest.raises(PotluckError, match="No space left"):
        node.add(moe)
    assert folder_bytes(node.store.folder) < 100


def test_the_store_moves_while_the_node_donates(nodes, origin, tmp_path):
    expected, old, drive = (
        origin.serve(ram=10**9).chat("tiny").logits_sha256,
        origin.store.folder,
        tmp_path / "drive",
    )
    for refused in (old / "inside", tmp_path):
        with pytest.raises(PotluckError, match="nested"):
            origin.call(commands.MoveStore(str(refused)))
    origin.call(commands.MoveStore(str(drive)))
    assert not old.exists()
    eventually(lambda: origin.share(origin.root))
    assert nodes("chatter", origin).chat(origin.root, split="experts").logits_sha256 == expected
    origin.close()

    again = nodes("origin")
    drive.rename(tmp_path / "unplugged")
    for action in (lambda: again.chat("tiny"), lambda: (again.close(), nodes("origin"))):
        with pytest.raises(PotluckError, match="Plug its drive in"):
            action()
    assert not drive.exists()
    (tmp_path / "unplugged").rename(drive)
    assert nodes("origin").chat("tiny").logits_sha256 == expected


def test_files_that_windows_denies_for_a_moment_are_waited_for(nodes, moe, tmp_path, monkeypatch):
    node, denied = nodes("pc"), set()
    monkeypatch.setattr("app.files._RETRIES", 2)

    def deny_once(method):
        def scanned(path, *arguments, **options):
            attempt = method, path, arguments[:1]
            if path.is_relative_to(node.store.folder) and path.exists() and attempt not in denied:
                denied.add(attempt)
                raise PermissionError(errno.EACCES, "Permission denied", str(path))
            return method(path, *arguments, **options)

        return scanned

    for name in ("open", "replace"):
        monkeypatch.setattr(Path, name, deny_once(getattr(Path, name)))
    root = node.add(moe).root
    assert node.chat("tiny").tokens and len(denied) > 2 * len(set(node.store.manifest(root).digests))


def test_removing_a_name_heeds_what_another_process_did_meanwhile(nodes, moe, monkeypatch):
    node = nodes("pc")
    root, forget = node.add(moe, "first").root, node.store.forget

    def after_another_add(*arguments, **options):
        node.store.update(root, lambda record: record.names.update(second=1.0))
        return forget(*arguments, **options)

    monkeypatch.setattr(node.store, "forget", after_another_add)
    node.call(commands.Remove("first"))
    assert list(node.store.record(root).names) == ["second"] and node.chat(root).tokens


ADD_CHAT_REMOVE = """
import sys
from tests.support.in_process import potluck_json
home, checkpoint, name = sys.argv[1:]
for _ in range(2):
    potluck_json(home, "add", checkpoint, "--name", name)
    potluck_json(home, "chat", name, "--prompt", "Hi", "--max-tokens", 1)
    if name != "name0":
        potluck_json(home, "remove", name)
"""


def test_several_processes_share_one_store(moe, tmp_path):
    store = Store(tmp_path / "shared")
    checkpoints = [moe, *(make_checkpoint(tmp_path / f"m{seed}", seed=seed % 2) for seed in (1, 2, 3))]
    processes = []
    for number, checkpoint in enumerate(checkpoints):
        (home := tmp_path / f"home{number}").mkdir()
        (home / "settings.json").write_text(json.dumps({"store": str(store.folder)}))
        processes.append(
            subprocess.Popen([sys.executable, "-c", ADD_CHAT_REMOVE, home, checkpoint, f"name{number}"])
        )
    assert [process.wait() for process in processes] == [0] * 4
    (record,) = store.records()
    assert list(record.names) == ["name0"]
    assert store.inventory() == {record.root, *store.manifest(record.root).digests}
