"""llama.cpp and transformers under the shim, with real weights that only a peer has."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.processes import Serving, potluck, potluck_json
from tests.support.real_models import SMOL

PROMPT = "The capital of France is"
GENERATE = """
import sys, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype="float32")
tokens = model.generate(**tokenizer(sys.argv[2], return_tensors="pt"), max_new_tokens=8, do_sample=False)[0]
print(tokens.tolist(), tokenizer.decode(tokens))
"""


def write_gguf(checkpoint, path):
    """A Llama checkpoint with SmolLM2's tokenizer, in float16."""
    import gguf
    from safetensors import deserialize

    config = json.loads((checkpoint / "config.json").read_text("utf-8"))
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_text("utf-8"))["model"]
    writer = gguf.GGUFWriter(path, "llama")
    for add, name in (
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
    ):
        add(config[name])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(tokenizer["vocab"], key=tokenizer["vocab"].get))
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["merges"]])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half_head, file = (
        config["hidden_size"] // config["num_attention_heads"] // 2,
        checkpoint / "model.safetensors",
    )
    for name, stored in sorted(deserialize(file.read_bytes())):
        bits = np.frombuffer(stored["data"], np.uint16)
        values = (bits.astype(np.uint32) << 16).view(np.float32).reshape(stored["shape"])
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, not halves
            values = values.reshape(-1, 2, half_head, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(names.get_name(name, [".weight"]), values.astype("f2" if values.ndim > 1 else "f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(scope="module")
def peer(tmp_path_factory, checkpoints):
    folder, home = tmp_path_factory.mktemp("files"), tmp_path_factory.mktemp("peer")
    for file in Path(checkpoints[SMOL]).iterdir():
        if file.is_file():
            (folder / file.name).symlink_to(file.resolve())
    write_gguf(folder, folder / "model.gguf")
    root = potluck_json(home, "publish", folder)["root"]
    with Serving(home, "--ram", 0) as serving:
        serving.folder, serving.root = folder, root
        yield serving


def compare(peer, home, *program):
    real = [word.replace("{}", str(peer.folder)) for word in program]
    expected = subprocess.run(real, input="", capture_output=True, encoding="utf-8", check=True).stdout
    done = potluck(home, "run", peer.root, "--peer", peer.address, "--", *program)
    assert (done.returncode, done.stdout) == (0, expected) and "Paris" in expected, done.stderr
    (stored,) = potluck_json(home, "models")["models"]
    assert 0.4 < stored["stored_bytes"] / stored["bytes"] < 0.6  # one of the two files of weights


@pytest.mark.skipif(not shutil.which("llama-completion"), reason="needs llama.cpp")
@pytest.mark.parametrize("loading", ["--mmap", "--no-mmap"])
def test_llama_cpp_gives_the_same_tokens(peer, tmp_path, loading):
    flags = f"-m {{}}/model.gguf {loading} -n 8 -c 256 -t 1 --temp 0 -no-cnv --no-warmup".split()
    compare(peer, tmp_path, "llama-completion", *flags, "-p", PROMPT)


def test_transformers_gives_the_same_tokens(peer, tmp_path):
    compare(peer, tmp_path, sys.executable, "-c", GENERATE, "{}", PROMPT)
