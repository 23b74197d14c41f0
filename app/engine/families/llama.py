"""Llama and the dense models that share its layout, such as SmolLM2."""

from collections.abc import Iterator, Sequence

from app.engine.families.config import DecoderConfig
from app.engine.families.parts import Attention, Vocabulary
from app.engine.kernels.buffers import Activations, ExpertTable
from app.engine.state import Step
from app.engine.tensors import Role, TensorSpec, Weights


def _feed_forward_names(layer: int) -> list[str]:
    return [f"model.layers.{layer}.mlp.{part}_proj.weight" for part in ("gate", "up", "down")]


class Config(DecoderConfig, frozen=True, kw_only=True):
    def tensors(self) -> Iterator[TensorSpec]:
        yield from Vocabulary.tensors(self)
        for layer in range(self.num_hidden_layers):
            yield from Attention.tensors(self, layer)
            gate, up, down = _feed_forward_names(layer)
            yield TensorSpec.whole(gate, Role.GATE, self.intermediate_size, self.hidden_size)
            yield TensorSpec.whole(up, Role.UP, self.intermediate_size, self.hidden_size)
            yield TensorSpec.whole(down, Role.DOWN, self.hidden_size, self.intermediate_size)

    def model(self, weights: Weights) -> "Llama":
        return Llama(self, weights)


class Llama:
    def __init__(self, config: Config, weights: Weights) -> None:
        self._vocabulary = Vocabulary(config, weights)
        self._layers = [
            (
                Attention(config, weights, layer),
                ExpertTable(1, config.hidden_size, {0: weights.expert(*_feed_forward_names(layer))}),
            )
            for layer in range(config.num_hidden_layers)
        ]

    def forward(self, step: Step, tokens: Sequence[int], logits: Activations) -> None:
        kernels, state = step.kernels, step.state
        self._vocabulary.embed(step, tokens)
        for attention, feed_forward in self._layers:
            attention.run(step)
            kernels.run_experts(feed_forward, state.batch, step.rows)
            kernels.add_totals(state.batch, step.rows, 1, state.stream)
        self._vocabulary.predict(step, logits)
