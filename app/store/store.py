"""The store: chunks that the owner keeps, chunks that are donated, and a record of each model."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import filelock
import msgspec

from app.config.keys import Hex32
from app.errors import PotluckError
from app.files import is_locked, read_record, retry_if_denied, retry_if_full, try_lock, write_record
from app.messages.store import StoreCode
from app.store.blobs import BlobFolder, spare_space
from app.store.checksums import Checksums
from app.store.claims import Claim
from app.store.downloads import promised_chunks
from app.store.manifest import Chunk, Manifest, digest_of

MARKER_FILE, UNWANTED_FILE = "store.json", "unwanted.json"
FOLDERS = ("kept", "donated", "models", "work", "downloads", "mirrors")
_LOCK_TIMEOUT_S = 120  # longer than sweeping a million chunks takes
_MAX_UNWANTED = 4096


class Marker(msgspec.Struct):
    format: int = 1


class ModelRecord(msgspec.Struct):
    root: Hex32
    mine: bool = False  # the owner asked for it, so its kept chunks stay until it is removed
    names: dict[str, float] = {}  # those that the owner gave it, and when
    claims: list[Claim] = []
    licence: str = ""
    format: int = 1
    chat_template: str = ""  # that the owner gave, in place of the pack's
    asked_by: str = ""  # the publisher key of the member that asked the pool to take it up
    asked_at: float = 0.0
    may_use_token: bool = False  # the owner agreed that fetching it for that member uses the hub token
    sampling: dict[str, float] = {}  # as the model's own files recommend it; it is no part of the pack

    def add_claim(self, claim: Claim) -> None:
        self.claims = [*(old for old in self.claims if (old.key, old.name) != (claim.key, claim.name)), claim]


class _Unwanted(msgspec.Struct):
    roots: list[Hex32] = []
    format: int = 1


class StoreGoneError(PotluckError):
    """Its drive is away."""


class Store:
    """Any number of threads and processes may use one folder at once."""

    def __init__(self, folder: Path, create: bool = True) -> None:
        self.folder = folder
        self.checksums = Checksums(folder / "models")
        self.kept, self.donated = (BlobFolder(folder / name, self.checksums) for name in ("kept", "donated"))
        self._manifests: dict[str, Manifest] = {}
        if create and not (folder / MARKER_FILE).exists():
            for name in FOLDERS:
                (folder / name).mkdir(parents=True, exist_ok=True)
            write_record(folder / MARKER_FILE, Marker())
        self.check_present()
        read_record(folder / MARKER_FILE, Marker)
        # A store that cannot be written to can still be read.
        with contextlib.suppress(OSError):
            for name in FOLDERS:
                (folder / name).mkdir(exist_ok=True)
            if any((folder / "work").iterdir()):
                self.sweep()

    @property
    def is_writable(self) -> bool:
        return os.access(self.folder, os.W_OK)

    def check_present(self) -> None:
        if not (self.folder / MARKER_FILE).is_file():
            raise StoreGoneError(StoreCode.GONE(folder=self.folder))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        self.check_present()
        try:
            with filelock.FileLock(self.folder / "lock", timeout=_LOCK_TIMEOUT_S):
                yield
        except filelock.Timeout:
            raise PotluckError(StoreCode.LOCKED(folder=self.folder)) from None

    def _record_path(self, root: str) -> Path:
        return self.folder / "models" / f"{root}.json"

    def _write(self, path: Path, record: msgspec.Struct) -> None:
        """On a full disk the checksums make room, since they only save time."""
        retry_if_full(lambda: write_record(path, record), self.checksums.files())

    def record(self, root: str) -> ModelRecord | None:
        try:
            return read_record(self._record_path(root), ModelRecord)
        except FileNotFoundError:
            return None
        except PotluckError:
            # Only its names are lost: the file's own name is the root, and its chunks stay.
            return ModelRecord(root, mine=True)

    def records(self) -> list[ModelRecord]:
        self.check_present()
        roots = sorted(path.stem for path in (self.folder / "models").glob("?" * 64 + ".json"))
        return [record for root in roots if (record := self.record(root))]

    def update(self, root: str, change: Callable[[ModelRecord], None]) -> None:
        with self.locked():
            before = self.record(root)
            record = msgspec.json.decode(msgspec.json.encode(before or ModelRecord(root)), type=ModelRecord)
            change(record)
            if record != before:
                self._write(self._record_path(root), record)

    def forget(self, root: str, unless_mine: bool = False, name: str | None = None) -> str | None:
        """Removes the model, and frees the kept chunks that no other uses. Returns as `sweep` does.

        Given a `name`, a model that has others loses only that one. This is decided under the lock,
        since another process may be adding or removing one of them.
        """
        with self.locked():
            record = self.record(root)
            if record and unless_mine and record.mine:
                return None
            if record and name and record.names.keys() - {name}:
                record.names.pop(name, None)
                record.claims = [claim for claim in record.claims if claim.name != name]
                self._write(self._record_path(root), record)
                return None
            self._note_sweep_due()
            retry_if_denied(lambda: self._record_path(root).unlink(missing_ok=True))
            self._manifests.pop(root, None)
        return self.sweep()

    def unwanted(self) -> list[str]:
        """The models that the owner has removed or declined, which a donor does not take up by itself."""
        try:
            return read_record(self.folder / "models" / UNWANTED_FILE, _Unwanted).roots
        except (FileNotFoundError, PotluckError):
            return []

    def set_unwanted(self, root: str, is_unwanted: bool = True) -> None:
        with self.locked():
            if (root in (roots := self.unwanted())) != is_unwanted:
                roots = [*roots, root] if is_unwanted else [other for other in roots if other != root]
                self._write(self.folder / "models" / UNWANTED_FILE, _Unwanted(roots[-_MAX_UNWANTED:]))

    def manifest(self, root: str) -> Manifest | None:
        if root not in self._manifests and (data := self.read(root)) is not None:
            self._manifests[root] = Manifest(data)
        return self._manifests.get(root)

    def read(self, digest: str) -> bytes | None:
        # A chunk may move from donated to kept at any moment, so they are tried in that order.
        return self.donated.read(digest) or self.kept.read(digest)

    def read_into(self, digest: str, out: memoryview, room: memoryview | None = None) -> bool:
        # Most chunks are kept ones. That folder is tried again for a chunk that has just moved there.
        return any(blobs.read_into(digest, out, room) for blobs in (self.kept, self.donated, self.kept))

    def save_checksums(self, manifest: Manifest) -> None:
        """For the next process that loads the model. It never fails."""
        with contextlib.suppress(OSError):
            if self._record_path(manifest.root).exists() and spare_space(self.folder):
                self.checksums.save(manifest)

    def read_range(self, digest: str, start: int, size: int) -> bytes | None:
        return self.kept.read_range(digest, start, size) or self.donated.read_range(digest, start, size)

    def inventory(self) -> set[str]:
        self.check_present()
        return self.donated.inventory() | self.kept.inventory()

    @contextlib.contextmanager
    def writing(self) -> Iterator["Writer"]:
        """While any writer is at work, nothing is swept."""
        drafts = self.folder / "work" / secrets.token_hex(8)
        with self.locked():
            drafts.mkdir()
            alive = try_lock(drafts / "lock")
        assert alive
        finished = False
        try:
            yield Writer(self, drafts)
            finished = True
        finally:
            alive.release()
            with contextlib.suppress(OSError, PotluckError):
                if finished:
                    with self.locked():
                        shutil.rmtree(drafts, ignore_errors=True)
                if any(drafts.parent.iterdir()):
                    self.sweep()

    def sweep_soon(self) -> None:
        """Sweeps now or, if a writer is at work, when the last one has finished."""
        self._note_sweep_due()
        self.sweep()

    def _note_sweep_due(self) -> None:
        """For a later sweep, if this one is cut short or must wait. A full disk needs the sweep most."""
        with contextlib.suppress(OSError):
            (self.folder / "work" / "unswept").touch()

    def has_writers(self) -> bool:
        """Call this with the store locked."""
        return any(
            is_locked(drafts / "lock") for drafts in (self.folder / "work").iterdir() if drafts.is_dir()
        )

    def sweep(self) -> str | None:
        """Deletes what dead writers left, and the kept chunks that no model of the owner lists.

        If a model has lost its manifest, nobody knows which chunks are its own: its root is returned instead.
        """
        with self.locked():
            if self.has_writers():
                return None
            listed = promised_chunks(self.folder / "downloads")
            records = self.records()
            self.checksums.sweep({record.root for record in records})
            for record in records:
                manifest = self.manifest(record.root)
                if manifest is None and record.mine:
                    return record.root
                if manifest and record.mine:
                    listed.update(manifest.digests, [record.root])
            for digest in self.kept.inventory() - listed:
                self.kept.drop(digest)
            for leftover in [*(self.folder / "models").glob(".*.tmp"), *(self.folder / "work").iterdir()]:
                if leftover.is_dir():
                    shutil.rmtree(leftover, ignore_errors=True)
                else:
                    leftover.unlink()
        return None


class Writer:
    """Adds chunks that the owner keeps."""

    def __init__(self, store: Store, drafts: Path) -> None:
        self._store, self._drafts = store, drafts

    def put(self, digest: str, data: bytes) -> None:
        """`data` has been checked against `digest`."""
        self._store.kept.write(digest, data, self._drafts)
        self._store.donated.drop(digest)

    def adopt(self, digest: str) -> bool:
        """Makes a donated chunk a kept one, so that it cannot be evicted."""
        try:
            self._store.kept.take(digest, self._store.donated.path(digest))
        except (FileNotFoundError, PermissionError):
            return False
        return True

    def add(self, data: bytes) -> Chunk:
        digest = digest_of(data)
        # The stored copy is read and so checked. That is why adding a model again repairs it.
        if self._store.kept.read(digest) is None:
            self.put(digest, data)
        else:
            self._store.checksums.note(digest, data)
        return digest, len(data)

    def commit(self, manifest: Manifest, claim: Claim, kept: Iterable[str] | None = None) -> None:
        """Flushes the model's chunks, or only the `kept` ones, and then records its name."""
        self.add(manifest.data)
        for digest in {*(manifest.digests if kept is None else kept), manifest.root}:
            self._store.kept.flush(digest)

        def name_it(record: ModelRecord) -> None:
            record.mine = True
            record.names[claim.name] = claim.signed_at / 1000
            record.add_claim(claim)

        self._store.update(manifest.root, name_it)
        self._store.save_checksums(manifest)

    def keep(self, manifest: Manifest) -> None:
        """Makes a model the owner's before its chunks are fetched, so that an interruption loses none."""
        self.add(manifest.data)
        self._store.kept.flush(manifest.root)
        self._store.update(manifest.root, lambda record: setattr(record, "mine", True))
