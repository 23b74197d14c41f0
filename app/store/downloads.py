"""The folders in which a model that is being added waits to be resumed."""

import contextlib
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from app.errors import PotluckError
from app.files import is_locked, naming, try_lock
from app.messages.hub import HubCode
from app.messages.message import printable
from app.store.manifest import Chunk, digest_of

LOCK_FILE, NAME_FILE, CHOICES_FILE, JOURNAL_FILE = ".lock", ".name", ".choices", ".journal"
_NOT_DOWNLOADED = LOCK_FILE, NAME_FILE, CHOICES_FILE
_ABANDONED_AFTER_S = 7 * 24 * 3600


class Choices(NamedTuple):
    """What the owner gave besides the source."""

    name: str | None = None
    precision: Literal["q8", "q4"] | None = None
    keep: int | None = None


class _Line(msgspec.Struct, array_like=True):
    format: int
    recipe: str  # the digest of the pack's description, which decides how tensors are packed
    path: str
    chunks: list[Chunk]


def _lines(journal: Path) -> Iterator[_Line]:
    with contextlib.suppress(FileNotFoundError), journal.open("rb") as file:
        for text in file:
            with contextlib.suppress(msgspec.MsgspecError, UnicodeError):  # a crash may tear the last line
                if (line := msgspec.json.decode(text, type=_Line)).format == 1:
                    yield line


def promised_chunks(downloads: Path) -> set[str]:
    """The chunks of partly added models, which a sweep must keep."""
    journals = downloads.glob(f"*/{JOURNAL_FILE}")
    latest = {(path, line.recipe, line.path): line.chunks for path in journals for line in _lines(path)}
    return {digest for chunks in latest.values() for digest, _ in chunks}


class Download:
    """Holds files from the hub, and a journal of the tensors that are packed."""

    def __init__(self, downloads: Path, source: str, version: str, is_listed: bool = True) -> None:
        """One that `is_listed` is among the `unfinished`."""
        self.folder = downloads / digest_of(f"{source}@{version}".encode(errors="replace"))[:16]
        self.folder.mkdir(exist_ok=True)
        if (lock := try_lock(self.folder / LOCK_FILE)) is None:
            raise PotluckError(HubCode.ALREADY_ADDING(source=source))
        self._lock = lock
        if is_listed:
            with contextlib.suppress(OSError):
                (self.folder / NAME_FILE).write_text(source, "utf-8", "replace")

    def remember(self, choices: Choices) -> None:
        with contextlib.suppress(OSError):
            (self.folder / CHOICES_FILE).write_bytes(msgspec.json.encode(choices))

    def close(self) -> None:
        self._lock.release()
        with contextlib.suppress(OSError):
            if all(path.name in _NOT_DOWNLOADED for path in self.folder.iterdir()):
                shutil.rmtree(self.folder)

    def discard(self) -> None:
        for path in self.folder.iterdir():
            if path.name not in _NOT_DOWNLOADED:
                path.unlink()

    def packed(self, recipe: str) -> dict[str, list[Chunk]]:
        return {
            line.path: line.chunks for line in _lines(self.folder / JOURNAL_FILE) if line.recipe == recipe
        }

    def note(self, recipe: str, path: str, chunks: list[Chunk]) -> None:
        with naming(journal := self.folder / JOURNAL_FILE), journal.open("ab") as file:
            file.write(b"\n" + msgspec.json.encode(_Line(1, recipe, path, chunks)))


def drop_abandoned(downloads: Path) -> bool:
    """Deletes downloads that nobody has touched for a week. Returns whether there were any."""
    dropped = False
    for folder in downloads.glob("*/"):
        with contextlib.suppress(OSError):
            newest = max(path.stat().st_mtime for path in (folder, *folder.iterdir()))
            if time.time() - newest > _ABANDONED_AFTER_S:
                shutil.rmtree(folder)
                dropped = True
    return dropped


def _repositories(downloads: Path) -> dict[Path, str]:
    names = {}
    for file in downloads.glob(f"*/{NAME_FILE}"):
        with contextlib.suppress(OSError):
            names[file.parent] = printable(file.read_text("utf-8", "replace")[:4096])
    return names


def unfinished(downloads: Path) -> list[str]:
    return sorted(set(_repositories(downloads).values()))


def choices_for(downloads: Path, repository: str) -> Choices:
    for folder, name in _repositories(downloads).items():
        with contextlib.suppress(OSError, msgspec.MsgspecError):  # release 0.1 recorded none
            if name == repository:
                return msgspec.json.decode((folder / CHOICES_FILE).read_bytes(), type=Choices)
    return Choices()


def discard(downloads: Path, repository: str) -> None:
    """Deletes what has been downloaded of it, unless the download is running."""
    for folder, name in _repositories(downloads).items():
        if name == repository and not is_locked(folder / LOCK_FILE):
            shutil.rmtree(folder)
