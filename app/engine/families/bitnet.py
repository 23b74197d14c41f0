"""BitNet b1.58: Llama with a norm before both output projections, and in Microsoft's model a squared ReLU."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from app.engine.families.config import DecoderConfig
from app.engine.kernels.operations import Activation
from app.engine.layers import Mixer, Sublayer
from app.engine.layers.attention import Attention
from app.engine.layers.feed_forward import PROJECTIONS, FeedForward, norm_name
from app.engine.model import Run
from app.engine.state import Step
from app.engine.tensors import Role, TensorSpec, Weights


class Config(DecoderConfig, frozen=True, kw_only=True):
    DEFAULTS = {"hidden_act": "relu2", "rms_norm_eps": 1e-5, "rope_theta": 500000.0}

    hidden_act: Literal["silu", "relu2"] = "silu"  # type: ignore[assignment]
    attention_bias: bool = False

    # The norms inside the two halves: Microsoft's spelling, then 1bitLLM's.
    ATTENTION_NORM = "attn_sub_norm", "inner_attn_ln"
    FEED_FORWARD_NORM = "ffn_sub_norm", "ffn_layernorm"

    def sublayers(self, layer: int) -> tuple[Mixer, Sublayer]:
        """
        x += self_attn(input_layernorm(x))       {q,k,v}_proj, attn_sub_norm, o_proj
        x += mlp(post_attention_layernorm(x))    {gate,up}_proj, ffn_sub_norm, down_proj
        """
        common, biases = (layer, self.hidden_size, self.rms_norm_eps), "qkvo" * self.attention_bias
        function = Activation.SQUARED_RELU if self.hidden_act == "relu2" else Activation.SILU
        return (
            Attention(*common, self.heads(), biases, inner_norm=self.ATTENTION_NORM),
            NormedFeedForward(*common, self.intermediate_size, function, self.FEED_FORWARD_NORM),
        )


@dataclass(frozen=True)
class NormedFeedForward(FeedForward):
    function: Activation
    inner_norm: tuple[str, ...]  # its spellings

    def tensors(self) -> Iterator[TensorSpec]:
        yield from super().tensors()
        name, *others = (f"model.layers.{self.layer}.mlp.{spelling}.weight" for spelling in self.inner_norm)
        yield TensorSpec.whole(name, Role.EXACT, self.inner, also=others)

    def load(self, weights: Weights) -> Run:
        prefix = f"model.layers.{self.layer}.mlp"
        norm = weights.floats(norm_name(self.layer))
        inner_norm = weights.floats(f"{prefix}.{self.inner_norm[0]}.weight")
        gate, up, down = (weights.matrices(f"{prefix}.{part}_proj.weight") for part in PROJECTIONS)

        def run(step: Step) -> None:
            kernels, work, rows = step.kernels, step.work, step.rows
            gates, hidden = work.buffer("gates", self.inner), work.buffer("hidden", self.inner)
            kernels.normalize(work.stream, rows, norm, self.epsilon, work.normed)
            kernels.multiply(gate, work.normed, rows, gates)
            kernels.multiply(up, work.normed, rows, hidden)
            kernels.gate(self.function, gates, rows, hidden)
            kernels.normalize(hidden, rows, inner_norm, self.epsilon, hidden)
            kernels.multiply(down, hidden, rows, work.stream, add=True)

        return run
