"""Reads a chat template that the owner gives to a model."""

from pathlib import Path
from typing import Any

from app.errors import PotluckError
from app.files import read_json_object, read_text
from app.messages.chat import ChatCode

# Published ones have under 20,000. It is kept in the model's record, which must stay under a megabyte.
MAX_CHARACTERS = 100_000
_MAX_CONFIG_BYTES = 64 << 20
_FILES = ("chat_template.jinja", "chat_template.json", "tokenizer_config.json")


def default_template(given: Any) -> str | None:
    """From the value of a config's `chat_template`, which may hold several by name."""
    if isinstance(given, list):
        named = {item.get("name"): item.get("template") for item in given if isinstance(item, dict)}
        given = named.get("default")
    return given if isinstance(given, str) else None


def read_template(path: Path) -> str:
    """From a Jinja file, a tokenizer's config, or the folder of a model that has either."""
    if path.is_dir():
        path = next((path / name for name in _FILES if (path / name).is_file()), path / _FILES[0])
    if path.suffix.lower() == ".json":
        source = default_template(read_json_object(path, _MAX_CONFIG_BYTES).get("chat_template"))
    elif path.suffix.lower() in (".gguf", ".safetensors"):
        source = None  # its size would be named as the cause
    else:
        source = read_text(path, 4 * MAX_CHARACTERS)
    if not source or len(source) > MAX_CHARACTERS:
        raise PotluckError(ChatCode.NOT_A_TEMPLATE())
    return source
