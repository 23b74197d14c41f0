"""Models that no machine holds whole, from a stand-in for the hub."""

import contextlib
import subprocess
import threading

import pytest

from app.control import commands
from app.errors import PotluckError
from tests.support.checkpoints import make_checkpoint
from tests.support.hub import add_from, serving_hub, skip_waits
from tests.support.in_process import failure, potluck_json
from tests.support.nodes import eventually, folder_bytes
from tests.support.processes import command_line, environment

SHAPE = {"num_hidden_layers": 6, "intermediate_size": 256}
GREEDY = "--raw", "--prompt", "Hello there", "--max-tokens", 12, "--temperature", 0


@pytest.fixture
def hub(tmp_path):
    with serving_hub(make_checkpoint(tmp_path / "repository", shards=6, **SHAPE), tmp_path) as server:
        server.checkpoint_bytes = folder_bytes(server.folder)
        yield server


@pytest.fixture
def whole(nodes, hub):
    """A machine outside the swarm, to compare with."""
    node = nodes("whole")
    node.added = node.add(hub.folder)
    return node


@contextlib.contextmanager
def watching(*folders):
    """Gives the most that each folder has held."""
    peaks, ended = [0] * len(folders), threading.Event()

    def watch():
        while True:
            peaks[:] = [max(peak, folder_bytes(folder)) for peak, folder in zip(peaks, folders, strict=True)]
            if ended.wait(0.02):
                return

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield peaks
    finally:
        ended.set()
        watcher.join()


def test_only_one_shard_is_on_the_disk_at_a_time(hub, whole, tmp_path):
    downloads, seen = tmp_path / "home/store/downloads", []
    hub.alter = lambda data: seen.append(len(list(downloads.rglob("*.safetensors")))) or data
    assert potluck_json(tmp_path / "home", "add", "acme/tiny", **hub.variables)["root"] == whole.added.root
    assert seen == [0] * 6 and not any(downloads.iterdir())


@pytest.mark.parametrize("flags", [(), ("--keep", "1MB")])
def test_adding_resumes_after_a_kill(hub, tmp_path, flags):
    home, halfway, sent = tmp_path / "home", threading.Event(), []

    def stall(data):
        if sum(sent) > hub.checkpoint_bytes * 0.6 and not halfway.is_set():
            halfway.set()
            process.wait()
        sent.append(len(data))
        return data

    hub.alter = hub.alter_span = stall
    with subprocess.Popen(
        command_line(["add", "acme/tiny", *flags]), env=environment(home, **hub.variables)
    ) as process:
        assert halfway.wait(60)
        process.kill()
    listed = potluck_json(home, "models")  # a node that starts sweeps the store
    assert (listed["models"], listed["unfinished"]) == ([], ["acme/tiny"])
    sent.clear()
    resumed = potluck_json(home, "add", "acme/tiny", *flags, **hub.variables)
    assert sum(sent) < hub.checkpoint_bytes * 0.6
    assert resumed == potluck_json(tmp_path / "fresh", "add", "acme/tiny", *flags, **hub.variables)
    assert folder_bytes(home / "store/kept") == folder_bytes(tmp_path / "fresh/store/kept")


def test_discarding_a_partly_added_model_frees_its_chunks(hub, nodes, monkeypatch):
    skip_waits(hub, monkeypatch)
    node, shards = nodes("home"), iter(range(3))
    hub.alter = lambda data: data if next(shards, None) is not None else b""
    with pytest.raises(PotluckError, match="keeps failing"):
        node.call(commands.Add("acme/tiny", environment={"HF_ENDPOINT": hub.variables["HF_ENDPOINT"]}))
    assert node.store.inventory()
    node.call(commands.DiscardDownload("acme/tiny"))
    assert node.store.inventory() == set()


