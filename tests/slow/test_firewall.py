"""A donor behind a real packet filter, and a chatter that knows nothing of it."""

import pytest

from tests.support.processes import potluck_json

CHAT = ("chat", "tiny", "--raw", "--prompt", "Hi", "--max-tokens", 8, "--temperature", 0)
FILTER = """table inet wall { chain input {
    type filter hook input priority 0; policy drop; iif lo accept; ct state established accept; %s accept;
}; }"""
# Linux's ufw lets mDNS in. Windows lets in only the direct answers to a program's own questions.
KINDS = {"ufw": ("udp dport 5353", None), "windows": ("udp sport 5353 udp dport != 5353", "walled")}


@pytest.mark.parametrize("kind", KINDS)
def test_a_donor_that_lets_nothing_in_still_donates(lab, moe, tmp_path, kind):
    host, (allowed, fault) = lab.host(), KINDS[kind]
    host.run("nft", "-f", "-", stdin=FILTER % allowed)
    root = potluck_json(tmp_path / "donor", "add", moe)["root"]
    donor = lab.enter_context(host.serve(tmp_path / "donor", fault=fault, POTLUCK_DISCOVER="lan"))
    words = ("chat", root, *CHAT[2:], "--split", "experts", "--ram", 0)
    reply = potluck_json(tmp_path / "chatter", *words, prefix=lab.host().prefix, POTLUCK_DISCOVER="lan")
    assert reply["peers_used"] == 1 and donor.status()["calls_served"] > 0
    assert reply["logits_sha256"] == potluck_json(donor.home, *CHAT)["logits_sha256"]
