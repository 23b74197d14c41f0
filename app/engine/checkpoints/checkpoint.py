"""A Hugging Face checkpoint: its config, and its tensors in safetensors files."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from app.engine.checkpoints.quantized import BitNet, Quantization, join_quantized, read_quantization
from app.engine.checkpoints.safetensors import Plain, read_header
from app.engine.checkpoints.stored import Blob, FileBlob, Stored
from app.engine.families import ALIASES, FAMILIES
from app.engine.families.config import HEAD, DecoderConfig
from app.engine.pack import MAX_DESCRIPTION_BYTES
from app.engine.tensors import Source, TensorSpec
from app.errors import PotluckError
from app.files import read_json_object, read_text
from app.messages.engine import EngineCode

_SINGLE_FILE = "model.safetensors"
_SHARD_NAME = re.compile(r"[\w .-]{1,200}\.safetensors")
INDEX_FILE = "model.safetensors.index.json"
# A tied head, RoPE's frequencies, the vision encoder, and the layers of multi-token prediction.
_UNNEEDED = re.compile(rf"{HEAD}|.*rotary_emb\.inv_freq|(model\.)?(visual|mtp)\..*")


def unknown_family(family: object) -> PotluckError:
    return PotluckError(EngineCode.UNKNOWN_ARCHITECTURE(architecture=repr(family), families=list(FAMILIES)))


class Checkpoint:
    label = ""  # the precision of one that is quantized as a whole

    def __init__(
        self, locate: Callable[[str], Path], reach: Callable[[str], Blob | None] | None = None
    ) -> None:
        """`locate` says where a file is or would be. `reach` opens weights that need not be there."""
        self._locate, self._reach = locate, reach or self._on_disk

    def _on_disk(self, name: str) -> Blob | None:
        return FileBlob(path) if (path := self._locate(name)).is_file() else None

    def config(self, name: str, required: bool = False) -> dict[str, Any]:
        if self._locate(name).is_file():
            return read_json_object(self._locate(name), MAX_DESCRIPTION_BYTES)
        if required:
            raise PotluckError(EngineCode.FILE_MISSING(name=name))
        return {}

    def text(self, name: str, limit: int) -> str | None:
        return read_text(path, limit) if (path := self._locate(name)).is_file() else None

    def options(self) -> dict[str, Any]:
        """config.json, or the part of it that describes the text model."""
        raw = self.config("config.json", required=True)
        if not isinstance(inner := raw.get("text_config"), dict):
            return raw
        outer = ("model_type", "tie_word_embeddings", "quantization_config")
        return inner | {key: raw[key] for key in outer if key in raw}

    def family(self) -> tuple[str, DecoderConfig, Quantization]:
        """Needs only config.json, so that a model can be refused before its weights are downloaded."""
        options = self.options()
        family, given = options.get("model_type"), options.pop("quantization_config", None)
        if not isinstance(family, str) or (family := ALIASES.get(family, family)) not in FAMILIES:
            raise unknown_family(family)
        quantization = read_quantization(given)
        # 1bitLLM's models call themselves Llama, and say only this of their quantization.
        if family == "llama" and (options.get("weight_bits"), options.get("input_bits")) == (1, 8):
            del options["weight_bits"], options["input_bits"]
            family, quantization = "bitnet", BitNet("autobitlinear", "online")
            options = {"hidden_act": "silu", "rope_theta": 10000.0, "rms_norm_eps": 1e-6} | options
        return family, FAMILIES[family].from_checkpoint(options), quantization

    def weight_files(self) -> list[str]:
        """The names of the files that should hold the weights."""
        if self._locate(_SINGLE_FILE).is_file() or not (index := self.config(INDEX_FILE)):
            return [_SINGLE_FILE]
        places = index.get("weight_map")
        names = list(places.values()) if isinstance(places, dict) else [""]
        if not all(isinstance(name, str) and _SHARD_NAME.fullmatch(name) for name in names):
            raise PotluckError(EngineCode.INDEX_INVALID(name=INDEX_FILE))
        return sorted(set(names))

    def tensors(self, quantization: Quantization) -> dict[str, Stored]:
        tensors: dict[str, Plain] = {}
        for name in self.weight_files():
            if (blob := self._reach(name)) is None:
                raise PotluckError(EngineCode.WEIGHTS_MISSING(name=name))
            tensors |= read_header(blob)
        renamed = {name.replace("model.language_model.", "model.", 1): it for name, it in tensors.items()}
        return join_quantized(renamed, quantization)

    def sources(self, spec: TensorSpec, config: DecoderConfig) -> Sequence[Source]:
        return spec.sources

    def may_ignore(self, name: str, config: DecoderConfig) -> bool:
        options, layer = self.options(), re.match(r"model\.layers\.(\d{1,4})\.", name)
        mtp_layers = options.get("num_nextn_predict_layers") or options.get("num_mtp_layers")
        return bool(
            _UNNEEDED.fullmatch(name) or (mtp_layers and layer and int(layer[1]) >= config.num_hidden_layers)
        )
