"""Granite from GGUF files: its size, its tokens against the original's, and its perplexity beside llama.cpp.

python -m bench.imported --llama-perplexity PATH FILE.gguf...
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from app.engine.acceptance import open_checkpoint
from app.engine.chat_config import describe_text
from bench.common import GRANITE, SAMPLE, measured
from tests.support.loaded import Loaded

CONTEXT, CHUNKS = 512, 6
CHECKOUT = Path(__file__).parent.parent
TEXTS = (
    SAMPLE.read_text("utf-8"),
    (CHECKOUT / "app/ui/i18n/translations/potluck_ko.ts").read_text("utf-8"),
    (CHECKOUT / "app/engine/kernels/c/matmul.h").read_text("utf-8") + Path(__file__).read_text("utf-8"),
    "🍲 👩‍👩‍👧‍👦 🇰🇷 👍🏽 ❤️  12345 <|end_of_text|>",
)


def perplexity(model: Loaded, tokens: list[int]) -> float:
    """As llama.cpp takes it: over the second half of each chunk."""
    scores = []
    for chunk in np.reshape(tokens[: CONTEXT * CHUNKS], (CHUNKS, CONTEXT)):
        logits = model.logits(chunk.tolist())[CONTEXT // 2 : -1].astype(np.float64)
        logits -= logits.max(axis=1, keepdims=True)
        chosen = logits[np.arange(len(logits)), chunk[CONTEXT // 2 + 1 :]]
        scores.append(chosen - np.log(np.exp(logits).sum(axis=1)))
    return float(np.exp(-np.mean(scores)))


def their_perplexity(program: Path, model: Path, text: Path) -> float:
    command = program, "-m", model, "-f", text, "-c", CONTEXT, "--chunks", CHUNKS, "-t", 2, "--no-escape"
    told = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    return float(re.findall(r"PPL = ([\d.]+)", told.stdout + told.stderr)[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama-perplexity", type=Path, required=True)
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    original = Tokenizer.from_file(hf_hub_download(GRANITE, "tokenizer.json"))
    prose = "\n".join([TEXTS[0], *(path.read_text("utf-8") for path in sorted(CHECKOUT.glob("docs/s*.md")))])
    prose = re.sub(r"\s+(?=\d)", " ", prose)  # where llama.cpp's tokens differ from the original's
    print("| file | MB | pack / file | seconds to add | perplexity | llama.cpp's | ratio |")
    print("| --- " * 7 + "|")
    for file in arguments.files:
        with tempfile.TemporaryDirectory() as folder:
            added, seconds, _ = measured(folder, "add", file.resolve())
            (text := Path(folder, "text")).write_text(prose, "utf-8")
            theirs = their_perplexity(arguments.llama_perplexity, file, text)
        model = Loaded(file, None)
        tokenizer = Tokenizer.from_str(
            describe_text(open_checkpoint(file), model.pack.shape.vocabulary)[0].decode()
        )
        assert all(tokenizer.encode(text).ids == original.encode(text).ids for text in TEXTS)
        ours, size = perplexity(model, tokenizer.encode(prose).ids), file.stat().st_size
        print(
            f"| {file.stem} | {size / 1e6:,.0f} | {added['bytes'] / size:.3f} | {seconds:.0f} "
            f"| {ours:.2f} | {theirs:.2f} | {ours / theirs:.3f} |",
            flush=True,
        )
    print(f"Each tokenizes like the original, on {sum(len(original.encode(t).ids) for t in TEXTS):,} tokens.")


if __name__ == "__main__":
    main()
