"""Downloads a checkpoint's files from the Hugging Face hub.

The hub's client gives the address, token, proxies and cache. The transfer is done here, because
the client starts a file afresh after a crash and cannot be cancelled.
"""

import contextlib
import hashlib
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx2
import huggingface_hub as hf
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from app.errors import PotluckError
from app.files import patiently
from app.jobs import Job, Meter
from app.messages.common import Activity
from app.messages.hub import HubCode
from app.store.blobs import require_space
from app.throttle import Throttle

_TIMEOUT_S = 30  # a hub that has been silent this long is asked again
_ATTEMPTS = 4  # in a row that bring no new byte
_PIECE_BYTES = 1 << 16
_MAX_SKIPPED_BYTES = 64 << 20  # enough for a header, if a proxy ignores ranges
_UNREACHABLE = (httpx2.TransportError, OfflineModeIsEnabled)


def _flat(name: str) -> str:
    return name.replace("/", "_")


@dataclass(frozen=True)
class _Remote:
    name: str
    size: int
    etag: str  # the SHA-256 of a large file


class HubError(PotluckError):
    """The hub failed, not the model, so what has been done is worth keeping."""


class HubFile:
    """Read from the disk once it has been fetched, and until then from the hub, range by range."""

    def __init__(self, hub: "HubCheckpoint", name: str, size: int) -> None:
        self._hub, self.name, self.size = hub, name, size

    def read(self, offset: int, count: int) -> bytes:
        count = min(count, self.size - offset)
        if count <= 0:
            return b""
        if not (path := self._hub.locate(self.name)).is_file():
            return self._hub.read_range(self.name, offset, count)
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(count)


