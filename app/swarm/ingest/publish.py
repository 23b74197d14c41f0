"""Brings a folder of model files into the store as it is."""

import os
import stat
from pathlib import Path

from app.engine.tensor_boundaries import tensor_edges
from app.errors import PotluckError
from app.jobs import Job, Meter
from app.messages.common import Activity
from app.schema.results import Added
from app.store.blobs import require_space
from app.store.claims import check_name
from app.store.manifest import MAX_CHUNK_BYTES, MAX_FILES, Chunk, Manifest, check_paths
from app.store.store import Writer
from app.swarm.models.registry import ModelRegistry


def publish(registry: ModelRegistry, folder: Path, name: str | None, job: Job) -> Added:
    name = check_name(folder.name if name is None else name)
    paths = _files_in(folder, registry.store.folder)
    total = sum(path.stat().st_size for path in paths.values())
    with registry.store.writing() as writer:
        require_space(registry.store.folder, total - registry.kept_bytes())
        meter = Meter(job, Activity.PUBLISHING(), total)
        files = {relative: _add_file(writer, path, meter) for relative, path in paths.items()}
        return registry.commit(writer, Manifest.of("folder", files), name)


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
