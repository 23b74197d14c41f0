"""Reads a folder of safetensors a few rows at a time.

The safetensors package gives NumPy no bfloat16 and maps whole files, so the header is read here.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from app.engine.kernels.buffers import Floats
from app.engine.pack import MAX_DESCRIPTION_BYTES
from app.errors import PotluckError
from app.files import read_json_object

_SINGLE_FILE = "model.safetensors"
_SHARD_NAME = re.compile(r"[\w .-]{1,200}\.safetensors")
INDEX_FILE = "model.safetensors.index.json"
_MAX_HEADER_BYTES = 100_000_000  # the format's own limit
_DTYPES = {"BF16": np.uint16, "F16": np.float16, "F32": np.float32}
_Natural = Annotated[int, msgspec.Meta(ge=0)]


class _Entry(msgspec.Struct):
    dtype: str
    shape: tuple[_Natural, ...]
    data_offsets: tuple[_Natural, _Natural]


@dataclass(frozen=True)
class StoredTensor:
    name: str
    path: Path
    offset: int
    size: int
    dtype: str
    shape: tuple[int, ...]

    def read_rows(self, first: int, count: int) -> Floats:
        raw = np.empty((count, self.shape[-1]), _DTYPES[self.dtype])
        with self.path.open("rb") as file:
            file.seek(self.offset + first * raw.strides[0])
            if file.readinto(raw.data) != raw.nbytes:
                raise _truncated(self.path)
        if self.dtype == "BF16":
            return np.left_shift(raw, 16, dtype=np.uint32).view(np.float32)
        return raw.astype(np.float32, copy=False)


def _truncated(path: Path) -> PotluckError:
    return PotluckError(f"{path} is truncated. Download or copy it again.")


def read_header(path: Path) -> dict[str, StoredTensor]:
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(8)
        length = int.from_bytes(start, "little")
        if start == b"version ":
            raise PotluckError(f"{path} is a Git LFS pointer, not the weights. Run `git lfs pull` there.")
        if length > _MAX_HEADER_BYTES:
            raise PotluckError(f"{path} is not a safetensors file. Download it again.")
        if size < 8 + length or length == 0:
            raise _truncated(path)
        header = file.read(length)
    tensors = {}
    try:
        entries = msgspec.json.decode(header, type=dict[str, msgspec.Raw])
        entries.pop("__metadata__", None)
        for name, raw in entries.items():
            entry = msgspec.json.decode(raw, type=_Entry)
            begin, end = entry.data_offsets
            if 8 + length + end > size:
                raise _truncated(path)
            dtype = _DTYPES.get(entry.dtype)
            if end < begin or (dtype and end - begin != math.prod(entry.shape) * np.dtype(dtype).itemsize):
                raise ValueError(f"the size of {name} does not fit its shape")
            tensors[name] = StoredTensor(
                name, path, 8 + length + begin, end - begin, entry.dtype, entry.shape
            )
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise PotluckError(f"{path} has a damaged header ({error}). Download it again.") from None
    return tensors


@dataclass(frozen=True)
class Checkpoint:
    locate: Callable[[str], Path]  # where the file of each name is, or would be

    def config(self, name: str, required: bool = False) -> dict[str, Any]:
        if self.locate(name).is_file():
            return read_json_object(self.locate(name), MAX_DESCRIPTION_BYTES)
        if required:
            raise PotluckError(f"The model has no {name}. Choose a Hugging Face checkpoint that has one.")
        return {}

    def weight_files(self) -> list[str]:
        """The names of the files that should hold the weights."""
        if self.locate(_SINGLE_FILE).is_file() or not (index := self.config(INDEX_FILE)):
            return [_SINGLE_FILE]
        places = index.get("weight_map")
        names = list(places.values()) if isinstance(places, dict) else [""]
        if not all(isinstance(name, str) and _SHARD_NAME.fullmatch(name) for name in names):
            raise PotluckError(
                f"{INDEX_FILE} names something that is not a file beside it. Download it again."
            )
        return sorted(set(names))

    def tensors(self) -> dict[str, StoredTensor]:
        tensors: dict[str, StoredTensor] = {}
        for name in self.weight_files():
            if not self.locate(name).is_file():
                raise PotluckError(
                    f"The checkpoint lacks {name}. Potluck needs all the weights as safetensors; "
                    "it never opens pickled ones (.bin, .pt), which can run code."
                )
            tensors |= read_header(self.locate(name))
        return tensors


def check_dtype(tensor: StoredTensor) -> None:
    if tensor.dtype not in _DTYPES:
        raise PotluckError(
            f"{tensor.name} is stored as {tensor.dtype:.16}. Use a checkpoint in bf16, f16 or f32."
        )