class HubCheckpoint:
    """One revision of a repository."""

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
        self._repository, self._throttle, self.job = repository, throttle, job
        self._remotes: dict[str, _Remote] = {}
        self.licence = ""
        # The command may come from another process than this node's, with another environment.
        self._token, self._endpoint = (
            environment.get("HF_TOKEN"),
            environment.get("HF_ENDPOINT", "").rstrip("/") or None,
        )
        for name, value in environment.items():
            if name not in ("HF_TOKEN", "HF_ENDPOINT") and os.environ.get(name) != value:
                job.notify(HubCode.OTHER_VARIABLE(name=name))
        with self._explained():
            try:
                info = hf.HfApi(self._endpoint, self._token).model_info(
                    repository, revision=revision, timeout=_TIMEOUT_S
                )
                self.revision = info.sha or revision
                self.licence = str(getattr(info.card_data, "license", None) or "")
                self.names: set[str] | None = {sibling.rfilename for sibling in info.siblings or ()}
            except _UNREACHABLE:
                self.revision, self.names = revision, None
                if self._cached("config.json") is None:
                    raise
        self.folder = folder_for(self.revision)

    def _cached(self, name: str) -> Path | None:
        path = hf.try_to_load_from_cache(self._repository, name, revision=self.revision)
        return Path(path) if isinstance(path, str) else None

    def locate(self, name: str) -> Path:
        """Where the file is if it has been fetched."""
        return self._cached(name) or self.folder / _flat(name)

    def reach(self, name: str) -> HubFile | None:
        if (path := self.locate(name)).is_file():
            return HubFile(self, name, path.stat().st_size)
        with self._explained():
            return HubFile(self, name, self._ask(name).size) if name in (self.names or ()) else None

    def drop(self, name: str) -> None:
        (self.folder / _flat(name)).unlink(missing_ok=True)

    def read_range(self, name: str, offset: int, count: int) -> bytes:
        data, failures = bytearray(), 0
        with self._explained():
            while (before := len(data)) < count:
                try:
                    self._extend(data, name, offset + before, offset + count)
                except httpx2.TransportError:
                    if len(data) == before and failures + 1 == _ATTEMPTS:
                        raise
                failures = 0 if len(data) > before else failures + 1
                if failures == _ATTEMPTS:
                    raise HubError(HubCode.STOPS_EARLY(name=name))
                self.job.sleep(0.5 * failures)
        return bytes(data)

    def _extend(self, data: bytearray, name: str, start: int, end: int) -> None:
        with self._get(name, f"{start}-{end - 1}") as response:
            hf.hf_raise_for_status(response)
            at = start if response.status_code == 206 else 0
            if start - at > _MAX_SKIPPED_BYTES:
                raise HubError(HubCode.NO_RANGES())
            for piece in response.iter_bytes(_PIECE_BYTES):
                self.job.check()
                self._throttle.spend(len(piece), self.job.sleep)
                data += piece[max(start - at, 0) : max(end - at, 0)]
                if (at := at + len(piece)) > end:
                    return

    def _get(self, name: str, span: str) -> contextlib.AbstractContextManager[httpx2.Response]:
        headers = build_hf_headers(token=self._token) | {"Accept-Encoding": "identity"}
        headers |= {"Range": f"bytes={span}"} if span else {}
        return hf.get_session().stream(
            "GET", self._url(name), headers=headers, timeout=_TIMEOUT_S, follow_redirects=True
        )

    def fetch(self, names: Sequence[str]) -> None:
        """Skips names that the repository lacks."""
        with self._explained():
            remotes = [self._ask(n) for n in names if n in (self.names or ()) and not self.locate(n).exists()]
            done = sum(path.stat().st_size for r in remotes if (path := self._partial(r)).exists())
            total = sum(remote.size for remote in remotes)
            require_space(self.folder, total - done)
            meter = Meter(self.job, Activity.DOWNLOADING(), total, done)
            for remote in remotes:
                self._download(remote, meter)

    def _url(self, name: str) -> str:
        return hf.hf_hub_url(self._repository, name, revision=self.revision, endpoint=self._endpoint)

    def _ask(self, name: str) -> _Remote:
        if name in self._remotes:
            return self._remotes[name]
        self.job.check()
        metadata = hf.get_hf_file_metadata(self._url(name), token=self._token, timeout=_TIMEOUT_S)
        if metadata.size is None:
            raise PotluckError(HubCode.NO_SIZE(name=name))
        return self._remotes.setdefault(name, _Remote(name, metadata.size, metadata.etag or ""))

    def _partial(self, remote: _Remote) -> Path:
        return self.folder / f"{_flat(remote.name)}.part"

    def _download(self, remote: _Remote, meter: Meter) -> None:
        partial, failures = self._partial(remote), 0
        partial.touch()
        while (start := partial.stat().st_size) < remote.size:
            try:
                self._interruptibly(remote, start, meter)
            except httpx2.TransportError:
                if partial.stat().st_size == start and failures + 1 == _ATTEMPTS:
                    raise
            failures = 0 if partial.stat().st_size > start else failures + 1
            if failures == _ATTEMPTS:
                raise HubError(HubCode.STOPS_EARLY(name=remote.name))
            self.job.sleep(0.5 * failures)
        if partial.stat().st_size != remote.size or not self._matches(partial, remote.etag):
            partial.unlink()
            raise HubError(HubCode.ARRIVED_DAMAGED(name=remote.name))
        patiently(lambda: partial.replace(self.folder / _flat(remote.name)))

    def _matches(self, path: Path, etag: str) -> bool:
        if len(etag) != 64:
            return True
        digest, meter = hashlib.sha256(), Meter(self.job, Activity.CHECKING(), path.stat().st_size)
        with path.open("rb") as file:
            while piece := file.read(1 << 20):
                digest.update(piece)
                meter.advance(len(piece))
        return digest.hexdigest() == etag

    def _interruptibly(self, remote: _Remote, start: int, meter: Meter) -> None:
        """A stalled read cannot be interrupted, so it is left behind on a thread of its own."""
        errors: list[Exception] = []

        def transfer() -> None:
            try:
                self._transfer(remote, start, meter)
            except Exception as error:
                errors.append(error)

        thread = threading.Thread(target=transfer, daemon=True)
        thread.start()
        while thread.is_alive():
            thread.join(0.1)
            self.job.check()
        if errors:
            raise errors[0]

    def _transfer(self, remote: _Remote, start: int, meter: Meter) -> None:
        request = self._get(remote.name, f"{start}-" if start else "")
        with request as response, self._partial(remote).open("ab", buffering=0) as file:
            hf.hf_raise_for_status(response)
            self.job.check()
            if start and response.status_code != 206:
                file.truncate(0)
                meter.advance(-start)
                start = 0
            for piece in response.iter_bytes(_PIECE_BYTES):
                self._throttle.spend(len(piece), self.job.sleep)
                meter.advance(len(piece))
                require_space(self.folder, len(piece))
                start += file.write(piece)
                if start > remote.size:
                    return

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except HfHubHTTPError as error:
            status = error.response.status_code
            code = HubCode.REFUSED if status in (401, 403, 404) else HubCode.FAILING
            raise HubError(code(repository=self._repository, status=status)) from None
        except (*_UNREACHABLE, httpx2.HTTPError, ValueError) as error:
            raise HubError(
                HubCode.UNREACHABLE(repository=self._repository, reason=str(error) or type(error).__name__)
            ) from None
