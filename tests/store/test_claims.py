"""Who may say what a name means."""

import msgspec
import pytest
from nacl.signing import SigningKey

from app.cli.wording import remarks
from app.control import commands
from app.errors import PotluckError
from app.messages.store import StoreCode
from app.store import catalogue
from app.store.claims import Claim
from app.store.store import ModelRecord
from app.swarm.models.naming import NameTable
from tests.support.checkpoints import make_checkpoint
from tests.support.clock import FakeClock
from tests.support.in_process import failure, potluck_json
from tests.support.nodes import eventually


def names(node):
    found = node.call(commands.ListModels())
    return {(model.name, model.signer) for model in (*found.models, *found.network)}


def test_a_name_counts_only_while_its_key_is_trusted(nodes, origin):
    friend, key = nodes("friend", origin).serve(), potluck_json(origin.home, "key")["key"]
    assert names(friend) == {("tiny", "untrusted")}
    with pytest.raises(PotluckError, match=f"potluck trust {key}.*{origin.root}"):
        friend.chat("tiny")
    assert friend.store.inventory() == set()

    assert potluck_json(friend.home, "trust", key.upper(), "--label", "Ana") == {"keys": {key: "Ana"}}
    eventually(lambda: friend.share(origin.root))
    assert names(friend) == {("tiny", "trusted")} and friend.chat("tiny", split="experts").tokens
    potluck_json(friend.home, "trust", key, "--remove")
    assert names(friend) == {("tiny", "untrusted")}
    with pytest.raises(PotluckError, match="do not trust"):
        friend.chat("tiny")


def test_whoever_gives_nothing_is_not_told_that_it_is_too_little(nodes, origin):
    friend = nodes("friend", origin)
    potluck_json(friend.home, "trust", potluck_json(origin.home, "key")["key"])
    eventually(lambda: names(friend) == {("tiny", "trusted")})
    assert remarks(friend.serve(ram=0, disk=0).status()) == []
    friend.serve(ram=10**6, disk=0)
    eventually(lambda: "donated disk is full" in str(remarks(friend.status())))


def test_an_impostor_never_wins_a_trusted_name(nodes, origin, tmp_path):
    impostor = nodes("impostor")
    fake = impostor.add(make_checkpoint(tmp_path / "fake", seed=5), "tiny").root
    forged = msgspec.structs.replace(origin.store.record(origin.root).claims[0], root=fake, signed_at=2**52)
    impostor.node.registry.claims = lambda record: [*record.claims, forged]
    friend = nodes("friend", impostor.serve(ram=0), origin)
    potluck_json(friend.home, "trust", potluck_json(origin.home, "key")["key"])
    friend.chat(fake)
    assert names(friend) == {("tiny", "trusted"), (f"tiny@{fake[:12]}", "untrusted")}
    assert friend.chat("tiny").logits_sha256 == origin.chat("tiny").logits_sha256


def test_a_key_can_be_kept_offline_and_rotated(nodes, origin, tmp_path):
    vault, friend = tmp_path / "vault", nodes("friend", origin)
    newer = origin.add(make_checkpoint(tmp_path / "newer", seed=2)).root
    keys = []
    for file, root in ((tmp_path / "old.key", origin.root), (tmp_path / "new.key", newer)):
        keys.append(potluck_json(vault, "key", "new", file)["key"])
        claim = potluck_json(vault, "key", "sign", "acme-chat", root, "--key", file)["claim"]
        potluck_json(origin.home, "key", "attach", claim)
        potluck_json(friend.home, "trust", keys[-1])
        eventually(lambda root=root: friend.node.registry.find("acme-chat") == root)
    assert not vault.exists()
    assert "never overwritten" in failure(vault, "key", "new", tmp_path / "old.key")
    assert "not a validly signed claim" in failure(origin.home, "key", "attach", claim[:-12])
    potluck_json(friend.home, "trust", "--remove", keys[1])
    assert friend.node.registry.find("acme-chat") == origin.root


def test_a_donor_takes_up_a_catalogue_model_unasked_and_passes_its_claims_on(nodes, origin, monkeypatch):
    monkeypatch.setattr(
        catalogue, "CATALOGUE", (catalogue.Listing("acme/tiny", "main", "MIT", 1, 1, {"q8": origin.root}),)
    )
    donor = nodes("donor", origin).serve()
    eventually(lambda: len(donor.share(origin.root)) == 24)
    chatter = nodes("chatter", donor)
    assert chatter.chat("ACME/tiny", use_peers=True).peers_used == 1
    assert chatter.store.record(origin.root).claims == origin.store.record(origin.root).claims


def test_the_owners_names(nodes, moe, tmp_path):
    node = nodes("pc")
    old = node.add(moe, "chat").root
    node.add(moe, "alias")
    new = node.add(make_checkpoint(tmp_path / "newer", seed=2), "chat").root
    assert names(node) == {("chat", "you"), ("alias", "you"), (f"chat@{old[:12]}", "you")}
    assert [node.node.registry.find(name) for name in ("chat", f"chat@{old[:12]}")] == [new, old]
    node.call(commands.Remove("ALIAS"))
    assert node.chat(old).tokens and node.node.registry.find("alias") is None


@pytest.mark.parametrize(
    ("name", "code"),
    [
        *((name, StoreCode.NAME_INVALID) for name in ("", " ", "a\nb", "\x1b[2J", "a\u202eb", "x" * 201)),
        (" x", StoreCode.NAME_PADDED),
        ("f" * 64, StoreCode.NAME_LIKE_A_ROOT),
    ],
)
def test_names_that_could_deceive_are_refused(name, code):
    with pytest.raises(PotluckError, match="cannot be a model's name") as raised:
        Claim.sign(name, "0" * 64, SigningKey.generate(), 0)
    assert raised.value.message.code is code


@pytest.mark.parametrize("history", ["kept", "removed", "written by 0.1"])
def test_a_corrected_clock_changes_no_name(nodes, moe, tmp_path, history):
    pc = nodes("pc", clock=(clock := FakeClock()))
    clock.advance(86400)
    first = pc.add(moe, "mine").root
    (first_claim,) = pc.store.record(first).claims
    if history == "removed":  # and still held by a peer that is offline
        pc.call(commands.Remove("mine"))
    elif history == "written by 0.1":
        (pc.home / "signed.json").unlink()
    clock.advance(-86400)
    second = pc.add(make_checkpoint(tmp_path / "second", seed=5), "mine").root
    assert pc.node.registry.find("mine") == pc.node.registry.default_model() == second
    # A friend goes by the claims alone.
    (second_claim,) = pc.store.record(second).claims
    records = [ModelRecord(claim.root, claims=[claim]) for claim in (first_claim, second_claim)]
    assert NameTable(records, {}, {first_claim.key}).find("mine") == second
    token = potluck_json(pc.home, "key", "sign", "mine", first)["claim"]
    assert Claim.from_token(token).signed_at > second_claim.signed_at
