"""Reading files however they were saved, and writing them whole or not at all."""

import codecs
import contextlib
import errno
import functools
import json
import logging
import os
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from app.errors import PotluckError
from app.messages.config import ConfigCode
from app.sizes import format_size

if TYPE_CHECKING:
    import filelock

Record = TypeVar("Record", bound=msgspec.Struct)
Result = TypeVar("Result")
_MAX_RECORD_BYTES = 1 << 20
_RETRIES = 50 if os.name == "nt" else 0
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
log = logging.getLogger(__name__)


def retry_if_denied(action: Callable[[], Result]) -> Result:
    """Windows denies a file for a moment while a virus scanner or another process reads or replaces it."""
    for _ in range(_RETRIES):
        try:
            return action()
        except PermissionError:
            time.sleep(0.02)
    return action()


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def retry_if_full(write: Callable[[], None], expendable: Iterable[Path]) -> None:
    """While the disk is too full for `write`, deletes those of the files that are on it, one by one."""
    files = iter(expendable)
    while True:
        try:
            return write()
        except OSError as error:
            if not (is_disk_full(error) and error.filename):
                raise
            drive = Path(error.filename).parent.stat().st_dev
            if not (file := next((file for file in files if file.stat().st_dev == drive), None)):
                raise
        retry_if_denied(file.unlink)


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """The system names no file when writing to an open one fails."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise


def encoding_of(start: bytes) -> str:
    """UTF-8, unless a byte-order mark names another Unicode encoding."""
    return next((name for mark, name in _MARKS if start.startswith(mark)), "utf-8-sig")


def decode_text(data: bytes) -> str | None:
    """None if it is not text. Every kind of line end becomes \\n."""
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, limit: int) -> str:
    with retry_if_denied(lambda: path.open("rb")) as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise PotluckError(ConfigCode.FILE_TOO_LARGE(path=path, limit=format_size(limit)))
    if (text := decode_text(data)) is None:
        raise PotluckError(ConfigCode.NOT_TEXT(path=path))
    return text


def read_json_object(path: Path, limit: int, not_json: ConfigCode = ConfigCode.NOT_JSON) -> dict[str, Any]:
    try:
        value = json.loads(read_text(path, limit))
    except (ValueError, RecursionError) as error:
        raise PotluckError(not_json(path=path, reason=error)) from None
    if not isinstance(value, dict):
        raise PotluckError(ConfigCode.NOT_A_JSON_OBJECT(path=path))
    return value


def write_whole(path: Path, data: bytes) -> None:
    """Replaces the file durably, readable by this user alone."""
    draft = path.parent / f".{path.name[:40]}.{secrets.token_hex(4)}.tmp"
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        retry_if_denied(lambda: draft.replace(path))
    except OSError as error:
        error.filename = str(path)  # the user knows nothing of the draft
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def set_aside(path: Path) -> Path:
    """Renames a file that cannot be used, so that a new one never overwrites it."""
    aside = path.with_stem(f"{path.stem}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")
    return retry_if_denied(lambda: path.rename(aside))


def check_format(path: Path, found: object, version: int) -> None:
    """An editor or a script may have turned the number into text."""
    try:
        number = msgspec.convert(str(found).strip(), int, strict=False)
    except (msgspec.ValidationError, UnicodeError):
        number = 0
    if number > version:
        raise PotluckError(ConfigCode.NEWER_FORMAT(path=path))
    if number != version:
        raise PotluckError(ConfigCode.WRONG_FORMAT(path=path, text=str(found), format=version))


@functools.cache  # looking at a struct's fields costs more than reading the file
def _format_of(kind: type[msgspec.Struct]) -> int:
    return int(next(field.default for field in msgspec.structs.fields(kind) if field.name == "format"))


def read_record(path: Path, kind: type[Record]) -> Record:
    """One of our own small JSON files. The default of its `format` field is the version that we read."""
    raw = read_json_object(path, _MAX_RECORD_BYTES)
    version = _format_of(kind)
    check_format(path, raw.pop("format", version), version)
    try:
        return msgspec.convert(raw, kind)
    except msgspec.ValidationError as error:
        raise PotluckError(ConfigCode.DAMAGED_FILE(path=path, reason=error)) from None


def read_or_set_aside(path: Path, kind: type[Record]) -> Record:
    """For a file that a node can start without. A damaged one is kept under another name."""
    try:
        return read_record(path, kind) if path.exists() else kind()
    except PotluckError as error:
        log.warning("%s It is kept as %s.", error, set_aside(path).name)
        return kind()


def write_record(path: Path, record: msgspec.Struct) -> None:
    write_whole(path, msgspec.json.format(msgspec.json.encode(record)) + b"\n")


def try_lock(path: Path) -> "filelock.BaseFileLock | None":
    """The system releases the lock when its process ends, however that happens."""
    import filelock  # slow to import, and a client needs no lock

    lock = filelock.FileLock(path, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        return None
    return lock


def is_locked(path: Path) -> bool:
    if lock := try_lock(path):
        lock.release()
    return lock is None
