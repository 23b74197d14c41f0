"""Takes out of a text what its owner would not want to publish."""

import ipaddress
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from app.net.transport.address import is_public

REMOVED = "[removed]"
_SHORTEST_SECRET = 6  # a shorter value is a switch, and would be found in ordinary words
_SECRET_FORMS = re.compile(
    r"""potluck:(?://|(?=join))\S+    # an invite
    | (?<=://)[^\s/]+(?=@)            # the user and password of an address
    | (?<=\w\?)[\w.%-]+=[^\s'"]+      # its query, which may be signed
    | (?<=bearer\ )\S+
    | \bhf_[a-z0-9]{20,}              # the hub's token
    | (?<![a-z0-9+/])[a-z0-9+/]{22,}=+  # a secret in base 64
    | (?=[a-z]{0,64}\d)[a-z0-9]{24,}  # a key, a secret or a root, in hexadecimal or base 32
    """,
    re.IGNORECASE | re.VERBOSE,
)
_IP_ADDRESS = re.compile(r"\b(?:\d{1,3}\.){3}\d{1,3}\b|\b[23][0-9a-f]{3}(?::[0-9a-f]{0,4}){2,7}")
_RECORD = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3} [A-Z]+ app[\w.]*: ")
_FRAME = re.compile(r'  File ".*", line \d+, in \S+$')
_ERROR_TYPE = re.compile(r"[\w.]+(?=: |$)")
_TRACEBACK = "Traceback (most recent call last):"
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")


def redact(text: str, secrets: Iterable[str]) -> str:
    """Removes those secrets, all that has the form of one, public IP addresses and the user's folder."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, REMOVED)
    text = _IP_ADDRESS.sub(_unless_public, _SECRET_FORMS.sub(REMOVED, text))
    home = Path.home()
    for spelling in (str(home), repr(str(home))[1:-1], home.as_posix()) if home.name else ():
        text = re.sub(rf"{re.escape(spelling)}(?!\w)", "~", text, flags=re.IGNORECASE)
    return text


def _unless_public(match: re.Match[str]) -> str:
    host = match[0] if match[0].endswith("::") else match[0].rstrip(":")
    if not is_public(host):
        return match[0]
    return f"[public IPv{ipaddress.ip_address(host).version}]{match[0].removeprefix(host)}"


def without_error_texts(log: str) -> Iterator[str]:
    """A traceback keeps its places and its errors' types. Their messages could quote a chat."""
    after = "message"  # what the last lines were
    for line in log.splitlines():
        if _RECORD.match(line) or (line == _TRACEBACK and after != "message"):
            after = "heading"
            yield line
        elif after == "message":
            after = "heading" if line.startswith(_CHAINED) else after
        elif _FRAME.match(line):
            after = "frame"
            yield line
        elif line and not (after == "frame" and line.startswith(" ")):  # which would be source code
            if after == "frame" and (kind := _ERROR_TYPE.match(line)):
                yield kind[0]
            after = "message"
