"""Where a profile's files are, and what its owner has chosen."""

import os
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import appdirs
import msgspec
import psutil

from app.errors import PotluckError
from app.files import read_json_object, write_record
from app.options import Natural
from app.sizes import parse_size

SETTINGS_FORMAT = 1
_MAX_SETTINGS_BYTES = 1 << 20
SIZES = ("ram", "disk", "upload_limit", "download_limit", "relay_limit")
_SWITCHES = {"on": True, "yes": True, "true": True, "off": False, "no": False, "false": False}


@dataclass(frozen=True)
class Profile:
    config: Path  # settings and keys
    data: Path  # models, the log, and what a running node leaves for its clients

    @classmethod
    def current(cls) -> "Profile":
        if home := os.environ.get("POTLUCK_HOME"):
            folder = Path(home).expanduser().absolute()
            return cls(folder, folder)
        return cls(
            Path(appdirs.user_config_dir("Potluck", False)), Path(appdirs.user_data_dir("Potluck", False))
        )

    def create(self) -> None:
        for folder in (self.config, self.data):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    @property
    def contact_file(self) -> Path:
        return self.data / "node.json"

    @property
    def settings_file(self) -> Path:
        return self.config / "settings.json"


def _quarter_of_the_ram() -> int:
    return round(psutil.virtual_memory().total // 4, -8)


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format: int = SETTINGS_FORMAT
    contribute: bool = False
    ram: Natural = msgspec.field(default_factory=_quarter_of_the_ram)
    disk: Natural = 10**10
    from_disk: bool = False  # also run experts that are only on the disk
    upload_limit: Natural = 0  # bytes a second; 0 is no limit
    download_limit: Natural = 0
    relay: bool = False  # pass traffic between two members that cannot reach each other
    relay_limit: Natural = 10**6
    store: str = ""  # the store's folder, once it has been moved

    @staticmethod
    def spelling(typed_name: str) -> str:
        return typed_name.strip().lower().replace("-", "_")

    def changed(self, changes: dict[str, Any]) -> "Settings":
        """Takes names and values as people type them: `RAM`, `1,5 GB`, `on`."""
        values = msgspec.structs.asdict(self)
        for typed_name, value in changes.items():
            name = self.spelling(typed_name)
            if name not in values:
                raise PotluckError(f"There is no setting {typed_name!r}. See `potluck set` for their names.")
            if isinstance(value, str) and name in SIZES:
                value = parse_size(re.sub(r"/s\s*$", "", value))
            elif isinstance(value, str) and isinstance(values[name], bool):
                value = _SWITCHES.get(value.strip().lower(), value)
            values[name] = value
        try:
            return msgspec.convert(values, Settings, strict=False)
        except msgspec.ValidationError as error:
            raise PotluckError(f"A setting has a wrong value ({error}). Correct it.") from None


def load_settings(profile: Profile) -> Settings:
    """A file that cannot be understood stops the node: guessing could lose the store or donate too much."""
    path = profile.settings_file
    if not path.exists():
        return Settings()
    raw = read_json_object(path, _MAX_SETTINGS_BYTES)
    if raw.get("format", SETTINGS_FORMAT) != SETTINGS_FORMAT:
        raise PotluckError(f"{path} was written by a newer Potluck. Update this one.")
    try:
        return Settings().changed(raw)
    except PotluckError as error:
        raise PotluckError(f"In {path}: {error}") from None


def save_settings(profile: Profile, settings: Settings) -> None:
    """If the file was spoiled while the node ran, it is kept aside."""
    path = profile.settings_file
    try:
        load_settings(profile)
    except PotluckError:
        path.replace(path.with_name(f"settings-{time.strftime('%Y%m%d-%H%M%S')}.json"))
    write_record(path, settings)
