"""Converts a checkpoint to a pack's tensors, a few rows at a time."""

from collections.abc import Iterator

import numpy as np

from app.engine.checkpoint import Checkpoint, StoredTensor, check_dtype
from app.engine.families import FAMILIES
from app.engine.families.config import DecoderConfig
from app.engine.families.parts import HEAD
from app.engine.formats import FORMATS, padded
from app.engine.kernels.operations import Kernels
from app.engine.pack import describe
from app.engine.precision import choose_formats, default_precision
from app.engine.tensors import TensorSpec
from app.errors import PotluckError

_WEIGHTS_AT_ONCE = 1 << 20
_LARGEST_WEIGHT = 65504.0  # any more could outgrow a float16 scale


def read_family(checkpoint: Checkpoint) -> tuple[str, DecoderConfig]:
    """Needs only config.json, so that a model can be refused before its weights are downloaded."""
    raw = checkpoint.config("config.json", required=True)
    family = raw.get("model_type")
    if not isinstance(family, str) or family not in FAMILIES:
        raise PotluckError(
            f"Potluck cannot run the architecture {family!r:.60}. "
            f"Choose a model of one of these: {', '.join(FAMILIES)}."
        )
    return family, FAMILIES[family].from_checkpoint(raw)


class Packer:
    """Checks the whole checkpoint when it is made, before anything is written."""

    def __init__(self, checkpoint: Checkpoint, precision: str | None) -> None:
        self._family, self.config = read_family(checkpoint)
        self._sources = _match(self.config, checkpoint.tensors())
        self.specs = list(self._sources)
        self.precision = precision or default_precision(self.specs)
        self._formats = choose_formats(self.specs, self.precision)
        self.total_bytes = sum(
            FORMATS[self._formats[s.name]].bytes_for(s.rows, s.columns) for s in self.specs
        )

    def description(self) -> bytes:
        return describe(self._family, self.precision, self.config, self._formats)

    def convert(self, spec: TensorSpec, kernels: Kernels) -> Iterator[bytes]:
        source, form = self._sources[spec], FORMATS[self._formats[spec.name]]
        step = padded(max(_WEIGHTS_AT_ONCE // spec.columns, 32 * kernels.threads))
        for first in range(0, spec.rows, step):
            weights = source.read_rows(spec.source.first_row + first, min(step, spec.rows - first))
            if not -_LARGEST_WEIGHT <= weights.min() <= weights.max() <= _LARGEST_WEIGHT:
                raise PotluckError(
                    f"{source.name} holds NaN, infinite or absurdly large weights. Download the model again."
                )
            if form.bits == 32:
                yield np.pad(weights, ((0, 0), (0, padded(spec.columns) - spec.columns))).tobytes()
            else:
                yield kernels.pack(weights, form).data.tobytes()


def _match(config: DecoderConfig, stored: dict[str, StoredTensor]) -> dict[TensorSpec, StoredTensor]:
    sources = {}
    for spec in config.tensors():
        tensor = next((stored[name] for name in spec.source.names if name in stored), None)
        if tensor is None:
            raise PotluckError(f"The checkpoint lacks the tensor {spec.source.names[0]}. Download it again.")
        if tensor.shape != spec.source.shape:
            raise PotluckError(
                f"{tensor.name} has the shape {list(tensor.shape)}, but config.json implies "
                f"{list(spec.source.shape)}. Use the config that came with these weights."
            )
        check_dtype(tensor)
        sources[spec] = tensor
    # Some checkpoints also save the tied head, or RoPE's frequencies, which are derived anyway.
    for name in sorted(stored.keys() - {tensor.name for tensor in sources.values()}):
        if name != HEAD and not name.endswith("rotary_emb.inv_freq"):
            raise PotluckError(
                f"The checkpoint has the tensor {name:.100}, which Potluck does not implement. "
                "Choose another model."
            )
    return sources
