"""The options that every decoder has, and the refusal of those that we do not implement."""

import math
import re
import typing
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar, Literal, Protocol, Self

import msgspec

from app.engine.kernels.buffers import Expert
from app.engine.kernels.cache import MAX_HEAD_SIZE, DeltaHeads, Heads
from app.engine.layers import Sublayer, norm_tensor
from app.engine.layers.attention import Attention
from app.engine.layers.feed_forward import FeedForward, Mixture
from app.engine.model import EmbedAndHead, Layer
from app.engine.rope import Rope
from app.engine.state import Shape
from app.engine.tensors import Role, TensorSpec, Weights
from app.errors import PotluckError

Width = Annotated[int, msgspec.Meta(ge=1, le=1 << 17)]
Count = Annotated[int, msgspec.Meta(ge=1, le=1024)]
Some = Annotated[int, msgspec.Meta(ge=0, le=1024)]
PerToken = Annotated[int, msgspec.Meta(ge=1, le=64)]
Positions = Annotated[int, msgspec.Meta(ge=1, le=1 << 24)]
Multiplier = Annotated[float, msgspec.Meta(ge=1e-9, le=1e9)]
Windows = tuple[Literal["full_attention", "sliding_attention"], ...]

EMBEDDINGS, FINAL_NORM, HEAD = "model.embed_tokens.weight", "model.norm.weight", "lm_head.weight"

# Keys that describe training, loading or generation, and cannot change a logit.
_HARMLESS = re.compile(
    r"_.*|.*_version|.*_token_id|.*dropout|.*_pdrop|unsloth_.*|architectures|model_type|(torch_)?dtype"
    r"|initializer_range|use_cache|pretraining_tp|output_(attentions|hidden_states|router_logits|scores)"
    r"|router_aux_loss_coef|is_(llama|bitnet)_config|auto_map|router_jitter_noise|aux_loss_alpha|seq_aux|ep_size"
    r"|transformers\.js_config|id2label|label2id|return_dict|gradient_checkpointing|tokenizer_class"
    r"|max_length|max_sequence_length|do_sample|temperature|top_[kp]|name_or_path|model_name"
    r"|num_nextn_predict_layers|num_mtp_layers|mtp_\w+"  # layers that only guess further tokens
)


class Mixer(Sublayer, Protocol):
    @property
    def heads(self) -> Heads | DeltaHeads: ...


