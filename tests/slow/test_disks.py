"""A real small drive: full, and read-only."""

import contextlib

import pytest

from tests.support.checkpoints import make_checkpoint
from tests.support.lab import run
from tests.support.processes import Serving, failure, potluck, potluck_json

SHORT = ("--prompt", "Hi", "--max-tokens", 4, "--temperature", 0)


@pytest.fixture
def drive(tmp_path, moe):
    (folder := tmp_path / "drive").mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=1500k", "none", folder)
    try:
        potluck_json(tmp_path / "home", "add", moe)
        potluck_json(tmp_path / "home", "store", "move", folder / "store")
        yield folder
    finally:
        run("umount", folder)


def test_a_full_drive_refuses_a_model_and_keeps_the_others(drive, tmp_path):
    assert "too full" in failure(
        tmp_path / "home", "add", make_checkpoint(tmp_path / "large", seed=1, num_hidden_layers=5)
    )
    found = potluck_json(tmp_path / "home", "store", "verify")
    assert (found["damaged"], found["incomplete"]) == (0, [])
    assert [model["name"] for model in potluck_json(tmp_path / "home", "models")["models"]] == ["tiny"]


def test_a_read_only_store_can_be_used_served_and_moved(drive, tmp_path, moe):
    home = tmp_path / "home"
    run("mount", "-o", "remount,ro", drive)
    expected = potluck_json(home, "chat", "tiny", *SHORT)["logits_sha256"]
    assert "Read-only" in failure(home, "add", moe, "--name", "again")
    with Serving(home, "--ram", "1MB") as donor:
        root = donor.status()["shares"][0]["root"]
        assert (
            potluck_json(tmp_path / "friend", "chat", root, *SHORT, "--peer", donor.address)["logits_sha256"]
            == expected
        )
    potluck_json(home, "store", "move", tmp_path / "rescued")
    assert potluck_json(home, "chat", "tiny", *SHORT)["logits_sha256"] == expected


def fill(drive):
    with contextlib.suppress(OSError), (drive / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(1024))


def test_a_profile_on_a_full_drive_can_chat_list_remove_and_move(drive, tmp_path, moe):
    home = drive / "home"
    potluck_json(tmp_path / "home", "remove", "tiny")
    for source, name in ((moe, "tiny"), (moe, "again"), (make_checkpoint(tmp_path / "b", "llama"), "dense")):
        potluck_json(home, "add", source, "--name", name)
    for words in (
        ("chat", "tiny", *SHORT),
        ("models",),
        ("remove", "again"),
        ("remove", "dense"),
        ("store", "move", tmp_path / "rescued"),
        ("chat", "tiny", *SHORT),
    ):
        fill(drive)
        done = potluck(home, *words, TMPDIR=drive)
        assert (done.returncode, done.stderr) == (0, ""), words
    assert [model["name"] for model in potluck_json(home, "models")["models"]] == ["tiny"]
