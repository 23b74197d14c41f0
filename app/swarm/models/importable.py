"""Those of other programs' models that `add` would take. Only these are offered."""

import contextlib
import logging
import threading
from collections.abc import Callable
from pathlib import Path

import msgspec

from app import VERSION
from app.clock import Clock
from app.engine.acceptance import refusal
from app.errors import PotluckError
from app.files import read_record, write_record
from app.jobs import Job, Meter
from app.messages.common import Activity
from app.schema.results import FoundModel
from app.store.claims import is_good_name
from app.store.external_models import find_models, parts_of
from app.store.manifest import digest_of

VERDICTS_FILE = "importable.json"
_RESCAN_S = 30.0  # between two looks into the folders

log = logging.getLogger(__name__)


class _Verdicts(msgspec.Struct):
    """A check takes a second or two, so its result is kept until the file or the release changes."""

    is_accepted: dict[str, bool] = {}
    format: int = 1


def _fingerprint(model: FoundModel) -> str:
    states = [(s.st_size, s.st_mtime_ns, s.st_mode) for s in map(Path.stat, parts_of(Path(model.path)))]
    return digest_of(repr((VERSION, model.path, states)).encode())[:32]


def _is_accepted(model: FoundModel) -> bool:
    try:
        reason: object = refusal(Path(model.path))
    except Exception as error:  # another program's file must not keep the user from listing their own
        reason = repr(error)
    if reason:
        log.info("%s of %s is not offered: %s", model.name, model.program, reason)
    return not reason


class ImportableModels:
    def __init__(self, folder: Path, clock: Clock, on_checked: Callable[[], None]) -> None:
        self._file, self._clock, self._on_checked = folder / VERDICTS_FILE, clock, on_checked
        self._found: tuple[float, dict[str, FoundModel]] | None = None
        self._checking = threading.Lock()
        self._verdicts: dict[str, bool] = {}
        with contextlib.suppress(OSError, PotluckError):
            self._verdicts = read_record(self._file, _Verdicts).is_accepted

    def _candidates(self) -> dict[str, FoundModel]:
        if not self._found or self._clock.monotonic() - self._found[0] > _RESCAN_S:
            found: dict[str, FoundModel] = {}
            for model in find_models():
                with contextlib.suppress(OSError):
                    found |= {_fingerprint(model): model} if is_good_name(model.name) else {}
            self._found = self._clock.monotonic(), found
        return self._found[1]

    def known(self) -> list[FoundModel]:
        """Returns at once. Files that are new are checked in the background."""
        candidates = self._candidates()
        if any(key not in self._verdicts for key in candidates) and not self._checking.locked():
            threading.Thread(target=self.check, args=(Job(),), name="check models", daemon=True).start()
        return [model for key, model in candidates.items() if self._verdicts.get(key)]

    def check(self, job: Job) -> None:
        """Afterwards, `known` lists them all."""
        while not self._checking.acquire(timeout=0.1):
            job.check()
        try:
            candidates = self._candidates()
            unchecked = {key: model for key, model in candidates.items() if key not in self._verdicts}
            meter = Meter(job, Activity.CHECKING(), sum(model.bytes for model in unchecked.values()))
            for key, model in unchecked.items():
                self._verdicts[key] = _is_accepted(model)
                with contextlib.suppress(OSError):
                    current = {key: it for key, it in self._verdicts.items() if key in candidates}
                    write_record(self._file, _Verdicts(current))
                self._on_checked()
                meter.advance(model.bytes)
        finally:
            self._checking.release()
