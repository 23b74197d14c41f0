"""Checking a whole store, and moving it to another folder."""

import contextlib
import shutil
from collections.abc import Callable
from pathlib import Path

from app.errors import PotluckError
from app.files import is_locked, write_record, write_whole
from app.jobs import Job, Meter
from app.messages.common import Activity
from app.store.blobs import BlobFolder, require_space
from app.store.downloads import LOCK_FILE
from app.store.quota import DonatedChunks
from app.store.store import FOLDERS, MARKER_FILE, Marker, Store

_MOVING_FILE = "moving"
_DRIVE_LITTER = (
    "lost+found",
    "System Volume Information",
    "$RECYCLE.BIN",
    ".DS_Store",
    ".Spotlight-V100",
    ".fseventsd",
)


def verify(store: Store, job: Job) -> tuple[int, int]:
    """Reads every chunk, and drops the damaged ones. Returns how many there were of each."""
    store.check_present()
    chunks = [(shelf, digest) for shelf in (store.donated, store.kept) for digest in shelf.inventory()]
    meter, damaged = Meter(job, Activity.VERIFYING(), len(chunks), unit="chunks"), 0
    for shelf, digest in chunks:
        damaged += shelf.read(digest) is None
        meter.advance(1)
    return len(chunks), damaged


def move(store: Store, target: Path, switch: Callable[[], None], job: Job) -> None:
    """Copies, calls `switch` to make the copy the store, and only then deletes the original.

    Run again after an interruption, it goes on where it was.
    """
    here, there = store.folder.resolve(), target.resolve()
    if there.is_relative_to(here) or here.is_relative_to(there):
        raise PotluckError(f"{target} is the store's own folder, or nested with it. Choose another.")
    target.mkdir(parents=True, exist_ok=True)
    if not (target / _MOVING_FILE).exists() and any(
        path.name not in _DRIVE_LITTER for path in target.iterdir()
    ):
        raise PotluckError(f"{target} is not empty. Choose an empty or a new folder.")

    with (
        contextlib.closing(DonatedChunks(store)),
        store.locked() if store.is_writable else contextlib.nullcontext(),
    ):
        if store.is_writable and (store.has_writers() or _is_downloading(store)):
            raise PotluckError("A model is being added or fetched. Move the store when that has finished.")
        (target / _MOVING_FILE).touch()
        for name in FOLDERS:
            (target / name).mkdir(exist_ok=True)
        _copy_chunks(store, target, job)
        shutil.copytree(
            store.folder / "downloads",
            target / "downloads",
            dirs_exist_ok=True,
            copy_function=shutil.copyfile,
        )
        for stale in (target / "models").iterdir():
            stale.unlink()
        for record in (store.folder / "models").glob("*.json"):
            write_whole(target / "models" / record.name, record.read_bytes())
        write_record(target / MARKER_FILE, Marker())
        switch()
        (target / _MOVING_FILE).unlink()
        if not store.is_writable:
            job.notify(f"{store.folder} is read-only, so the old copy is still there.")
            return
        (store.folder / MARKER_FILE).unlink()
    _clear_out(store.folder)


def erase(folder: Path) -> None:
    """Only what a store is made of, since the folder may be a whole drive."""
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
    pairs = [(shelf, BlobFolder(target / shelf.folder.name)) for shelf in (store.kept, store.donated)]
    chunks = [(old, new, d, old.path(d).stat().st_size) for old, new in pairs for d in old.inventory()]
    require_space(target, sum(size for _, new, digest, size in chunks if not new.path(digest).exists()))
    meter = Meter(job, Activity.MOVING(), sum(size for *_, size in chunks))
    for old, new, digest, size in chunks:
        if new.read(digest) is None and (data := old.read(digest)) is not None:
            new.write(digest, data, target / "work")
            new.flush(digest)
        meter.advance(size)
