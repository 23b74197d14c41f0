"""The rotation that PrismML's GGUF files declare. Whatever is not understood is refused.

A file whose rotation is ignored would load, and write nonsense.
"""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec
import numpy as np

from app.engine.formats import GROUP, Hadamard
from app.errors import PotluckError
from app.messages.engine import EngineCode

_PREFIX = "prism.hadamard."
_EMBEDDINGS = "token_embd.weight"


class _Declared(msgspec.Struct, forbid_unknown_fields=True):
    version: Literal[1, 2]
    block_size: int
    transform: Literal["normalized-sylvester-walsh-hadamard"]
    axis: Literal["input-last-dimension"]
    sign_mode: Literal["identity", "explicit"]
    weight_names: list[str]
    # A row that is looked up is rotated back, which comes to the same stored weights as for a product.
    inverse_weight_names: tuple[Literal["token_embd.weight"], ...] = ()
    sign_widths: tuple[int, ...] = ()
    sign_values: tuple[Literal[-1, 1], ...] = ()  # those of each width in turn
    gdn_v_grouped: bool = False  # a delta layer's output matrix takes the value heads in their original order
    tied_output: bool = False


def _unknown(what: object) -> PotluckError:
    return PotluckError(EngineCode.GGUF_ROTATION_UNKNOWN(key=str(what)))


def transforms(metadata: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Hadamard]:
    """Of each tensor that is rotated."""
    keys = {key.removeprefix(_PREFIX): value for key, value in metadata.items() if key.startswith(_PREFIX)}
    if not keys:
        return {}
    try:
        declared = msgspec.convert(keys, _Declared)
        _check(declared, shapes)
        signs = _signs_by_width(declared)
        found = {}
        for name in (*declared.weight_names, *declared.inverse_weight_names):
            columns = shapes[name][-1]
            is_regrouped = declared.gdn_v_grouped and name.endswith(".ssm_out.weight")
            fields = {
                "size": declared.block_size,
                "signs": signs[columns] if declared.sign_mode == "explicit" else bytes(columns // 8),
                "order": _original_head_order(metadata, columns) if is_regrouped else (),
            }
            found[name] = msgspec.convert(fields, Hadamard)
            if found[name].columns != columns:
                raise _unknown(name)
    except (msgspec.ValidationError, KeyError, TypeError, ValueError, ArithmeticError) as error:
        raise _unknown(error) from None
    return found


def _check(declared: _Declared, shapes: Mapping[str, tuple[int, ...]]) -> None:
    """Tied embeddings must be rotated for both of their uses, and a gate like its up matrix."""
    names, is_tied = set(declared.weight_names), "output.weight" not in shapes
    if declared.tied_output != (is_tied and bool(declared.inverse_weight_names)):
        raise _unknown(f"{_PREFIX}tied_output")
    if _EMBEDDINGS in names and not declared.tied_output:
        raise _unknown(_EMBEDDINGS)
    for name in shapes:
        up = name.replace(".ffn_gate", ".ffn_up")
        if up in shapes and (name in names) != (up in names):
            raise _unknown(name)


def _signs_by_width(declared: _Declared) -> dict[int, bytes]:
    widths = declared.sign_widths
    if (
        sum(widths) != len(declared.sign_values)
        or len(set(widths)) < len(widths)
        or min(widths, default=1) < 1
    ):
        raise _unknown(f"{_PREFIX}sign_widths")
    parts = np.split(np.array(declared.sign_values) < 0, np.cumsum(widths, dtype=int))
    return {len(part): np.packbits(part, bitorder="little").tobytes() for part in parts[:-1]}


def _original_head_order(metadata: Mapping[str, Any], columns: int) -> tuple[int, ...]:
    """The layer's value heads take the key heads in turn, and the matrix wants them in runs."""
    ssm = f"{metadata['general.architecture']}.ssm"
    if not metadata.get(f"{ssm}.v_head_reordered", True):
        return ()
    keys, values = metadata[f"{ssm}.group_count"], metadata[f"{ssm}.time_step_rank"]
    groups = np.arange(columns // GROUP).reshape(values // keys, keys, columns // values // GROUP)
    return tuple(groups.swapaxes(0, 1).ravel().tolist())
