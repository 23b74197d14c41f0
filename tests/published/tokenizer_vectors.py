"""llama.cpp's test vectors: a vocabulary in NAME.gguf, texts in NAME.gguf.inp, tokens in NAME.gguf.out."""

import json
import unicodedata

from tokenizers import Tokenizer

from app.engine.checkpoints.gguf_header import read_header
from app.engine.checkpoints.gguf_tokenizer import Vocabulary
from app.engine.checkpoints.stored import FileBlob

_SEPARATOR = "\n__ggml_vocab_test__\n"


def check(path):
    vocabulary = Vocabulary.of(read_header(FileBlob(path.with_suffix(""))).metadata)
    file = vocabulary.tokenizer_file()
    tokenizer = Tokenizer.from_str(json.dumps(file))
    normalizes = file["normalizer"] == {"type": "NFC"}
    if normalizes:  # llama.cpp does not
        tokenizer.normalizer = None
    texts = path.read_bytes().decode().removesuffix(_SEPARATOR).split(_SEPARATOR)
    lines = path.with_suffix(".out").read_text("utf-8").splitlines()
    for text, line in zip(texts, lines, strict=True):
        tokens = tokenizer.encode(text, add_special_tokens=False).ids
        assert tokens == [*map(int, line.split())], f"{text!r} gives {tokens}, not [{line}]"
    changed = sum(normalizes and not unicodedata.is_normalized("NFC", text) for text in texts)
    return f"{len(texts)} texts" + (f", of which NFC would change {changed}" if changed else "")
