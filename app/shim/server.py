"""The socket at which the shim asks for chunks. For Linux only."""

import contextlib
import logging
import os
import secrets
import select
import socket
import struct
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from app.errors import CancelledError, PotluckError
from app.store.mirrors import INDEX_FORMAT

_REQUEST = struct.Struct("=III")  # as in preload/blocks.c: the format, the first chunk, how many
_REQUEST_S = 10.0
_FAR_OFFSET = 1 << 42  # beyond the largest model
log = logging.getLogger(__name__)


def _can_hold_handles(folder: Path) -> bool:
    """The shim keeps a time and an offset in a removed directory, which NFS, for one, forgets."""
    probe = tempfile.mkdtemp(dir=folder)
    handle = os.open(probe, os.O_RDONLY)
    try:
        Path(probe).rmdir()
        os.utime(handle, ns=(1, 1))
        found = os.fstat(handle)
        return (found.st_nlink, found.st_mtime_ns, os.lseek(handle, _FAR_OFFSET, 0)) == (0, 1, _FAR_OFFSET)
    finally:
        os.close(handle)


def private_folder(data: Path) -> Path | None:
    """A folder for sockets and the shim's handles. None if no file system here will do."""
    shared = (os.environ.get("XDG_RUNTIME_DIR"), tempfile.gettempdir())
    for folder in (data / "shim", *(Path(place, f"potluck-{os.getuid()}") for place in shared if place)):
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, exist_ok=True)
            found = folder.lstat()
            if found.st_uid == os.getuid() and not found.st_mode & 0o077 and _can_hold_handles(folder):
                return folder.absolute()
    return None


class ShimServer:
    """Each connection is one request. It ends when the mirror has the chunks, or cannot get them."""

    def __init__(
        self, folder: Path, chunks: int, fill: Callable[[range, Callable[[int], None]], None]
    ) -> None:
        self.path, self._chunks, self._fill = folder / f"{secrets.token_hex(8)}.sock", chunks, fill
        self._handlers: set[threading.Thread] = set()
        self._closed = False
        self._listener = socket.socket(socket.AF_UNIX)
        place = os.open(folder, os.O_RDONLY)  # its path may be too long for an address
        try:
            _clear_dead_sockets(folder, place)
            self._listener.bind(f"/proc/self/fd/{place}/{self.path.stem}")
            self._listener.listen(socket.SOMAXCONN)
        finally:
            os.close(place)
        (folder / self.path.stem).chmod(0o600)
        (folder / self.path.stem).rename(self.path)  # earlier, another node could take it for dead
        self._thread = threading.Thread(target=self._accept, name="shim", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed = True
        self.path.unlink(missing_ok=True)
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()

    def wait(self) -> None:
        """Waits for the requests that were in progress when it closed."""
        for thread in list(self._handlers):
            thread.join()

    def _accept(self) -> None:
        while not self._closed:
            with contextlib.suppress(OSError):
                thread = threading.Thread(target=self._handle, args=self._listener.accept()[:1], daemon=True)
                self._handlers.add(thread)
                thread.start()

    def _handle(self, program: socket.socket) -> None:
        hang_up = select.poll()
        hang_up.register(program, select.POLLIN)

        def advance(count: int) -> None:
            if self._closed or hang_up.poll(0):
                raise CancelledError

        try:
            with program, contextlib.suppress(PotluckError, OSError, struct.error):
                program.settimeout(_REQUEST_S)
                version, first, count = _REQUEST.unpack(program.recv(_REQUEST.size))
                if version == INDEX_FORMAT and first < first + count <= self._chunks:
                    self._fill(range(first, first + count), advance)
        except Exception:
            log.exception("a read failed")
        finally:
            self._handlers.discard(threading.current_thread())


def _clear_dead_sockets(folder: Path, place: int) -> None:
    for path in folder.glob("*.sock"):
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            try:
                probe.connect(f"/proc/self/fd/{place}/{path.name}")
            except ConnectionRefusedError:
                path.unlink(missing_ok=True)
            except OSError:
                continue
