"""Where a profile's files are, and what its owner has chosen."""

import errno
import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import appdirs
import msgspec

from app.config.addresses import parse_address, parse_origin
from app.config.schedule import parse_schedule
from app.errors import PotluckError
from app.files import check_format, read_json_object, set_aside, write_record
from app.messages.config import ConfigCode
from app.messages.message import Message
from app.schema.requests import Natural, draft_choice
from app.sizes import parse_rate, parse_size
from app.typed import typed_path, unquote

IDENTITY_FILE = "identity.key"
SETTINGS_FORMAT = 1
API_PORT = 41580
MAX_SETTINGS_BYTES = 1 << 20
_RATES = ("upload_limit", "download_limit", "relay_limit")
SIZES = ("ram", "gpu_memory", "disk", "cache_disk", *_RATES)
_WORDS = ("audience", "language", "theme", "pool_requests")
_SWITCHES = dict.fromkeys(("on", "yes", "y", "true", "enable", "enabled"), True) | dict.fromkeys(
    ("off", "no", "n", "false", "disable", "disabled"), False
)

Audience = Literal["undecided", "me", "network", "friends", "open"]


@dataclass(frozen=True)
class Profile:
    config: Path  # settings and keys
    data: Path  # models, the log, and what a running node leaves for its clients

    @classmethod
    def current(cls) -> "Profile":
        if home := os.environ.get("POTLUCK_HOME"):
            path = typed_path(home)
            if not path or (path.startswith("~") and not os.path.lexists(path)):
                raise PotluckError(ConfigCode.WRONG_HOME(text=home))
            folder = Path(path).absolute()
            return cls(folder, folder)
        return cls(
            Path(appdirs.user_config_dir("Potluck", False)), Path(appdirs.user_data_dir("Potluck", False))
        )

    def create(self) -> None:
        for folder in (self.config, self.data):
            try:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            except (FileExistsError, NotADirectoryError):
                raise PotluckError(ConfigCode.PROFILE_IS_NO_FOLDER(path=folder)) from None
            except RecursionError:
                raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG), str(folder)) from None

    @property
    def contact_file(self) -> Path:
        return self.data / "node.json"

    @property
    def log_file(self) -> Path:
        return self.data / "potluck.log"

    @property
    def settings_file(self) -> Path:
        return self.config / "settings.json"


@functools.cache  # asking Windows is slow
def installed_ram() -> int:
    import psutil  # slow to import, and most clients never need the default

    return int(psutil.virtual_memory().total)


