"""The model families, by the `model_type` of their config."""

from app.engine.families import granitemoe, llama
from app.engine.families.config import DecoderConfig

FAMILIES: dict[str, type[DecoderConfig]] = {"granitemoe": granitemoe.Config, "llama": llama.Config}
