"""The folders in which downloads from the hub wait to be resumed."""

import contextlib
import shutil
import time
from pathlib import Path

from app.errors import printable
from app.files import is_locked

LOCK_FILE, NAME_FILE = ".lock", ".name"
_ABANDONED_AFTER_S = 7 * 24 * 3600


def drop_abandoned(downloads: Path) -> None:
    for folder in downloads.glob("*/"):
        with contextlib.suppress(OSError):
            newest = max(path.stat().st_mtime for path in (folder, *folder.iterdir()))
            if time.time() - newest > _ABANDONED_AFTER_S:
                shutil.rmtree(folder)


def _repositories(downloads: Path) -> dict[Path, str]:
    names = {}
    for file in downloads.glob(f"*/{NAME_FILE}"):
        with contextlib.suppress(OSError):
            names[file.parent] = printable(file.read_text("utf-8", "replace")[:200])
    return names


def unfinished(downloads: Path) -> list[str]:
    return sorted(set(_repositories(downloads).values()))


def discard(downloads: Path, repository: str) -> None:
    """Unless it is being downloaded."""
    for folder, name in _repositories(downloads).items():
        if name == repository and not is_locked(folder / LOCK_FILE):
            shutil.rmtree(folder)
