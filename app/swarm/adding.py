"""Brings a model into the store: packed from a checkpoint, or a folder as it is."""

import contextlib
import os
import re
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from app.engine.checkpoint import INDEX_FILE, Checkpoint
from app.engine.cuts import tensor_edges
from app.engine.kernels.operations import Kernels
from app.engine.pack import CHAT_FILE, PACK_FILE, TOKENIZER_FILE, tensor_path
from app.engine.packing import Packer, read_family
from app.engine.prompting import TEXT_FILES, describe_text
from app.errors import CancelledError, PotluckError, printable
from app.files import read_text
from app.jobs import Job, Meter
from app.reports import Added
from app.store import catalogue, downloads
from app.store.claims import check_name
from app.store.manifest import MAX_CHUNK_BYTES, MAX_FILES, Chunk, Manifest, check_paths
from app.store.names import hub_id
from app.store.shelf import DiskFullError, require_space
from app.store.store import Writer
from app.swarm.library import Library
from app.swarm.messages import MAX_LICENCE_CHARACTERS

_MAX_CARD_BYTES = 1 << 20
_PACK_SHARE = {"q8": 0.54, "q4": 0.32, None: 0.32}  # of a bf16 checkpoint's size, at least


def add(
    library: Library,
    source: str,
    name: str | None,
    precision: str | None,
    threads: int,
    job: Job,
    environment: Mapping[str, str] = {},
) -> Added:
    """`source` is an absolute path or a hub id."""
    if name is not None:
        check_name(name)
    folder = Path(source)
    if folder.is_absolute() and folder.is_dir():
        name = check_name(name or folder.name)
        added = _pack(library, Checkpoint(folder.joinpath), name, precision, threads, job)
        return _licensed(library, added, _stated_licence(folder / "README.md"))
    if folder.is_absolute() and folder.exists():
        raise PotluckError(f"{source} is a file. Give the folder that holds config.json and the safetensors.")
    if not (repository := hub_id(source)):
        raise PotluckError(f"{source!r:.200} is neither a folder nor a hub id such as {catalogue.STARTER}.")

    from app.store.hub import HubCheckpoint  # slow to import

    listing = catalogue.listing_named(repository)
    repository, revision = (listing.name, listing.revision) if listing else (repository, "main")
    library.store.check_present()
    waiting = library.store.folder / "downloads"
    downloads.drop_abandoned(waiting)
    with contextlib.closing(
        HubCheckpoint(repository, revision, waiting, library.network.download, job, environment)
    ) as hub:
        checkpoint = Checkpoint(hub.locate)
        try:
            # Whatever can be refused is refused before the large download.
            hub.fetch(["config.json"])
            _, config = read_family(checkpoint)
            hub.fetch([*TEXT_FILES, INDEX_FILE])
            describe_text(checkpoint, config.vocab_size)
        except PotluckError:
            hub.discard(keep_weights=True)
            raise
        hub.fetch(checkpoint.weight_files(), room_after=_PACK_SHARE[precision])
        try:
            added = _pack(library, checkpoint, name or repository, precision, threads, job, listing)
        except PotluckError as error:
            if not isinstance(error, CancelledError | DiskFullError):
                hub.discard()
            raise
        hub.discard()
        return _licensed(library, added, hub.licence)


def _stated_licence(card: Path) -> str:
    with contextlib.suppress(OSError, PotluckError):
        if match := re.search(r"(?m)^license: *[\"']?([\w.-]+)", read_text(card, _MAX_CARD_BYTES)):
            return match[1]
    return ""


def _licensed(library: Library, added: Added, licence: str) -> Added:
    if licence := printable(licence)[:MAX_LICENCE_CHARACTERS]:
        library.store.update(added.root, lambda record: setattr(record, "licence", licence))
        library.network.changes.notify()
    return added


