"""The options that every decoder has, and the refusal of those that we do not implement."""

import math
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

import msgspec

from app.engine.kernels.cache import MAX_HEAD_SIZE, Heads
from app.engine.rope import Rope
from app.engine.state import Model, Shape
from app.engine.tensors import TensorSpec, Weights
from app.errors import PotluckError

Width = Annotated[int, msgspec.Meta(ge=1, le=1 << 17)]
Count = Annotated[int, msgspec.Meta(ge=1, le=1024)]
Multiplier = Annotated[float, msgspec.Meta(ge=1e-9, le=1e9)]

# Keys that describe training, loading or generation, and cannot change a logit.
_HARMLESS = re.compile(
    r"_.*|.*_version|.*_token_id|.*dropout|.*_pdrop|unsloth_.*|architectures|model_type|(torch_)?dtype"
    r"|initializer_range|use_cache|pretraining_tp|output_\w+|router_aux_loss_coef|is_llama_config|auto_map"
    r"|transformers\.js_config|id2label|label2id|return_dict|gradient_checkpointing|tokenizer_class"
    r"|max_length|max_sequence_length|do_sample|temperature|top_[kp]|name_or_path|model_name"
)


class DecoderConfig(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    """Names and defaults are those of transformers."""

    vocab_size: Annotated[int, msgspec.Meta(ge=1, le=1 << 21)]
    hidden_size: Width
    intermediate_size: Width
    num_hidden_layers: Count
    num_attention_heads: Count
    num_key_value_heads: Count
    head_dim: Annotated[int, msgspec.Meta(ge=2, le=MAX_HEAD_SIZE, multiple_of=2)]
    max_position_embeddings: Annotated[int, msgspec.Meta(ge=2, le=1 << 24)] = 2048
    rms_norm_eps: Annotated[float, msgspec.Meta(ge=0, le=1)] = 1e-6
    hidden_act: Literal["silu"] = "silu"
    tie_word_embeddings: bool = False
    rope_parameters: Rope = Rope()

    def __post_init__(self) -> None:
        if self.num_attention_heads % self.num_key_value_heads:
            raise ValueError("num_attention_heads must be a multiple of num_key_value_heads")

    @classmethod
    def from_checkpoint(cls, raw: dict[str, Any]) -> Self:
        options = {key: value for key, value in raw.items() if value is not None}
        try:
            _modernize(options)
            # An option that is switched off asks for nothing.
            for key in [key for key in options if key not in cls.__struct_fields__]:
                if options.pop(key) is not False and not _HARMLESS.fullmatch(key):
                    raise ValueError(f"{key} is {raw.get(key)!r:.60}")
            return msgspec.convert(options, cls)
        except (ValueError, TypeError, msgspec.ValidationError) as error:
            raise PotluckError(
                f"The model's config.json has an option that Potluck does not implement: {error}. "
                "Choose another model."
            ) from None

    def shape(self) -> Shape:
        heads = Heads(
            self.num_attention_heads, self.num_key_value_heads, self.head_dim, 1 / math.sqrt(self.head_dim)
        )
        return Shape(
            self.num_hidden_layers,
            self.hidden_size,
            self.vocab_size,
            self.max_position_embeddings,
            heads,
            self.rope_parameters,
        )

    def tensors(self) -> Iterator[TensorSpec]:
        """Every tensor of a pack. A routed expert's come in the order gate, up, down."""
        raise NotImplementedError

    def model(self, weights: Weights) -> Model:
        raise NotImplementedError


def _modernize(options: dict[str, Any]) -> None:
    """Fills in what older configs leave to be derived, and gathers their spellings of RoPE."""
    heads, width = options.get("num_attention_heads"), options.get("hidden_size")
    if isinstance(heads, int) and isinstance(width, int) and heads > 0:
        options.setdefault("num_key_value_heads", heads)
        options.setdefault("head_dim", width // heads)
    rope = {"rope_theta": options.pop("rope_theta", 10000.0)}
    rope |= options.pop("rope_parameters", {}) | options.pop("rope_scaling", {})
    kind = rope.setdefault("rope_type", rope.pop("type", "default"))
    if kind not in ("default", "linear", "llama3"):
        raise ValueError(f"rope_scaling of the type {kind!r:.60}")
    for place in (options, rope):
        if place.get("partial_rotary_factor") == 1:
            del place["partial_rotary_factor"]
    options["rope_parameters"] = rope
