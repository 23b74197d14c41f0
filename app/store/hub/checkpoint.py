"""One revision of a repository: its files in the Hugging Face cache, downloaded whole, or read in ranges.

huggingface_hub gives the token and the cache. The transfers are done here, because it starts a file afresh
after a crash, cannot be cancelled, and reads no ranges.
"""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from huggingface_hub import constants
from huggingface_hub.file_download import repo_folder_name

from app.files import naming, retry_if_denied
from app.jobs import Job, Meter
from app.messages.common import Activity
from app.messages.hub import HubCode
from app.store.blobs import require_space
from app.store.hub.client import HubClient
from app.store.hub.errors import (
    DOWNLOADS_OF_A_DAMAGED_FILE,
    ChecksumError,
    DamagedHeaderError,
    HubError,
    TransientError,
)
from app.store.hub.listing import FileFacts, RepositoryListing
from app.store.hub.read_ahead import FileSpan, ReadAhead
from app.store.hub.remote_file import RemoteFile
from app.store.hub.retries import cancellable
from app.throttle import Throttle


def _cache_folder(environment: Mapping[str, str]) -> Path:
    if cache := environment.get("HF_HUB_CACHE"):
        return Path(os.path.expanduser(cache))  # noqa: PTH111, which raises for an unknown user
    if home := environment.get("HF_HOME"):
        return Path(os.path.expanduser(home), "hub")  # noqa: PTH111
    return Path(constants.HF_HUB_CACHE)


def _cached_files(repository: str, revision: str, environment: Mapping[str, str]) -> dict[str, Path]:
    folder = _cache_folder(environment) / repo_folder_name(repo_id=repository, repo_type="model")
    with contextlib.suppress(OSError, ValueError):
        revision = (folder / "refs" / revision).read_text("ascii").strip()
    with contextlib.suppress(OSError, ValueError):
        snapshot = folder / "snapshots" / revision
        return {path.relative_to(snapshot).as_posix(): path for path in snapshot.rglob("*") if path.is_file()}
    return {}


class HubFile:
    """Read from the disk once it has been fetched, and until then from the hub."""

    def __init__(self, hub: "HubCheckpoint", name: str, size: int) -> None:
        self._hub, self.name, self.size = hub, name, size

    def read(self, offset: int, count: int) -> bytes:
        end = min(offset + count, self.size)
        return self._hub.read(self.name, offset, end) if offset < end else b""


