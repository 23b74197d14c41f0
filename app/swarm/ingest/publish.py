"""Brings a folder of model files into the store as it is."""

from pathlib import Path

from app.engine.tensor_boundaries import tensor_edges
from app.errors import PotluckError
from app.jobs import Job, Meter
from app.messages.common import Activity
from app.messages.store import StoreCode
from app.schema.results import Added
from app.store.blobs import require_space
from app.store.claims import check_name, is_good_name
from app.store.folders import missing_parts
from app.store.hub_ids import snapshot_repository
from app.store.manifest import MAX_CHUNK_BYTES, MAX_FILES, Chunk, Manifest, path_problem
from app.store.store import Writer
from app.swarm.models.registry import ModelRegistry

_SKIPPED_FOLDERS = (".git", ".cache")  # of version control, and of the hub's own client


def publish(registry: ModelRegistry, folder: Path, name: str | None, job: Job) -> Added:
    paths = _files_in(folder, registry.store.folder)
    name = check_name(_default_name(registry, folder) if name is None else name)
    total = sum(path.stat().st_size for path in paths.values())
    with registry.store.writing() as writer:
        require_space(registry.store.folder, total - registry.kept_bytes())
        meter = Meter(job, Activity.PUBLISHING(), total)
        files = {relative: _add_file(writer, path, meter) for relative, path in paths.items()}
        return registry.commit(writer, Manifest.of("folder", files), name)


def _default_name(registry: ModelRegistry, folder: Path) -> str:
    """A snapshot is named by its repository, unless that would take the name from a pack."""
    if folder.parent.name == "snapshots" and (repository := snapshot_repository(folder)):
        root = registry.find(repository)
        manifest = registry.store.manifest(root) if root else None
        if is_good_name(repository) and (not root or (manifest and manifest.kind == "folder")):
            return repository
    if not is_good_name(folder.name):
        raise PotluckError(StoreCode.PUBLISH_NEEDS_NAME(name=folder.name))
    return folder.name


def _files_in(folder: Path, store: Path) -> dict[str, Path]:
    """Follows links to files, as a Hugging Face snapshot has them."""
    if missing_parts(folder):
        raise PotluckError(StoreCode.PUBLISH_NO_FOLDER(folder=folder))
    if store.resolve().is_relative_to(folder.resolve()):
        raise PotluckError(StoreCode.PUBLISH_HOLDS_STORE(folder=folder))

    paths, unread = {}, [folder]
    while unread:  # `os.walk` would overflow the stack in a very deep folder
        for path in unread.pop().iterdir():
            if path.is_file():
                paths[path.relative_to(folder).as_posix()] = path
            elif path.name in _SKIPPED_FOLDERS and path.is_dir():
                continue
            elif path.is_symlink():
                raise PotluckError(StoreCode.PUBLISH_BAD_LINK(path=path))
            elif path.is_dir():
                unread.append(path)
            else:
                raise PotluckError(StoreCode.PUBLISH_SPECIAL_FILE(path=path))
        if len(paths) > MAX_FILES:
            raise PotluckError(StoreCode.PUBLISH_TOO_MANY_FILES(folder=folder, limit=MAX_FILES))
    if not paths:
        raise PotluckError(StoreCode.PUBLISH_EMPTY(folder=folder))
    if problem := path_problem(paths):
        raise PotluckError(StoreCode.PUBLISH_BAD_PATH(folder=folder, problem=problem))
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
        raise PotluckError(StoreCode.PUBLISH_FILE_CHANGED(path=path))
    return chunks
