"""Real weights on Mesa's software device. It is very slow, so there are few tokens."""

import pytest

from tests.support.gpu import VULKAN, needs_vulkan, remember_admitted, reports
from tests.support.nodes import copy_store
from tests.support.processes import Serving, potluck_json
from tests.support.real_models import SMOL

pytestmark = needs_vulkan


@pytest.mark.parametrize(("model", "split"), [("granite-q4", "experts"), (SMOL, "layers")])
def test_the_logits_are_the_cpus_alone_and_as_a_donor(real_home, tmp_path, model, split):
    chat = "chat", model, "--raw", "--prompt", "Paris is", "--max-tokens", 2, "--draft", "off", "--seed", 1
    copy_store(real_home, home := tmp_path / "card", links_chunks=True)
    remember_admitted(home)
    expected = potluck_json(real_home, *chat)["logits_sha256"]
    alone = potluck_json(home, *chat, **VULKAN, POTLUCK_GPU="force")
    assert alone["logits_sha256"] == expected and alone["gpu_bytes"] > 10**8 and not reports(home / "gpu.log")

    with Serving(home, "--model", model, "--ram", "1GB", **VULKAN, POTLUCK_GPU="force") as donor:
        reply = potluck_json(
            real_home, *chat, "--peer", donor.address, "--split", split, "--ram", 0, POTLUCK_VERIFY=0
        )
        status = donor.status()
    assert (reply["logits_sha256"], reply["peers_used"], reply["failovers"]) == (expected, 1, 0)
    assert status["gpu"]["used"] > 10**8 > 10 * status["ram_used"] and not reports(home / "gpu.log")
