"""Random weights in the shapes of published models, in memory, as safetensors and as GGUF."""

import json
import math
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from app.engine.bench import random_model
from app.engine.experts import LocalExperts
from app.engine.families import FAMILIES
from app.engine.families.config import DecoderConfig
from app.engine.kernels.operations import Kernels
from app.engine.session import Session
from bench.common import timed
from tests.support.checkpoints import byte_tokenizer, write_text_files
from tests.support.quantized_ggufs import random_blocks

PROMPT, GENERATED = 256, 64
_SIZES = "vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"
_SHARD_BYTES = 4 * 10**9


def _shape(family: str, *sizes: int, **options: Any) -> dict[str, Any]:
    return {
        "model_type": family,
        "max_position_embeddings": 4096,
        **dict(zip(_SIZES, sizes, strict=True)),
        **options,
    }


BITNET_LARGE = _shape("bitnet", 32002, 1536, 4096, 24, 16, hidden_act="silu", tie_word_embeddings=True)
BITNET_2B = _shape("bitnet", 128256, 2560, 6912, 30, 20, num_key_value_heads=5, tie_word_embeddings=True)
FALCON3_10B = _shape("llama", 131072, 3072, 23040, 40, 12, num_key_value_heads=4, head_dim=256)
DENSE_8B = _shape("llama", 128256, 4096, 14336, 32, 32, num_key_value_heads=8)
SMOLLM2_135M = _shape("llama", 49152, 576, 1536, 30, 9, num_key_value_heads=3, tie_word_embeddings=True)
GRANITE_1B = _shape("granitemoe", 49155, 1024, 512, 24, 16, num_key_value_heads=8, tie_word_embeddings=True)
GRANITE_1B |= {"num_local_experts": 32, "num_experts_per_tok": 8}
QWEN3_30B = _shape(
    "qwen3_moe", 151936, 2048, 6144, 48, 32, num_key_value_heads=4, head_dim=128, norm_topk_prob=True
)


def config_of(raw: dict[str, Any]) -> DecoderConfig:
    return FAMILIES[raw["model_type"]].from_checkpoint(raw)


def random_run(kernels: Kernels, raw: dict[str, Any], precision: str) -> Callable[[], list[float]]:
    pack, model, experts = random_model(kernels, precision, raw["model_type"], config_of(raw))
    return session_run(Session(model, pack.shape), pack.shape.vocabulary, kernels, experts)


def session_run(
    session: Session, vocabulary: int, kernels: Kernels, experts: LocalExperts
) -> Callable[[], list[float]]:
    """Measures a prompt and a reply as llama-bench does, in tokens a second."""

    def rate(count: int, times: int) -> float:
        session.tokens.clear()
        batches = [random.choices(range(vocabulary), k=count) for _ in range(times)]
        return count * times / timed(lambda: [session.feed(batch, kernels, experts) for batch in batches])

    rate(PROMPT, 1)
    return lambda: [rate(PROMPT, 1), rate(1, GENERATED)]


def write_checkpoint(folder: Path, raw: dict[str, Any], ternary: bool = False) -> int:
    """Returns the count of weights. They are stretches of one pool of noise, so no two chunks are equal."""
    noise, specs = np.random.default_rng(0), list(config_of(raw).tensors())
    floats = (noise.normal(0, 0.02, 1 << 26).astype(np.float32).view(np.uint32) >> 16).astype("<u2")
    codes = sum(noise.integers(0, 3, 1 << 26, np.uint8) << shift for shift in (0, 2, 4, 6))

    def stretches(pool: np.ndarray, count: int) -> Iterator[np.ndarray]:
        for done in range(0, count, 1 << 24):
            yield pool[noise.integers(1 << 25) :][: min(1 << 24, count - done)]

    shards: list[dict[str, tuple[str, tuple[int, ...], Iterator[np.ndarray]]]] = [{}]
    filled = 0
    for spec in specs:
        source, count = spec.sources[-1 if spec.expert is not None else 0], spec.rows * spec.columns
        if (filled := filled + 2 * count) > _SHARD_BYTES:
            shards.append({})
            filled = 2 * count
        if len(source.shape) == 1:
            shards[-1][source.name] = "BF16", source.shape, iter([np.full(count, 0x3F80, "<u2")])
        elif ternary and spec.layer is not None:
            shards[-1][source.name] = "U8", (spec.rows // 4, spec.columns), stretches(codes, count // 4)
            shards[-1][f"{source.name}_scale"] = "BF16", (1,), iter([np.array([0x4280], "<u2")])
        else:
            shards[-1][source.name] = "BF16", source.shape, stretches(floats, count)
    folder.mkdir(parents=True)
    places = {}
    for number, shard in enumerate(shards):
        header, end = {}, 0
        for name, (dtype, shape, _) in shard.items():
            size, places[name] = math.prod(shape) * (1 + (dtype == "BF16")), f"part-{number}.safetensors"
            header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end := end + size]}
        with (folder / f"part-{number}.safetensors").open("wb") as file:
            file.write(len(text := json.dumps(header).encode()).to_bytes(8, "little") + text)
            file.writelines(piece.data for _, _, pieces in shard.values() for piece in pieces)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    quantization = {"quantization_config": {"quant_method": "bitnet"}} if ternary else {}
    (folder / "config.json").write_text(json.dumps(raw | quantization))
    write_text_files(folder)
    return sum(spec.rows * spec.columns for spec in specs)


