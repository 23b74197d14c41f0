"""How many bits each tensor of a pack gets."""

from collections.abc import Sequence

from app.engine.tensors import Role, TensorSpec

PRECISIONS = ("q8", "q4")
# Below this a q8 pack fits any PC, and small models lose the most to 4 bits.
_LARGE_MODEL_WEIGHTS = 2_000_000_000


def default_precision(specs: Sequence[TensorSpec]) -> str:
    return "q4" if sum(spec.rows * spec.columns for spec in specs) > _LARGE_MODEL_WEIGHTS else "q8"


def choose_formats(specs: Sequence[TensorSpec], precision: str) -> dict[str, str]:
    return {spec.name: "f32" if spec.role is Role.EXACT else precision for spec in specs}
