"""Small random checkpoints, saved as the publishers save theirs."""

import itertools
import json

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

TEMPLATE = (
    "{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)
COMMON = {
    "vocab_size": 258,
    "hidden_size": 96,
    "intermediate_size": 64,
    "num_hidden_layers": 3,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "tie_word_embeddings": False,
    "eos_token_id": 257,
}
GRANITE = {
    "num_local_experts": 8,
    "num_experts_per_tok": 3,
    "embedding_multiplier": 3.0,
    "attention_multiplier": 0.2,
    "residual_multiplier": 0.6,
    "logits_scaling": 1.5,
}


def byte_tokenizer():
    """A token for each byte, so that every character beyond ASCII takes several."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({symbol: number for number, symbol in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|turn|>", "<|end|>"])
    return tokenizer


def random_tensors(config, seed):
    """Values that bf16, f16 and f32 all hold exactly."""
    noise, width, inner = np.random.default_rng(seed), config["hidden_size"], config["intermediate_size"]
    size = config.get("head_dim", width // config["num_attention_heads"])
    queries, keys = config["num_attention_heads"] * size, config["num_key_value_heads"] * size
    shapes = {"model.embed_tokens": (config["vocab_size"], width), "model.norm": (width,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head"] = (config["vocab_size"], width)
    for layer in range(config["num_hidden_layers"]):
        parts = {
            "input_layernorm": (width,),
            "post_attention_layernorm": (width,),
            "self_attn.o_proj": (width, queries),
        }
        parts |= {
            f"self_attn.{name}_proj": (rows, width)
            for name, rows in zip("qkv", (queries, keys, keys), strict=True)
        }
        if experts := config.get("num_local_experts"):
            parts["block_sparse_moe.router.layer"] = (experts, width)
            parts["block_sparse_moe.input_linear"] = (experts, 2 * inner, width)
            parts["block_sparse_moe.output_linear"] = (experts, width, inner)
        else:
            parts |= {
                "mlp.gate_proj": (inner, width),
                "mlp.up_proj": (inner, width),
                "mlp.down_proj": (width, inner),
            }
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in parts.items()}
    tensors = {}
    for name, shape in shapes.items():
        step = 2.0 ** -np.round(np.log2(40 * np.sqrt(shape[-1])))
        whole = (
            noise.integers(80, 200, shape) / 128
            if len(shape) == 1
            else np.rint(noise.normal(0, 40, shape)) * step
        )
        tensors[f"{name}.weight"] = whole.astype(np.float32)
    if "lm_head.weight" in tensors:
        tensors["lm_head.weight"][257] = 0  # so that a greedy reply never stops by chance
    return tensors


def write_safetensors(path, tensors, dtype="BF16"):
    header, blobs, offset = {"__metadata__": {"format": "pt"}}, [], 0
    for name, values in tensors.items():
        stored = (
            (values.view(np.uint32) >> 16).astype("<u2")
            if dtype == "BF16"
            else values.astype(f"<f{int(dtype[1:]) // 8}")
        )
        blobs.append(stored.tobytes())
        header[name] = {
            "dtype": dtype,
            "shape": values.shape,
            "data_offsets": [offset, offset := offset + stored.nbytes],
        }
    encoded = json.dumps(header).encode()
    path.write_bytes(len(encoded).to_bytes(8, "little") + encoded + b"".join(blobs))


def write_text_files(folder):
    byte_tokenizer().save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"chat_template": TEMPLATE, "eos_token": "<|end|>"})
    )


def make_reciter(folder, template, pieces, special=()):
    """A model that answers each of the pieces with the next, and the last with the end of its reply.

    The first is the end of the template's prompt. Each is one token, and `special` names the special ones.
    """
    tokenizer = byte_tokenizer()
    tokenizer.add_special_tokens(list(special))
    tokenizer.add_tokens([piece for piece in pieces if piece not in special])
    tokens = [*map(tokenizer.token_to_id, pieces), 257]
    assert len(set(tokens)) == len(tokens)

    def recite(tensors):
        for name, values in tensors.items():
            values[:] = "norm" in name
        for axis, (token, following) in enumerate(itertools.pairwise(tokens)):
            tensors["model.embed_tokens.weight"][token, axis] = 1
            tensors["lm_head.weight"][following, axis] = 8

    make_checkpoint(folder, "llama", edit=recite, vocab_size=tokenizer.get_vocab_size())
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "chat_template.jinja").write_text(template, encoding="utf-8")
    return folder


def make_checkpoint(folder, family="granitemoe", seed=0, dtype="BF16", shards=1, edit=None, **options):
    """`edit` may change the tensors before they are saved."""
    config = {"model_type": family, **COMMON, **(GRANITE if family == "granitemoe" else {}), **options}
    tensors = random_tensors(config, seed)
    if edit:
        edit(tensors)
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    write_text_files(folder)
    if shards == 1:
        write_safetensors(folder / "model.safetensors", tensors, dtype)
        return folder
    places = {name: f"model-{i % shards + 1:05}-of-{shards:05}.safetensors" for i, name in enumerate(tensors)}
    for file in set(places.values()):
        write_safetensors(
            folder / file, {name: tensors[name] for name in tensors if places[name] == file}, dtype
        )
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    return folder
