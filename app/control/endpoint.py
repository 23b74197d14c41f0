"""Where a profile's node listens, and the secret that its clients must know."""

import hmac
import os
import secrets
import sys
import tempfile
from pathlib import Path

from app.config.settings import IDENTITY_FILE, Profile
from app.control.commands import CONTROL_REVISION, ControlEndpoint
from app.files import read_record

_MAX_SOCKET_PATH = 100  # bytes; systems allow 104 or 108


def _endpoint(profile: Profile, seed: bytes) -> ControlEndpoint:
    name = "potluck-" + hmac.digest(seed, b"control address" + os.fsencode(profile.data), "sha256").hex()[:32]
    path = profile.data / "node.sock"
    # The contact file holds the address as JSON, which cannot carry a name that is not Unicode.
    if sys.platform == "win32":
        address = rf"\\.\pipe\{name}"
    elif len(os.fsencode(path)) > _MAX_SOCKET_PATH or not str(path).isprintable():
        address = str(Path(tempfile.gettempdir(), name))
    else:
        address = str(path)
    return ControlEndpoint(address, hmac.digest(seed, b"control secret", "sha256"), revision=CONTROL_REVISION)


def new_endpoint(profile: Profile) -> ControlEndpoint:
    return _endpoint(profile, secrets.token_bytes(32))


def unwritten_endpoint(profile: Profile) -> ControlEndpoint:
    """For a disk too full for the contact file. It follows from a key that only this user can read."""
    return _endpoint(profile, (profile.config / IDENTITY_FILE).read_bytes())


def find_endpoint(profile: Profile) -> ControlEndpoint:
    """Nobody need be listening there."""
    try:
        return read_record(profile.contact_file, ControlEndpoint)
    except FileNotFoundError:
        return unwritten_endpoint(profile)