def test_a_file_too_large_to_store_is_read_in_ranges(hub, whole, nodes, monkeypatch):
    monkeypatch.setattr("app.swarm.ingest.pack_writer.MAX_SHARD_BYTES", 1000)
    hub.alter_span = lambda data: data[:40_000]  # and connections that break are taken up again
    add = commands.Add("acme/tiny", environment={"HF_ENDPOINT": hub.variables["HF_ENDPOINT"]})
    assert nodes("home").call(add).root == whole.added.root and hub.starts == []


@pytest.mark.parametrize("split", ["experts", "layers"])
def test_no_machine_ever_holds_the_whole_model(hub, whole, nodes, tmp_path, monkeypatch, split):
    for name, value in hub.variables.items():
        monkeypatch.setenv(name, value)
    size, names = whole.added.bytes, ("origin", "a", "b", "c", "chatter")
    with watching(*(tmp_path / name / "store" for name in names)) as peaks:
        root = potluck_json(tmp_path / "origin", "add", "acme/tiny", "--keep", size // 20, **hub.variables)[
            "root"
        ]
        team = [nodes("origin").serve(ram=0, disk=0)]
        for name in "abc":
            hub.spans.clear()
            team.append(nodes(name, *team).serve(root, ram=int(size * 0.42), disk=int(size * 0.6)))
            assert sum(count for _, _, count in hub.spans) < 0.5 * hub.checkpoint_bytes
        peers = [word for node in team for word in ("--peer", node.address)]
        reply = potluck_json(
            tmp_path / "chatter", "chat", root, *GREEDY, "--split", split, *peers, **hub.variables
        )
    assert reply["logits_sha256"] == whole.chat(whole.added.root).logits_sha256 and reply["peers_used"] == 3
    assert hub.starts == [] and max(peaks) < 0.65 * size


def damaging(times):
    """For `alter_span`: changes the last weight of a range that is too large to be a header."""
    left = iter(range(times))
    return lambda data: (
        data[:-1] + bytes([data[-1] ^ 0x80]) if len(data) > 20_000 and next(left, None) is not None else data
    )


@pytest.fixture
def hollow(hub, nodes, monkeypatch):
    """Offers the model's manifest and none of its weights."""
    monkeypatch.setenv("HF_ENDPOINT", hub.address)
    origin = nodes("origin")
    origin.root = add_from(hub, origin, keep=0).root
    return origin.serve(ram=0)


def test_a_donor_keeps_nothing_from_the_hub_that_differs_from_the_manifest(hub, hollow, nodes):
    hub.alter_span = damaging(10**6)
    donor = nodes("donor", hollow).serve(hollow.root)
    status = eventually(lambda: (status := donor.status()).problems and status)
    assert "does not match the model's manifest" in str(status.problems[0]) and status.ram_used == 0


def test_a_donor_fetches_a_damaged_tensor_again_by_itself(hub, hollow, nodes):
    hub.alter_span, hub.sent_bytes = damaging(1), 0
    donor = nodes("donor", hollow).serve(hollow.root)
    eventually(lambda: donor.status().ram_used)
    assert not donor.status().problems and hub.sent_bytes < 1.15 * hub.checkpoint_bytes


def test_what_is_wrong_is_named_before_any_large_download(hub, tmp_path):
    def add(*flags):
        return failure(tmp_path / "home", "add", "acme/tiny", *flags, **hub.variables)

    last = max(hub.folder.glob("*.safetensors"))
    data = last.read_bytes()
    for content, message in {
        data[:-1]: "truncated",
        b"version https://git-lfs.github.com/spec/v1": "Git LFS pointer",
        b"PK\3\4" + data: "pickle",
        b"GGUF" + data: "is a GGUF file",
    }.items():
        last.write_bytes(content)
        assert message in add()
    for file in [*hub.folder.glob("*.safetensors*")]:
        file.rename(file.with_name(file.name.replace("safetensors", "bin")))
    assert "pickled" in add()
    assert hub.starts == [] and sum(count for _, _, count in hub.spans) < hub.checkpoint_bytes / 50
    assert "--keep needs a model on the hub" in failure(tmp_path / "home", "add", hub.folder, "--keep", 0)
