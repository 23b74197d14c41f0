"""Small GGUF files, laid out as llama.cpp's converter lays out Granite."""

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind

from tests.support.checkpoints import COMMON, GRANITE, TEMPLATE, byte_tokenizer, random_tensors


def granite_tensors():
    """Those of the fixture `moe`, under GGUF's names."""
    own = random_tensors(COMMON | GRANITE, 0)
    tensors = {"token_embd": own["model.embed_tokens.weight"], "output_norm": own["model.norm.weight"]}
    tensors["output"] = own["lm_head.weight"]
    for layer in range(COMMON["num_hidden_layers"]):
        part = {
            name.split(".", 3)[3].removesuffix(".weight"): t
            for name, t in own.items()
            if f".{layer}." in name
        }
        gate, up = np.split(part["block_sparse_moe.input_linear"], 2, axis=1)
        # The converter pairs each head's rows as neighbours.
        q, k = (
            part[f"self_attn.{n}_proj"].reshape(-1, 2, 8, 96).swapaxes(1, 2).reshape(-1, 96) for n in "qk"
        )
        named = {
            "attn_norm": part["input_layernorm"],
            "ffn_norm": part["post_attention_layernorm"],
            "attn_q": q,
            "attn_k": k,
            "attn_v": part["self_attn.v_proj"],
            "attn_output": part["self_attn.o_proj"],
            "ffn_gate_inp": part["block_sparse_moe.router.layer"],
            "ffn_gate_exps": gate,
            "ffn_up_exps": up,
            "ffn_down_exps": part["block_sparse_moe.output_linear"],
        }
        tensors |= {f"blk.{layer}.{name}": values for name, values in named.items()}
    return tensors


def write_granite(
    path, kind=Kind.F32, parts=0, architecture="granitemoe", pre="gpt-2", edit=lambda writer: None
):
    """With `parts`, it is split, and the result is the first file."""
    tensors = granite_tensors()
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=parts and -(-len(tensors) // parts))
    for name, value in {
        "block_count": 3,
        "context_length": 4096,
        "embedding_length": 96,
        "feed_forward_length": 64,
        "head_count": 6,
        "head_count_kv": 2,
        "layer_norm_rms_eps": 1e-5,
        "rope_freq_base": 10000.0,
        "rope_dimension_count": 16,
        "expert_count": 8,
        "expert_used_count": 3,
        "embedding_scale": 3.0,
        "attention_scale": 0.2,
        "residual_scale": 0.6,
        "logit_scale": 1.5,
        "tokenizer_model": "gpt2",
        "tokenizer_pre": pre,
        "token_list": list(map(byte_tokenizer().id_to_token, range(258))),
        "token_types": [1] * 256 + [3, 3],
        "eos_token_id": 257,
        "chat_template": TEMPLATE,
    }.items():
        getattr(writer, f"add_{name}")(value)
    for name, values in tensors.items():
        stored = Kind.F32 if values.ndim == 1 or "inp" in name else kind
        writer.add_tensor(
            f"{name}.weight", gguf.quantize(np.ascontiguousarray(values), stored), raw_dtype=stored
        )
    edit(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return writer.format_shard_names(path)[0]
