"""What all families share: the common options, and the two ends around the layers.

A family's file gives, in this order, its own options, its tensors' names and its forward pass.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, Self

import msgspec

from app.engine.families.options import conflict, read_options
from app.engine.kernels.buffers import Expert
from app.engine.kernels.cache import MAX_HEAD_SIZE, Heads
from app.engine.layers import Mixer, Sublayer, norm_tensor
from app.engine.layers.feed_forward import Routing
from app.engine.model import EmbedAndHead, Layer
from app.engine.rope import Rope
from app.engine.state import Shape
from app.engine.tensors import Role, TensorSpec, Weights

Width = Annotated[int, msgspec.Meta(ge=1, le=1 << 17)]
Count = Annotated[int, msgspec.Meta(ge=1, le=1024)]
CountOrZero = Annotated[int, msgspec.Meta(ge=0, le=1024)]
PerToken = Annotated[int, msgspec.Meta(ge=1, le=64)]
Positions = Annotated[int, msgspec.Meta(ge=1, le=1 << 24)]
Multiplier = Annotated[float, msgspec.Meta(ge=1e-9, le=1e9)]
Windows = tuple[Literal["full_attention", "sliding_attention"], ...]

EMBEDDINGS, FINAL_NORM, HEAD = "model.embed_tokens.weight", "model.norm.weight", "lm_head.weight"


class DecoderConfig(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    """Names are those of transformers. pack.json leaves out a field's default, so none may ever change."""

    DEFAULTS: ClassVar[dict[str, Any]] = {}  # of a config.json, where they differ from the fields'
    SPELLINGS: ClassVar[dict[str, str]] = {}  # other names of the family's options
    IF_NULL: ClassVar[dict[str, Any]] = {}  # where null means something else than the default
    ROPE_TYPES: ClassVar[tuple[str, ...]] = ("default", "linear", "llama3", "yarn")
    NORMS_FROM_ZERO: ClassVar[bool] = False  # the checkpoint stores each norm's weight less one
    GATED_ATTENTION: ClassVar[bool] = False  # q_proj has as many gates as queries
    # For the families with windows that release 0.1 has: it counts on stages that keep every position.
    STAGES_KEEP_ALL: ClassVar[bool] = False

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
            raise conflict("num_attention_heads", "num_key_value_heads")
        types = getattr(self, "layer_types", ())
        if types and len(types) != self.num_hidden_layers:
            raise conflict("layer_types", "num_hidden_layers")
        self.shape()  # building it has the heads and the routing check themselves

    @classmethod
    def from_checkpoint(cls, raw: dict[str, Any]) -> Self:
        return read_options(cls, raw)

    # What a family defines

    @classmethod
    def adapt(cls, options: dict[str, Any]) -> None:
        """Rewrites the options that the family's configs repeat, or state in a way of their own."""

    def routing(self) -> Routing:
        """Which layers have routed experts, and how those are chosen."""
        return Routing()

    def sublayers(self, layer: int) -> tuple[Mixer, Sublayer]:
        """A layer's two halves, in the order in which they run."""
        raise NotImplementedError

    def implied_options(self) -> dict[str, tuple[object, ...]]:
        """Options that the family lacks, with the values at which they only say what it does anyway."""
        routing, layers, heads = self.routing(), range(self.num_hidden_layers), self.heads()
        experts = (routing.experts if routing.layers else 1,)
        return {
            **dict.fromkeys(("num_experts", "num_local_experts", "n_routed_experts"), experts),
            **dict.fromkeys(("n_group", "topk_group", "moe_layer_freq", "decoder_sparse_step"), (1,)),
            **dict.fromkeys(("use_rope", "use_rms_norm", "scale_attn_weights", "norm_topk_prob"), (True,)),
            **dict.fromkeys(("layer_norm_eps", "layer_norm_epsilon", "norm_eps"), (self.rms_norm_eps,)),
            **dict.fromkeys(("hidden_activation", "activation_function"), (self.hidden_act,)),
            **dict.fromkeys(("qkv_bias", "use_qkv_bias"), (getattr(self, "attention_bias", False),)),
            "num_experts_per_tok": (routing.per_token,),
            "moe_intermediate_size": (self.intermediate_size,),
            "scoring_func": ("softmax",),
            "topk_method": ("greedy",),
            "mlp_layer_types": (["sparse" if layer in routing.layers else "dense" for layer in layers],),
            "layer_types": (["full_attention"] * len(layers),),
            "attention_multiplier": (heads.scale,),
            "query_pre_attn_scalar": (self.head_dim,),
            "position_embedding_type": ("rope", "rotary"),
            "rotary_dim": (heads.rotary,),
            "rotary_pct": (self.rope_parameters.partial_rotary_factor,),
            "rope.freq_base_swa": (self.rope_parameters.rope_theta,),
        }

    def ends(self, weights: Weights, embedding_factor: float = 1, logit_factor: float = 1) -> EmbedAndHead:
        head = weights.matrices(EMBEDDINGS if self.tie_word_embeddings else HEAD)
        numbers = self.rms_norm_eps, embedding_factor, logit_factor
        return EmbedAndHead(weights.matrix(EMBEDDINGS), weights.floats(FINAL_NORM), head, *numbers)

    def expert(self, weights: Weights, gate: str, up: str, down: str) -> Expert:
        return Expert(weights.matrix(gate), weights.matrix(up), weights.matrix(down))

    def unused_tensors(self) -> Iterator[TensorSpec]:
        """Those that some of the family's checkpoints have, although the model never reads them."""
        return iter(())

    # What follows from that

    def heads(self, window: int | None = None, scale: float = 0) -> Heads:
        """Of ordinary attention."""
        size, rotary = self.head_dim, int(self.head_dim * self.rope_parameters.partial_rotary_factor)
        counts = self.num_attention_heads, self.num_key_value_heads
        return Heads(*counts, size, scale or 1 / math.sqrt(size), size, rotary, window)

    def shape(self) -> Shape:
        heads = tuple(self.sublayers(layer)[0].heads for layer in range(self.num_hidden_layers))
        sizes = self.hidden_size, self.vocab_size, self.max_position_embeddings
        shape = Shape(*sizes, heads, self.rope_parameters).with_windows_keeping_all(self.STAGES_KEEP_ALL)
        if not (routing := self.routing()).layers:
            return shape
        routing.check()
        return replace(
            shape, routed=tuple(routing.layers), experts=routing.experts, experts_per_row=routing.per_token
        )

    def tensors(self) -> Iterator[TensorSpec]:
        """Every tensor of a pack. A routed expert's matrices come in the order gate, up, down."""
        shape = self.vocab_size, self.hidden_size
        if self.tie_word_embeddings:  # a trainer saves the shared tensor under either name, or both
            yield TensorSpec.whole(EMBEDDINGS, Role.HEAD, *shape, also=[HEAD])
        else:
            yield TensorSpec.whole(EMBEDDINGS, Role.EMBEDDING, *shape)
        yield norm_tensor(FINAL_NORM, self.hidden_size, self.NORMS_FROM_ZERO)
        if not self.tie_word_embeddings:
            yield TensorSpec.whole(HEAD, Role.HEAD, *shape)
        for layer in range(self.num_hidden_layers):
            for sublayer in self.sublayers(layer):
                yield from sublayer.tensors()

    def layer(self, weights: Weights, layer: int) -> Layer:
        mixer, feed_forward = self.sublayers(layer)
        return Layer(mixer.load(weights), feed_forward.load(weights))
