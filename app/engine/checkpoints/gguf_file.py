"""A GGUF file, or the parts of a split one, as a checkpoint."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import gguf
import numpy as np

from app.engine.checkpoints.checkpoint import Checkpoint, unknown_family
from app.engine.checkpoints.gguf_blocks import GgufTensor
from app.engine.checkpoints.gguf_config import ARCHITECTURES, options_from
from app.engine.checkpoints.gguf_header import read_header
from app.engine.checkpoints.gguf_tokenizer import Vocabulary
from app.engine.checkpoints.quantized import Quantization
from app.engine.checkpoints.stored import Blob, Stored
from app.engine.families.config import DecoderConfig
from app.engine.tensors import Role, Rows, Source, TensorSpec
from app.errors import PotluckError
from app.messages.engine import EngineCode

_PART = re.compile(r"(.*)-\d{5}-of-(\d{5})(\.gguf)", re.IGNORECASE)
_FREQUENCIES = "rope_freqs.weight"
# Where the converter departs from the package's own table of names.
_RESPELLED = {
    "dt_bias": "dt_proj.bias",
    "e_score_correction_bias": "e_score_correction.bias",
    "sinks": "sinks.weight",
}


def part_names(name: str) -> list[str]:
    """Of all the files that belong with this one."""
    if not (match := _PART.fullmatch(name)):
        return [name]
    return [
        f"{match[1]}-{number:05}-of-{match[2]}{match[3]}" for number in range(1, max(int(match[2]), 1) + 1)
    ]


class GgufCheckpoint(Checkpoint):
    def __init__(self, name: str, reach: Callable[[str], Blob | None]) -> None:
        self._names, self._tensors = part_names(name), dict[str, Stored]()
        for number, part in enumerate(self._names):
            if (blob := reach(part)) is None:
                raise PotluckError(EngineCode.GGUF_PART_MISSING(name=part))
            header = read_header(blob)
            self._tensors |= {entry.name: GgufTensor(entry) for entry in header.entries}
            if number == 0:
                self._metadata, self._architecture = (
                    header.metadata,
                    str(header.metadata.get("general.architecture")),
                )
                if self._metadata.get("split.count", 1) not in (0, len(self._names)):
                    raise PotluckError(EngineCode.GGUF_PART_RENAMED(name=blob.name))
                if self._architecture not in ARCHITECTURES:
                    raise unknown_family(self._architecture)
        self._vocabulary = Vocabulary.of(self._metadata)
        if any(tensor.exact or tensor.widened for tensor in self._tensors.values()):
            self.label = "gguf"
            with contextlib.suppress(ValueError):
                self.label = (
                    gguf.LlamaFileType(self._metadata.get("general.file_type", -1))
                    .name.partition("_")[2]
                    .lower()
                )

    def config(self, name: str, required: bool = False) -> dict[str, Any]:
        if name == "tokenizer.json":
            return self._vocabulary.tokenizer_file()
        if name == "tokenizer_config.json":
            return self._vocabulary.special_tokens() | {
                "chat_template": self._metadata.get("tokenizer.chat_template")
            }
        return {"eos_token_id": self._vocabulary.stop_tokens()} if name == "generation_config.json" else {}

    def text(self, name: str, limit: int) -> str | None:
        return None

    def options(self) -> dict[str, Any]:
        try:
            options = options_from(
                self._architecture, self._metadata, {n: t.shape for n, t in self._tensors.items()}
            )
        except (KeyError, TypeError, ArithmeticError) as error:
            raise PotluckError(EngineCode.GGUF_INCOMPLETE(reason=error)) from None
        if (divisors := self._tensors.get(_FREQUENCIES)) and len(divisors.shape) == 1:
            options["rope_parameters"]["divisors"] = divisors.floats(0, 1)[0].tolist()
        return options

    def weight_files(self) -> list[str]:
        return self._names

    def tensors(self, quantization: Quantization) -> dict[str, Stored]:
        return self._tensors

    def may_ignore(self, name: str, config: DecoderConfig) -> bool:
        layer, mtp_layers = (
            re.match(r"blk\.(\d{1,4})\.", name),
            self._metadata.get(f"{self._architecture}.nextn_predict_layers"),
        )
        return name == _FREQUENCIES or bool(
            mtp_layers and layer and int(layer[1]) >= config.num_hidden_layers
        )

    def sources(self, spec: TensorSpec, config: DecoderConfig) -> Sequence[Source]:
        if spec.expert is not None:
            return [self._of_expert(spec)]
        names = _name_map(self._architecture, config.num_hidden_layers)
        sources = []
        for source in spec.sources:
            stem, _, last = source.name.rpartition(".")
            name = names.get_name(f"{stem}.{_RESPELLED.get(last, last)}", try_suffixes=(".weight", ".bias"))
            sources += [self._as_converted(dataclasses.replace(source, name=name), config)] if name else []
        return sources or spec.sources

    def _of_expert(self, spec: TensorSpec) -> Source:
        """Each projection of all of a layer's experts is one tensor."""
        index, part = spec.name.partition(".experts.")[2].split(".")[:2]
        count, stem = (
            self._metadata[f"{self._architecture}.expert_count"],
            f"blk.{spec.layer}.ffn_{part}_exps",
        )
        if spec.role is Role.EXACT:
            return Source(f"{stem}.bias", (count, spec.columns), int(index))
        return Source(f"{stem}.weight", (count, spec.rows, spec.columns), int(index) * spec.rows)

    def _as_converted(self, source: Source, config: DecoderConfig) -> Source:
        """Undoes what llama.cpp's converter has done to a tensor, or leaves out what it has done for us."""
        if source.name.endswith("norm.weight"):
            return dataclasses.replace(source, edit=None)
        if source.name.endswith("ssm_a"):
            return dataclasses.replace(source, edit=np.negative)
        if self._architecture in ("llama", "granitemoe") and source.name.endswith(
            ("attn_q.weight", "attn_k.weight")
        ):

            def into_halves() -> Rows:
                return (
                    np.arange(source.shape[0]).reshape(-1, config.head_dim // 2, 2).transpose(0, 2, 1).ravel()
                )

            return dataclasses.replace(source, pick=into_halves)
        return source


@functools.lru_cache(1)
def _name_map(architecture: str, layers: int) -> gguf.TensorNameMap:
    number = next(number for number, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    return gguf.TensorNameMap(number, layers)
