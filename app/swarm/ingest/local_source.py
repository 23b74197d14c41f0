"""What a path that the user gave holds, and what the model is called."""

import contextlib
import itertools
import os
from pathlib import Path

from app.errors import PotluckError
from app.messages.hub import HubCode
from app.store.claims import MAX_NAME_LENGTH, is_root
from app.store.external_models import find_models
from app.store.hub_ids import cached_repository, snapshot_repository
from app.store.model_files import (
    gguf_models,
    gguf_stem,
    has_checkpoint,
    quantisation_of,
    refuse_other_layouts,
)
from app.swarm.models.naming import SHORT_ROOT

_MAX_ENTRIES = 2000  # of a folder, which may be the user's whole home


def model_path(path: Path) -> Path:
    """The folder of a checkpoint, or a GGUF file."""
    if not path.is_dir():
        if not path.is_file():  # reading a pipe or a device may never end
            raise PotluckError(HubCode.NOT_A_FILE(path=path))
        if path.suffix.lower() == ".json" and (path.parent / "config.json").is_file():
            raise PotluckError(HubCode.PART_OF_CHECKPOINT(path=path, folder=path.parent))
        return path
    if cached_repository(path) and (path / "snapshots").is_dir():
        path = _snapshot(path)
    names = _names(path)
    if has_checkpoint(names):
        return path
    own = gguf_models(name for name in names if "/" not in name)
    if len(models := own or gguf_models(names)) > 1:
        raise PotluckError(HubCode.SEVERAL_GGUFS(folder=path, files=sorted(models)[:10]))
    # A lone file in a subfolder may have nothing to do with the folder, unless that is a repository's.
    if own or (models and snapshot_repository(path)):
        return path / models[0]
    if models:
        raise PotluckError(HubCode.MODELS_IN_FOLDERS(source=path, folders=[models[0].partition("/")[0]]))
    refuse_other_layouts(str(path), names)
    return path


def _names(folder: Path) -> set[str]:
    """Of its entries, and of those of the folders in it."""
    names = {entry.name for entry in folder.iterdir()}
    for name in sorted(names)[:_MAX_ENTRIES]:
        with contextlib.suppress(OSError), os.scandir(folder / name) as entries:
            names |= {f"{name}/{entry.name}" for entry in itertools.islice(entries, _MAX_ENTRIES)}
    return names


def _snapshot(repository: Path) -> Path:
    """The one of `main`, or else the only one."""
    snapshots = sorted(path.name for path in (repository / "snapshots").glob("*/"))
    with contextlib.suppress(OSError, ValueError):
        if (main := (repository / "refs" / "main").read_text("ascii").strip()) in snapshots:
            snapshots = [main]
    if len(snapshots) > 1:
        raise PotluckError(HubCode.MODELS_IN_FOLDERS(source=repository / "snapshots", folders=snapshots))
    return repository.joinpath("snapshots", *snapshots)


def name_of(path: Path) -> str:
    """For the result of `model_path`. A model that a program keeps is called as that program calls it."""
    repository = snapshot_repository(path)
    if repository and path.is_file():
        name = f"{repository}:{quantisation_of(path.name)}"
    elif repository:
        name = repository if path.parent.name == "snapshots" else f"{repository}/{path.name}"
    elif path.is_file():
        known = (model.name for model in find_models() if Path(model.path).resolve() == path.resolve())
        name = next(known, gguf_stem(path.name) if path.suffix.lower() == ".gguf" else path.stem)
    else:
        name = path.name
    name = "".join(c if c.isprintable() else " " for c in name).strip()[:MAX_NAME_LENGTH].strip()
    return name[:SHORT_ROOT] if is_root(name) else name  # a blob is named by its hash
