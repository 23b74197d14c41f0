"""Values and paths as people type and paste them."""

import math
import os
import re
import string
import sys

_QUOTES = {'"': '"', "'": "'", "`": "`", "\u201c": "\u201d", "\u2018": "\u2019", "\u00ab": "\u00bb"}
# Web pages and Windows' dialogs also put spaces without width, and marks of direction, on the clipboard.
_PADDING = string.whitespace + "\u00a0\u2009\u200b\u200e\u200f\u202a\u202c\u202f\u2060\u3000\ufeff"
_GROUPED = re.compile(r"[1-9]\d{0,2}([,._'\s])\d{3}(\1\d{3})*")


def unquote(text: str) -> str:
    """Drops the padding and one pair of quotes. Windows' `set` and "Copy as path" leave them in a value."""
    text = text.strip().strip(_PADDING)
    if len(text) > 1 and _QUOTES.get(text[0]) == text[-1]:
        return text[1:-1].strip(_PADDING)
    return text


def typed_path(text: str) -> str:
    """What exists under exactly that name is meant, even if the name has quotes or ends in a space."""
    if os.path.lexists(literal := os.path.expanduser(text)):  # noqa: PTH111 (Path's raises for `~nouser`)
        return literal
    text = unquote(text)
    if sys.platform == "win32":
        text = text.strip('"')  # the backslash in "D:\models\" escapes the closing quote
    if text[:8].lower() == "file:///" and "%00" not in text:  # dragged from a file manager
        from urllib.request import url2pathname  # slow to import

        return url2pathname(text[7:])
    return os.path.expanduser(text)  # noqa: PTH111


def is_ambiguous(number: str) -> bool:
    """`1,500` is one and a half in much of the world."""
    return bool(re.fullmatch(r"[1-9]\d{0,2},\d{3}", number))


def plain_number(number: str) -> str:
    """Without separators of thousands, and with a point for a decimal comma. One point is always decimal."""
    if (match := _GROUPED.fullmatch(number)) and (match[2] or match[1] not in ",."):
        return number.replace(match[1], "")
    return number if is_ambiguous(number) else number.replace(",", ".")


def typed_float(text: str, unit: str = "") -> float:
    """NaN if it is no number, which every check of a range refuses."""
    try:
        return float(plain_number(unquote(text).lower().removesuffix(unit).strip()))
    except ValueError:
        return math.nan
