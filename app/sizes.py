"""Amounts of bytes as people write them."""

import re
from decimal import Decimal

from app.errors import PotluckError
from app.messages.config import ConfigCode

MAX_SIZE = 10**18
_SIZE = re.compile(r"(\d{1,19}(?:[.,]\d{1,9})?|\.\d{1,9})\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)


def parse_size(text: str) -> int:
    """`500MB` and `2g` count in thousands, `1.5 GiB` in 1,024s."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise PotluckError(ConfigCode.NOT_A_SIZE(text=text))
    number, prefix, binary = match.groups()
    if re.search(r"^[1-9]\d{0,2},\d{3}$", number):
        raise PotluckError(ConfigCode.AMBIGUOUS_COMMA(text=text))
    unit = (1024 if binary else 1000) ** ("kmgt".index(prefix.lower()) + 1) if prefix else 1
    size = int(Decimal(number.replace(",", ".")) * unit)
    if size > MAX_SIZE:
        raise PotluckError(ConfigCode.SIZE_TOO_LARGE(text=text))
    return size


def format_size(size: float) -> str:
    for unit, name in ((10**12, "TB"), (10**9, "GB"), (10**6, "MB"), (10**3, "kB")):
        if size >= unit * 0.9995:
            return f"{size / unit:.3g} {name}" if size < unit * 999 else f"{size / unit:,.0f} {name}"
    return f"{size:.0f} B"
