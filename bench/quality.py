"""How far packs and GGUF files are from the float32 model, in the log-probabilities of a text.

    python -m bench.quality --gguf granite-Q4_0.gguf --gguf granite-Q4_K_M.gguf

A GGUF file is judged by its weights alone, in float32 arithmetic, which favours it.
"""

import argparse
import re
from pathlib import Path

import gguf
import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from bench.common import GRANITE, SAMPLE, bench_home, ensure_model
from tests.support.processes import potluck_json

Scores = tuple[np.ndarray, np.ndarray]  # each token's log-probability, and the likeliest token there


def reference_scores(model: torch.nn.Module, tokens: list[int]) -> Scores:
    with torch.no_grad():
        logits = model(torch.tensor([tokens])).logits[0, :-1].double().log_softmax(-1)
    return logits[range(len(tokens) - 1), tokens[1:]].numpy(), logits.argmax(-1).numpy()


def compare(scores: Scores, reference: Scores) -> tuple[float, float]:
    """The mean absolute error, and the share of places with the same top token."""
    return float(np.abs(scores[0] - reference[0]).mean()), float((scores[1] == reference[1]).mean())


def load_gguf_weights(model: torch.nn.Module, path: Path) -> None:
    """Granite's matrices only. The converter interleaves the rotary halves of queries and keys."""
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}

    def read(name: str) -> torch.Tensor:
        return torch.tensor(gguf.dequantize(stored[name].data, stored[name].tensor_type))

    for name, weight in model.named_parameters():
        block = "blk." + "".join(re.findall(r"layers\.(\d+)", name))
        if part := re.search(r"\.([qkvo])_proj", name):
            new = read(f"{block}.attn_{part[1].replace('o', 'output')}.weight")
            if part[1] in "qk":
                size = model.config.hidden_size // model.config.num_attention_heads
                new = new.reshape(-1, size // 2, 2, new.shape[1]).transpose(1, 2).reshape(new.shape)
        elif name.endswith("gate_up_proj"):
            new = torch.cat([read(f"{block}.ffn_{half}_exps.weight") for half in ("gate", "up")], dim=1)
        elif name.endswith("down_proj"):
            new = read(f"{block}.ffn_down_exps.weight")
        elif "embed_tokens" in name:
            new = read("token_embd.weight")
        else:
            continue
        weight.data.copy_(new)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gguf", type=Path, action="append", default=[])
    parser.add_argument("--text", type=Path, default=SAMPLE)
    arguments = parser.parse_args()
    tokens = AutoTokenizer.from_pretrained(GRANITE)(arguments.text.read_text("utf-8")).input_ids
    model = AutoModelForCausalLM.from_pretrained(GRANITE, dtype=torch.float32)
    reference = reference_scores(model, tokens)
    print(f"{len(tokens)} tokens\n| weights | MB | mean error | same top token |\n| --- | --- | --- | --- |")

    def report(name: str, size: int, scores: Scores) -> None:
        error, same = compare(scores, reference)
        print(f"| {name} | {size / 1e6:,.0f} | {error:.3f} | {same:.1%} |", flush=True)

    for precision in ("q8", "q4"):
        added = ensure_model(precision)
        ours = potluck_json(bench_home(), "score", added["root"], arguments.text)
        report(precision, added["bytes"], (np.array(ours["logprobs"]), np.array(ours["top"])))
    for path in arguments.gguf:
        load_gguf_weights(model, path)
        report(path.name, path.stat().st_size, reference_scores(model, tokens))


if __name__ == "__main__":
    main()
