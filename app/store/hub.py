"""Downloads a checkpoint's files from the Hugging Face hub.

The hub's client gives the address, token, proxies and cache. The transfer is done here, because
the client starts a file afresh after a crash and cannot be cancelled.
"""

import contextlib
import hashlib
import os
import shutil
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx2
import huggingface_hub as hf
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from app.errors import PotluckError
from app.files import try_lock
from app.jobs import Job, Meter
from app.store.downloads import LOCK_FILE, NAME_FILE
from app.store.manifest import digest_of
from app.store.shelf import require_space
from app.throttle import Throttle

_TIMEOUT_S = 30  # a hub that has been silent this long is asked again
_ATTEMPTS = 4  # in a row that bring no new byte
_PIECE_BYTES = 1 << 16
_OWN_FILES = (LOCK_FILE, NAME_FILE)
_UNREACHABLE = (httpx2.TransportError, OfflineModeIsEnabled)


@dataclass(frozen=True)
class _Remote:
    name: str
    size: int
    etag: str  # the SHA-256 of a large file


class HubCheckpoint:
    """One revision of a repository. What was downloaded stays until `discard`, so that it resumes."""

    def __init__(
        self,
        repository: str,
        revision: str,
        downloads: Path,
        throttle: Throttle,
        job: Job,
        environment: Mapping[str, str],
    ) -> None:
        self._repository, self._throttle, self._job = repository, throttle, job
        self.licence = ""
        # The command may come from another process than this node's, with another environment.
        self._token, self._endpoint = (
            environment.get("HF_TOKEN"),
            environment.get("HF_ENDPOINT", "").rstrip("/") or None,
        )
        for name, value in environment.items():
            if name not in ("HF_TOKEN", "HF_ENDPOINT") and os.environ.get(name) != value:
                job.notify(f"The running node was started with another {name}, so yours is not honoured.")
        with self._explained():
            try:
                info = hf.HfApi(self._endpoint, self._token).model_info(
                    repository, revision=revision, timeout=_TIMEOUT_S
                )
                self._revision = info.sha or revision
                self.licence = str(getattr(info.card_data, "license", None) or "")
                self._names: set[str] | None = {sibling.rfilename for sibling in info.siblings or ()}
            except _UNREACHABLE:
                self._revision, self._names = revision, None
                if self._cached("config.json") is None:
                    raise
        self._folder = downloads / digest_of(f"{repository}@{self._revision}".encode())[:16]
        self._folder.mkdir(exist_ok=True)
        lock = try_lock(self._folder / LOCK_FILE)
        if lock is None:
            raise PotluckError(f"{repository} is already being downloaded. Wait for that to finish.")
        self._lock = lock
        with contextlib.suppress(OSError):
            (self._folder / NAME_FILE).write_text(repository, "utf-8")

    def close(self) -> None:
        self._lock.release()
        with contextlib.suppress(OSError):
            if all(path.name in _OWN_FILES for path in self._folder.iterdir()):
                shutil.rmtree(self._folder)

    def discard(self, keep_weights: bool = False) -> None:
        for path in self._folder.iterdir():
            if path.name not in _OWN_FILES and not (keep_weights and ".safetensors" in path.suffixes):
                path.unlink()

    def _cached(self, name: str) -> Path | None:
        path = hf.try_to_load_from_cache(self._repository, name, revision=self._revision)
        return Path(path) if isinstance(path, str) else None

    def locate(self, name: str) -> Path:
        """Where the file is if it has been fetched."""
        return self._cached(name) or self._folder / name

    def fetch(self, names: Sequence[str], room_after: float = 0) -> None:
        """Skips names that the repository lacks. Also checks for `room_after` times their size."""
        with self._explained():
            remotes = [
                self._ask(n) for n in names if n in (self._names or ()) and not self.locate(n).exists()
            ]
            done = sum(path.stat().st_size for r in remotes if (path := self._partial(r)).exists())
            total = sum(remote.size for remote in remotes)
            require_space(self._folder, total - done + int(total * room_after))
            meter = Meter(self._job, "Downloading", total, done)
            for remote in remotes:
                self._download(remote, meter)

    def _url(self, name: str) -> str:
        return hf.hf_hub_url(self._repository, name, revision=self._revision, endpoint=self._endpoint)

    def _ask(self, name: str) -> _Remote:
        self._job.check()
        metadata = hf.get_hf_file_metadata(self._url(name), token=self._token, timeout=_TIMEOUT_S)
        if metadata.size is None:
            raise PotluckError(f"The hub does not say how large {name} is. Check HF_ENDPOINT, or your proxy.")
        return _Remote(name, metadata.size, metadata.etag or "")

    def _partial(self, remote: _Remote) -> Path:
        return self._folder / f"{remote.name}.part"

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
                raise PotluckError(f"The hub stops sending {remote.name} early. Try again later.")
            self._job.sleep(0.5 * failures)
        if partial.stat().st_size != remote.size or not self._matches(partial, remote.etag):
            partial.unlink()
            raise PotluckError(f"{remote.name} arrived damaged, and was deleted. Add the model again.")
        partial.replace(self._folder / remote.name)

    def _matches(self, path: Path, etag: str) -> bool:
        if len(etag) != 64:
            return True
        digest, meter = hashlib.sha256(), Meter(self._job, "Checking", path.stat().st_size)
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
            self._job.check()
        if errors:
            raise errors[0]

    def _transfer(self, remote: _Remote, start: int, meter: Meter) -> None:
        headers = (
            build_hf_headers(token=self._token)
            | {"Accept-Encoding": "identity"}
            | ({"Range": f"bytes={start}-"} if start else {})
        )
        request = hf.get_session().stream(
            "GET", self._url(remote.name), headers=headers, timeout=_TIMEOUT_S, follow_redirects=True
        )
        with request as response, self._partial(remote).open("ab", buffering=0) as file:
            hf.hf_raise_for_status(response)
            self._job.check()
            if start and response.status_code != 206:
                file.truncate(0)
                meter.advance(-start)
                start = 0
            for piece in response.iter_bytes(_PIECE_BYTES):
                self._throttle.spend(len(piece), self._job.sleep)
                meter.advance(len(piece))
                require_space(self._folder, len(piece))
                start += file.write(piece)
                if start > remote.size:
                    return

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except HfHubHTTPError as error:
            status = error.response.status_code
            way_out = "Check its name. If it is private or gated, accept its licence there and set HF_TOKEN."
            if status not in (401, 403, 404):
                way_out = "Try again later."
            raise PotluckError(f"The hub refused {self._repository} (HTTP {status}). {way_out}") from None
        except (*_UNREACHABLE, httpx2.HTTPError, ValueError) as error:
            raise PotluckError(
                f"The hub cannot be reached for {self._repository} ({str(error) or type(error).__name__}). "
                "Check the connection and try again; the download resumes."
            ) from None
