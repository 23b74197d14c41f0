"""BitNet b1.58: Llama with a norm before both output projections, and in Microsoft's model a squared ReLU."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from app.engine.families.config import DecoderConfig, Mixer
from app.engine.kernels.operations import Activation
from app.engine.layers import Sublayer
from app.engine.layers.feed_forward import PROJECTIONS, FeedForward, norm_name
from app.engine.model import Run
from app.engine.state import Step
from app.engine.tensors import Role, TensorSpec, Weights


class Config(DecoderConfig, frozen=True, kw_only=True):
    """The second spelling of each inner norm is 1bitLLM's."""

    DEFAULTS = {"hidden_act": "relu2", "rms_norm_eps": 1e-5, "rope_theta": 500000.0}

    hidden_act: Literal["silu", "relu2"] = "silu"  # type: ignore[assignment]
    attention_bias: bool = False

    def mixer(self, layer: int) -> Mixer:
        return self.attention(
            layer, biases="qkvo" * self.attention_bias, inner_norm=("attn_sub_norm", "inner_attn_ln")
        )

    def feed_forward(self, layer: int) -> Sublayer:
        function = Activation.SQUARED_RELU if self.hidden_act == "relu2" else Activation.SILU
        return NormedFeedForward(layer, self.hidden_size, self.rms_norm_eps, self.intermediate_size, function)


@dataclass(frozen=True)
class NormedFeedForward(FeedForward):
    function: Activation

    def tensors(self) -> Iterator[TensorSpec]:
        yield from super().tensors()
        name, other = (f"model.layers.{self.layer}.mlp.{n}.weight" for n in ("ffn_sub_norm", "ffn_layernorm"))
        yield TensorSpec.whole(name, Role.EXACT, self.inner, also=[other])

    def load(self, weights: Weights) -> Run:
        prefix = f"model.layers.{self.layer}.mlp"
        norm, inner_norm = (
            weights.floats(norm_name(self.layer)),
            weights.floats(f"{prefix}.ffn_sub_norm.weight"),
        )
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