# A type's number in GGUF, and some rows of that type with so many columns.
Layout = tuple[int, Callable[[int], np.ndarray]]
# A tensor's sides, its type's number, and rows that are repeated to fill it.
Repeated = tuple[tuple[int, ...], int, np.ndarray]
_NOISE = np.random.default_rng(0)


def as_type(kind: gguf.GGMLQuantizationType, ternary: bool = False) -> Layout:
    def rows(columns: int) -> np.ndarray:
        values = _NOISE.integers(-1, 2, (257, columns)) if ternary else _NOISE.standard_normal((257, columns))
        return gguf.quantize(values.astype(np.float32) / 50, kind)

    return kind, rows


def random_type(kind: gguf.GGMLQuantizationType) -> Layout:
    """For the types that the gguf library cannot quantize to, too."""
    return kind, lambda columns: random_blocks(257, columns, kind, _NOISE)


def start_gguf(path: Path, architecture: str, vocabulary: int) -> gguf.GGUFWriter:
    writer, letters = gguf.GGUFWriter(path, architecture), map(byte_tokenizer().id_to_token, range(256))
    writer.add_vocab_size(vocabulary)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([*letters, "ab", *(f"<{n}>" for n in range(257, vocabulary))])
    writer.add_token_merges(["a b"])
    return writer


def finish_gguf(writer: gguf.GGUFWriter, tensors: dict[str, Repeated]) -> None:
    for name, (sides, kind, rows) in tensors.items():
        size = math.prod(sides[:-1]) * rows[0].nbytes
        writer.add_tensor_info(name, sides, np.dtype(np.float32), size, kind or None)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for sides, _, rows in tensors.values():
        writer.write_tensor_data(rows[np.arange(math.prod(sides[:-1])) % len(rows)])
    writer.close()


def write_gguf(
    path: Path, raw: dict[str, Any], layers: Layout, special: Callable[[str], Layout | None] = lambda _: None
) -> Path:
    """The head is in Q6_K, as llama-quantize leaves it. `special` may give a tensor another layout."""
    config, architecture = config_of(raw), raw["model_type"].replace("_", "")
    shape = config.shape()
    writer = start_gguf(path, architecture, shape.vocabulary)
    for name, value in {
        "block_count": shape.layers,
        "context_length": shape.context,
        "embedding_length": shape.width,
        "feed_forward_length": config.intermediate_size,
        "head_count": config.num_attention_heads,
        "head_count_kv": config.num_key_value_heads,
        "key_length": config.head_dim,
        "value_length": config.head_dim,
        "layer_norm_rms_eps": config.rms_norm_eps,
    }.items():
        getattr(writer, f"add_{name}")(value)
    if shape.experts:
        writer.add_expert_count(shape.experts)
        writer.add_expert_used_count(shape.experts_per_row)
        writer.add_expert_feed_forward_length(config.moe_intermediate_size)
    names = gguf.TensorNameMap(
        {name: it for it, name in gguf.MODEL_ARCH_NAMES.items()}[architecture], shape.layers
    )
    tensors: dict[str, Repeated] = {}
    for spec in config.tensors():
        sides = spec.sources[0].shape
        if spec.expert is None:
            known = (names.get_name(source.name, try_suffixes=(".weight",)) for source in spec.sources)
            name = next(filter(None, known))
        elif spec.expert % shape.experts:
            continue
        else:
            name, sides = (
                f"blk.{spec.layer}.ffn_{spec.name.rpartition('.')[2]}_exps.weight",
                (shape.experts, spec.rows, spec.columns),
            )
        if layout := special(name):
            kind, rows = layout[0], layout[1](spec.columns)
        elif spec.role.name == "EXACT":
            kind, rows = 0, _NOISE.normal(len(sides) == 1, 0.02, (spec.rows, spec.columns)).astype(np.float32)
        else:
            kind, make = random_type(gguf.GGMLQuantizationType.Q6_K) if spec.role.name == "HEAD" else layers
            rows = make(spec.columns)
        tensors[name] = sides, kind, rows
    finish_gguf(writer, tensors)
    return path
