"""Turns a config.json into a family's options, and refuses by name those that we do not implement."""

import re
import typing
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from app.errors import PotluckError
from app.messages.engine import EngineCode

if TYPE_CHECKING:
    from app.engine.families.config import DecoderConfig

Family = TypeVar("Family", bound="DecoderConfig")

# Keys that describe training, loading or generation, and cannot change a logit.
_HARMLESS = re.compile(
    r"_.*|.*_version|.*_token_id|.*dropout|.*_pdrop|unsloth_.*|architectures|model_type|(torch_)?dtype"
    r"|initializer_range|use_cache|pretraining_tp|output_(attentions|hidden_states|router_logits|scores)"
    r"|router_aux_loss_coef|is_(llama|bitnet)_config|auto_map|router_jitter_noise|aux_loss_alpha|seq_aux|ep_size"
    r"|transformers\.js_config|id2label|label2id|return_dict|gradient_checkpointing|tokenizer_class"
    r"|max_length|max_sequence_length|do_sample|temperature|top_[kp]|name_or_path|model_name"
    r"|num_nextn_predict_layers|num_mtp_layers|mtp_\w+"  # multi-token prediction, which is left out
)


def not_implemented(option: str, value: object) -> PotluckError:
    return PotluckError(EngineCode.OPTION_NOT_IMPLEMENTED(option=option, value=repr(value)))


def conflict(*options: str) -> PotluckError:
    return PotluckError(EngineCode.OPTIONS_CONFLICT(options=options))


def read_options(family: type[Family], raw: dict[str, Any]) -> Family:
    fields = msgspec.structs.fields(family)
    nullable = {field.name for field in fields if type(None) in typing.get_args(field.type)}
    given = {key: value for key, value in raw.items() if value is not None or key in nullable}
    options = family.DEFAULTS | {family.SPELLINGS.get(key, key): value for key, value in given.items()}
    try:
        family.adapt(options)
        _derive_heads(options)
        _gather_rope(options)
        for key in [key for key in options if key not in family.__struct_fields__]:
            if (value := options.pop(key)) is not False and not _HARMLESS.fullmatch(key):
                raise not_implemented(key, value)
        return msgspec.convert(options, family)
    except (ValueError, TypeError, msgspec.ValidationError) as error:
        raise PotluckError(EngineCode.OPTION_INVALID(reason=error)) from None


def _derive_heads(options: dict[str, Any]) -> None:
    """Older configs leave these two to be derived."""
    heads, width = options.get("num_attention_heads"), options.get("hidden_size")
    if isinstance(heads, int) and isinstance(width, int) and heads > 0:
        options.setdefault("num_key_value_heads", heads)
        options.setdefault("head_dim", width // heads)


def _gather_rope(options: dict[str, Any]) -> None:
    """Puts every spelling of RoPE's settings under `rope_parameters`, as transformers 5 does."""
    outside = ("rope_theta", "partial_rotary_factor", "original_max_position_embeddings")
    rope = {key: options.pop(key) for key in outside if key in options}
    rope |= options.pop("rope_parameters", {}) | options.pop("rope_scaling", {})
    # A position in a picture has three coordinates. In text they are equal, which is ordinary RoPE.
    rope = {key: value for key, value in rope.items() if value is not None and not key.startswith("mrope_")}
    if rope.get("factor", 1) != 1 and not rope.keys() & {"rope_type", "type"}:
        raise PotluckError(EngineCode.ROPE_TYPE_MISSING())
    kind = rope.setdefault("rope_type", rope.pop("type", "default"))
    if kind not in ("default", "linear", "llama3", "yarn"):
        raise not_implemented("rope_scaling.rope_type", kind)
    if kind == "yarn":
        context = options.get("max_position_embeddings", 2048)
        original = rope.setdefault("original_max_position_embeddings", context)
        if "factor" not in rope:
            rope["factor"] = context / (original or 1)
    options["rope_parameters"] = rope
