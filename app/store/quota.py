"""The donated part of the store, which never exceeds its quota."""

import contextlib
import shutil
import threading
from collections.abc import Callable, Iterable, Mapping, Set
from typing import TypeVar

import numpy as np
from filelock import BaseFileLock

from app.errors import BusyError, PotluckError
from app.files import is_locked, try_lock
from app.messages.message import Message
from app.messages.store import StoreCode
from app.sizes import format_size
from app.store import mirrors
from app.store.blobs import spare_space
from app.store.store import Store

Size = TypeVar("Size", int, np.ndarray)
_BLOCK_BYTES = 4096
_ENTRY_BYTES = 128  # of a file in its folder
_FOLDERS_BYTES = 20 * _BLOCK_BYTES
_NOTABLE_BYTES = 16 << 20  # other programs free less than this all the time


def footprint(size: Size) -> Size:
    """What a file takes on the disk."""
    taken: Size = -(-size // _BLOCK_BYTES) * _BLOCK_BYTES + _ENTRY_BYTES
    return taken


def donated_bytes(store: Store) -> int:
    """Counted from the disk, for a caller that holds no `DonatedChunks`."""
    total = 0
    for digest in store.donated.inventory():
        with contextlib.suppress(FileNotFoundError):
            total += footprint(store.donated.path(digest).stat().st_size)
    return total


class QuotaError(PotluckError):
    """No more can be stored for others."""


class DonatedChunks:
    """One process at a time holds this. Others may take donated chunks away, but never add one."""

    def __init__(self, store: Store) -> None:
        store.check_present()
        self._store, self._blobs, self._drafts = store, store.donated, store.donated.folder / "drafts"
        self._lock_file = store.folder / "donor.lock"
        self._exclusive = self._take_over() if store.is_writable else None
        self._lock = threading.Lock()
        self._sizes: dict[str, int] = {}
        self._limit = self._allowance = self.used = 0
        self.recount()

    def _take_over(self) -> BaseFileLock:
        if (lock := try_lock(self._lock_file)) is None:
            raise BusyError(StoreCode.ALREADY_DONATING(folder=self._store.folder))
        shutil.rmtree(self._drafts, ignore_errors=True)
        return lock

    def renew_lock(self) -> None:
        """A drive that was unplugged comes back without its locks."""
        self._store.check_present()
        if self._store.is_writable and not is_locked(self._lock_file):
            self._release()
            self._exclusive = self._take_over()

    def _release(self) -> None:
        if self._exclusive:
            with contextlib.suppress(OSError):  # its drive may be gone
                self._exclusive.release()

    def close(self) -> None:
        with self._lock:
            self._limit = 0  # a thread that still has this object can put no more
        self._release()

    def recount(self) -> None:
        with self._lock:
            present = self._blobs.inventory()
            self._sizes = {digest: size for digest, size in self._sizes.items() if digest in present}
            for digest in present - self._sizes.keys():
                with contextlib.suppress(FileNotFoundError):
                    self._sizes[digest] = footprint(self._blobs.path(digest).stat().st_size)
            self.used = sum(self._sizes.values())

    def set_quota(self, quota: int) -> int:
        """Returns the bytes that chunks may take. The rest is for folders and records."""
        overhead = _FOLDERS_BYTES + _BLOCK_BYTES * sum(not record.mine for record in self._store.records())
        self._allowance = quota - overhead
        # A limit that followed every rise of the free space would keep the donor's plan from settling.
        if (limit := self._measure_limit()) < self._limit or limit == self._allowance or self.has_more_room():
            self._limit = limit
        return self._limit

    def _measure_limit(self) -> int:
        spare = spare_space(self._blobs.folder) if self._exclusive else 0
        return max(0, min(self._allowance, self.used + spare))

    def has_more_room(self) -> bool:
        """Whether the disk held the chunks below the quota, and has had space freed since `set_quota`."""
        return self._measure_limit() > self._limit + min(self._limit // 100, _NOTABLE_BYTES)

    def digests(self) -> Set[str]:
        with self._lock:
            return set(self._sizes)

    def bytes_of(self, digests: Iterable[str]) -> int:
        return sum(self._sizes.get(digest, 0) for digest in digests)

    @property
    def free(self) -> int:
        return self._limit - self.used

    def put(self, digest: str, data: bytes) -> None:
        """Space is charged before the first byte is written, and a draft becomes the chunk itself."""
        with self._lock:
            if digest in self._sizes:
                if self._blobs.path(digest).exists():
                    return
                self.used -= self._sizes.pop(digest)
            if self.used + footprint(len(data)) > self._limit:
                raise QuotaError(self._why_full(footprint(len(data))))
            self._drafts.mkdir(exist_ok=True)
            self._blobs.write(digest, data, self._drafts)
            self._sizes[digest] = footprint(len(data))
            self.used += footprint(len(data))

    def _why_full(self, needed: int) -> Message:
        """A larger quota helps only if the quota is what sets the limit."""
        if self.used + needed > self._allowance:
            return StoreCode.QUOTA_FULL()
        if not self._exclusive:
            return StoreCode.READ_ONLY(folder=self._store.folder)
        spare = format_size(max(0, self._limit - self.used))
        return StoreCode.DISK_FULL(folder=self._store.folder, needed=format_size(needed), spare=spare)

    def make_room(self, needed: int, expendable: Iterable[str]) -> None:
        """Evicts from `expendable`, in order, until `needed` more bytes fit."""
        for digest in expendable:
            if self.used + needed <= self._limit:
                return
            self.evict(digest)

    def evict_unplanned(
        self, planned: Mapping[str, Set[str]], to_come: int = 0, spared: Callable[[], Set[str]] = set
    ) -> None:
        """`planned` has the chunks to hold of each donated model. Those of other models stay if they fit.

        `spared` gives chunks that stay too. Another thread may put more of them meanwhile.
        """
        stored = self.digests()
        unplanned = [record for record in self._store.records() if record.root not in planned]
        of_unplanned: set[str] = set()
        for record in unplanned:
            with contextlib.suppress(PotluckError):
                of_unplanned.update(
                    manifest.digests if (manifest := self._store.manifest(record.root)) else ()
                )
        wanted, roots = set(planned).union(spared(), *planned.values()), [record.root for record in unplanned]
        for digest in stored - wanted - of_unplanned - set(roots):
            self.evict(digest)
        self.trim_mirrors(to_come)
        self.make_room(to_come, [*(of_unplanned - wanted), *(r for r in roots if r not in wanted)])
        for record in unplanned:
            if not record.mine and record.root not in self._sizes:
                self._store.forget(record.root, unless_mine=True)

    def trim_mirrors(self, to_come: int = 0) -> None:
        """Mirrors share the quota, and are evicted before any chunk is."""
        mirrors.trim(self._store, self._allowance - self.used - to_come)

    def evict(self, digest: str) -> None:
        with self._lock:
            if digest in self._sizes and self._blobs.drop(digest):
                self.used -= self._sizes.pop(digest)
