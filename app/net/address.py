"""HOST:PORT."""

import re
from typing import NamedTuple

from app.errors import PotluckError

DEFAULT_PORT = 41527


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @classmethod
    def parse(cls, text: str) -> "Address":
        match = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]{0,253}))(?::(\d{1,5}))?", text.strip())
        if not match or not text.strip() or int(match[3] or 0) > 65535:
            raise PotluckError(f"{text!r} is not an address. Write it like 192.168.1.20:{DEFAULT_PORT}.")
        return cls(match[1] or match[2] or "0.0.0.0", int(match[3] or DEFAULT_PORT))
