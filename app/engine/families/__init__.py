"""The model families, by the `model_type` of their config."""

from app.engine.families import (
    bitnet,
    deepseek_v3,
    glm4_moe,
    gpt_oss,
    granitemoe,
    llama,
    mixtral,
    olmoe,
    qwen3,
    qwen3_5_moe,
)
from app.engine.families.config import DecoderConfig

FAMILIES: dict[str, type[DecoderConfig]] = {
    "bitnet": bitnet.Config,
    "deepseek_v3": deepseek_v3.Config,
    "glm4_moe": glm4_moe.Config,
    "gpt_oss": gpt_oss.Config,
    "granitemoe": granitemoe.Config,
    "llama": llama.Config,
    "mixtral": mixtral.Config,
    "olmoe": olmoe.Config,
    "qwen3": qwen3.DenseConfig,
    "qwen3_moe": qwen3.MixtureConfig,
    "qwen3_5_moe": qwen3_5_moe.Config,
}
# Other names of the same architectures.
ALIASES = {"kimi_k2": "deepseek_v3", "qwen3_5_moe_text": "qwen3_5_moe"}
