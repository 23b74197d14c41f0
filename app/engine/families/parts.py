"""The pieces that most decoders share, under the tensor names that transformers gives them."""

from collections.abc import Iterator, Sequence

from app.engine.families.config import DecoderConfig
from app.engine.kernels.buffers import Activations, Matrices
from app.engine.state import Step
from app.engine.tensors import Role, TensorSpec, Weights

EMBEDDINGS = "model.embed_tokens.weight"
HEAD = "lm_head.weight"


class Vocabulary:
    """Tokens into the residual stream, and the stream into logits."""

    @staticmethod
    def tensors(config: DecoderConfig) -> Iterator[TensorSpec]:
        shape = config.vocab_size, config.hidden_size
        yield TensorSpec.whole(
            EMBEDDINGS, Role.HEAD if config.tie_word_embeddings else Role.EMBEDDING, *shape
        )
        yield TensorSpec.whole("model.norm.weight", Role.EXACT, config.hidden_size)
        if not config.tie_word_embeddings:
            yield TensorSpec.whole(HEAD, Role.HEAD, *shape)

    def __init__(self, config: DecoderConfig, weights: Weights) -> None:
        self._epsilon = config.rms_norm_eps
        self._embeddings = weights.matrix(EMBEDDINGS)
        self._norm = weights.floats("model.norm.weight")
        self._head = Matrices(weights.matrix(EMBEDDINGS if config.tie_word_embeddings else HEAD))

    def embed(self, step: Step, tokens: Sequence[int], factor: float = 1) -> None:
        step.kernels.embed(self._embeddings, tokens, factor, step.state.stream)

    def predict(self, step: Step, logits: Activations, factor: float = 1) -> None:
        state = step.state
        step.kernels.normalize(state.stream, step.rows, self._norm, self._epsilon, state.normed)
        step.kernels.multiply(self._head, state.normed, step.rows, logits, factor)


class Attention:
    """A layer's attention, and the norms before and after it."""

    @staticmethod
    def tensors(config: DecoderConfig, layer: int) -> Iterator[TensorSpec]:
        prefix, width = f"model.layers.{layer}", config.hidden_size
        queries = config.num_attention_heads * config.head_dim
        keys = config.num_key_value_heads * config.head_dim
        yield TensorSpec.whole(f"{prefix}.input_layernorm.weight", Role.EXACT, width)
        yield TensorSpec.whole(f"{prefix}.self_attn.q_proj.weight", Role.QUERY, queries, width)
        yield TensorSpec.whole(f"{prefix}.self_attn.k_proj.weight", Role.KEY, keys, width)
        yield TensorSpec.whole(f"{prefix}.self_attn.v_proj.weight", Role.VALUE, keys, width)
        yield TensorSpec.whole(f"{prefix}.self_attn.o_proj.weight", Role.OUTPUT, width, queries)
        yield TensorSpec.whole(f"{prefix}.post_attention_layernorm.weight", Role.EXACT, width)

    def __init__(self, config: DecoderConfig, weights: Weights, layer: int) -> None:
        before, query, key, value, output, after = (spec.name for spec in self.tensors(config, layer))
        self._layer, self._epsilon = layer, config.rms_norm_eps
        self._norm_before, self._norm_after = weights.floats(before), weights.floats(after)
        self._qkv = Matrices(weights.matrix(query), weights.matrix(key), weights.matrix(value))
        self._output = Matrices(weights.matrix(output))

    def run(self, step: Step, factor: float = 1) -> None:
        """Adds `factor` times the attention to the stream, and norms the stream for the feed-forward."""
        kernels, state, rows = step.kernels, step.state, step.rows
        kernels.normalize(state.stream, rows, self._norm_before, self._epsilon, state.normed)
        kernels.multiply(self._qkv, state.normed, rows, state.qkv)
        kernels.attend(state.caches[self._layer], state.qkv, step.position, rows, state.attended)
        kernels.multiply(self._output, state.attended, rows, state.stream, factor, add=True)
        step.after_attention(self._layer)
        kernels.normalize(state.stream, step.rows, self._norm_after, self._epsilon, state.normed)
