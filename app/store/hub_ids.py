"""Which text names a model on the Hugging Face hub, and which of its GGUF files."""

import re
from collections.abc import Iterable

from app.errors import PotluckError
from app.messages.hub import HubCode

_HUB_ID = re.compile(
    r"(?:(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/)?(\w[\w.-]{0,95}/\w[\w.-]{0,95})"
    r"(?::([\w./-]{1,200})|/(?:blob|resolve)/main/([\w./-]{1,200}\.gguf)|/tree/main|/blob/main/[\w.-]+)?/?(?:[?#]\S*)?",
    re.ASCII,
)
_GGUF = re.compile(r"(?!.*mmproj)([\w./-]{1,200}?)(-00001-of-\d{5})?\.gguf", re.ASCII | re.IGNORECASE)
_LATER_PART = re.compile(r".*-(?!00001)\d{5}-of-\d{5}\.gguf", re.IGNORECASE)
_QUANTISATION = re.compile(
    r"(?:^|[-_./])((?:ud-)?(?:[it]?q\d\w*|b?f16|f32|mxfp4\w*))(?=[-.]|$)", re.IGNORECASE
)
USUAL_QUANTISATION = "Q4_K_M"


def hub_id(source: str) -> str | None:
    """From the id itself, or the address of the model's page or of one of its files.

    After a colon it has the quantisation or the GGUF file, if one was named.
    """
    match = _HUB_ID.fullmatch(source.strip())
    if not match or ".." in match[1] or "--" in match[1]:
        return None
    return ":".join(filter(None, match.groups()))


def choose_gguf(repository: str, names: Iterable[str], wanted: str) -> str | None:
    """The file, or the first part of it. None if nothing was asked for and the repository has no GGUF."""
    files: dict[str, str] = {}
    for name in sorted(names, key=lambda name: (len(name), name)):
        if (match := _GGUF.fullmatch(name)) and ".." not in name and not _LATER_PART.fullmatch(name):
            files.setdefault([match[1], *_QUANTISATION.findall(match[1])][-1].upper(), name)
        if name == wanted and ".." not in name:
            return name
    if not wanted and len(files) <= 1:
        return next(iter(files.values()), None)
    if file := files.get(wanted.upper() or USUAL_QUANTISATION):
        return file
    if not files:
        raise PotluckError(HubCode.NO_GGUF_FILES(repository=repository, wanted=wanted))
    raise PotluckError(
        HubCode.NO_SUCH_QUANTISATION(
            repository=repository, wanted=wanted or USUAL_QUANTISATION, choices=sorted(files)[:40]
        )
    )
