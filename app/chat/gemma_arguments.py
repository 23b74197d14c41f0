"""Reads the arguments of Gemma 4's calls: JSON with bare keys, and with texts between two special tokens."""

import json
import re
from typing import Any

QUOTE = '<|"|>'
_PART = re.compile(
    rf"\s*(?:{re.escape(QUOTE)}(?P<text>.*?){re.escape(QUOTE)}"
    r'|(?P<sign>[][{}:,]|"(?:[^"\\]|\\.)*")'  # a model may fall back on JSON's own texts
    r'|(?P<word>[^][{}:,<"]+)(?P<key>:)?)',
    re.DOTALL,
)


def read_arguments(reply: str, start: int) -> tuple[Any, int]:
    """The value that begins there, and where it ends. Raises ValueError if there is none."""
    parts, depth = [], 0
    while part := _PART.match(reply, start):
        if part["text"] is not None:
            parts.append(json.dumps(part["text"]))
        elif part["key"]:
            parts.append(json.dumps(part["word"].strip()) + ":")
        elif part["word"]:
            parts.append(part["word"].replace("None", "null"))  # as the template prints it
        else:
            parts.append(part["sign"])
            depth += (part["sign"] in ("{", "[")) - (part["sign"] in ("}", "]"))
        start = part.end()
        if depth <= 0:
            break
    return json.loads("".join(parts)), start
