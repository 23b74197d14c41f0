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
SCALES_AT |= {
    Kind.Q3_K: (108,),
    Kind.NVFP4: (),
    Kind.Q1_0: (0,),
    **{kind: (0,) for kind in Kind if kind.name.startswith("IQ")},
}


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


def low_bit_blocks(values, scales, kind):
    """Q1_0, Q2_0, PQ2_0 or PTQ1_0, from small integers and a float16 scale for each 128 of them."""
    size = 64 if kind.name == "Q2_0" else 128
    codes = (values + 1).astype(np.uint8).reshape(-1, size)
    halves = scales.repeat(128 // size).view(np.uint8).reshape(-1, 2)
    if kind.name == "Q1_0":
        parts = [halves, np.packbits(codes, axis=1, bitorder="little")]
    elif kind.name == "PTQ1_0":
        runs = (
            codes[:, :80].reshape(-1, 5, 16),
            codes[:, 80:120].reshape(-1, 5, 8),
            codes[:, 120:].reshape(-1, 4, 2),
        )
        numbers = [np.einsum("bdk,d->bk", run, [81, 27, 9, 3, 1][: run.shape[1]]) for run in runs]
        parts = [*(-(-256 * number // 243) for number in numbers), halves]
    else:
        parts = [halves, codes.reshape(len(codes), -1, 4) @ [1, 4, 16, 64]]
    return np.concatenate(parts, axis=1).astype(np.uint8).reshape(len(values), -1)


def write_quantized_llama(path, *kinds, values=None):
    """The matrices take the types in turn. `values` has tensors to write instead of random ones."""
    values = values or {}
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
        blocks = values.get(f"{name}.weight", random_blocks(count, WIDTH, kind, noise))
        writer.add_tensor(f"{name}.weight", blocks, raw_dtype=kind)
    norms = [f"blk.{layer}.{half}_norm" for layer in range(LAYERS) for half in ("attn", "ffn")]
    for name in ["output_norm", *norms]:
        weights = values.get(f"{name}.weight", noise.uniform(0.6, 1.5, WIDTH).astype(np.float32))
        writer.add_tensor(f"{name}.weight", weights.ravel())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
