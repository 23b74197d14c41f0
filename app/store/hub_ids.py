"""Which text names a model on the Hugging Face hub.

A hub id is `OWNER/NAME`, then `@REVISION` unless that is `main`, then `:CHOICE` if a quantisation, a GGUF
file or a folder (which ends in a slash) was named.
"""

import re
from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import parse_qs, unquote

_MAX_CHARACTERS = 2000
_REPOSITORY = re.compile(r"(?!.*(--|\.\.))\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
_REVISION = re.compile(r"(?!.*\.\.)\w[\w./+-]{0,99}")
_PULL_REQUEST = re.compile(r"refs/pr/\d+")
_FILE = re.compile(r"(?!(.*/)?\.\.?(/|$))[^\x00-\x1f\x7f\\\ud800-\udfff]{1,200}")
# An address may stand in a sentence or a command, but not inside another address or a path.
_ADDRESS = re.compile(
    r"(?<![\w./\\@=-])(?:(hf://|hf:(?=\w))(?!hf\.co/|huggingface\.co/)"
    r"|(?:https?://|hf://|git@)?(?:www\.)?(?:huggingface\.co|hf\.co)[/:])"
    r"([^\s<>\"'`\]|\u2018-\u201f\u00bb\u200b-\u200f\u3001\u3002\ufeff]+)",
    re.IGNORECASE,
)
_MARKDOWN_LABEL = re.compile(r"\[[^\[\]]*\](?=\()")
# What the hub's pages offer to copy for llama.cpp, vLLM and its own command.
_COMMAND = re.compile(
    r"(?:^|\s)(?:-hfr?|--hf-repo)\s+(\S+)"
    r"|^(?:hf download|huggingface-cli download|vllm serve)\s+(\S+)(?:\s+(\S+\.gguf))?$"
)
_FILE_FLAG = re.compile(r"""\s(?:-hff|--hf-file)\s+(?:"([^"]+)"|'([^']+)'|(\S+))""")
_OPENING = "<([*\"'`\u2018\u201c\u00ab\u200b\u200e\u202a\ufeff"
_CLOSING = ">)]*\"'`\u2019\u201d\u00bb\u200b\u200e\u202c\ufeff.,;:!?\u3002"
_NOT_OWNERS = ("api", "blog", "buckets", "collections", "datasets", "docs", "papers", "settings", "spaces")
_FILE_PAGES = ("blob", "resolve", "raw", "blame", "edit")
_REVISION_PAGES = ("tree", "commit", "commits", *_FILE_PAGES)
_OTHER_PAGES = ("discussions", "settings", "colab", "kaggle")


class HubId(NamedTuple):
    repository: str
    revision: str = "main"
    choice: str = ""

    def __str__(self) -> str:
        # Only a pull request's revision is known to have slashes, so any other's must not look like a path.
        spelled = (
            self.revision if _PULL_REQUEST.fullmatch(self.revision) else self.revision.replace("/", "%2F")
        )
        revision = "" if spelled == "main" else f"@{spelled}"
        return f"{self.repository}{revision}{':' if self.choice else ''}{self.choice}"


def is_repository(text: str) -> bool:
    return bool(_REPOSITORY.fullmatch(text))


def is_safe_name(name: str) -> bool:
    """Whether a file of a repository may be named so."""
    return bool(_FILE.fullmatch(name))


def hub_id(source: str) -> str | None:
    """The id as `parse_hub_id` understands it, spelled in the one way."""
    return str(parsed) if (parsed := parse_hub_id(source)) else None


def parse_hub_id(source: str) -> HubId | None:
    """From the id itself, or from the address of the model's page or of a file, however it was pasted."""
    if len(source) > _MAX_CHARACTERS:
        return None
    text = _MARKDOWN_LABEL.sub(" ", source).strip()
    if addresses := _ADDRESS.findall(text):
        found = {_from_address(rest.rstrip(_CLOSING), bool(scheme)) for scheme, rest in addresses}
        parsed = found.pop() if len(found) == 1 else None  # of two models, neither is chosen in silence
    else:
        file = ""
        if command := _COMMAND.search(text):
            flag = _FILE_FLAG.search(text)
            text, file = command[1] or command[2], "".join(flag.groups("")) if flag else command[3]
        parsed, rest = _split(text.lstrip(_OPENING).rstrip(_CLOSING).strip())
        parsed = None if any(rest) else parsed._replace(choice=file or parsed.choice)
    if not parsed or not is_repository(parsed.repository) or not _REVISION.fullmatch(parsed.revision):
        return None
    return parsed if not parsed.choice or is_safe_name(parsed.choice) else None


def _split(text: str) -> tuple[HubId, list[str]]:
    """The id at the start, and the segments of the path after it."""
    text, _, choice = text.partition(":")
    owner, _, text = text.partition("/")
    name, *rest = text.split("/")
    name, is_pinned, revision = name.partition("@")
    if is_pinned:
        revision, rest = _take_revision([revision, *rest])
    # Ollama's tag for the usual quantisation
    choice = "" if choice.lower() == "latest" else choice
    return HubId(f"{owner}/{name.removesuffix('.git')}", revision or "main", choice), rest


def _take_revision(segments: list[str]) -> tuple[str, list[str]]:
    count = 3 if segments[:2] == ["refs", "pr"] else 1
    return unquote("/".join(segments[:count])), segments[count:]


def _from_address(text: str, is_uri: bool) -> HubId | None:
    """`text` follows the host, or `hf://`, where a file's path follows the id at once."""
    path, _, query = text.partition("#")[0].partition("?")
    path = re.sub("%3A", ":", re.sub("/+", "/", path).strip("/"), flags=re.IGNORECASE)
    if path.count("/") > 1:
        path = path.removeprefix("models/")
    parsed, rest = _split(path)
    if parsed.repository.partition("/")[0].lower() in _NOT_OWNERS:
        return None
    is_folder = is_uri and bool(rest) and "." not in rest[-1]
    if rest and not is_uri:
        page, *rest = rest
        if page in _REVISION_PAGES:
            revision, rest = _take_revision(rest)
            parsed, is_folder = parsed._replace(revision=revision or "main"), page not in _FILE_PAGES
        elif page in _OTHER_PAGES:
            rest = []
        else:
            return None
    file = unquote("/".join(rest)) + ("/" if rest and is_folder else "")
    file = parse_qs(query).get("show_file_info", [file])[0]
    # Any other file stands for the folder that it is in.
    choice = file if file.lower().endswith(".gguf") else file[: file.rfind("/") + 1]
    return parsed._replace(repository=unquote(parsed.repository), choice=choice or unquote(parsed.choice))


def cached_repository(folder: PurePath) -> str | None:
    """The repository of a folder of the Hugging Face cache, such as `models--OWNER--NAME`."""
    kind, *names = folder.name.split("--")
    return "/".join(names) if kind == "models" and len(names) in (1, 2) and all(names) else None


def snapshot_repository(path: PurePath) -> str | None:
    """The repository of a snapshot in the Hugging Face cache, or of a path inside one."""
    return next((cached_repository(p.parent) for p in path.parents if p.name == "snapshots"), None)
