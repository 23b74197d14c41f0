"""A disk that is full, and a drive that is away for a while."""

import json
import logging
import sys

import pytest

from app.control import commands
from app.errors import BusyError, PotluckError
from app.store.quota import DonatedChunks
from app.store.store import Store
from tests.support import processes
from tests.support.checkpoints import make_checkpoint
from tests.support.disk_faults import Disks, unplugged
from tests.support.in_process import failure, potluck, potluck_json
from tests.support.nodes import EXPERTS, eventually

SHORT = ("--prompt", "Hi", "--max-tokens", 4, "--temperature", 0)
unplugs = pytest.mark.skipif(sys.platform == "win32", reason="cannot move a folder that has an open file")


@pytest.fixture
def disks(stack):
    return stack.enter_context(Disks())


@pytest.fixture
def home(tmp_path, packed_moe):
    packed_moe.copy_to(tmp_path / "home")
    potluck_json(tmp_path / "home", "set", "ram", "1GB")
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def watchful_donors(monkeypatch):
    for name in ("DISK_CHECK_S", "_RETRY_S"):
        monkeypatch.setattr(f"app.swarm.donor.reconciler.{name}", 0.05)


def names(home):
    return [model["name"] for model in potluck_json(home, "models")["models"]]


def test_on_a_full_disk_one_can_chat_list_and_remove(home, disks, packed_moe):
    expected = potluck_json(home, "chat", "tiny", *SHORT)["logits_sha256"]
    disks.fill(home)
    done = potluck(home, "chat", "tiny", *SHORT, "--json")
    assert (json.loads(done.stdout)["logits_sha256"], done.stderr) == (expected, "")
    assert names(home) == ["tiny"]
    potluck_json(home, "remove", "tiny")
    assert (store := Store(home / "store")).inventory() == set() and store.unwanted() == [packed_moe.root]


def test_on_a_full_disk_one_of_two_names_is_removed(home, disks, moe):
    potluck_json(home, "add", moe, "--name", "again")
    disks.fill(home, room=-100)
    potluck_json(home, "remove", "tiny")
    assert names(home) == ["again"]


@pytest.mark.parametrize("overfull", [0, 100_000])  # as when root has used the blocks that are kept for it
def test_the_store_moves_off_the_full_disk_that_has_the_settings(home, disks, tmp_path, overfull):
    expected = potluck_json(home, "chat", "tiny", *SHORT)["logits_sha256"]
    Store(home / "store").set_unwanted("ab" * 32)
    disks.fill(home, room=-overfull)
    potluck_json(home, "store", "move", tmp_path / "drive")
    assert potluck_json(home, "store", "verify")["incomplete"] == [] and not (home / "store").exists()
    assert potluck_json(home, "chat", "tiny", *SHORT)["logits_sha256"] == expected
    assert Store(tmp_path / "drive").unwanted() == ["ab" * 32]


def test_a_move_that_cannot_be_recorded_loses_nothing(home, disks, tmp_path):
    disks.fill(home, room=-(10**9))
    assert str(home / "settings.json") in failure(home, "store", "move", tmp_path / "drive")
    disks.free(home)
    potluck_json(home, "store", "move", tmp_path / "drive")
    assert potluck_json(home, "store", "verify")["incomplete"] == [] and names(home) == ["tiny"]


def test_a_node_that_started_on_a_full_disk_serves_other_commands(home, disks, nodes, capsys):
    disks.fill(home)
    node = nodes("home")
    assert not node.profile.contact_file.exists() and potluck_json(home, "status")["key"] == node.key
    logging.getLogger("app").warning("A line for the log")
    node.close()
    assert capsys.readouterr().err == ""


def test_what_needs_room_names_the_path(home, disks, tmp_path, monkeypatch):
    other = make_checkpoint(tmp_path / "other", seed=1)
    (tmp_path / "out").mkdir()
    for full, room, words in (
        (home, 0, ("set", "ram", "2GB")),
        (home, 0, ("add", other)),
        (home, 20_000, ("add", other)),
        (home, 20_000, ("publish", other)),
        (tmp_path / "out", 20_000, ("get", "tiny", "--output", tmp_path / "out")),
    ):
        disks.fill(full, room)
        # Another program fills the disk after Potluck has measured it.
        monkeypatch.setattr("app.store.blobs.spare_space", lambda folder: 10**12)
        assert f"No space left on device: {full}" in failure(home, *words)
        disks.free(full)


def test_a_donor_notices_freed_space(nodes, origin, disks, monkeypatch):
    monkeypatch.setattr("app.store.blobs._FREE_FLOOR_BYTES", 0)
    donor = nodes("donor", origin)
    disks.fill(donor.home, room=250_000)
    donor.serve(origin.root, ram=10**8)
    reconciler = donor.node.donor_service.reconciler
    eventually(lambda: reconciler.loaded_roots and not reconciler._changes.pending)
    assert 0 < len(donor.share(origin.root)) < EXPERTS
    disks.free(donor.home)
    eventually(lambda: len(donor.share(origin.root)) == EXPERTS)


@unplugs
def test_a_donor_works_while_its_drive_is_away_and_resumes(nodes, origin):
    donor = nodes("donor", origin).serve(origin.root, ram=10**5)
    chatter = nodes("chatter", donor, origin)
    with unplugged(donor.store.folder):
        eventually(lambda: "Plug its drive in" in str(donor.status().trouble))
        with pytest.raises(PotluckError, match="Plug its drive in"):
            donor.call(commands.ListModels())
        donor.call(commands.Configure({"ram": 10**8}))
        assert not donor.store.folder.exists() and donor.status().shares[0].experts
    eventually(lambda: len(donor.share(origin.root)) == EXPERTS and not donor.status().problems)
    expected = origin.chat("tiny").logits_sha256
    assert chatter.chat(origin.root, split="experts", ram=0).logits_sha256 == expected
    with pytest.raises(BusyError):
        DonatedChunks(donor.store)


@unplugs
def test_serve_outlives_a_drive_that_comes_back(home):
    with processes.Serving(home, "--ram", "1MB") as donor:
        with unplugged(home / "store"):
            potluck_json(home, "set", "cores", "1")  # which has the donor look at its store at once
            eventually(lambda: "Plug its drive in" in donor.errors())
        eventually(lambda: not donor.status()["problems"])
        assert donor.process.poll() is None
