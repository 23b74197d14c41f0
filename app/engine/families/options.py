"""Turns a config.json into a family's options, and refuses by name those that we do not implement."""

import math
import typing
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from app.engine.families.inert_options import is_inert
from app.engine.rope import Rope
from app.errors import PotluckError
from app.messages.engine import EngineCode

if TYPE_CHECKING:
    from app.engine.families.config import DecoderConfig

Family = TypeVar("Family", bound="DecoderConfig")


def not_implemented(option: str, value: object) -> PotluckError:
    return PotluckError(EngineCode.OPTION_NOT_IMPLEMENTED(option=option, value=repr(value)))


def conflict(*options: str) -> PotluckError:
    return PotluckError(EngineCode.OPTIONS_CONFLICT(options=options))


def read_options(family: type[Family], raw: dict[str, Any]) -> Family:
    try:
        options = family.DEFAULTS | _given(family, raw)
        family.adapt(options)
        _derive_heads(options)
        read_rope(family, options)
        _drop_unused_window(family, options)
        others = {key: options.pop(key) for key in list(options) if key not in family.__struct_fields__}
        config = msgspec.convert(options, family)
    except (ValueError, TypeError, ArithmeticError, msgspec.ValidationError) as error:
        raise PotluckError(EngineCode.OPTION_INVALID(reason=error)) from None
    implied = config.implied_options()
    for key, value in others.items():
        if not is_inert(key, value) and not _is_among(value, implied.get(key, _neutral_values(key))):
            raise not_implemented(key, value)
    return config


def _given(family: type["DecoderConfig"], raw: dict[str, Any]) -> dict[str, Any]:
    """Under the family's names and in its types. Writers differ on 1, 1.0 and true, and on 0 and null."""
    types = {field.name: field.type for field in msgspec.structs.fields(family)}
    given: dict[str, Any] = {}
    for spelled, value in raw.items():
        key = family.SPELLINGS.get(spelled, spelled)
        if type(None) in typing.get_args(types.get(key)) and not value:
            given[key] = None
        elif value in (None, "") or (
            value == 0 and key in ("head_dim", "num_key_value_heads", *family.IF_NULL)
        ):
            given |= {key: family.IF_NULL[key]} if key in family.IF_NULL else {}
        elif types.get(key) is bool and value in (0, 1):
            given[key] = bool(value)
        elif key == "hidden_act" and value == "swish":
            given[key] = "silu"
        else:
            given[key] = int(value) if isinstance(value, float) and value.is_integer() else value
    return given


def _neutral_values(key: str) -> tuple[object, ...]:
    return (1,) if key.endswith(("multiplier", "scale", "scaling", "factor")) else ()


def _is_among(value: object, allowed: tuple[object, ...]) -> bool:
    if isinstance(value, float):  # it may have been stored as a float32
        return any(isinstance(it, int | float) and math.isclose(value, it, rel_tol=1e-6) for it in allowed)
    return value in allowed


def _derive_heads(options: dict[str, Any]) -> None:
    """Older configs leave these two to be derived."""
    heads, width = options.get("num_attention_heads"), options.get("hidden_size")
    if isinstance(heads, int) and isinstance(width, int) and heads > 0:
        options.setdefault("num_key_value_heads", heads)
        options.setdefault("head_dim", width // heads)


def _drop_unused_window(family: type["DecoderConfig"], options: dict[str, Any]) -> None:
    """A family without windows can run a config whose window is switched off or spans the whole context."""
    if "max_window_layers" not in family.__struct_fields__:
        options.pop("max_window_layers", None)  # only dense Qwen heeds it
    if "sliding_window" not in family.__struct_fields__:
        window, context = options.get("sliding_window"), options.get("max_position_embeddings", 2048)
        if not window or not options.get("use_sliding_window", True) or window >= context:
            options["sliding_window"] = options["use_sliding_window"] = None


def merge_rope(options: dict[str, Any]) -> dict[str, Any]:
    """Puts every spelling of RoPE's settings under `rope_parameters`, as transformers 5 does."""
    outside = ("rope_theta", "partial_rotary_factor", "original_max_position_embeddings")
    rope = {key: options.pop(key) for key in outside if key in options}
    for key in ("rope_parameters", "rope_scaling"):
        rope |= _rope_table(key, options.pop(key, None) or {})
    options["rope_parameters"] = rope
    return rope


def read_rope(family: type["DecoderConfig"], options: dict[str, Any]) -> None:
    rope = merge_rope(options)
    if rope.get("factor", 1) != 1 and not rope.keys() & {"rope_type", "type"}:
        raise PotluckError(EngineCode.ROPE_TYPE_MISSING())
    kind = rope.setdefault("rope_type", rope.pop("type", "default"))
    # A position in a picture has three coordinates. In text they are equal, which is ordinary RoPE.
    if kind in ("mrope", "none") or (kind == "dynamic" and rope.get("factor") == 1):
        rope["rope_type"] = "default"
    elif kind not in family.ROPE_TYPES:
        raise not_implemented("rope_scaling.rope_type", kind)
    if kind == "yarn":
        context = options.get("max_position_embeddings", 2048)
        original = rope.setdefault("original_max_position_embeddings", context)
        if "factor" not in rope:
            rope["factor"] = context / (original or 1)
    multiplier = rope.pop("attn_factor", 1)
    for key in [key for key in rope if key not in Rope.__struct_fields__]:
        value = rope.pop(key)
        if value != 1 if key == "extrapolation_factor" else not is_inert(key, value):
            raise not_implemented(f"rope_scaling.{key}", value)
    if kind == "yarn" and multiplier not in (0, 1):
        # `attn_factor` multiplies YaRN's magnitude, which `attention_factor` replaces. It is mostly
        # chosen to cancel it, up to the digits that were written down.
        magnitude = msgspec.convert(rope, Rope).magnitude * float(multiplier)
        rope.setdefault("attention_factor", 1.0 if abs(magnitude - 1) < 1e-4 else magnitude)


def _rope_table(key: str, table: Any) -> dict[str, Any]:
    """transformers 5 may give a table for each type of layer. We run those that agree."""
    if not isinstance(table, dict):
        raise PotluckError(EngineCode.OPTION_INVALID(reason=f"{key} = {table!r}"))
    inner = list(table.values())
    if inner and all(isinstance(each, dict) for each in inner):
        if any(each != inner[0] for each in inner):
            raise not_implemented(key, table)
        table = inner[0]
    return {name: value for name, value in table.items() if value not in (None, "")}
