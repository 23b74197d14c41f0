"""A card that passes the known-answer test, and then flips a bit now and then."""

import contextlib

import numpy as np
import pytest

from app.engine.formats import FORMATS
from app.engine.gpu import admission, tensors
from app.engine.gpu.process import Ending
from app.engine.kernels.buffers import Activations, Matrices
from app.engine.kernels.operations import Kernels
from app.errors import PotluckError
from app.messages.client import ClientCode
from app.messages.gpu import GpuCode
from tests.support.expert_split import ALL
from tests.support.gpu import chat_and_notices, needs_vulkan, open_gpu, placed, verdicts
from tests.support.nodes import Heard, eventually

pytestmark = needs_vulkan


@pytest.fixture
def flipping(gpu_nodes, faults, monkeypatch):
    """Every result is wrong with a chance of 1 in 1,024. At first no sample is taken."""
    faults.use_shader("flips bits")
    monkeypatch.setattr(tensors, "SAMPLE_EVERY", 0)
    return gpu_nodes


def test_a_flipped_bit_in_a_thousand_results_is_caught_within_25_tokens_of_granite(faults):
    """Its tokens make 97 requests. A sample of 512 results misses with 0.61, so 38 all miss with 6e-9."""
    noise, kernels, x, out = np.random.default_rng(0), Kernels(1), Activations(1, 32), Activations(1, 512)
    matrix = kernels.pack(noise.standard_normal((512, 32), np.float32), FORMATS["q8"])
    with open_gpu(faults.use_shader("flips bits")) as gpu, pytest.MonkeyPatch.context() as patches:
        patches.setattr(admission, "every_form", lambda: [FORMATS["q8"]])
        assert admission.computes_rightly(gpu)
        gpu.start_sampling()
        on_device = Matrices(placed(gpu, matrix))
        for _ in range(25 * 97):
            x.values[:] = noise.standard_normal(32)
            kernels.quantize(x, 1)
            kernels.multiply(on_device, x, 1, out)
            gpu.check_samples()
        assert gpu.process.ending is Ending.WRONG


def test_the_reply_is_computed_again_and_earlier_ones_are_marked(flipping, packed_moe, expected):
    node = flipping("pc", owning=packed_moe)
    earlier = node.chat("tiny")
    (card,) = earlier.unconfirmed
    assert not node.status().faulty

    node.gpu.gpu.process.struct.sample_every = 1
    for _ in range(20):  # until a sample has a wrong result in it
        reply, notices = chat_and_notices(node, "tiny", 12)
        if notices:
            break
    assert (reply.logits_sha256, reply.cached_tokens, reply.unconfirmed, reply.gpu_bytes) == (
        expected,
        0,
        [],
        0,
    )
    assert "has given wrong results" in notices and "computed again" in notices
    assert list(node.status().faulty) == [card] and verdicts(node) == ["wrong"]
    node.close()
    assert list(flipping("pc", admitted=None, mode="off").status().faulty) == [card]


@pytest.mark.parametrize("split", ["experts", "layers"])
def test_a_donor_tells_its_chatters_and_goes_on_with_the_cpu(flipping, nodes, packed_moe, expected, split):
    donor = flipping("donor", owning=packed_moe).serve(ram=10 * ALL)
    chatter, options = nodes("chatter", donor), {"split": split, "ram": 0, "verify_percent": 0}
    earlier = chatter.chat(packed_moe.root, **options)
    (card,) = set(earlier.unconfirmed) - {donor.key}
    assert card.startswith(donor.key) and not chatter.status().faulty

    gpu = donor.gpu.gpu
    gpu.process.struct.sample_every = 1
    noise, kernels, x, out = np.random.default_rng(0), Kernels(1), Activations(1, 32), Activations(1, 8192)
    on_device = Matrices(
        placed(gpu, kernels.pack(noise.standard_normal((8192, 32), np.float32), FORMATS["q8"]))
    )
    while not gpu.process.ending:
        x.values[:] = noise.standard_normal(32)
        kernels.quantize(x, 1)
        kernels.multiply(on_device, x, 1, out)
    eventually(lambda: list(chatter.status().faulty) == [card])
    assert not donor.node.donor_service.cache_bytes and not chatter.status().blocked
    assert [problem.code for problem in donor.status().problems] == [GpuCode.WRONG]

    later = chatter.chat(packed_moe.root, **options)
    assert (later.logits_sha256, later.cached_tokens, later.unconfirmed) == (expected, 0, [donor.key])


def test_a_wrong_card_gets_no_honest_donor_blocked(flipping, nodes, packed_moe):
    """The chatter checks the donor with weights that are on its card, and settles a dispute with its CPU."""
    donor = nodes("donor", owning=packed_moe).serve(ram=10 * ALL)
    chatter = flipping("chatter", owning=packed_moe)
    chatter.meet(donor)
    eventually(lambda: any(held.running for _, held in chatter.network.view.holders(packed_moe.root)))
    prompt = "A prompt with enough rows for a flipped bit in every call. " * 4
    options = {"split": "experts", "ram": 10 * ALL, "verify_percent": 100}
    with contextlib.suppress(PotluckError):  # every attempt may differ
        chatter.chat(packed_moe.root, 2, prompt, heard := Heard(), **options)
    assert ClientCode.RESULT_REPLACED in heard.notices and chatter.status().blocked == {}
