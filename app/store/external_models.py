"""The GGUF files that Ollama and LM Studio keep on this PC. Their folders are only read."""

import contextlib
import itertools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from app.messages.message import printable
from app.schema.results import FoundModel
from app.store.model_files import gguf_models, gguf_stem

_MAX_FILES = 500
_MAX_MANIFEST_BYTES = 1 << 20
_UNREADABLE = (OSError, ValueError, KeyError, TypeError, RecursionError)


def _of_ollama(home: Path) -> Iterator[tuple[str, Path]]:
    own = Path(os.environ.get("OLLAMA_MODELS") or home / ".ollama" / "models")
    for folder in (own, Path("/usr/share/ollama/.ollama/models")):  # the second is its Linux service's
        for manifest in sorted(folder.glob("manifests/*/*/*/*")):
            with contextlib.suppress(*_UNREADABLE), manifest.open("rb") as file:
                layers = json.loads(file.read(_MAX_MANIFEST_BYTES))["layers"]
                digests = {layer["mediaType"]: layer["digest"] for layer in layers}
                digest = re.fullmatch(r"sha256:([0-9a-f]{64})", digests["application/vnd.ollama.image.model"])
                # With an adapter, the file alone is not the model that has this name.
                if digest and "application/vnd.ollama.image.adapter" not in digests:
                    yield f"{manifest.parent.name}:{manifest.name}", folder / "blobs" / f"sha256-{digest[1]}"


def _of_lm_studio(home: Path) -> Iterator[tuple[str, Path]]:
    folders = [home / ".lmstudio" / "models", home / ".cache" / "lm-studio" / "models"]
    with contextlib.suppress(*_UNREADABLE):
        folders.append(
            Path(json.loads((home / ".lmstudio" / "settings.json").read_bytes())["downloadsFolder"])
        )
    for folder in dict.fromkeys(folders):
        files = itertools.chain(folder.glob("*/*/*.gguf"), folder.glob("*/*/*/*.gguf"))
        for name in sorted(gguf_models(file.relative_to(folder).as_posix() for file in files)):
            yield gguf_stem(name.rpartition("/")[2]), folder / name


def parts_of(path: Path) -> list[Path]:
    """The files that are there of a split GGUF, or else just this one."""
    if (stem := gguf_stem(path.name)) in (path.name, path.stem):
        return [path]
    return sorted(other for other in path.parent.glob("*.gguf") if gguf_stem(other.name) == stem)


def find_models() -> list[FoundModel]:
    """Whether Potluck can run them or not."""
    found: dict[Path, FoundModel] = {}
    for program, search in (("Ollama", _of_ollama), ("LM Studio", _of_lm_studio)):
        with contextlib.suppress(OSError, RuntimeError, ValueError):
            for name, path in itertools.islice(search(Path.home()), _MAX_FILES):
                with contextlib.suppress(OSError, RuntimeError):
                    if path.is_file() and printable(str(path)) == str(path):
                        size = sum(part.stat().st_size for part in parts_of(path))
                        found.setdefault(
                            path.resolve(), FoundModel(printable(name), str(path), size, program)
                        )
    return list(found.values())
