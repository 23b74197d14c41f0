"""Whatever is typed as a folder or a model's name, the error gives its cause and nothing is left behind."""

import os
import shutil
import sys
import unicodedata
from pathlib import Path

import pytest

from app.errors import PotluckError
from app.jobs import Job
from app.messages.store import StoreCode
from app.store import blobs, folders, maintenance
from app.swarm.ingest import export, publish
from tests.support import in_process

linux = pytest.mark.skipif(sys.platform != "linux", reason="makes files that other systems cannot")
UNDECODABLE = "caf\udce9"  # as Python reads a name in Latin-1


@pytest.fixture
def pc(nodes, tmp_path):
    """Has published `tmp_path / "model"` under that name."""
    node = nodes("pc")
    node.registry = node.node.registry
    node.root = publish.publish(node.registry, model_folder(tmp_path / "model"), None, Job()).root
    return node


def model_folder(folder):
    folder.mkdir()
    (folder / "weights").write_bytes(b"data")
    return folder


def code_of(action, *arguments):
    with pytest.raises(PotluckError) as raised:
        action(*arguments)
    return raised.value.message.code


ACTIONS = {
    "publish": lambda pc, folder: publish.publish(pc.registry, folder, "other", Job()),
    "export": lambda pc, folder: export.get(pc.registry, "model", folder, Job()),
    "move": lambda pc, folder: maintenance.move(pc.store, folder, lambda: None, Job()),
}


@pytest.fixture
def obstacles(tmp_path):
    (folder := tmp_path / "obstacles").mkdir()
    (folder / "file").write_text("mine")
    (folder / "loop").symlink_to("loop")
    (folder / "dangling").symlink_to("absent")
    return folder


BAD_PATHS = {
    "a file": ("file", StoreCode.FOLDER_IS_A_FILE),
    "below a file": ("file/a/b", StoreCode.FOLDER_IS_A_FILE),
    "a loop": ("loop", StoreCode.FOLDER_LINK_BROKEN),
    "below a loop": ("loop/a", StoreCode.FOLDER_LINK_BROKEN),
    "dangling": ("dangling", StoreCode.FOLDER_LINK_BROKEN),
    "NUL": ("a\0b", StoreCode.FOLDER_NAME_INVALID),
    "half a character": ("\ud83d", StoreCode.FOLDER_NAME_INVALID),
    "a long name": ("모" * 100, StoreCode.FOLDER_NAME_TOO_LONG),
    "a long path": ("a/" * 3000, StoreCode.FOLDER_NAME_TOO_LONG),
}


@linux
@pytest.mark.parametrize("action", ACTIONS)
def test_a_path_that_cannot_be_a_folder_is_explained(pc, obstacles, action):
    found = {case: code_of(ACTIONS[action], pc, obstacles / path) for case, (path, _) in BAD_PATHS.items()}
    assert found == {case: code for case, (_, code) in BAD_PATHS.items()}
    assert sorted(path.name for path in obstacles.iterdir()) == ["dangling", "file", "loop"]
    assert (obstacles / "file").read_text() == "mine" and pc.store.manifest(pc.root)


@linux
@pytest.mark.parametrize("action", ["export", "move"])
def test_a_target_that_cannot_be_used_is_not_left_behind(pc, tmp_path, action, monkeypatch):
    act, new = ACTIONS[action], tmp_path / "new"
    assert code_of(act, pc, new / "a" / ("x" * 300)) is StoreCode.FOLDER_NAME_TOO_LONG
    assert code_of(act, pc, tmp_path / "model") is StoreCode.FOLDER_NOT_EMPTY
    assert code_of(act, pc, pc.store.folder / "work" / "out") is StoreCode.NESTED_WITH_STORE
    with monkeypatch.context() as changed:  # permissions do not bind root
        changed.setattr(os, "access", lambda path, mode: path != tmp_path)
        assert code_of(act, pc, new) is StoreCode.FOLDER_NOT_WRITABLE
    usage = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(blobs.shutil, "disk_usage", lambda folder: usage)
    assert code_of(act, pc, new) is StoreCode.FOLDER_DISK_FULL
    assert not new.exists() and pc.store.manifest(pc.root)


