"""The profile's key for the API. It is not a setting, since settings are shown and passed around."""

import secrets

import filelock
import msgspec

from app.config.settings import Profile
from app.files import read_record, write_record

KEY_FILE = "api.key"


class _KeyFile(msgspec.Struct):
    key: str
    format: int = 1


def api_key(profile: Profile, replace: bool = False) -> str:
    """Made on first use."""
    path = profile.config / KEY_FILE
    if replace or not path.exists():
        with filelock.FileLock(path.with_suffix(".lock")):
            if replace or not path.exists():
                write_record(path, _KeyFile(f"potluck-{secrets.token_hex(20)}"))
    return read_record(path, _KeyFile).key
