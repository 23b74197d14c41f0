"""How many requests, how many bytes and how much memory reading in ranges takes."""

import itertools
import json
import random
import threading

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file

from app.engine.acceptance import open_checkpoint
from app.engine.families import FAMILIES
from app.engine.pack import tensor_path
from app.engine.packing import Packer
from app.jobs import Job
from app.store.hub import read_ahead
from app.store.hub.checkpoint import HubCheckpoint
from app.store.manifest import digest_of
from app.swarm.models.convert import convert_all, convert_from_hub
from app.swarm.models.sources import hub_checkpoint
from app.throttle import Throttle
from tests.support.checkpoints import (
    TEMPLATE,
    byte_tokenizer,
    make_checkpoint,
    write_safetensors,
    write_text_files,
)
from tests.support.conversions import ARCHITECTURES, convert
from tests.support.families import CASES, config_of, make_family
from tests.support.hub import WEIGHTS, Reply, add_from
from tests.support.nodes import eventually, folder_bytes

RANGE = 20_000


def make_mxfp4(folder, experts=32, **options):
    """Like gpt-oss: the blocks, the scales and the biases of a layer's experts are three distant stacks."""
    make_family(folder, "gpt_oss", num_local_experts=experts, **options)
    noise, tensors = np.random.default_rng(0), {}
    for name, tensor in open_checkpoint(folder).tensors(None).items():
        if name.endswith(("experts.gate_up_proj", "experts.down_proj")):
            count, columns, rows = tensor.shape
            tensors[f"{name}_blocks"] = noise.integers(0, 256, (count, rows, columns // 32, 16), np.uint8)
            tensors[f"{name}_scales"] = noise.integers(118, 124, (count, rows, columns // 32), np.uint8)
        else:
            tensors[name] = tensor.floats(0, tensor.rows).reshape(tensor.shape)
    save_file(tensors, folder / WEIGHTS)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"quantization_config": {"quant_method": "mxfp4"}})
    )
    return folder


@pytest.fixture
def peak(monkeypatch):
    """Makes the ranges small, and gives the most bytes that were held at once."""
    monkeypatch.setattr(read_ahead, "RANGE_BYTES", RANGE)
    most, fetch = [0], read_ahead.ReadAhead._fetch

    def measured(self, part):
        held = sum(len(r.data or b"") for ranges in self._ranges.values() for r in ranges)
        most[0] = max(most[0], held)
        fetch(self, part)

    monkeypatch.setattr(read_ahead.ReadAhead, "_fetch", measured)
    return most


def read_in_ranges(hub, tmp_path, choose=lambda spec: True, checked=None):
    """Checks the chosen tensors against those packed from the folder. Returns the bytes that they span."""
    source = HubCheckpoint("acme/tiny", "main", lambda _: tmp_path, Throttle(), Job(), hub.variables)
    packer, ours, theirs = Packer(hub_checkpoint(source, None), None), {}, {}
    specs = list(filter(choose, packer.specs))
    hub.spans.clear()
    convert_from_hub(source, packer, specs, lambda s, chunks: ours.update({s.name: [*chunks]}), 4, checked)
    source.close()
    local = Packer(open_checkpoint(hub.folder), None)
    convert_all(local, specs, lambda s, chunks: theirs.update({s.name: [*chunks]}), 1)
    assert ours == theirs and len(ours) == len(specs) > 0
    is_needed = np.zeros((hub.folder / WEIGHTS).stat().st_size, np.bool_)
    for span in (span for spec in specs for span in packer.spans(spec)):
        is_needed[span.offset : span.offset + span.size] = True
    return int(is_needed.sum())


def assert_each_byte_once(hub):
    spans = sorted(hub.spans)
    assert all(start + size <= later for (_, start, size), (_, later, _) in itertools.pairwise(spans))


@pytest.mark.parametrize("case", ["mxfp4", *(pytest.param(case, marks=pytest.mark.slow) for case in CASES)])
def test_every_family_is_read_in_full_ranges_and_each_byte_once(hub, tmp_path, peak, case):
    hub.folder = make_mxfp4(tmp_path / case) if case == "mxfp4" else make_family(tmp_path / case, case)
    needed = read_in_ranges(hub, tmp_path, checked=WEIGHTS)
    assert_each_byte_once(hub)
    assert len(hub.spans) == -(-needed // RANGE)


@pytest.mark.parametrize("checked", [None, WEIGHTS])
def test_distant_scales_and_a_large_tensor_take_bounded_memory(hub, tmp_path, peak, checked):
    hub.folder = make_mxfp4(tmp_path / "mxfp4")
    assert read_in_ranges(hub, tmp_path, checked=checked) > 60 * RANGE and peak[0] <= 9 * RANGE


def test_a_tensor_larger_than_the_budget_is_not_held_whole(hub, tmp_path, peak, monkeypatch):
    monkeypatch.setattr("app.engine.packing._WEIGHTS_AT_ONCE", 1)
    hub.folder = make_checkpoint(tmp_path / "large", "llama", vocab_size=5000)
    read_in_ranges(hub, tmp_path, checked=WEIGHTS)
    assert_each_byte_once(hub)
    assert peak[0] <= 5 * RANGE < 5000 * 96 * 2 / 9


@pytest.mark.parametrize(
    ("choose", "most_requests"),
    [
        (lambda s: s.layer == 1, 5),
        (lambda s: 8 <= (s.expert or 0) < 24, 6),
        (lambda s: (s.expert or 0) % 3 == 1, 192),
    ],
    ids=["a layer", "neighbouring experts", "scattered experts"],
)
def test_a_donors_share_takes_only_its_own_bytes(hub, tmp_path, choose, most_requests):
    hub.folder = make_mxfp4(tmp_path / "mxfp4")
    needed = read_in_ranges(hub, tmp_path, choose)
    assert_each_byte_once(hub)
    assert needed <= sum(size for _, _, size in hub.spans) <= 1.01 * needed < 0.4 * folder_bytes(hub.folder)
    assert len(hub.spans) <= most_requests and hub.count("resolve") == 2


def test_a_donor_that_stores_experts_in_small_batches_reads_each_byte_once(hub, nodes, tmp_path, monkeypatch):
    monkeypatch.setattr("app.swarm.donor.share_loader._BATCH_BYTES", 0)
    monkeypatch.setenv("HF_ENDPOINT", hub.address)
    hub.folder, origin = make_mxfp4(tmp_path / "mxfp4", 4, num_hidden_layers=1), nodes("origin")
    added = add_from(hub, origin, keep=0)
    hub.spans.clear()
    donor = nodes("donor", origin.serve(ram=0)).serve(added.root, ram=30_000, from_disk=True)
    eventually(lambda: any(share.slow_experts >= 3 for share in donor.node.donor_service.shares()))
    assert donor.status().problems == []
    assert_each_byte_once(hub)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_architecture_is_read_from_gguf_in_one_range(hub, node, architecture):
    file = convert(architecture).write(hub.folder / "tiny-F32.gguf")
    add_from(hub, node, "acme/tiny:F32", keep=0)
    assert sum(size for _, _, size in hub.spans) <= file.stat().st_size + 1000
    assert len(hub.spans) <= (4 if architecture == "phi3" else 3)  # two of its tensors are options


def test_distant_scales_come_from_a_server_that_ignores_ranges(hub, tmp_path, peak):
    hub.folder, hub.ranges = make_mxfp4(tmp_path / "mxfp4"), False
    read_in_ranges(hub, tmp_path, checked=WEIGHTS)
    assert hub.starts == [0]


QWEN = {
    "num_hidden_layers": 48,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "hidden_size": 32,
    "head_dim": 16,
}
QWEN |= {"num_attention_heads": 2, "num_key_value_heads": 1, "moe_intermediate_size": 32}
QWEN |= {"mlp_only_layers": [], "attention_bias": False, "use_sliding_window": False, "sliding_window": None}


def qwen_as_safetensors(folder):
    """Qwen3-30B-A3B's 18,867 tensors in its 16 shards."""
    config, noise = config_of("qwen3_moe", **QWEN), np.random.default_rng(0)
    specs = FAMILIES["qwen3_moe"].from_checkpoint(config).tensors()
    sources = (next(source for source in spec.sources if len(source.shape) < 3) for spec in specs)
    tensors = {source.name: noise.random(source.shape, np.float32) for source in sources}
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    write_text_files(folder)
    places = {
        name: f"model-{1 + 16 * i // len(tensors):05}-of-00016.safetensors" for i, name in enumerate(tensors)
    }
    for shard in set(places.values()):
        own = {name: tensors[name] for name in sorted(tensors) if places[name] == shard}
        write_safetensors(folder / shard, own)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    return folder


def qwen_as_gguf(folder):
    """Its 579 tensors, of which 144 are stacks of experts."""
    folder.mkdir()
    writer, noise = gguf.GGUFWriter(folder / "tiny-Q8_0.gguf", "qwen3moe"), np.random.default_rng(0)
    for name, value in {
        "block_count": 48,
        "context_length": 4096,
        "embedding_length": 32,
        "feed_forward_length": 64,
        "expert_feed_forward_length": 32,
        "head_count": 2,
        "head_count_kv": 1,
        "key_length": 16,
        "value_length": 16,
        "layer_norm_rms_eps": 1e-6,
        "rope_freq_base": 1e6,
        "expert_count": 128,
        "expert_used_count": 8,
        "tokenizer_model": "gpt2",
        "tokenizer_pre": "qwen2",
        "token_types": [1] * 256 + [3, 3],
        "eos_token_id": 257,
        "token_list": list(map(byte_tokenizer().id_to_token, range(258))),
        "chat_template": TEMPLATE,
    }.items():
        getattr(writer, f"add_{name}")(value)
    layer = {"attn_norm": (32,), "ffn_norm": (32,), "attn_q_norm": (16,), "attn_k_norm": (16,)}
    layer |= {"attn_q": (32, 32), "attn_k": (16, 32), "attn_v": (16, 32), "attn_output": (32, 32)}
    layer |= {"ffn_gate_inp": (128, 32)} | {
        f"ffn_{part}_exps": (128, 32, 32) for part in ("down", "gate", "up")
    }
    shapes = {"output": (258, 32), "output_norm": (32,), "token_embd": (258, 32)}
    shapes |= {f"blk.{number}.{name}": shape for number in range(48) for name, shape in layer.items()}
    assert len(shapes) == 579
    for name, shape in shapes.items():
        kind = gguf.GGMLQuantizationType["F32" if len(shape) == 1 or "inp" in name else "Q8_0"]
        writer.add_tensor(
            f"{name}.weight", gguf.quantize(noise.random(shape, np.float32), kind), raw_dtype=kind
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return folder / "tiny-Q8_0.gguf"


def failing(hub, share):
    """That share of the requests is refused, dropped or cut short."""
    noise, lock, failed = random.Random(0), threading.Lock(), []

    def edit(request, reply):
        with lock:
            if len(hub.requests) * share <= len(failed):
                return
            failed.append(way := ["cut", 503, 429, 0, 408, 500][len(failed) % 6])
            if way == "cut" and request.kind == "cdn":
                reply.cut = noise.randrange(len(reply.body))
            else:
                vars(reply).update(vars(Reply(502 if way == "cut" else way, b"", {"Content-Length": 0})))

    hub.edit = edit
    return failed


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("make", "keep", "redirects"),
    [
        (qwen_as_gguf, 0, True),
        (qwen_as_gguf, 0, False),
        (qwen_as_safetensors, 0, True),
        (qwen_as_safetensors, None, True),
    ],
    ids=["gguf", "gguf from a mirror", "safetensors in ranges", "safetensors"],
)
def test_qwen3_30b_a3b_stays_far_under_the_rate_limit(
    hub, node, tmp_path, monkeypatch, make, keep, redirects
):
    """With `keep`, files are read in ranges, as any over 5.5 GB is."""
    source = make(tmp_path / "qwen")
    hub.folder, hub.page_size, hub.address_lasts_s, hub.redirects = tmp_path / "qwen", 10, 5, redirects
    size, failed = folder_bytes(hub.folder), failing(hub, 0.02)
    # As many ranges as its Q4_K_M of 18.6 GB has.
    monkeypatch.setattr(read_ahead, "RANGE_BYTES", size * read_ahead.RANGE_BYTES // 18_600_000_000)
    manifest = node.store.manifest(add_from(hub, node, keep=keep).root)
    print(f"resolve {hub.count('resolve')}, all {len(hub.requests)}, bytes {hub.sent_bytes / size:.4f}")
    assert len(failed) >= 0.02 * len(hub.requests)
    assert hub.count("resolve") < 500 and size <= hub.sent_bytes <= 1.05 * size

    def compare(spec, chunks):
        own = manifest.files[tensor_path(spec.name)]
        assert [*map(digest_of, chunks)] == [manifest.digests[index] for index in own]

    local = Packer(open_checkpoint(source), None)
    assert len(local.specs) == 18_867
    convert_all(local, local.specs[::37], compare, 1)