class DecoderConfig(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    """Names and defaults are those of transformers. A family says what each layer's two halves are."""

    DEFAULTS: ClassVar[dict[str, Any]] = {}  # where the family's differ from these
    SPELLINGS: ClassVar[dict[str, str]] = {}  # other names of its options
    NORMS_FROM_ZERO: ClassVar[bool] = False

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
        types = getattr(self, "layer_types", ())
        if types and len(types) != self.num_hidden_layers:
            raise ValueError("layer_types must have an entry for each layer")
        self.shape()  # which has the parts check themselves

    @classmethod
    def from_checkpoint(cls, raw: dict[str, Any]) -> Self:
        nullable = {
            field.name for field in msgspec.structs.fields(cls) if type(None) in typing.get_args(field.type)
        }
        given = {key: value for key, value in raw.items() if value is not None or key in nullable}
        options = cls.DEFAULTS | {cls.SPELLINGS.get(key, key): value for key, value in given.items()}
        try:
            cls.adapt(options)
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

    @classmethod
    def adapt(cls, options: dict[str, Any]) -> None:
        """Removes what a family's configs say twice, or say in a way of their own."""

    def mixer(self, layer: int) -> Mixer:
        return self.attention(layer)

    def feed_forward(self, layer: int) -> Sublayer:
        return FeedForward(layer, self.hidden_size, self.rms_norm_eps, self.intermediate_size)

    def routed_layers(self) -> Sequence[int]:
        return ()

    def experts_per_token(self) -> int:
        return int(getattr(self, "num_experts_per_tok", 1))

    def attention(self, layer: int, window: int | None = None, scale: float = 0, **options: Any) -> Attention:
        size, rotary = self.head_dim, int(self.head_dim * self.rope_parameters.partial_rotary_factor)
        counts = self.num_attention_heads, self.num_key_value_heads
        heads = Heads(*counts, size, scale or 1 / math.sqrt(size), size, rotary, window)
        options["norms_from_zero"] = self.NORMS_FROM_ZERO
        return Attention(layer, self.hidden_size, self.rms_norm_eps, heads, **options)

    def mixture(self, layer: int, inner: int, experts: int, **options: Any) -> Mixture:
        slot, options["norms_from_zero"] = self.routed_layers().index(layer), self.NORMS_FROM_ZERO
        return Mixture(layer, self.hidden_size, self.rms_norm_eps, inner, experts, slot, **options)

    def shape(self) -> Shape:
        heads = tuple(self.mixer(layer).heads for layer in range(self.num_hidden_layers))
        sizes = self.hidden_size, self.vocab_size, self.max_position_embeddings
        if not (routed := tuple(self.routed_layers())):
            return Shape(*sizes, heads, self.rope_parameters)
        mixture = self.feed_forward(routed[0])
        assert isinstance(mixture, Mixture)
        mixture.choice.check(mixture.experts, self.experts_per_token())
        return Shape(*sizes, heads, self.rope_parameters, routed, mixture.experts, self.experts_per_token())

    def tensors(self) -> Iterator[TensorSpec]:
        """Every tensor of a pack. A routed expert's matrices come in the order gate, up, down."""
        shape = self.vocab_size, self.hidden_size
        yield TensorSpec.whole(EMBEDDINGS, Role.HEAD if self.tie_word_embeddings else Role.EMBEDDING, *shape)
        yield norm_tensor(FINAL_NORM, self.hidden_size, self.NORMS_FROM_ZERO)
        if not self.tie_word_embeddings:
            yield TensorSpec.whole(HEAD, Role.HEAD, *shape)
        for layer in range(self.num_hidden_layers):
            yield from self.mixer(layer).tensors()
            yield from self.feed_forward(layer).tensors()

    def ends(self, weights: Weights, embedding_factor: float = 1, logit_factor: float = 1) -> EmbedAndHead:
        head = weights.matrices(EMBEDDINGS if self.tie_word_embeddings else HEAD)
        numbers = self.rms_norm_eps, embedding_factor, logit_factor
        return EmbedAndHead(weights.matrix(EMBEDDINGS), weights.floats(FINAL_NORM), head, *numbers)

    def layer(self, weights: Weights, layer: int) -> Layer:
        return Layer(self.mixer(layer).load(weights), self.feed_forward(layer).load(weights))

    def expert(self, weights: Weights, gate: str, up: str, down: str) -> Expert:
        return Expert(weights.matrix(gate), weights.matrix(up), weights.matrix(down))


def _modernize(options: dict[str, Any]) -> None:
    """Fills in what older configs leave to be derived, and gathers their spellings of RoPE."""
    heads, width = options.get("num_attention_heads"), options.get("hidden_size")
    if isinstance(heads, int) and isinstance(width, int) and heads > 0:
        options.setdefault("num_key_value_heads", heads)
        options.setdefault("head_dim", width // heads)
    outside = ("rope_theta", "partial_rotary_factor", "original_max_position_embeddings")
    rope = {key: options.pop(key) for key in outside if key in options}
    rope |= options.pop("rope_parameters", {}) | options.pop("rope_scaling", {})
    # Positions in pictures have three parts, which are equal in text.
    rope = {key: value for key, value in rope.items() if value is not None and not key.startswith("mrope_")}
    if rope.get("factor", 1) != 1 and not rope.keys() & {"rope_type", "type"}:
        raise ValueError("rope_scaling with a factor and no rope_type")
    kind = rope.setdefault("rope_type", rope.pop("type", "default"))
    if kind not in ("default", "linear", "llama3", "yarn"):
        raise ValueError(f"rope_scaling of the type {kind!r:.60}")
    if kind == "yarn":
        context = options.get("max_position_embeddings", 2048)
        original = rope.setdefault("original_max_position_embeddings", context)
        if "factor" not in rope:
            rope["factor"] = context / (original or 1)
    options["rope_parameters"] = rope
