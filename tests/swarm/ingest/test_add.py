"""Packing checkpoints, and refusing those that cannot be run."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file

from app.control import commands
from app.errors import PotluckError
from tests.support.checkpoints import COMMON, GRANITE, TEMPLATE, make_checkpoint, random_tensors
from tests.support.in_process import potluck_json


@pytest.fixture
def node(nodes):
    return nodes("home")


def test_the_root_depends_only_on_the_model(node, moe, tmp_path):
    root = node.add(moe).root
    for name, options in {
        "sharded": {"shards": 3},
        "f16": {"dtype": "F16"},
        "f32": {"dtype": "F32"},
        "resaved": {
            "transformers_version": "9.9",
            "_name_or_path": "x",
            "rope_scaling": None,
            "mlp_bias": False,
        },
    }.items():
        assert node.add(make_checkpoint(tmp_path / name, **options)).root == root, name
    assert node.add(make_checkpoint(tmp_path / "other", seed=1)).root != root
    for kernels, threads in (("portable", 1), ("", 3)):
        added = potluck_json(
            tmp_path / f"elsewhere{threads}", "add", moe, "--threads", threads, POTLUCK_KERNELS=kernels
        )
        assert added["root"] == root


def test_it_reads_what_the_safetensors_library_writes(node, moe, tmp_path):
    folder = shutil.copytree(moe, tmp_path / "copy")
    save_file(random_tensors(COMMON | GRANITE, 0), folder / "model.safetensors")
    assert node.add(folder).root == node.add(moe).root


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_files_saved_on_windows_give_the_same_root(node, moe, tmp_path, encoding):
    folder = shutil.copytree(moe, tmp_path / "내 모델 (copy)")
    (folder / "chat_template.jinja").write_text(TEMPLATE, "utf-8")
    for path in [*folder.glob("*.json"), folder / "chat_template.jinja"]:
        path.write_text(path.read_text("utf-8"), encoding, newline="\r\n")
    added = node.add(folder)
    assert (added.name, added.root) == ("내 모델 (copy)", node.add(moe).root)


def configure(**options):
    def change(folder):
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | options))

    return change


def overwrite(name, change):
    return lambda folder: (folder / name).write_bytes(change((folder / name).read_bytes()))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (configure(model_type="mamba"), "architecture 'mamba'"),
        (configure(model_type=["llama"]), "architecture"),
        (configure(attention_bias=True), "attention_bias"),
        (configure(sliding_window=128), "sliding_window"),
        (configure(hidden_act="gelu"), "hidden_act"),
        (configure(rope_scaling={"type": "longrope", "factor": 4}), "rope_scaling.*longrope"),
        (configure(rope_parameters={"short_factor": [1]}), "short_factor"),
        (configure(rope_scaling="big"), "config.json"),
        (configure(quantization_config={"bits": 4}), "quantization_config"),
        (configure(num_hidden_layers=10**9), "num_hidden_layers"),
        (configure(num_hidden_layers=4), "lacks the tensor model.layers.3"),
        (configure(num_hidden_layers=2), "has the tensor model.layers.2"),
        (configure(intermediate_size=32), "has the shape"),
        (overwrite("config.json", lambda data: data[:-9]), "not valid JSON"),
        (overwrite("tokenizer.json", lambda data: b"{}"), "tokenizer.json cannot be read"),
        (overwrite("model.safetensors", lambda data: data[:-1]), "truncated"),
        (overwrite("model.safetensors", lambda data: data[:100]), "truncated"),
        (overwrite("model.safetensors", lambda data: b""), "truncated"),
        (overwrite("model.safetensors", lambda data: b"version https://git-lfs"), "Git LFS pointer"),
        (overwrite("model.safetensors", lambda data: b"<!DOCTYPE html>"), "not a safetensors file"),
        (overwrite("model.safetensors", lambda data: data.replace(b'"shape"', b'"shame"')), "damaged header"),
        (overwrite("model.safetensors", lambda data: data.replace(b'"BF16"', b'"I16" ')), "stored as I16"),
        (overwrite("model.safetensors", lambda data: data[:-2] + b"\xc0\x7f"), "NaN"),
        (lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"), "pickled"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer.json"),
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
    ],
)
def test_a_bad_checkpoint_gets_a_reason_and_leaves_nothing(node, moe, tmp_path, spoil, message):
    spoil(folder := shutil.copytree(moe, tmp_path / "bad"))
    with pytest.raises(PotluckError, match=message):
        node.add(folder)
    assert node.call(commands.ListModels()).models == []
    assert node.store.inventory() == set()


def test_an_index_cannot_name_a_file_elsewhere(node, tmp_path):
    folder = make_checkpoint(tmp_path / "model", shards=2)
    (folder / "model.safetensors.index.json").write_text('{"weight_map": {"a": "../model.safetensors"}}')
    with pytest.raises(PotluckError, match="not a file beside it"):
        node.add(folder)


def test_a_tensor_larger_than_one_piece_is_packed_whole(node, tmp_path):
    def mark_the_last_row(tensors):
        tensors["model.embed_tokens.weight"][-1] = np.arange(96) - 48

    folder = make_checkpoint(tmp_path / "model", "llama", vocab_size=30001, edit=mark_the_last_row)
    manifest = node.store.manifest(node.add(folder).root)
    chunks = manifest.files["tensors/model.embed_tokens.weight"]
    assert manifest.sizes[chunks].tolist() == [1 << 20, 1 << 20, 30016 * 96 * 34 // 32 - (2 << 20)]
    last_group = node.store.read(manifest.digests[chunks[-1]])[-1088:]
    assert np.frombuffer(last_group[:64], np.float16)[30000 % 32] == np.float16(47 / 127)
