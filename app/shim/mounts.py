"""Keeps a model readable for as long as programs run with it."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from app.errors import CancelledError, PotluckError, explain
from app.jobs import Job, Meter
from app.messages.common import Activity
from app.schema.results import Mounted
from app.shim.readahead import Readahead
from app.shim.server import ShimServer, private_folder
from app.store.blobs import require_space
from app.store.manifest import Manifest
from app.store.mirrors import Mirror
from app.swarm.client.loader import ModelLoader
from app.swarm.ingest.lazy_fetch import LazyFetcher
from app.swarm.models.registry import ModelRegistry

_ID_DIGITS = 12  # as in preload/shim.h
_FOREVER_S = 3600.0


class _Mount:
    """All programs that run with one model share it."""

    def __init__(self, registry: ModelRegistry, manifest: Manifest) -> None:
        self._manifest = manifest
        self._hatch: ShimServer | None = None
        self.told: dict[Job, set[str]] = {}  # its users, and the failures that each has heard of
        with contextlib.ExitStack() as parts:
            self.mirror = parts.enter_context(contextlib.closing(Mirror(registry.store, manifest)))
            # A writer also keeps the store from being swept or moved under the programs.
            self._demand = LazyFetcher(registry, manifest, parts.enter_context(registry.store.writing()))
            self._parts = parts.pop_all()
        self._filler = Readahead(registry.store, manifest, self.mirror, self._demand)

    def lazily(self, folder: Path) -> Mounted:
        self._hatch = self._hatch or ShimServer(folder, len(self._manifest.digests), self._fill)
        name = self._manifest.root[:_ID_DIGITS]
        places = {"MIRROR": self.mirror.folder.absolute(), "SOCKET": self._hatch.path}
        return Mounted(f"/proc/potluck-{name}", {f"POTLUCK_{k}_{name}": str(v) for k, v in places.items()})

    def wholly(self, job: Job) -> Mounted:
        if missing := int(self._manifest.sizes[~self.mirror.present].sum()):
            require_space(self.mirror.folder, missing)
            meter = Meter(job, Activity.FETCHING(), missing)
            self._filler.fill(range(len(self._manifest.digests)), meter.advance)
        return Mounted(str(self.mirror.files.absolute()), {})

    def _fill(self, chunks: range, advance: Callable[[int], None]) -> None:
        """The program sees only EIO, so its user is told why."""
        try:
            self._filler.fill(chunks, advance)
        except CancelledError:
            pass
        except (PotluckError, OSError) as error:
            for job, told in list(self.told.items()):
                if type(error).__name__ not in told:
                    told.add(type(error).__name__)
                    job.notify(f"potluck: A read failed. {explain(error)}")

    def close(self) -> None:
        with self._parts:
            if self._hatch:
                self._hatch.close()
            self._demand.close()
            if self._hatch:
                self._hatch.wait()
            with contextlib.suppress(PotluckError, OSError):
                self._filler.close_gaps()


class Mounts:
    def __init__(self, registry: ModelRegistry, data: Path, tidy: Callable[[], None]) -> None:
        """`tidy` evicts the mirrors that the quota has no room for."""
        self._registry, self._data, self._tidy = registry, data, tidy
        self._mounts: dict[str, _Mount] = {}
        self._lock = threading.Lock()

    def hold(self, reference: str, lazy: bool, ready: Callable[[Mounted], None], job: Job) -> None:
        """Returns when the job is cancelled."""
        chatter = ModelLoader(self._registry)
        manifest = chatter.manifest(chatter.resolve(reference, 0, job), job)
        folder = private_folder(self._data) if lazy else None
        if not folder:
            cause = "cannot work on this PC's file systems" if lazy else "is not available on this system"
            job.notify(f"The shim {cause}, so the whole folder is fetched first.")
        with self._using(manifest, job) as mount:
            with self._lock:
                mounted = mount.lazily(folder) if folder else None
            ready(mounted or mount.wholly(job))
            with contextlib.suppress(CancelledError):
                while True:
                    job.sleep(_FOREVER_S)

    @contextlib.contextmanager
    def _using(self, manifest: Manifest, job: Job) -> Iterator[_Mount]:
        with self._lock:
            mount = self._mounts.get(manifest.root) or _Mount(self._registry, manifest)
            self._mounts[manifest.root], mount.told[job] = mount, set()
        try:
            self._tidy()
            yield mount
        finally:
            with self._lock:
                del mount.told[job]
                if not mount.told:
                    self._mounts.pop(manifest.root).close()
            self._tidy()
            if not mount.mirror.folder.exists() and self._registry.store.record(manifest.root):
                job.notify(
                    "potluck: The mirror did not fit in the disk quota, so the next run copies from "
                    "the store again. `potluck set disk SIZE` makes room."
                )