class HubCheckpoint:
    def __init__(
        self,
        repository: str,
        revision: str,
        folder_for: Callable[[str], Path],
        throttle: Throttle,
        job: Job,
        environment: Mapping[str, str],
    ) -> None:
        """`folder_for` gives the place for the downloads of a revision."""
        self._client, self._throttle, self.job = HubClient(repository, environment), throttle, job
        self._remotes: dict[str, RemoteFile] = {}
        self._read_ahead: ReadAhead | None = None
        self._are_git_ids_true = True
        self._listing: RepositoryListing | None = None
        self.outage: HubError | None = None  # why only the cache is used
        try:
            self._list(repository, revision, environment)
            self.folder = folder_for(self.revision)
        except BaseException:
            self.close()
            raise

    def _list(self, repository: str, revision: str, environment: Mapping[str, str]) -> None:
        if self._client.is_offline:
            self.outage = HubError(HubCode.OFFLINE_MODE(repository=repository))
        else:
            try:
                self._listing = RepositoryListing(self._client, revision, self.job)
            except TransientError as error:
                self.outage = error
        self.revision = self._listing.revision if self._listing else revision
        self.licence = self._listing.licence if self._listing else ""
        self._cached = _cached_files(repository, self.revision, environment)
        self.names = self._cached.keys() | (self._listing.names if self._listing else ())
        if self.outage and not any(name.endswith((".safetensors", ".gguf")) for name in self.names):
            raise self.outage

    def close(self) -> None:
        for remote in self._remotes.values():
            remote.close()
        self._client.close()

    def _own_path(self, name: str) -> Path:
        return self.folder / re.sub(r'[/\\:*?"<>|\x00-\x1f]', "_", name)

    def locate(self, name: str) -> Path:
        """Where the file is if it has been fetched."""
        return self._cached.get(name) or self._own_path(name)

    def drop(self, name: str) -> None:
        self._own_path(name).unlink(missing_ok=True)

    def _remote(self, name: str) -> RemoteFile:
        if name not in self._remotes:
            assert self._listing  # without one, every name is in the cache
            facts = self._listing.facts(name, self.job)
            self._remotes[name] = RemoteFile(self._client, self._throttle, self.revision, name, facts)
        return self._remotes[name]

    def reach(self, name: str) -> HubFile | None:
        if name not in self.names:
            if self.outage:
                raise self.outage
            return None
        path = self.locate(name)
        return HubFile(self, name, path.stat().st_size if path.is_file() else self._remote(name).facts.size)

    def read(self, name: str, start: int, end: int) -> bytes:
        if (read_ahead := self._read_ahead) and (remote := self._remotes.get(name)):
            data = read_ahead.read(remote, start, end)
            if data is not None:
                return data
        if (path := self.locate(name)).is_file():
            with path.open("rb") as file:
                file.seek(start)
                return file.read(end - start)
        remote = self._remote(name)
        if read_ahead or start > len(remote.header):
            return self._request(remote, start, end)
        if end > len(remote.header):
            remote.header += self._request(remote, len(remote.header), end)
        return remote.header[start:end]

    def _request(self, remote: RemoteFile, start: int, end: int) -> bytes:
        job = self.job
        for other in list(self._remotes.values()):
            if other is not remote and not self._read_ahead:
                other.close()  # or a server that ignores ranges would keep a connection open for each shard
        return cancellable(lambda: remote.read(start, end, job), job)

    def check_headers(self, only: str | None = None) -> None:
        """Fetches the files' headers again, and raises if one had been damaged on its way."""
        for remote in [remote for name, remote in self._remotes.items() if only in (None, name)]:
            self._replace_header(remote, self._request(remote, 0, len(remote.header)))

    def _replace_header(self, remote: RemoteFile, header: bytes) -> None:
        if header != remote.header:
            remote.header = header
            raise DamagedHeaderError(HubCode.ARRIVED_DAMAGED(name=remote.name))

    @contextlib.contextmanager
    def reading(
        self, tasks: Sequence[Sequence[tuple[str, int, int]]], checked: str | None = None
    ) -> Iterator[ReadAhead]:
        """Fetches ahead what each task will read: files' names, starts and ends.

        At the end, the file `checked` is held to the hub's checksum.
        """
        names = {name for extents in tasks for name, _, _ in extents}
        remotes = {name: self._remote(name) for name in names if not self.locate(name).is_file()}
        hashed = next((r for name, r in remotes.items() if name == checked), None)
        if hashed and (not hashed.facts.checksum or hashed.facts.has_git_id):
            hashed = None
        extents = [
            [FileSpan(remotes[n], start, end) for n, start, end in own if n in remotes] for own in tasks
        ]
        self._read_ahead = read_ahead = ReadAhead(extents, hashed, self.job)
        try:
            yield read_ahead
            is_intact = not hashed or read_ahead.digest() == hashed.facts.checksum
        finally:
            read_ahead.close()
            self._read_ahead = None
        if hashed and not is_intact:
            raise ChecksumError(HubCode.ARRIVED_DAMAGED(name=hashed.name))

    def fetch(self, names: Sequence[str]) -> None:
        """Downloads whole files. Skips names that the repository lacks."""
        remotes = [
            self._remote(name) for name in names if name in self.names and not self.locate(name).exists()
        ]
        done = sum(path.stat().st_size for r in remotes if (path := self._partial(r)).exists())
        total = sum(remote.facts.size for remote in remotes)
        require_space(self.folder, total - done)
        meter = Meter(self.job, Activity.DOWNLOADING(), total, done)
        for remote in remotes:
            self._download(remote, meter)

    def _partial(self, remote: RemoteFile) -> Path:
        return self._own_path(f"{remote.name}.part")

    def _download(self, remote: RemoteFile, meter: Meter) -> None:
        partial, job = self._partial(remote), self.job

        def complete() -> None:
            with naming(partial), partial.open("ab") as file:

                def write(piece: bytes) -> None:
                    meter.advance(len(piece))
                    require_space(self.folder, remote.facts.size - file.tell())
                    file.write(piece)
                    file.flush()

                write(remote.header[file.tell() :])
                remote.transfer(file.tell(), None, write, job)

        digests: list[str] = []
        for _ in range(DOWNLOADS_OF_A_DAMAGED_FILE):
            cancellable(complete, job)
            if self._is_intact(partial, remote.facts, digests):
                retry_if_denied(lambda: partial.replace(self._own_path(remote.name)))
                # A download that was resumed does not begin with the header that was read this time.
                with self._own_path(remote.name).open("rb") as file:
                    return self._replace_header(remote, file.read(len(remote.header)))
            meter.advance(-partial.stat().st_size)
            partial.unlink()
            self.check_headers(remote.name)
        raise HubError(HubCode.ARRIVED_DAMAGED(name=remote.name))

    def _is_intact(self, path: Path, facts: FileFacts, digests: list[str]) -> bool:
        """`digests` collects those of the file's downloads so far."""
        is_checkable = facts.checksum and (self._are_git_ids_true or not facts.has_git_id)
        if (size := path.stat().st_size) != facts.size or not is_checkable:
            return size == facts.size
        digest, meter = facts.new_hash(), Meter(self.job, Activity.CHECKING(), size)
        with path.open("rb") as file:
            while piece := file.read(1 << 20):
                digest.update(piece)
                meter.advance(len(piece))
        if facts.has_git_id and digest.hexdigest() in digests:
            # The same bytes came twice. A mirror without Git has to make its ids up.
            self._are_git_ids_true = False
            return True
        digests.append(digest.hexdigest())
        return digests[-1] == facts.checksum
