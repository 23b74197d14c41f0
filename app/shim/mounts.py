"""Keeps a model readable for as long as programs run with it."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from app.errors import CancelledError, PotluckError, explain
from app.jobs import Job, Meter
from app.messages.common import Activity
from app.messages.message import Code
from app.messages.store import ShimCode
from app.schema.results import Mounted
from app.shim.readahead import Readahead
from app.shim.server import ShimServer, private_folder
from app.store.blobs import require_space
from app.store.manifest import Manifest
from app.store.mirrors import Mirror
from app.swarm.ingest.lazy_fetch import LazyFetcher
from app.swarm.ingest.pull import ModelPuller
from app.swarm.models.registry import ModelRegistry

_ID_DIGITS = 12  # as in preload/shim.h
_FOREVER_S = 3600.0


class _Mount:
    """All programs that run with one model share it."""

    def __init__(self, registry: ModelRegistry, manifest: Manifest) -> None:
        self._manifest = manifest
        self._server: ShimServer | None = None
        self._users: dict[Job, set[Code]] = {}  # each with the failures that it has been told of
        with contextlib.ExitStack() as parts:
            self.mirror = parts.enter_context(contextlib.closing(Mirror(registry.store, manifest)))
            # A writer also keeps the store from being swept or moved under the programs.
            self._fetcher = LazyFetcher(registry, manifest, parts.enter_context(registry.store.writing()))
            self._parts = parts.pop_all()
        self._readahead = Readahead(registry.store, manifest, self.mirror, self._fetcher)

    def join(self, job: Job) -> None:
        self._users[job] = set()

    def leave(self, job: Job) -> bool:
        """Returns whether it was the last user."""
        del self._users[job]
        return not self._users

    def through_shim(self, folder: Path) -> Mounted:
        self._server = self._server or ShimServer(folder, len(self._manifest.digests), self._fill)
        name = self._manifest.root[:_ID_DIGITS]
        places = {"MIRROR": self.mirror.folder.absolute(), "SOCKET": self._server.path}
        return Mounted(f"/proc/potluck-{name}", {f"POTLUCK_{k}_{name}": str(v) for k, v in places.items()})

    def fetch_all(self, job: Job) -> Mounted:
        if missing := int(self._manifest.sizes[~self.mirror.present].sum()):
            require_space(self.mirror.folder, missing)
            meter = Meter(job, Activity.FETCHING(), missing)
            self._readahead.fill(range(len(self._manifest.digests)), meter.advance)
        return Mounted(str(self.mirror.files.absolute()), {})

    def _fill(self, chunks: range, advance: Callable[[int], None]) -> None:
        """The program sees only EIO, so its user is told why."""
        try:
            self._readahead.fill(chunks, advance)
        except CancelledError:
            pass
        except (PotluckError, OSError) as error:
            problem = explain(error)
            for job, told in list(self._users.items()):
                if problem.code not in told:
                    told.add(problem.code)
                    job.notify(ShimCode.READ_FAILED(problem=problem))

    def close(self) -> None:
        with self._parts:
            if self._server:
                self._server.close()
            self._fetcher.close()
            if self._server:
                self._server.wait()
            with contextlib.suppress(PotluckError, OSError):
                self._readahead.close_gaps()


class Mounts:
    def __init__(self, registry: ModelRegistry, data: Path, trim_mirrors: Callable[[], None]) -> None:
        """`trim_mirrors` evicts the mirrors that the quota has no room for."""
        self._registry, self._data, self._trim_mirrors = registry, data, trim_mirrors
        self._mounts: dict[str, _Mount] = {}
        self._lock = threading.Lock()

    def hold(self, reference: str, lazy: bool, ready: Callable[[Mounted], None], job: Job) -> None:
        """Returns when the job is cancelled."""
        puller = ModelPuller(self._registry)
        manifest = puller.manifest(puller.resolve(reference, 0, job), job)
        folder = private_folder(self._data) if lazy else None
        if not folder:
            job.notify(ShimCode.NO_FILE_SYSTEM() if lazy else ShimCode.UNAVAILABLE())
        with self._joined(manifest, job) as mount:
            with self._lock:
                mounted = mount.through_shim(folder) if folder else None
            ready(mounted or mount.fetch_all(job))
            with contextlib.suppress(CancelledError):
                while True:
                    job.sleep(_FOREVER_S)

    @contextlib.contextmanager
    def _joined(self, manifest: Manifest, job: Job) -> Iterator[_Mount]:
        with self._lock:
            mount = self._mounts.get(manifest.root) or _Mount(self._registry, manifest)
            self._mounts[manifest.root] = mount
            mount.join(job)
        try:
            self._trim_mirrors()
            yield mount
        finally:
            with self._lock:
                if mount.leave(job):
                    self._mounts.pop(manifest.root).close()
            self._trim_mirrors()
            if not mount.mirror.folder.exists() and self._registry.store.record(manifest.root):
                job.notify(ShimCode.MIRROR_EVICTED())
