"""Writes a sample of each stored format that has none yet: python -m tests.support.formats

A sample is never rewritten once its version has been released, since users have such files.
"""

import contextlib
import functools
import pkgutil
import shutil
import tempfile
from pathlib import Path

import msgspec
import numpy as np

from app.chat.export import as_json
from app.chat.history import HISTORY_FORMAT, Conversation, Entry, History, Outcome, Preset
from app.config.settings import SETTINGS_FORMAT, Profile, Settings, save_settings
from app.control import commands
from app.engine.kernels.cache import STATE_FORMAT
from app.engine.pack import PACK_FORMAT
from app.files import write_record
from app.schema.documents import Document, Excerpt
from app.schema.requests import Sampling
from app.store.manifest import MANIFEST_FORMAT
from app.store.store import Marker
from app.swarm.client.conversations.files import CacheFiles, Description
from app.swarm.client.conversations.names import name_for
from app.swarm.client.conversations.provenance import Provenance
from tests.support.checkpoints import make_checkpoint
from tests.support.nodes import LiveNode
from tests.support.records import RECORDS, filled, version_of

SAMPLES = Path(__file__).parents[1] / "data" / "formats"
SETTINGS = {"contribute": True, "audience": "friends", "ram": 1_500_000_000, "disk": 20 * 10**9, "cores": 3}
SETTINGS |= {"schedule": "mon-fri 18-8", "peers": ("192.168.1.20:41527",), "networks": {"10.0.0.0/24": True}}
CHAT = Conversation("0123456789abcdef", "김치 🥘", 1.7e9, "ab" * 32, "tiny", "Be brief.", Sampling())
ENTRIES = [
    Entry("user", "What shall I bring?\n"),
    Entry("assistant", "**Kimchi.**", Outcome("length", 9.5, 2)),
]
# What format 2 of the chats added.
PRESETS = {"Terse": Preset("Be brief.", Sampling(0.2), "off", 200, False)}
LATER_ENTRIES = [
    Entry(
        "user",
        "And to drink?",
        documents=(Document("menu.pdf", "Food\fBarley tea", 2, 0, True, 9),),
        excerpts=(Excerpt("menu.pdf", 2, 1, "Barley tea"),),
    ),
    Entry("assistant", "Tea.", Outcome("limit"), "cd" * 32, "other", (Entry("assistant", "Water."),), 1),
]
NOTE = "Bring a dish. 한 접시씩.\n".encode()
CACHE = Description("ab" * 32, "build", name_for(CHAT.id), bytes(8), 1, Provenance("confirmed"), 1, 2, (2,))
CACHE_LAYERS = [[np.arange(6, dtype="<i1").reshape(2, 3), np.full(2, 0.5, "<f4")]]


def exported_chat():
    return as_json(CHAT, ENTRIES + LATER_ENTRIES)


def checkpoint(folder):
    return make_checkpoint(folder, num_hidden_layers=1, num_local_experts=3, num_experts_per_tok=2)


def write_settings(path, scratch):
    save_settings(profile := Profile(scratch, scratch), Settings(**SETTINGS))
    shutil.copyfile(profile.settings_file, path)


def write_chats(path, scratch):
    with contextlib.closing(History(path)) as history:
        history.save(CHAT, 0, ENTRIES + LATER_ENTRIES)
        history.save_preset("Terse", PRESETS["Terse"])


def write_store(path, scratch):
    """A published folder, and a pack without its tensors, as after an interrupted fetch."""
    (scratch / "notes").mkdir()
    (scratch / "notes/note.txt").write_bytes(NOTE)
    with contextlib.closing(LiveNode(scratch / "home")) as node:
        node.call(commands.Publish(str(scratch / "notes"), "notes"))
        manifest = node.store.manifest(node.add(checkpoint(scratch / "tiny")).root)
    for index in manifest.chunks_of(name for name in manifest.files if name.startswith("tensors/")):
        node.store.kept.drop(manifest.digests[index])
    shutil.copytree(node.store.folder, path, ignore=shutil.ignore_patterns("*lock"))


def write_cache(path, scratch):
    path.mkdir()
    assert CacheFiles(path, Settings).write(CACHE, CACHE_LAYERS, lambda: True)


def write_filled(kind, path, scratch):
    path.parent.mkdir(exist_ok=True)
    write_record(path, filled(kind))


CURRENT = {
    **{
        f"records/{name}-{version_of(kind)}.json": functools.partial(write_filled, kind)
        for name, kind in zip(RECORDS, map(pkgutil.resolve_name, RECORDS.values()), strict=True)
    },
    f"caches-{STATE_FORMAT}": write_cache,
    f"export-{msgspec.json.decode(exported_chat())['format']}.json": (
        lambda path, scratch: path.write_bytes(exported_chat())
    ),
    f"settings-{SETTINGS_FORMAT}.json": write_settings,
    f"chats-{HISTORY_FORMAT}.db": write_chats,
    f"store-{Marker().format}-manifest-{MANIFEST_FORMAT}-pack-{PACK_FORMAT}": write_store,
}

if __name__ == "__main__":
    SAMPLES.mkdir(exist_ok=True)
    for name, write in CURRENT.items():
        if not (SAMPLES / name).exists():
            with tempfile.TemporaryDirectory() as folder:
                write(SAMPLES / name, Path(folder))
