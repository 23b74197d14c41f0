"""A folder of files that are named by their SHA-256."""

import contextlib
import errno
import io
import os
import secrets
import shutil
from pathlib import Path

from app.errors import PotluckError
from app.files import naming, retry_if_denied
from app.messages.store import StoreCode
from app.sizes import format_size
from app.store.checksums import Checksums
from app.store.direct_io import read_direct
from app.store.manifest import MAX_MANIFEST_BYTES, digest_of

_FREE_FLOOR_BYTES = 10**9
# A bad sector or a spoiled file. On Windows, EACCES is also a passing lock, such as a virus scanner's.
_UNREADABLE = {errno.EIO, errno.EBADMSG, *(() if os.name == "nt" else (errno.EACCES,))}


class DiskFullError(PotluckError):
    pass


def spare_space(folder: Path) -> int:
    """The bytes that may be written there. 1 GB always stays free, or a twentieth of a small drive."""
    usage = shutil.disk_usage(folder)
    return max(0, usage.free - min(_FREE_FLOOR_BYTES, usage.total // 20))


def require_space(folder: Path, needed: int, code: StoreCode = StoreCode.DISK_FULL) -> None:
    """`code` gives the remedy, which is another for a folder outside the store."""
    if needed > (spare := spare_space(folder)):
        raise DiskFullError(code(folder=folder, needed=format_size(needed), spare=format_size(spare)))


class BlobFolder:
    def __init__(self, folder: Path, checksums: Checksums) -> None:
        self.folder, self._checksums = folder, checksums

    def path(self, digest: str) -> Path:
        return Path(self._file(digest))

    def _file(self, digest: str) -> str:
        """Making a Path costs about as much as reading a small chunk."""
        return f"{self.folder}{os.sep}{digest[0]}{os.sep}{digest}"

    def inventory(self) -> set[str]:
        digests: set[str] = set()
        for part in self.folder.iterdir():
            if len(first := part.name) == 1:
                with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(part) as entries:
                    digests.update(e.name for e in entries if len(e.name) == 64 and e.name[0] == first)
        return digests

    def write(self, digest: str, data: bytes, drafts: Path) -> None:
        """`data` has been checked. The file appears whole or not at all. `drafts` is on the same drive."""
        require_space(self.folder, len(data))
        draft = drafts / secrets.token_hex(8)
        try:
            with naming(self.folder):
                draft.write_bytes(data)
            self.take(digest, draft)
            self._checksums.note(digest, data)
        finally:
            draft.unlink(missing_ok=True)

    def take(self, digest: str, file: Path) -> None:
        path = self.path(digest)
        path.parent.mkdir(exist_ok=True)
        try:
            file.replace(path)
        except PermissionError:
            # Windows will not replace a file that is being read, and that one has the same content.
            if not path.exists():
                retry_if_denied(lambda: file.replace(path))

    def flush(self, digest: str) -> None:
        with naming(self.folder), retry_if_denied(lambda: self.path(digest).open("r+b")) as file:
            os.fsync(file.fileno())

    def read(self, digest: str) -> bytes | None:
        """None if it is absent. A damaged file is dropped, and so is absent."""
        try:
            with retry_if_denied(lambda: io.FileIO(self._file(digest))) as file:
                data = file.readall() if os.fstat(file.fileno()).st_size <= MAX_MANIFEST_BYTES else b""
        except FileNotFoundError:
            return None
        except OSError as error:
            if error.errno not in _UNREADABLE:
                raise
            data = b""
        if digest_of(data) == digest:
            return data
        self.drop(digest)
        return None

    def read_into(self, digest: str, out: memoryview, room: memoryview | None = None) -> bool:
        """Like `read`, without a copy, and with the fast checksum where that is known.

        `room` is `out` with padding, aligned for a read that goes past the system's cache.
        """
        try:
            if self._fill(digest, out, room) == len(out) and self._checksums.passes(digest, out):
                return True
        except FileNotFoundError:
            return False
        except OSError:
            pass  # `read` tells a damaged file from a failure that must be raised
        data = self.read(digest)
        if data is None:
            return False
        if len(data) != len(out):
            raise PotluckError(StoreCode.WRONG_CHUNK_SIZE())
        out[:] = data
        return True

    def _fill(self, digest: str, out: memoryview, room: memoryview | None) -> int:
        if room is not None:
            with contextlib.suppress(OSError):
                return read_direct(self._file(digest), room)
        with io.FileIO(self._file(digest)) as file:
            return file.readinto(out)

    def read_range(self, digest: str, start: int, size: int) -> bytes | None:
        """The caller must check it. None if the chunk must be read whole again."""
        try:
            with io.FileIO(self._file(digest)) as file:
                file.seek(start)
                data = file.read(size)
        except OSError:
            return None
        return data if len(data) == size else None

    def drop(self, digest: str) -> bool:
        """False if it could not be deleted: the disk is read-only, or on Windows somebody is reading it."""
        try:
            self.path(digest).unlink(missing_ok=True)
        except OSError:
            return False
        return True