def test_an_unknown_model_leaves_no_folder(pc, tmp_path):
    assert code_of(export.get, pc.registry, "absent", tmp_path / "a/b", Job()) is StoreCode.UNKNOWN_MODEL
    assert not (tmp_path / "a").exists()


def test_a_drive_with_only_the_systems_own_entries_is_empty(pc, tmp_path):
    (tmp_path / "drive/lost+found").mkdir(parents=True)
    ACTIONS["export"](pc, tmp_path / "drive")
    assert (tmp_path / "drive/weights").read_bytes() == b"data"


@linux
def test_a_very_deep_folder_can_be_made_and_is_refused_for_its_paths(pc, tmp_path):
    deep = tmp_path.joinpath(*"d" * 1100)
    with pytest.raises(PotluckError, match="is too long"), folders.writable(deep):
        (deep / "weights").touch()
        try:
            ACTIONS["publish"](pc, tmp_path / "d")
        finally:
            (deep / "weights").unlink()
    assert not (tmp_path / "d").exists()


@linux
def test_a_folder_with_an_undecodable_name_serves_for_all_but_the_store(pc, tmp_path):
    odd = tmp_path / UNDECODABLE
    assert code_of(ACTIONS["move"], pc, odd) is StoreCode.FOLDER_NAME_INVALID
    ACTIONS["export"](pc, odd)
    assert code_of(publish.publish, pc.registry, odd, None, Job()) is StoreCode.PUBLISH_NEEDS_NAME
    assert ACTIONS["publish"](pc, odd).root == pc.root


def test_publishing_names_what_is_wrong_with_the_folder_before_its_name(pc, tmp_path):
    def refusal(folder, name=None):
        return code_of(publish.publish, pc.registry, folder, name, Job())

    assert refusal(tmp_path / "absent") is StoreCode.PUBLISH_NO_FOLDER
    assert refusal(Path(tmp_path.anchor)) is StoreCode.PUBLISH_HOLDS_STORE
    assert refusal(model_folder(tmp_path / ("f" * 64))) is StoreCode.PUBLISH_NEEDS_NAME
    assert refusal(tmp_path / "model", UNDECODABLE) is StoreCode.NAME_INVALID


def test_a_name_is_found_however_it_is_composed_or_pasted(pc, tmp_path):
    composed = "Café 모델"
    publish.publish(pc.registry, tmp_path / "model", unicodedata.normalize("NFD", composed), Job())
    for typed in (composed, composed.upper(), f" {composed}\n", f"{pc.root.upper()} ", f"{pc.root[:12]}\n"):
        assert pc.registry.find(typed) == pc.root
    pc.registry.remove(composed, Job())
    assert list(pc.store.record(pc.root).names) == ["model"]


ODD_WORDS = {  # no system passes a NUL in an argument
    "empty": "",
    "long": "x" * 100_000,
    "undecodable": UNDECODABLE,
    "unprintable": "\u202e\x1b[2J\n{0}%s",
    "no such user": "~nouser/x",
    "a loop": "loop",
    "a file": "file",
    "below a file": "file/x",
    "dots": "../..",
}
COMMANDS = {
    "publish FOLDER": lambda word: ["publish", word],
    "publish --name": lambda word: ["publish", "../model", "--name", word],
    "get MODEL": lambda word: ["get", word],
    "get --output": lambda word: ["get", "model", "--output", word],
    "remove": lambda word: ["remove", word],
    "run": lambda word: ["run", word, "--", sys.executable],
    "store move": lambda word: ["store", "move", word],
}


@linux
@pytest.mark.parametrize("command", COMMANDS)
def test_nothing_typed_on_the_command_line_ends_in_an_internal_error(pc, obstacles, command, monkeypatch):
    monkeypatch.chdir(obstacles)
    for case, word in ODD_WORDS.items():
        done = in_process.potluck(pc.home, *COMMANDS[command](word))
        assert "Internal error" not in done.stderr, case
        assert done.returncode == 0 or (done.stderr.count("\n") == 1 and len(done.stderr) < 600), case
    assert pc.store.read(pc.store.manifest(pc.root).digests[0]) == b"data"
