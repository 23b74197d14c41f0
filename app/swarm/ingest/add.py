"""Adds a model from a folder, a GGUF file or the hub."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec

from app.engine.chat_config import TEXT_FILES, describe_text
from app.engine.checkpoints.checkpoint import Checkpoint
from app.engine.checkpoints.stored import FileBlob, not_gguf
from app.engine.pack import CHAT_FILE, PACK_FILE, TOKENIZER_FILE
from app.engine.packing import Packer
from app.errors import PotluckError
from app.files import read_text
from app.jobs import Job
from app.messages.hub import HubCode
from app.messages.message import printable
from app.schema.results import Added
from app.store import catalogue, downloads
from app.store.claims import check_name
from app.store.downloads import Download
from app.store.hub.errors import DOWNLOADS_OF_A_DAMAGED_FILE, DamagedHeaderError
from app.store.hub_ids import choose_gguf, hub_id
from app.swarm.events import StoreChanged
from app.swarm.ingest.pack_writer import PackWriter
from app.swarm.models.convert import INTERRUPTIONS
from app.swarm.models.registry import ModelRegistry
from app.swarm.models.sources import SOURCE_FILE, Origin, hub_checkpoint
from app.swarm.peers.protocol import MAX_LICENCE_CHARACTERS

if TYPE_CHECKING:
    from app.store.hub.checkpoint import HubCheckpoint

_MAX_CARD_BYTES = 1 << 20
_PART = re.compile(r"-\d{5}-of-\d{5}$")
# From this size on, a pack names its source, and one from a folder is worth resuming.
LARGE_PACK_BYTES = 2_000_000_000


@dataclass(frozen=True)
class AddOptions:
    name: str | None = None
    precision: Literal["q8", "q4"] | None = None
    threads: int = 0
    keep: int | None = None  # bytes of the weights; the rest is only hashed


def add(
    registry: ModelRegistry, source: str, options: AddOptions, job: Job, environment: Mapping[str, str] = {}
) -> Added:
    """`source` is an absolute path or a hub id."""
    if options.name is not None:
        check_name(options.name)
    store, path = registry.store, Path(source)
    store.check_present()
    if downloads.drop_abandoned(store.folder / "downloads"):
        store.sweep_soon()
    if path.is_absolute() and path.exists():
        return _from_disk(registry, path, options, job)
    if not (reference := hub_id(source)):
        raise PotluckError(HubCode.UNKNOWN_SOURCE(source=f"{source!r:.200}", example=catalogue.STARTER))
    return _from_hub(registry, reference, options, job, environment)


def _from_disk(registry: ModelRegistry, path: Path, options: AddOptions, job: Job) -> Added:
    if options.keep is not None:
        raise PotluckError(HubCode.KEEP_NEEDS_HUB_MODEL())
    if path.is_dir() and not (path / "config.json").exists():
        path = _lone_gguf(path) or path
    if path.is_dir():
        checkpoint, name, files = Checkpoint(path.joinpath), path.name, list(path.glob("*.safetensors"))
    else:
        from app.engine.checkpoints.gguf_file import GgufCheckpoint  # slow to import

        if not path.is_file() or not (start := FileBlob(path).read(0, 9)).startswith(b"GGUF"):
            raise not_gguf(FileBlob(path), start if path.is_file() else b"")
        checkpoint = GgufCheckpoint(
            path.name, lambda n: FileBlob(it) if (it := path.with_name(n)).is_file() else None
        )
        known = (model.name for model in registry.found() if Path(model.path).resolve() == path.resolve())
        name = next(known, _PART.sub("", path.stem))
        files = [path.with_name(part) for part in checkpoint.weight_files()]
    name, packer = check_name(options.name or name), Packer(checkpoint, options.precision)
    texts = _texts(checkpoint, packer)
    version = repr(
        sorted((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.exists())
    )
    with contextlib.ExitStack() as opened:
        download = None
        if packer.total_bytes >= LARGE_PACK_BYTES:
            download = opened.enter_context(_resumable(registry, str(path), version))
        added = PackWriter(registry, packer, None, download, None, job).run(texts, name, options.threads)
    return _licensed(registry, added, _stated_licence((path if path.is_dir() else path.parent) / "README.md"))


def _lone_gguf(folder: Path) -> Path | None:
    models = {_PART.sub("", file.stem): file for file in folder.glob("*.gguf") if "mmproj" not in file.name}
    if len(models) > 1:
        raise PotluckError(HubCode.SEVERAL_GGUFS(folder=folder))
    return next(iter(models.values()), None)


@contextlib.contextmanager
def _resumable(registry: ModelRegistry, source: str, version: str) -> Iterator[Download]:
    """What has been done stays only if trying again could finish it."""
    with contextlib.closing(Download(registry.store.folder / "downloads", source, version)) as download:
        try:
            yield download
        except PotluckError as error:
            if not isinstance(error, INTERRUPTIONS):
                download.discard()
                registry.store.sweep_soon()
            raise
        download.discard()


def _from_hub(
    registry: ModelRegistry, reference: str, options: AddOptions, job: Job, environment: Mapping[str, str]
) -> Added:
    from app.store.hub.checkpoint import HubCheckpoint  # slow to import

    listing = catalogue.listing_named(reference)
    reference, revision = (listing.name, listing.revision) if listing else (reference, "main")
    repository, _, quantisation = reference.partition(":")
    with contextlib.ExitStack() as opened:
        waiting: list[Download] = []

        def folder_for(commit: str) -> Path:
            waiting.append(opened.enter_context(_resumable(registry, reference, commit)))
            return waiting[0].folder

        hub = HubCheckpoint(repository, revision, folder_for, registry.network.download, job, environment)
        opened.callback(hub.close)
        is_gguf = quantisation or not any(name.endswith(".safetensors") for name in hub.names)
        gguf = choose_gguf(repository, hub.names, quantisation) if is_gguf else None
        roots = listing.roots if listing and options.keep is None else {}

        def pack() -> Added:
            packer, texts = _describe_on_hub(hub, gguf, options)
            if (options.keep is not None or packer.total_bytes >= LARGE_PACK_BYTES) and not roots:
                if re.fullmatch("[0-9a-f]{40}", hub.revision):
                    origin = Origin(1, repository, hub.revision, gguf, options.precision)
                    texts[SOURCE_FILE] = msgspec.json.encode(origin)
                elif options.keep is not None:
                    raise PotluckError(HubCode.KEEP_NEEDS_CONNECTION())
            writer = PackWriter(registry, packer, options.keep, waiting[0], hub, job)
            pinned = roots.get(packer.precision, "") if roots else None
            return writer.run(texts, options.name or reference, options.threads, pinned)

        for _ in range(DOWNLOADS_OF_A_DAMAGED_FILE - 1):
            with contextlib.suppress(DamagedHeaderError):
                return _licensed(registry, pack(), hub.licence)
        return _licensed(registry, pack(), hub.licence)


def _describe_on_hub(
    hub: "HubCheckpoint", gguf: str | None, options: AddOptions
) -> tuple[Packer, dict[str, bytes]]:
    """Whatever can be refused is refused here, before the large download."""
    try:
        checkpoint = hub_checkpoint(hub, gguf)
        packer = Packer(checkpoint, options.precision)
        hub.fetch(() if gguf else TEXT_FILES)
        return packer, _texts(checkpoint, packer)
    except INTERRUPTIONS:
        raise
    except PotluckError:
        hub.check_headers()
        raise


def _texts(checkpoint: Checkpoint, packer: Packer) -> dict[str, bytes]:
    tokenizer, chat = describe_text(checkpoint, packer.config.vocab_size)
    return {PACK_FILE: packer.description(), TOKENIZER_FILE: tokenizer, CHAT_FILE: chat}


def _stated_licence(card: Path) -> str:
    with contextlib.suppress(OSError, PotluckError):
        if match := re.search(r"(?m)^license: *[\"']?([\w.-]+)", read_text(card, _MAX_CARD_BYTES)):
            return match[1]
    return ""


def _licensed(registry: ModelRegistry, added: Added, licence: str) -> Added:
    if licence := printable(licence)[:MAX_LICENCE_CHARACTERS]:
        registry.store.update(added.root, lambda record: setattr(record, "licence", licence))
        registry.network.events.publish(StoreChanged())
    return added
