"""A GGUF file is accepted, or the metadata that llama.cpp has logged while loading one.

A log has no tensors and only the start of each list, so just the options and the tokenizer's rule count.
"""

import json
import re

from app.engine.acceptance import refusal
from app.engine.checkpoints.checkpoint import unknown_family
from app.engine.checkpoints.gguf_config import ARCHITECTURES, options_from
from app.engine.checkpoints.gguf_tokenizer import Vocabulary
from app.engine.families import FAMILIES
from app.errors import PotluckError
from tests.published.configs import describe

_LINE = re.compile(r"- kv +\d+: +(\S+) +(\S+) += ?(.*)")


def check(path):
    if path.suffix == ".gguf":
        if reason := refusal(path):
            raise PotluckError(reason)
        return None
    lines = _LINE.findall(path.read_text("utf-8"))
    metadata = {key: _value(kind, text.strip()) for key, kind, text in lines}
    if (architecture := metadata["general.architecture"]) not in ARCHITECTURES:
        raise unknown_family(architecture)
    shapes = {"token_embd.weight": (len(metadata["tokenizer.ggml.tokens"]), 0), "output.weight": ()}
    if metadata.get(f"{architecture}.expert_gating_func") == 2:
        shapes["blk.3.exp_probs_b.bias"] = ()
    options = options_from(architecture, metadata, shapes)
    family = options["model_type"]
    config = FAMILIES[family].from_checkpoint(options)
    vocabulary = Vocabulary.of(metadata)
    vocabulary.check()
    return f"{describe(family, config)}, {vocabulary.pre if vocabulary.model == 'gpt2' else 'SentencePiece'}"


def _value(kind, text):
    if kind == "str":
        return text
    if not (array := re.fullmatch(r"arr\[(\w+),(\d+)\]", kind)):
        return json.loads(text.replace(",", "."))  # some locales log a decimal comma
    if array[1] == "str":
        return [""] * int(array[2])
    # A list that is cut short is taken to go on as it began.
    shown = json.loads(text if text.endswith("]") else text.rpartition(",")[0] + "]")
    return [shown[index % len(shown)] for index in range(int(array[2]))]
