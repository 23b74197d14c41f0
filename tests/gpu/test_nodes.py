"""Chats and donors with a graphics card: the same replies, more room, and every way in which it can fail."""

import contextlib
import json
import os
import shutil

import psutil
import pytest

from app.control import commands
from app.engine.gpu import admission, tensors
from app.engine.gpu.admission import Speed
from app.errors import PotluckError
from app.messages.gpu import GpuCode
from app.swarm.gpu import service
from app.swarm.gpu.offer import DONOR
from tests.support import in_process
from tests.support.expert_split import ALL, HALF
from tests.support.families import CASES, make_family
from tests.support.gpu import VULKAN, chat_and_notices, needs_vulkan, verdicts
from tests.support.layer_split import PROMPT, TOKENS, PackedFamily
from tests.support.nodes import EXPERTS, eventually

pytestmark = needs_vulkan
HEADROOM = 256 << 20  # that this device leaves to the desktop


def budget_for(memory):
    return HEADROOM + -(-memory * 16 // 15)


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    return PackedFamily(tmp_path_factory.mktemp("dense"), "qwen3")


def pack_of(node):
    return node.node.chats.get()._runner.loader._packed.pack


def drivers():
    lines = (
        child.info["cmdline"]
        for child in psutil.process_iter(["cmdline", "ppid"])
        if child.info["ppid"] == os.getpid()
    )
    return [words for words in lines if "tests.support.faulty_gpu" in (words or ())]


def test_a_chat_has_the_cpus_logits_and_keeps_no_copy_in_ram(gpu_nodes, packed_moe, expected):
    node = gpu_nodes("pc", owning=packed_moe)
    reply, pack = node.chat("tiny"), pack_of(node)
    matrices = [name for name, spec in pack.specs.items() if spec.role.name not in ("EXACT", "EMBEDDING")]
    assert reply.logits_sha256 == expected and reply.gpu_bytes == sum(pack.sizes[name] for name in matrices)
    assert node.node.chats.get()._runner.loader.loaded_bytes == sum(pack.sizes.values()) - reply.gpu_bytes
    assert node.status().gpu.used == reply.gpu_bytes and node.gpu.gpu.rows_checked
    before = node.gpu.gpu.process.struct.end.submissions
    short = node.chat("tiny", 1).gpu_bytes, node.gpu.gpu.process.struct.end.submissions - before
    assert short == (reply.gpu_bytes, 4 * pack.shape.layers + 1)


@pytest.mark.slow
def test_every_family_has_the_cpus_logits(gpu_nodes, nodes, tmp_path):
    with_card, without = gpu_nodes("card"), nodes("cpu")
    for case in CASES:
        folder = make_family(tmp_path / case, case)
        replies = [node.chat(node.add(folder).root, 6, draft="lookup") for node in (with_card, without)]
        assert replies[0].logits_sha256 == replies[1].logits_sha256, case
        assert replies[0].gpu_bytes and not replies[1].gpu_bytes
    assert with_card.status().gpu.state == "ready"


@pytest.mark.parametrize("dense_share", [0.6, 2])
def test_a_small_card_takes_the_dense_part_first(
    gpu_nodes, faults, origin, packed_moe, expected, dense_share
):
    pack = origin.node.donor_service.models[origin.root].packed.pack
    room = int(dense_share * (pack.end_work + pack.trunk_bytes.sum()))
    faults.set(budget=budget_for(room))
    node = gpu_nodes("pc", owning=packed_moe)
    reply = node.chat("tiny")
    assert reply.logits_sha256 == expected and 0.9 * room < reply.gpu_bytes <= room
    experts = node.node.chats.get()._runner.loader._experts.items()
    layers = {
        n // pack.shape.experts for n, it in experts if it.gate.placed or it.up.placed or it.down.placed
    }
    assert layers == (set(range(pack.shape.layers)) if dense_share > 1 else set())


def test_the_cards_memory_adds_to_the_ram_of_a_chat(gpu_nodes, nodes, faults, dense, packed_moe, expected):
    with pytest.raises(PotluckError, match="RAM"):
        nodes("cpu", owning=dense).chat(dense.root, split="local", ram=1000)
    assert gpu_nodes("dense", owning=dense).chat(dense.root, 2, split="local", ram=1000).gpu_bytes
    reply = gpu_nodes("mixture", owning=packed_moe).chat("tiny", split="local", ram=1000)
    assert (reply.logits_sha256, reply.disk_bytes_read) == (expected, 0)
    faults.set(budget=budget_for(ALL))  # of which the dense part takes some
    reply = gpu_nodes("smaller", owning=packed_moe).chat("tiny", split="local", ram=1000)
    assert reply.logits_sha256 == expected and reply.disk_bytes_read and reply.gpu_bytes > HALF


@pytest.mark.parametrize("split", ["experts", "layers"])
def test_a_donor_computes_on_its_card(gpu_nodes, nodes, packed_moe, expected, split):
    donor = gpu_nodes("donor", owning=packed_moe).serve(ram=10**7)
    assert donor.status().gpu.used == ALL and donor.status().pool.ram == 10**7
    reply = nodes("chatter", donor).chat(packed_moe.root, split=split, ram=0)
    assert (reply.logits_sha256, reply.peers_used, reply.gpu_bytes) == (expected, 1, 0)
    assert donor.gpu.gpu.process.struct.end.submissions > 12 * 2
    own = donor.chat("tiny")  # which shares those experts
    assert own.logits_sha256 == expected and ALL < own.gpu_bytes == donor.status().gpu.used < 2 * ALL


def test_others_get_the_card_only_as_far_as_the_owner_allows(gpu_nodes, nodes, faults, packed_moe, expected):
    faults.set(kind="discrete")
    donor = gpu_nodes("donor", owning=packed_moe, mode="auto", admitted="faster").serve(ram=HALF)
    chatter, root = nodes("chatter", donor), packed_moe.root
    assert donor.chat("tiny").gpu_bytes > ALL  # the owner's own
    assert len(donor.share(root)) == EXPERTS // 2 and not donor.gpu.used(DONOR)

    def allow(size, experts):
        donor.call(commands.Configure({"gpu_memory": size}))
        eventually(lambda: len(donor.share(root)) == experts and donor.gpu.used(DONOR) == size)
        eventually(lambda: chatter.status().pool.pcs[1].gpu_memory == size)
        assert chatter.status().pool.ram == HALF + size and donor.status().ram_used == HALF

    allow(HALF, EXPERTS)
    assert chatter.chat(root, split="experts", ram=0).logits_sha256 == expected
    allow(0, EXPERTS // 2)


@pytest.mark.parametrize(
    ("fault", "code", "remembered"),
    [
        ("lost", GpuCode.LOST, "slower"),
        ("crashes", GpuCode.CRASHED, "crashed"),
        ("hangs", GpuCode.CRASHED, "crashed"),
    ],
)
def test_a_failure_in_mid_reply_changes_no_bit(
    gpu_nodes, faults, packed_moe, expected, monkeypatch, fault, code, remembered
):
    node = gpu_nodes("pc", owning=packed_moe)
    assert node.chat("tiny", 1).gpu_bytes
    if fault == "hangs":
        monkeypatch.setattr("app.engine.gpu.process.HUNG_AFTER_S", 1)
    faults.set(submitting=f"{fault} 50")
    reply, notices = chat_and_notices(node, "tiny")
    assert reply.longest_pause_s < 19  # the hung child lives for 20 s
    assert (reply.logits_sha256, reply.gpu_bytes, reply.checked) == (expected, 0, "local")
    assert "The CPU has taken over" in notices and verdicts(node) == [remembered]
    assert [problem.code for problem in node.status().problems] == [code]
    assert node.chat("tiny").logits_sha256 == expected
    eventually(lambda: not drivers())

    node.close()
    faults.clear("submitting")
    again = gpu_nodes("pc", admitted=None).chat("tiny", 1)
    assert bool(again.gpu_bytes) == (fault == "lost")


def test_a_donor_whose_driver_crashes_finishes_the_reply(gpu_nodes, nodes, faults, packed_moe, expected):
    donor = gpu_nodes("donor", owning=packed_moe).serve(ram=ALL)
    faults.set(submitting="crashes 20")
    reply = nodes("chatter", donor).chat(packed_moe.root, split="experts", ram=0)
    assert (reply.logits_sha256, reply.failovers) == (expected, 0)
    eventually(lambda: donor.status().ram_used == ALL and donor.status().gpu.state == "failed")


def test_a_card_that_runs_out_of_memory_while_loading_is_left(gpu_nodes, faults, dense, monkeypatch):
    monkeypatch.setattr(tensors, "_BUFFER_BYTES", 1 << 20)
    faults.set(allocations=1)
    node = gpu_nodes("pc", owning=dense)
    reply, notices = chat_and_notices(node, dense.root, TOKENS, PROMPT, split="local")
    assert (reply.logits_sha256, reply.gpu_bytes) == (dense.expected, 0) and "short of memory" in notices


def test_it_steps_aside_for_another_program_and_comes_back(gpu_nodes, nodes, faults, packed_moe, monkeypatch):
    monkeypatch.setattr(service, "YIELD_S", 3600)
    donor = gpu_nodes("donor", owning=packed_moe).serve(ram=HALF, gpu_memory=HALF)
    assert len(donor.share(packed_moe.root)) == EXPERTS
    faults.set(budget=64 << 20)
    eventually(lambda: len(donor.share(packed_moe.root)) == EXPERTS // 2 and not drivers())
    status = donor.status()
    assert (status.gpu.state, status.pool.ram, status.ram_used) == ("yielding", HALF, HALF)
    faults.clear("budget")
    donor.gpu._may_start_at = 0
    eventually(lambda: len(donor.share(packed_moe.root)) == EXPERTS and donor.status().gpu.used == HALF)


def test_an_idle_card_is_let_go_and_taken_up_again(gpu_nodes, packed_moe, expected, monkeypatch):
    node = gpu_nodes("pc", owning=packed_moe)
    assert node.call(commands.Diagnose()).gpu.state == "ready" and drivers()
    monkeypatch.setattr(service, "IDLE_S", 0)
    eventually(lambda: not node.gpu.gpu and not drivers())
    monkeypatch.setattr(service, "IDLE_S", 60)
    reply = node.chat("tiny")
    assert reply.gpu_bytes and reply.logits_sha256 == expected and not node.status().problems


def test_a_shader_that_fuses_is_never_admitted(gpu_nodes, faults, packed_moe, expected, monkeypatch):
    monkeypatch.delenv("VK_INSTANCE_LAYERS")
    faults.use_shader("fuses")
    node = gpu_nodes("pc", owning=packed_moe, admitted=None)
    reply, notices = chat_and_notices(node, "tiny")
    assert (reply.logits_sha256, reply.gpu_bytes) == (expected, 0) and "wrong results" in notices
    node.close()
    monkeypatch.setattr(admission, "computes_rightly", None)  # it is not tested again
    assert not gpu_nodes("pc", admitted=None).chat("tiny").gpu_bytes and verdicts(node) == ["wrong"]


def test_a_driver_that_crashes_as_it_is_loaded_is_tried_again_only_by_doctor(gpu_nodes, faults, packed_moe):
    faults.set(listing=1)
    node = gpu_nodes("pc", owning=packed_moe)
    assert not node.chat("tiny", 1).gpu_bytes
    node.close()
    faults.clear("listing")
    node = gpu_nodes("pc", admitted=None)
    assert not node.chat("tiny", 1).gpu_bytes and node.status().gpu.summary.code is GpuCode.LISTING_CRASHED
    assert node.call(commands.Diagnose()).gpu.state == "ready" and node.chat("tiny", 1).gpu_bytes


def test_a_test_that_never_finished_is_repeated_only_by_doctor(gpu_nodes, packed_moe, monkeypatch, tmp_path):
    def look_at_the_disk(gpu, check):
        shutil.copy(tmp_path / "pc/gpu.json", tmp_path / "as a power cut would leave it")
        return True

    monkeypatch.setattr(admission, "computes_rightly", look_at_the_disk)
    with contextlib.closing(gpu_nodes("pc", owning=packed_moe, admitted=None)) as node:
        assert node.chat("tiny", 1).gpu_bytes
    shutil.copy(tmp_path / "as a power cut would leave it", tmp_path / "pc/gpu.json")
    node = gpu_nodes("pc", admitted=None)
    assert not node.chat("tiny", 1).gpu_bytes and node.status().gpu.summary.code is GpuCode.TEST_UNFINISHED
    assert node.call(commands.Diagnose()).gpu.state == "ready"


def test_auto_measures_a_card_once_and_does_not_use_a_slow_one(gpu_nodes, faults, packed_moe, monkeypatch):
    faults.set(kind="discrete")
    monkeypatch.setattr(service, "_FIRST_LOOK_S", 0.01)
    first = admission.every_form()[:1]
    monkeypatch.setattr(admission, "every_form", lambda: first)
    node = gpu_nodes("pc", owning=packed_moe, mode="auto", admitted=None)
    eventually(lambda: node.status().gpu.summary.code is GpuCode.SLOWER, 120)
    assert verdicts(node) == ["slower"] and not node.status().problems
    node.close()
    monkeypatch.setattr(service, "_FIRST_LOOK_S", 3600)
    monkeypatch.setattr("app.swarm.gpu.survey.child_command", None)  # a chat does not even start the child
    assert not gpu_nodes("pc", mode="auto", admitted=None).chat("tiny").gpu_bytes


def test_auto_keeps_a_model_of_small_matrices_on_the_cpu(gpu_nodes, faults, packed_moe):
    faults.set(kind="discrete")
    node = gpu_nodes("pc", owning=packed_moe, mode="auto", admitted="faster")
    assert node.chat("tiny", 1).gpu_bytes
    node.gpu._admitted = node.gpu._admitted[0], Speed(1e12, 100e-6)
    assert not node.chat("tiny", 1).gpu_bytes


def test_the_command_line(tmp_path, packed_moe, expected):
    """With the real child, and the whole known-answer test."""
    packed_moe.copy_to(tmp_path)
    chat = "chat", "tiny", "--prompt", "Hello there", "--raw", "--max-tokens", 12, "--temperature", 0

    def run(*words, mode, **variables):
        return in_process.potluck(tmp_path, *words, POTLUCK_GPU=mode, **VULKAN | variables)

    (tmp_path / "gpu.json").write_text('{"drivers": {"a": {"outcome": "faster", "speed": {"rate": 0}}}}')
    no_driver = run(*chat, "--json", mode="force", VK_ICD_FILENAMES="/none")
    assert "No graphics card" in no_driver.stderr and not json.loads(no_driver.stdout)["gpu_bytes"]
    assert "imitates a graphics card" in " ".join(run("doctor", mode="auto").stdout.split())
    forced, usual = (json.loads(run(*chat, "--json", mode=mode).stdout) for mode in (' "Force" ', "auto"))
    assert forced["gpu_bytes"] and not usual["gpu_bytes"]
    assert forced["logits_sha256"] == usual["logits_sha256"] == expected
    assert "never on a real card" in " ".join(run("doctor", mode="force").stdout.split())
    assert "auto, off or force" in in_process.failure(tmp_path, *chat, POTLUCK_GPU="yes")


@pytest.mark.slow
def test_bench_measures_the_card_beside_the_cpu(gpu_nodes, talker, monkeypatch):
    monkeypatch.setattr("app.chat.benchmark._PATIENCE_S", 0.001)
    node = gpu_nodes("pc")
    result = node.call(commands.Bench(node.add(talker).root, 1))
    assert result.gpu.bytes and result.gpu.generation and result.gpu.prompt
    shape = pack_of(node).shape
    assert node.gpu.gpu.process.struct.requests < 200 + (result.gpu.generated_tokens + 2) * 5 * shape.layers
