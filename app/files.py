"""Reading files however they were saved, and writing them whole or not at all."""

import codecs
import json
import os
import secrets
from pathlib import Path
from typing import Any

from app.errors import PotluckError
from app.sizes import format_size

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path, limit: int) -> str:
    """UTF-8, or any Unicode encoding with a byte-order mark. Every kind of line end becomes \\n."""
    with path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise PotluckError(f"{path} is larger than the limit of {format_size(limit)}. Use a smaller file.")
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise PotluckError(f"{path} is not text in UTF-8. Save it as UTF-8 and try again.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json_object(path: Path, limit: int) -> dict[str, Any]:
    try:
        value = json.loads(read_text(path, limit))
    except (ValueError, RecursionError) as error:
        raise PotluckError(f"{path} is not valid JSON ({error}). Mend it, or get it again.") from None
    if not isinstance(value, dict):
        raise PotluckError(f"{path} should hold a JSON object. Mend it, or get it again.")
    return value


def write_whole(path: Path, data: bytes) -> None:
    """Replaces the file durably, readable by this user alone."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
