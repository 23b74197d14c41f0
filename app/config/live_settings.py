"""The settings of a running node. Nothing else in the node writes settings.json."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from app.config.likely_mistakes import unit_warning, warnings_about_file
from app.config.settings import Profile, Settings, load_settings, save_settings
from app.errors import PotluckError
from app.jobs import Job
from app.messages.config import ConfigCode
from app.messages.message import Message


class LiveSettings:
    """`chosen` is what the owner has set, and `current` is that with the overrides.

    Any thread may read both without waiting. A change holds the lock only while it writes the file.
    """

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._lock = threading.Lock()
        self.chosen = self._in_file = load_settings(profile)  # they differ if the file could not be written
        self._overrides: dict[str, Any] = {}
        self._warnings = warnings_about_file(profile)  # by setting
        self.current = self.chosen

    def warnings(self) -> list[Message]:
        """About what settings.json had, for the settings that were not changed or overridden since."""
        return [warning for name, warning in self._warnings.items() if name not in self._overrides]

    def override(self, overrides: dict[str, Any]) -> None:
        """These values are never saved. Each holds until the node ends, or until its setting is changed."""
        with self._lock:
            self._adopt(self.chosen, overrides)

    def change(self, changes: dict[str, Any], this_network: Callable[[], str], job: Job) -> None:
        """The change holds even if saving it fails: a full disk must not keep a donor switched on."""
        with self._lock:
            before = self._with_edits_by_hand(job)
            after = before.changed(changes)
            if (after.store, after.format) != (before.store, before.format):
                raise PotluckError(ConfigCode.FIXED_SETTING())
            # Either choice is consent to the network on which it is made.
            agrees = after.contribute > before.contribute or after.audience == "network" != before.audience
            if agrees and (network := this_network()):
                after = after.changed({"networks": after.networks | {network: True}})
            names = set(map(Settings.spelling, changes))
            self._adopt(after, {name: value for name, value in self._overrides.items() if name not in names})
            self._warnings = {name: warning for name, warning in self._warnings.items() if name not in names}
            missing = (unit_warning(name, text) for name, text in changes.items() if isinstance(text, str))
            for warning in (*filter(None, missing), *self.warnings()):
                job.notify(warning)
            if changes:
                self._save(after, job)

    def set_store(self, folder: Path, job: Job) -> None:
        """Holds only once it is on the disk, since the old store is deleted next."""
        with self._lock:
            moved = msgspec.structs.replace(self._with_edits_by_hand(job), store=str(folder))
            self._save(moved, job)
            self._adopt(moved, self._overrides)

    def _adopt(self, chosen: Settings, overrides: dict[str, Any]) -> None:
        self.current = chosen.changed(overrides)
        self.chosen, self._overrides = chosen, overrides

    def _with_edits_by_hand(self, job: Job) -> Settings:
        try:
            read = load_settings(self._profile) if self._profile.settings_file.exists() else self._in_file
        except PotluckError as error:  # the node keeps its settings, and saving keeps the file
            job.notify(error.message)
            return self.chosen
        if read != self._in_file:
            self.chosen = self._in_file = read
            self._warnings = warnings_about_file(self._profile)
        return self.chosen

    def _save(self, settings: Settings, job: Job) -> None:
        if kept := save_settings(self._profile, settings):
            job.notify(ConfigCode.SETTINGS_SET_ASIDE(path=kept))
        self._in_file = settings
        # The new file has each setting once.
        self._warnings = {
            n: w for n, w in self._warnings.items() if w.code is not ConfigCode.REPEATED_SETTING
        }