def _quarter_of_the_ram() -> int:
    return round(installed_ram() // 4, -8)


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format: int = SETTINGS_FORMAT
    contribute: bool = False
    audience: Audience = "undecided"
    ram: Natural = msgspec.field(default_factory=_quarter_of_the_ram)
    gpu_memory: Natural = 0  # of the graphics card, for others
    disk: Natural = 10**10
    cores: Annotated[int, msgspec.Meta(ge=0, le=256)] = 0  # 0 is all
    from_disk: bool = False  # also run experts that are only on the disk
    reshape: bool = True  # take whole layers when a chatter asks
    upload_limit: Natural = 0  # bytes a second; 0 is no limit
    download_limit: Natural = 0
    relay: bool = False  # pass traffic between two members that cannot reach each other
    relay_limit: Natural = 10**6
    on_battery: bool = False
    on_metered: bool = False
    when_busy: bool = False  # also covers being short of memory
    schedule: Annotated[str, msgspec.Meta(max_length=2000)] = "always"
    paused_until: Natural = 0  # in seconds since 1970
    language: Literal["system", "en", "ko"] = "system"
    theme: Literal["system", "light", "dark"] = "system"
    look_for_releases: bool = False
    peers: Annotated[tuple[str, ...], msgspec.Meta(max_length=64)] = ()  # addresses that are always tried
    networks: dict[str, bool] = {}  # by network, whether the owner agreed to contribute there
    chat_circles: tuple[str, ...] = ()  # groups of PCs that chats may use without asking
    api: bool = False  # serve the API
    api_port: Annotated[int, msgspec.Meta(ge=1, le=65535)] = API_PORT
    api_network: bool = False  # serve it to the home network too, without encryption
    api_origins: Annotated[tuple[str, ...], msgspec.Meta(max_length=64)] = ()  # web pages that may call it
    pool_requests: Literal["always", "ask", "never"] = "always"  # whether to take up what a member asks for
    draft: Annotated[str, msgspec.Meta(max_length=300)] = "auto"  # what guesses ahead, as for --draft
    checked_only: bool = False  # chats use other PCs only for what a second machine can check
    cache_disk: Natural = 5 * 10**9  # for the caches of the owner's conversations
    cache_unsaved: bool = False  # those of the API and the command line go there too
    store: str = ""  # the store's folder, once it has been moved

    @staticmethod
    def spelling(typed_name: str) -> str:
        return re.sub(r"[- ]", "_", unquote(typed_name).lower())

    def changed(self, changes: dict[str, Any]) -> "Settings":
        """Takes names and values as people type them: `RAM`, `1,5 GB`, `on`."""
        values = msgspec.structs.asdict(self)
        for typed_name, value in changes.items():
            name = self.spelling(typed_name)
            if name not in values:
                raise PotluckError(ConfigCode.UNKNOWN_SETTING(name=typed_name))
            try:
                value = _parse(name, value, values[name]) if isinstance(value, str) else value
                values[name] = getattr(msgspec.convert({name: value}, Settings, strict=False), name)
                msgspec.json.encode(values[name])  # refuses half a surrogate pair, which could not be saved
                for address in values[name] if name == "peers" else ():
                    parse_address(address)
                if name == "api_origins":
                    values[name] = tuple(dict.fromkeys(map(parse_origin, values[name])))
            except PotluckError as error:
                raise PotluckError(ConfigCode.WRONG_SETTING(name=name, reason=error.message)) from None
            except (msgspec.ValidationError, UnicodeError) as error:
                reason = _why_refused(name, value, error)
                raise PotluckError(ConfigCode.WRONG_SETTING(name=name, reason=reason)) from None
        return Settings(**values)


def parse_amount(name: str, text: str) -> int:
    """The value of one of SIZES, or of the flag for it."""
    return parse_rate(text) if name in _RATES else parse_size(text)


def _parse(name: str, text: str, current: object) -> object:
    if name in SIZES:
        return parse_amount(name, text)
    if name == "draft":
        return draft_choice(text)
    if name == "store":  # not tidied, since Potluck wrote it and its drive may be away
        return text
    text = unquote(text)
    if isinstance(current, bool):
        return _SWITCHES.get(text.lower(), text)
    if isinstance(current, tuple):
        words = map(unquote, re.split(r"[,;\s]+", text))
        return [word for word in words if word.lower() not in ("", "none")]
    if name == "schedule":
        parse_schedule(text)
    return text.lower() if name in _WORDS else text


def _why_refused(name: str, value: object, error: Exception) -> Message:
    """Says which values the setting takes."""
    kind = next(field.type for field in msgspec.structs.fields(Settings) if field.name == name)
    match msgspec.inspect.type_info(kind):
        case _ if name in SIZES:
            return ConfigCode.NOT_A_SIZE(text=str(value))
        case msgspec.inspect.BoolType():
            return ConfigCode.NOT_A_SWITCH(text=str(value))
        case msgspec.inspect.LiteralType(values=choices):
            return ConfigCode.NOT_A_CHOICE(text=str(value), choices=choices)
        case msgspec.inspect.IntType(ge=int(lowest), le=int(highest)):
            return ConfigCode.NOT_A_WHOLE_NUMBER(text=str(value), lowest=lowest, highest=highest)
    return ConfigCode.UNUSABLE_VALUE(text=str(value), reason=error)


def load_settings(profile: Profile) -> Settings:
    """A file that cannot be understood stops the node: guessing could lose the store or donate too much."""
    path = profile.settings_file
    if not path.exists():
        return Settings()
    raw = read_json_object(path, MAX_SETTINGS_BYTES, ConfigCode.SETTINGS_NOT_JSON)
    for name in [name for name in raw if Settings.spelling(name) == "format"]:
        check_format(path, raw.pop(name), SETTINGS_FORMAT)
    try:
        return Settings().changed(raw)
    except PotluckError as error:
        raise PotluckError(ConfigCode.IN_FILE(path=path, reason=error.message)) from None


def save_settings(profile: Profile, settings: Settings) -> Path | None:
    """A file that cannot be read is renamed instead of overwritten, and its new path is returned."""
    path, kept = profile.settings_file, None
    try:
        load_settings(profile)
    except PotluckError:
        kept = set_aside(path)
    write_record(path, settings)
    return kept
