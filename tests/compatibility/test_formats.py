"""Files that each version of Potluck wrote still open."""

import contextlib
import json
import pkgutil
import shutil

import msgspec
import numpy as np
import pytest

from app.chat.history import History
from app.config.settings import Profile, Settings, load_settings
from app.control import commands
from app.swarm.client.conversations.files import CacheFiles
from tests.support.formats import (
    CACHE,
    CACHE_LAYERS,
    CHAT,
    CURRENT,
    ENTRIES,
    LATER_ENTRIES,
    NOTE,
    PRESETS,
    SAMPLES,
    SETTINGS,
    checkpoint,
    exported_chat,
)
from tests.support.json_comparison import changed_values
from tests.support.records import RECORDS, versioned_structs


def each(pattern):
    return pytest.mark.parametrize("sample", sorted(SAMPLES.glob(pattern)), ids=lambda path: path.name)


def test_todays_formats_have_samples():
    assert all((SAMPLES / name).exists() for name in CURRENT), "run `python -m tests.support.formats`"


def test_no_versioned_record_lacks_a_sample():
    in_other_samples = {"Settings", "Marker", "PackFile", "_Document", "_Versioned"}
    never_stored = {"Release", "WindowRequest"}
    unlisted = {name.partition(":")[2] for name in set(versioned_structs()) - set(RECORDS.values())}
    assert unlisted == in_other_samples | never_stored, "add it to RECORDS in tests/support/records.py"


@each("records/*")
def test_a_record_is_read_without_losing_a_value(sample):
    kind = pkgutil.resolve_name(RECORDS[sample.stem.rpartition("-")[0]])
    rewritten = msgspec.json.encode(msgspec.json.decode(sample.read_bytes(), type=kind))
    assert changed_values(json.loads(sample.read_bytes()), json.loads(rewritten)) == []


@each("caches-*")
def test_a_conversations_cache_is_read(sample, tmp_path):
    files = CacheFiles(shutil.copytree(sample, tmp_path / "caches"), Settings)
    assert files.describe(CACHE.root, CACHE.build) == [CACHE]
    np.testing.assert_equal(list(files.read(CACHE)), CACHE_LAYERS)


@each("export-*")
def test_an_exported_chat_keeps_its_fields(sample):
    assert changed_values(json.loads(sample.read_bytes()), json.loads(exported_chat()), ["format"]) == []


@each("settings-*")
def test_settings_open(sample, tmp_path):
    shutil.copyfile(sample, tmp_path / "settings.json")
    settings = load_settings(Profile(tmp_path, tmp_path))
    assert {name: getattr(settings, name) for name in SETTINGS} == SETTINGS


@each("chats-*")
def test_chats_open_and_go_on(sample, tmp_path):
    with contextlib.closing(History(shutil.copyfile(sample, tmp_path / "chats.db"))) as history:
        entries, presets = (ENTRIES, {}) if sample.stem == "chats-1" else (ENTRIES + LATER_ENTRIES, PRESETS)
        assert (history.conversations(), history.entries(CHAT.id)) == ([CHAT], entries)
        assert history.presets() == presets
        history.save(CHAT, len(entries), LATER_ENTRIES)
    with contextlib.closing(History(tmp_path / "chats.db")) as history:
        assert history.entries(CHAT.id) == entries + LATER_ENTRIES and history.search("KIMCHI") == {CHAT.id}


@each("store-*")
def test_a_store_opens_and_its_pack_runs(sample, nodes, tmp_path):
    shutil.copytree(sample, tmp_path / "pc/store")
    node = nodes("pc")
    models = {model.name: model for model in node.call(commands.ListModels()).models}
    assert {name: model.complete for name, model in models.items()} == {"notes": True, "tiny": False}
    assert node.call(commands.VerifyStore()).damaged == 0
    node.call(commands.Get("notes", str(tmp_path / "out")))
    assert (tmp_path / "out/note.txt").read_bytes() == NOTE

    # No weights are committed. Chunks are named by their content, so those of a new pack fill the old one.
    node.add(checkpoint(tmp_path / "source"), "fresh")
    old, fresh = node.chat(models["tiny"].root), node.chat("fresh")
    assert len(old.tokens) == 12 and old.logits_sha256 == fresh.logits_sha256
