"""The GGUF files that Ollama and LM Studio keep on this PC. Their folders are only read."""

import contextlib
import itertools
import json
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from app.messages.message import printable
from app.schema.results import FoundModel

_MAX_FILES = 500
_MAX_MANIFEST_BYTES = 1 << 20
_ARCHITECTURE = re.compile(rb"general\.architecture\x08\0\0\0(.)\0{7}", re.DOTALL)
_PART = re.compile(r"-(\d{5})-of-\d{5}$")


def _architecture(path: Path) -> str:
    """It is among the first keys, so the rest of the header, which is megabytes, is left unread."""
    with path.open("rb") as file:
        start = file.read(8192)
    match = _ARCHITECTURE.search(start) if start.startswith(b"GGUF") else None
    return start[match.end() :][: match[1][0]].decode(errors="replace") if match else ""


def _of_ollama(home: Path) -> Iterator[tuple[str, Path, int]]:
    own = Path(os.environ.get("OLLAMA_MODELS") or home / ".ollama" / "models")
    for folder in (own, Path("/usr/share/ollama/.ollama/models")):  # the second is its Linux service's
        for manifest in folder.glob("manifests/*/*/*/*"):
            with (
                contextlib.suppress(OSError, ValueError, KeyError, TypeError, RecursionError),
                manifest.open("rb") as file,
            ):
                for layer in json.loads(file.read(_MAX_MANIFEST_BYTES))["layers"]:
                    digest = re.fullmatch(r"sha256:([0-9a-f]{64})", layer["digest"])
                    if digest and layer["mediaType"] == "application/vnd.ollama.image.model":
                        blob = folder / "blobs" / f"sha256-{digest[1]}"
                        yield f"{manifest.parent.name}:{manifest.name}", blob, blob.stat().st_size


def _of_lm_studio(home: Path) -> Iterator[tuple[str, Path, int]]:
    folders = [home / ".lmstudio" / "models", home / ".cache" / "lm-studio" / "models"]
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        folders.append(
            Path(json.loads((home / ".lmstudio" / "settings.json").read_bytes())["downloadsFolder"])
        )
    for path in (path for folder in dict.fromkeys(folders) for path in sorted(folder.glob("*/*/*.gguf"))):
        if not (part := _PART.search(path.stem)) or int(part[1]) == 1:
            name = _PART.sub("", path.stem)
            with contextlib.suppress(OSError):
                parts = [other for other in path.parent.glob("*.gguf") if _PART.sub("", other.stem) == name]
                yield name, path, sum(other.stat().st_size for other in parts)


def find_models(architectures: Collection[str]) -> list[FoundModel]:
    found: dict[Path, FoundModel] = {}
    for program, search in (("Ollama", _of_ollama), ("LM Studio", _of_lm_studio)):
        with contextlib.suppress(OSError, RuntimeError):
            for name, path, size in itertools.islice(search(Path.home()), _MAX_FILES):
                with contextlib.suppress(OSError):
                    if _architecture(path) in architectures and printable(str(path)) == str(path):
                        found.setdefault(
                            path.resolve(), FoundModel(printable(name), str(path), size, program)
                        )
    return list(found.values())
