"""`potluck set`."""

import argparse
from typing import Any

import msgspec

from app.cli.arguments import UsageError
from app.cli.connect import run_command
from app.cli.terminal import table
from app.config.settings import SIZES, Profile, Settings
from app.control import commands
from app.sizes import format_size


def _describe_value(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        return ", ".join(value) or "none"
    return format_size(value) if name in SIZES else str(value)


def _describe_settings(settings: Settings) -> str:
    values = msgspec.structs.asdict(settings)
    hidden = "format", "store", "networks", "chat_circles"
    return table(
        [[name, _describe_value(name, value)] for name, value in values.items() if name not in hidden]
    )


def change(profile: Profile, arguments: argparse.Namespace) -> None:
    name, words = arguments.name, arguments.value
    if name and "=" in name:  # `ram=4GB`
        name, first = name.split("=", 1)
        words = [first, *words]
    elif words[:1] == ["="]:
        words = words[1:]
    if name is not None and not words:
        raise UsageError(f"The setting {name!r:.80} needs a value, as in `potluck set ram 4GB`.")
    changes = {} if name is None else {name: " ".join(words)}
    run_command(profile, arguments, commands.Configure(changes), _describe_settings)
