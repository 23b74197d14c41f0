"""Amounts of bytes as people write them."""

import re
from decimal import Decimal

from app.errors import PotluckError

MAX_SIZE = 10**18
_SIZE = re.compile(r"(\d{1,19}(?:[.,]\d{1,9})?|\.\d{1,9})\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)


def parse_size(text: str) -> int:
    """`500MB` and `2g` count in thousands, `1.5 GiB` in 1,024s."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise PotluckError(f"{text!r} is not a size. Write it like 500MB, 1.5 GiB or 0.")
    number, prefix, binary = match.groups()
    if re.search(r"^[1-9]\d{0,2},\d{3}$", number):
        raise PotluckError(f"The comma in {text!r} could mean two things. Leave it out, or use a point.")
    unit = (1024 if binary else 1000) ** ("kmgt".index(prefix.lower()) + 1) if prefix else 1
    size = int(Decimal(number.replace(",", ".")) * unit)
    if size > MAX_SIZE:
        raise PotluckError(f"{text!r} is more than any PC has. Give a smaller size.")
    return size


def format_size(size: float) -> str:
    for unit, name in ((10**12, "TB"), (10**9, "GB"), (10**6, "MB"), (10**3, "kB")):
        if size >= unit * 0.9995:
            return f"{size / unit:.3g} {name}" if size < unit * 999 else f"{size / unit:,.0f} {name}"
    return f"{size:.0f} B"
