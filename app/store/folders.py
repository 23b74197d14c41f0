"""Checks the folders that a user names, so that an error says what is wrong with the path."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from app.errors import PotluckError
from app.messages.store import StoreCode

_SHOWN_CHARACTERS = 100  # of a path that cannot be used
# What a system puts at the top of a drive that is otherwise empty.
_SYSTEM_ENTRIES = (
    "lost+found",
    "System Volume Information",
    "$RECYCLE.BIN",
    ".DS_Store",
    ".Spotlight-V100",
    ".fseventsd",
)
_WINDOWS_PATH_TOO_LONG = 206


def invalid_path(folder: Path) -> PotluckError:
    return PotluckError(StoreCode.FOLDER_NAME_INVALID(path=str(folder)[-_SHOWN_CHARACTERS:]))


@contextlib.contextmanager
def _explaining_bad_names(folder: Path) -> Iterator[None]:
    try:
        yield
    except ValueError:  # a NUL, or a character that the system's encoding lacks
        raise invalid_path(folder) from None
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG or getattr(error, "winerror", 0) == _WINDOWS_PATH_TOO_LONG:
            raise PotluckError(StoreCode.FOLDER_NAME_TOO_LONG(path=str(folder)[:_SHOWN_CHARACTERS])) from None
        if error.errno in (errno.EINVAL, errno.EILSEQ):
            raise invalid_path(folder) from None
        raise


def missing_parts(folder: Path) -> list[Path]:
    """The folders that would have to be made, outermost first. Raises if something else is in the way."""
    missing: list[Path] = []
    with _explaining_bad_names(folder):
        for path in (folder, *folder.parents):
            try:
                if not stat.S_ISDIR(path.stat().st_mode):
                    raise PotluckError(StoreCode.FOLDER_IS_A_FILE(path=path))
                break
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                    raise
                if os.path.lexists(path):
                    raise PotluckError(StoreCode.FOLDER_LINK_BROKEN(path=path)) from None
                missing.append(path)
    return missing[::-1]


def require_empty(folder: Path) -> None:
    """A folder that does not exist yet counts as empty."""
    if not missing_parts(folder) and any(path.name not in _SYSTEM_ENTRIES for path in folder.iterdir()):
        raise PotluckError(StoreCode.FOLDER_NOT_EMPTY(folder=folder))


@contextlib.contextmanager
def writable(folder: Path) -> Iterator[None]:
    """Makes the folder. If the block fails, the folders that were made for it and are still empty go."""
    with contextlib.ExitStack() as undo:
        with _explaining_bad_names(folder):
            for path in missing_parts(
                folder
            ):  # `mkdir(parents=True)` would overflow the stack on a deep path
                _require_access(path.parent)
                path.mkdir(exist_ok=True)
                undo.callback(_remove_if_empty, path)
        _require_access(folder)
        yield
        undo.pop_all()


def _require_access(folder: Path) -> None:
    if folder.exists() and not os.access(folder, os.W_OK):
        raise PotluckError(StoreCode.FOLDER_NOT_WRITABLE(folder=folder))


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()
