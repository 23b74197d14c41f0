"""How many bits each tensor of a pack gets."""

from collections.abc import Sequence

from app.engine.tensors import Role, TensorSpec

# Below this a q8 pack fits any PC, and small models lose the most to 4 bits.
_LARGE_MODEL_WEIGHTS = 2_000_000_000
# What every token passes through is a small part of the weights, and the larger part of the error.
_EXTRA_BITS = {
    Role.VALUE: "q8",
    Role.HEAD: "q6",
    Role.QUERY: "q5",
    Role.KEY: "q5",
    Role.OUTPUT: "q5",
    Role.DOWN: "q5",
}


def default_precision(specs: Sequence[TensorSpec]) -> str:
    return "q4" if sum(spec.rows * spec.columns for spec in specs) > _LARGE_MODEL_WEIGHTS else "q8"


def choose_format(spec: TensorSpec, precision: str) -> str:
    if spec.role is Role.EXACT:
        return "f32"
    return _EXTRA_BITS.get(spec.role, "q4") if precision == "q4" and spec.expert is None else precision
