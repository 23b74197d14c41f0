"""The donated part of the store, which never exceeds its quota."""

import contextlib
import shutil
import threading
from collections.abc import Iterable, Mapping, Set
from typing import TypeVar

import numpy as np

from app.errors import BusyError, PotluckError
from app.files import try_lock
from app.store import mirrors
from app.store.blobs import spare_space
from app.store.store import Store

Size = TypeVar("Size", int, np.ndarray)
_BLOCK_BYTES = 4096
_ENTRY_BYTES = 128  # of a file in its folder
_FOLDERS_BYTES = 20 * _BLOCK_BYTES


def footprint(size: Size) -> Size:
    """What a file takes on the disk."""
    taken: Size = -(-size // _BLOCK_BYTES) * _BLOCK_BYTES + _ENTRY_BYTES
    return taken


def donated_bytes(store: Store) -> int:
    """For whoever does not hold the Donation."""
    total = 0
    for digest in store.donated.inventory():
        with contextlib.suppress(FileNotFoundError):
            total += footprint(store.donated.path(digest).stat().st_size)
    return total


class QuotaError(PotluckError):
    def __init__(self) -> None:
        super().__init__("The donated disk is full. Give more of it, to hold more.")


class DonatedChunks:
    """One process at a time holds this. Others may take donated chunks away, but never add one."""

    def __init__(self, store: Store) -> None:
        store.check_present()
        self._store, self._shelf, self._drafts = store, store.donated, store.donated.folder / "drafts"
        self._exclusive = None
        if store.is_writable:
            self._exclusive = try_lock(store.folder / "donor.lock")
            if self._exclusive is None:
                raise BusyError(f"Another Potluck is donating from {store.folder}. Turn that one off first.")
            shutil.rmtree(self._drafts, ignore_errors=True)
            self._drafts.mkdir(exist_ok=True)
        self._lock = threading.Lock()
        self._sizes: dict[str, int] = {}
        self._limit = self._allowance = self.used = 0
        self.recount()

    def close(self) -> None:
        if self._exclusive:
            self._exclusive.release()

    def recount(self) -> None:
        """Call this while nothing is being put."""
        present = self._shelf.inventory()
        self._sizes = {digest: size for digest, size in self._sizes.items() if digest in present}
        for digest in present - self._sizes.keys():
            with contextlib.suppress(FileNotFoundError):
                self._sizes[digest] = footprint(self._shelf.path(digest).stat().st_size)
        self.used = sum(self._sizes.values())

    def set_quota(self, quota: int) -> int:
        """Returns the bytes that chunks may take. The rest is for folders and records."""
        overhead = _FOLDERS_BYTES + _BLOCK_BYTES * sum(not record.mine for record in self._store.records())
        spare = spare_space(self._shelf.folder) if self._exclusive else 0
        self._allowance = quota - overhead
        self._limit = max(0, min(self._allowance, self.used + spare))
        return self._limit

    def digests(self) -> Set[str]:
        return self._sizes.keys()

    def put(self, digest: str, data: bytes) -> None:
        """Space is charged before the first byte is written, and a draft becomes the chunk itself."""
        with self._lock:
            if digest in self._sizes:
                if self._shelf.path(digest).exists():
                    return
                self.used -= self._sizes.pop(digest)
            if self.used + footprint(len(data)) > self._limit:
                raise QuotaError
            self._shelf.write(digest, data, self._drafts)
            self._sizes[digest] = footprint(len(data))
            self.used += footprint(len(data))

    def make_room(self, needed: int, expendable: Iterable[str]) -> None:
        """Evicts from `expendable`, in order, until `needed` more bytes fit."""
        for digest in expendable:
            if self.used + needed <= self._limit:
                return
            self.evict(digest)

    def evict_unplanned(self, planned: Mapping[str, Set[str]], to_come: int = 0) -> None:
        """`planned` has the chunks to hold of each model on offer. Other models' stay while there is room."""
        resting = [record for record in self._store.records() if record.root not in planned]
        dormant: set[str] = set()
        for record in resting:
            with contextlib.suppress(PotluckError):
                dormant.update(manifest.digests if (manifest := self._store.manifest(record.root)) else ())
        wanted, roots = set(planned).union(*planned.values()), [record.root for record in resting]
        for digest in self._sizes.keys() - wanted - dormant - set(roots):
            self.evict(digest)
        self.trim_mirrors(to_come)
        self.make_room(to_come, [*(dormant - wanted), *roots])
        for record in resting:
            if not record.mine and record.root not in self._sizes:
                self._store.forget(record.root, unless_mine=True)

    def trim_mirrors(self, to_come: int = 0) -> None:
        """They share the quota, and go before any chunk does."""
        mirrors.trim(self._store, self._allowance - self.used - to_come)

    def evict(self, digest: str) -> None:
        with self._lock:
            if digest in self._sizes and self._shelf.drop(digest):
                self.used -= self._sizes.pop(digest)
