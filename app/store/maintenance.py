"""Checking a whole store, and moving it to another folder."""

import contextlib
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from app.errors import PotluckError
from app.files import is_locked, retry_if_full, write_record, write_whole
from app.jobs import Job, Meter
from app.messages.common import Activity
from app.messages.store import StoreCode
from app.store import folders
from app.store.blobs import BlobFolder, require_space
from app.store.downloads import LOCK_FILE
from app.store.quota import DonatedChunks
from app.store.store import FOLDERS, MARKER_FILE, UNWANTED_FILE, Marker, Store

_MOVING_FILE = "moving"


def verify(store: Store, job: Job) -> tuple[int, int]:
    """Reads every chunk, and drops the damaged ones. Returns how many were read and dropped."""
    store.check_present()
    chunks = [(blobs, digest) for blobs in (store.donated, store.kept) for digest in blobs.inventory()]
    meter, damaged = Meter(job, Activity.VERIFYING(), len(chunks), unit="chunks"), 0
    for blobs, digest in chunks:
        damaged += blobs.read(digest) is None
        meter.advance(1)
    return len(chunks), damaged


def move(store: Store, target: Path, switch: Callable[[], None], job: Job) -> None:
    """Copies, calls `switch` to make the copy the store, and only then deletes the original.

    If the old drive is too full for `switch`, copied files make room there first.
    Run again after an interruption, it goes on where it was.
    """
    _check_target(target, store)
    with (
        folders.writable(target),
        contextlib.closing(DonatedChunks(store)),
        store.locked() if store.is_writable else contextlib.nullcontext(),
    ):
        if store.is_writable and (store.has_writers() or _is_downloading(store)):
            raise PotluckError(StoreCode.IN_USE())
        _copy_chunks(store, target, job)
        shutil.copytree(
            store.folder / "downloads",
            target / "downloads",
            dirs_exist_ok=True,
            copy_function=shutil.copyfile,
        )
        for stale in (target / "models").iterdir():
            stale.unlink()
        models = store.folder / "models"
        for record in (*models.glob("?" * 64 + ".*"), *models.glob(UNWANTED_FILE)):
            write_whole(target / "models" / record.name, record.read_bytes())
        write_record(target / MARKER_FILE, Marker())
        retry_if_full(switch, _copied_files(store) if store.is_writable else ())
        (target / _MOVING_FILE).unlink()
        if not store.is_writable:
            job.notify(StoreCode.OLD_COPY_STAYS(folder=store.folder))
            return
        (store.folder / MARKER_FILE).unlink()
    _clear_out(store.folder)


def _copied_files(store: Store) -> Iterator[Path]:
    """Those that the owner would miss least come first."""
    yield from store.checksums.files()
    for blobs in (store.donated, store.kept):
        yield from map(blobs.path, blobs.inventory())


def _check_target(target: Path, store: Store) -> None:
    if str(target).encode(errors="replace").decode() != str(target):  # settings.json could not hold it
        raise folders.invalid_path(target)
    is_new = bool(folders.missing_parts(target))
    here, there = store.folder.resolve(), target.resolve()
    if there.is_relative_to(here) or here.is_relative_to(there):
        raise PotluckError(StoreCode.NESTED_WITH_STORE(folder=target))
    if not is_new and not (target / _MOVING_FILE).exists():
        folders.require_empty(target)


def erase(folder: Path) -> None:
    """Deletes only what a store is made of, since the folder may be a whole drive."""
    if (folder / MARKER_FILE).is_file():
        (folder / MARKER_FILE).unlink()
        _clear_out(folder)


def _clear_out(folder: Path) -> None:
    for name in FOLDERS:
        shutil.rmtree(folder / name, ignore_errors=True)
    with contextlib.suppress(OSError):
        for name in ("lock", "donor.lock"):
            (folder / name).unlink(missing_ok=True)
        folder.rmdir()


def _is_downloading(store: Store) -> bool:
    return any(map(is_locked, (store.folder / "downloads").glob(f"*/{LOCK_FILE}")))


def _copy_chunks(store: Store, target: Path, job: Job) -> None:
    pairs = [
        (old, BlobFolder(target / old.folder.name, store.checksums)) for old in (store.kept, store.donated)
    ]
    chunks = [(old, new, d, old.path(d).stat().st_size) for old, new in pairs for d in old.inventory()]
    needed = sum(size for _, new, digest, size in chunks if not new.path(digest).exists())
    require_space(target, needed, StoreCode.FOLDER_DISK_FULL)
    (target / _MOVING_FILE).touch()
    for name in FOLDERS:
        (target / name).mkdir(exist_ok=True)
    meter = Meter(job, Activity.MOVING(), sum(size for *_, size in chunks))
    for old, new, digest, size in chunks:
        if new.read(digest) is None and (data := old.read(digest)) is not None:
            new.write(digest, data, target / "work")
            new.flush(digest)
        meter.advance(size)