def _pack(
    library: Library,
    checkpoint: Checkpoint,
    name: str,
    precision: str | None,
    threads: int,
    job: Job,
    listing: catalogue.Listing | None = None,
) -> Added:
    packer, kernels = Packer(checkpoint, precision), Kernels(threads)
    tokenizer, chat = describe_text(checkpoint, packer.config.vocab_size)
    with library.store.writing() as writer:
        require_space(library.store.folder, packer.total_bytes - _kept_bytes(library))
        texts = {PACK_FILE: packer.description(), TOKENIZER_FILE: tokenizer, CHAT_FILE: chat}
        files = {path: writer.add_stream([text]) for path, text in texts.items()}
        meter = Meter(job, "Packing", packer.total_bytes)
        for spec in packer.specs:
            files[tensor_path(spec.name)] = writer.add_stream(_counted(packer.convert(spec, kernels), meter))
        manifest = Manifest.of("pack", files)
        if listing and manifest.root != listing.roots[packer.precision]:
            raise PotluckError(
                f"{listing.name} does not match the root that the catalogue pins. Delete it from the "
                "Hugging Face cache, check HF_ENDPOINT, and add it again."
            )
        return _commit(library, writer, manifest, name)


def _kept_bytes(library: Library) -> int:
    """The most that a new model could share with those that are here."""
    manifests = (library.store.manifest(record.root) for record in library.store.records() if record.mine)
    return sum(manifest.total_bytes for manifest in manifests if manifest)


def _counted(pieces: Iterator[bytes], meter: Meter) -> Iterator[bytes]:
    for piece in pieces:
        yield piece
        meter.advance(len(piece))


def _commit(library: Library, writer: Writer, manifest: Manifest, name: str) -> Added:
    writer.commit(manifest, library.sign(name, manifest.root))
    library.network.changes.notify()
    return Added(name, manifest.root, manifest.total_bytes)


def publish(library: Library, folder: Path, name: str | None, job: Job) -> Added:
    name = check_name(folder.name if name is None else name)
    paths = _files_in(folder, library.store.folder)
    total = sum(path.stat().st_size for path in paths.values())
    with library.store.writing() as writer:
        require_space(library.store.folder, total - _kept_bytes(library))
        meter = Meter(job, "Publishing", total)
        files = {relative: _add_file(writer, path, meter) for relative, path in paths.items()}
        return _commit(library, writer, Manifest.of("folder", files), name)


def _files_in(folder: Path, store: Path) -> dict[str, Path]:
    """Follows links to files, as a Hugging Face snapshot has them. Version control's folders are left out."""
    if not folder.is_dir():
        raise PotluckError(f"{folder} is not a folder. Give the folder that holds the model's files.")
    if store.resolve().is_relative_to(folder.resolve()):
        raise PotluckError(f"{folder} holds Potluck's own store. Give the model's own folder.")

    def fail(error: OSError) -> None:
        raise error

    paths = {}
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if name not in (".git", ".cache")]
        for path in (Path(parent, name) for name in [*names, *folders]):
            if path.is_symlink() and not path.is_file():
                raise PotluckError(
                    f"{path} is a link, but not to a file. Remove it, or copy what it points to."
                )
            if path.name in names:
                if not stat.S_ISREG(path.stat().st_mode):
                    raise PotluckError(f"{path} is not an ordinary file. Remove it from the folder.")
                paths[path.relative_to(folder).as_posix()] = path
        if len(paths) > MAX_FILES:
            raise PotluckError(f"{folder} has more than {MAX_FILES:,} files. Give the model's own folder.")
    if not paths:
        raise PotluckError(f"{folder} is empty. Give the folder that holds the model's files.")
    try:
        check_paths(paths)
    except ValueError as error:
        raise PotluckError(f"{folder} cannot be published: {error}. Rename it.") from None
    return paths


def _add_file(writer: Writer, path: Path, meter: Meter) -> list[Chunk]:
    before, chunks = path.stat(), []
    with path.open("rb") as file:
        for edge in (*tensor_edges(path), before.st_size):
            while data := file.read(max(0, min(MAX_CHUNK_BYTES, edge - file.tell()))):
                chunks.append(writer.add(data))
                meter.advance(len(data))
    after = path.stat()
    if (after.st_size, after.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
        raise PotluckError(f"{path} changed while it was being read. Publish it when it is complete.")
    return chunks
