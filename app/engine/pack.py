"""A pack: a model in the engine's layout, as named files. docs/store.md lists them."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import msgspec
import numpy as np

from app.engine.families import FAMILIES
from app.engine.families.config import DecoderConfig
from app.engine.formats import FORMATS, WeightFormat, padded
from app.engine.kernels.buffers import Bytes, Expert, zeros
from app.engine.model import Layer, Model
from app.engine.operation_sets import sets_needed
from app.engine.tensors import ReadRange, Role, Tensors, Weights
from app.errors import PotluckError
from app.messages.engine import EngineCode

PACK_FORMAT = 1
PACK_FILE = "pack.json"
TOKENIZER_FILE = "tokenizer.json"
CHAT_FILE = "chat.json"
MAX_DESCRIPTION_BYTES = 64 << 20  # of each of those three


class PackFile(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    family: str
    precision: Annotated[str, msgspec.Meta(pattern=r"^[a-z0-9_]{1,16}\Z")]
    config: dict[str, Any]
    formats: dict[str, WeightFormat]
    tensors: dict[str, str]  # the name of each tensor's format


class _Versioned(msgspec.Struct):
    format: int
    formats: Any = None


class _Named(msgspec.Struct):
    tensors: dict[str, str]


def tensor_path(name: str) -> str:
    return f"tensors/{name}"


def describe(
    family: str,
    precision: str,
    config: DecoderConfig,
    formats: dict[str, str],
    known: Mapping[str, WeightFormat] = FORMATS,
) -> bytes:
    """A pack.json. `formats` names each tensor's, among the `known` ones."""
    used = {name: known[name] for name in formats.values()}
    file = PackFile(PACK_FORMAT, family, precision, msgspec.to_builtins(config), used, formats)
    return msgspec.json.encode(file, order="sorted")


def format_names(description: bytes) -> dict[str, str]:
    """Of each tensor in a pack.json."""
    try:
        return msgspec.json.decode(description, type=_Named).tensors
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise PotluckError(EngineCode.PACK_MALFORMED(reason=error)) from None


def _refuse_if_newer(file: _Versioned) -> None:
    if file.format != PACK_FORMAT:
        raise PotluckError(EngineCode.PACK_TOO_NEW())
    try:
        msgspec.convert(file.formats, dict[str, WeightFormat])
    except msgspec.ValidationError as error:
        raise PotluckError(EngineCode.PACK_WEIGHTS_UNKNOWN(reason=error)) from None


def _config_of(file: PackFile, kind: type[DecoderConfig]) -> DecoderConfig:
    try:
        return msgspec.convert(file.config, kind)
    except PotluckError as error:
        raise PotluckError(EngineCode.PACK_BAD_OPTIONS(reason=error.message)) from None


class Pack:
    """A pack's description, checked against the sizes of its files, since it may come from anyone."""

    def __init__(
        self,
        description: bytes,
        file_sizes: Mapping[str, int],
        families: Mapping[str, type[DecoderConfig]] = FAMILIES,
    ) -> None:
        try:
            _refuse_if_newer(msgspec.json.decode(description, type=_Versioned))
            file = msgspec.json.decode(description, type=PackFile)
            if file.family not in families:
                raise PotluckError(EngineCode.PACK_FAMILY_UNKNOWN(family=file.family))
            self.config = _config_of(file, families[file.family])
            specs = itertools.islice(self.config.tensors(), len(file.tensors) + 1)
            self.specs = {spec.name: spec for spec in specs}
            self._formats = {name: file.formats[file.tensors[name]] for name in self.specs}
            self.sizes = {name: file_sizes[tensor_path(name)] for name in self.specs}
            for name, spec in self.specs.items():
                form = self._formats[name]
                if (form.bits == 32) != (spec.role is Role.EXACT):
                    raise PotluckError(EngineCode.PACK_WRONG_FORMAT(tensor=name))
                if self.sizes[name] != form.bytes_for(spec.rows, spec.columns):
                    raise PotluckError(EngineCode.PACK_WRONG_SIZE(tensor=name))
            gates, ups = (
                [self._formats[name].hadamard for name, spec in self.specs.items() if spec.role is role]
                for role in (Role.GATE, Role.UP)
            )
            if any(gates + ups) and gates != ups:
                raise ValueError("a gate and its up matrix are not rotated alike")
        except (msgspec.MsgspecError, ValueError, KeyError, RecursionError) as error:
            raise PotluckError(EngineCode.PACK_MALFORMED(reason=error)) from None
        self.operation_sets = sets_needed(file.family, set(self._formats.values()))
        self.family, self.precision = file.family, file.precision
        self.shape = shape = self.config.shape()
        # Every tensor belongs to the ends, to a layer's trunk or to a routed expert, or stays on disk.
        self.end_names: list[str] = []
        self.trunk_names: list[list[str]] = [[] for _ in range(shape.layers)]
        self.expert_names: list[list[str]] = [[] for _ in range(len(shape.routed) * shape.experts)]
        for name, spec in self.specs.items():
            if spec.expert is not None:
                self.expert_names[spec.expert].append(name)
            elif spec.role is not Role.LOOKUP:
                (self.end_names if (layer := spec.layer) is None else self.trunk_names[layer]).append(name)
        self.end_bytes = sum(self.sizes[name] for name in self.end_names)
        self.trunk_bytes, self.expert_bytes = (
            np.array([sum(map(self.sizes.__getitem__, names)) for names in groups], np.int64)
            for groups in (self.trunk_names, self.expert_names)
        )
        self.layer_of_expert = np.repeat(np.array(shape.routed, np.int64), shape.experts)
        routed_bytes = np.bincount(self.layer_of_expert, self.expert_bytes, shape.layers).astype(np.int64)
        self.layer_bytes = self.trunk_bytes + routed_bytes
        # What one token reads. A table of embeddings that is not also the head gives only one row.
        self.layer_work = self.trunk_bytes + routed_bytes * shape.experts_per_row // max(shape.experts, 1)
        self.end_work = sum(self.sizes[n] for n in self.end_names if self.specs[n].role is not Role.EMBEDDING)

    def allocate(self, names: Iterable[str]) -> dict[str, Bytes]:
        """Empty memory for the tensors, in one piece."""
        sizes = {name: self.sizes[name] for name in names}
        *starts, end = itertools.accumulate((padded(size, 64) for size in sizes.values()), initial=0)
        memory = zeros((end,), np.uint8, dense=True)
        return {name: memory[start : start + sizes[name]] for name, start in zip(sizes, starts, strict=True)}

    def format_of(self, name: str) -> WeightFormat:
        return self._formats[name]

    def weights(self, tensors: Tensors, read: ReadRange | None = None) -> Weights:
        return Weights(self.specs, self._formats, tensors, read)

    def layer(self, number: int, tensors: Tensors) -> Layer:
        return self.config.layer(self.weights(tensors), number)

    def model(self, tensors: Tensors) -> Model:
        layers = tuple(self.layer(number, tensors) for number in range(self.shape.layers))
        return Model(self.config.ends(self.weights(tensors)), layers)

    def expert(self, number: int, tensors: Tensors) -> Expert:
        matrices = (name for name in self.expert_names[number] if self.specs[name].role is not Role.EXACT)
        return self.config.expert(self.weights(tensors), *matrices)
