"""A small Llama in GGUF, wide enough for the types whose blocks hold 256 weights."""

import itertools

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind

from tests.support.checkpoints import TEMPLATE, byte_tokenizer

WIDTH, LAYERS, VOCABULARY = 256, 2, 258
MATRICES = "attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"
# The gguf library cannot quantize to these, so their blocks are random bytes but for the fp16 scales.
SCALES_AT = {Kind.Q4_K: (0, 2), Kind.Q5_K: (0, 2), Kind.Q6_K: (208,), Kind.Q2_K: (80, 82)}
SCALES_AT |= {Kind.Q3_K: (108,), **{kind: (0,) for kind in Kind if kind.name.startswith("IQ")}}


def random_blocks(rows, columns, kind, noise):
    if kind not in SCALES_AT:
        return gguf.quantize(noise.normal(0, columns**-0.5, (rows, columns)).astype(np.float32), kind)
    size, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    blocks = noise.integers(0, 256, (rows * columns // size, block_bytes), np.uint8)
    for at in SCALES_AT[kind]:
        blocks[:, at : at + 2] = noise.normal(0, 1e-4, (len(blocks), 1)).astype("<f2").view(np.uint8)
    if kind == Kind.IQ1_M:  # the top four bits of its scale
        blocks[:, -1] &= 0x9F
    return blocks.reshape(rows, -1)


def write_quantized_llama(path, *kinds):
    """The matrices take the types in turn."""
    turns = itertools.cycle(kinds)
    path.parent.mkdir(parents=True, exist_ok=True)
    writer, noise = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0)
    writer.add_block_count(LAYERS)
    writer.add_context_length(4096)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(4)
    writer.add_head_count_kv(4)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_freq_base(10000.0)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(list(map(byte_tokenizer().id_to_token, range(VOCABULARY))))
    writer.add_token_types([1] * 256 + [3, 3])
    writer.add_eos_token_id(257)
    writer.add_chat_template(TEMPLATE)

    rows = {"token_embd": VOCABULARY, "output": VOCABULARY}
    rows |= {f"blk.{layer}.{name}": WIDTH for layer in range(LAYERS) for name in MATRICES}
    for name, count in rows.items():
        kind = next(turns)
        writer.add_tensor(f"{name}.weight", random_blocks(count, WIDTH, kind, noise), raw_dtype=kind)
    norms = [f"blk.{layer}.{half}_norm" for layer in range(LAYERS) for half in ("attn", "ffn")]
    for name in ["output_norm", *norms]:
        writer.add_tensor(f"{name}.weight", noise.uniform(0.6, 1.5, WIDTH).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
