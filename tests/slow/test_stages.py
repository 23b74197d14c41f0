"""Granite split by layer, with each donor a process of its own."""

from app.config.settings import Profile
from app.control import client, commands
from app.schema.requests import RunOptions, Sampling
from app.store.catalogue import CATALOGUE
from tests.support.processes import Serving

ROOT = CATALOGUE[0].roots["q4"]


def test_granite_goes_on_unchanged_when_a_stage_is_killed(real_home, tmp_path, stack):
    nodes = [stack.enter_context(Serving(real_home, "--ram", 0, "--model", ROOT))]
    for name, ram in (("a", "300MB"), ("b", "500MB"), ("c", "550MB"), ("chatter", 0)):
        words = "--model", ROOT, "--ram", ram, "--disk", "1GB" if ram else 0
        peers = (word for node in nodes for word in ("--peer", node.address))
        nodes.append(stack.enter_context(Serving(tmp_path / name, *words, *peers)))
    by_key, pieces = {node.status()["key"]: node for node in nodes[1:-1]}, []

    def chat(node, split, hear=lambda event: None):
        wishes = RunOptions(split, None if split == "local" else 0, verify_percent=0)
        command = commands.Chat(ROOT, "The secret ingredient is", Sampling(temperature=0), 60, wishes)
        return client.call(Profile(node.home, node.home), command, hear)

    def kill_midway(event):
        if isinstance(event, commands.Text):
            pieces.append(event)
            if len(pieces) == 5:
                victim.process.kill()

    expected, chatter = chat(nodes[0], "local"), nodes[-1]
    for split in ("experts", "layers"):
        assert chat(chatter, split).logits_sha256 == expected.logits_sha256
    victim = by_key[chatter.status()["plan"]["stages"][-1]["key"]]
    reply = chat(chatter, "layers", kill_midway)
    assert (reply.logits_sha256, reply.text) == (expected.logits_sha256, expected.text)
    assert reply.failovers >= 1
