"""One download for the house, with real nodes and the stand-in hub."""

import shutil

import pytest

from app.control import commands
from app.errors import PotluckError
from app.messages.together import PcCode, TogetherCode
from app.store import catalogue
from app.swarm.donor.reservations import Reservation
from tests.support.ggufs import write_granite
from tests.support.hub import COMMIT
from tests.support.nodes import eventually, folder_bytes
from tests.support.pool import MB

HALF = 1_350_000  # RAM for three of the six layers, and not for four
ALL = 3 * MB


def stored(node, root):
    manifest = node.store.manifest(root)
    return int(manifest.sizes[manifest.mask_of(node.store.inventory())].sum()) if manifest else 0


def assert_chats(house, added, split="layers"):
    reply = house.laptop.chat(added.name, split=split)
    assert (added.root, reply.logits_sha256) == house.local_reply() and reply.split == split


def test_desktops_that_each_have_too_little_take_a_model_up(house):
    house.limit_laptop(100_000)
    desktops = [house.desktop(name, HALF, disk=1_350_000) for name in "ab"]
    added = house.add()
    assert house.hub.sent_bytes <= 1.15 * house.model_bytes
    for node in desktops:
        status = node.status()
        assert len(status.shares[0].layers) == 3 and status.ram_used <= HALF
        assert stored(node, added.root) < added.bytes and folder_bytes(node.home / "store") <= 1_350_000
        assert node.node.registry.find("acme/tiny") == added.root
    (progress,) = house.laptop.status().together
    assert progress.phase == "ready" and [pc.phase for pc in progress.pcs] == 3 * ["ready"]
    assert_chats(house, added)
    assert stored(house.laptop, added.root) < 0.1 * added.bytes


def test_the_experts_of_a_gguf_file_are_divided(house_of, tmp_path):
    (tmp_path / "repository").mkdir()
    write_granite(tmp_path / "repository/tiny-Q8_0.gguf")
    house = house_of(tmp_path / "repository")
    desktops = [house.desktop(name, ALL) for name in "ab"]
    added = house.add()
    assert all(node.share(added.root) for node in desktops)
    fetched = [at for _, start, size in house.hub.spans if start for at in range(start, start + size)]
    assert len(fetched) <= 1.02 * len(set(fetched))  # after the header, which each PC reads
    assert_chats(house, added, "experts")


def test_the_asker_may_be_closed_and_signs_when_it_is_back(house):
    desktops = [house.desktop(name, HALF) for name in "ab"]
    release = house.hub.hold_after(house.model_bytes // 4)
    house.begin()
    eventually(lambda: house.hub.sent_bytes > house.model_bytes // 4)
    house.laptop.close()
    release()
    eventually(lambda: all((s := node.status().shares) and not s[0].uncovered_experts for node in desktops))
    assert desktops[0].node.registry.find("acme/tiny") is None
    laptop = house.reopen_laptop()
    eventually(lambda: laptop.status().together[0].phase == "ready")
    assert house.hub.sent_bytes <= 1.15 * house.model_bytes
    assert desktops[0].node.registry.find("acme/tiny") == house.local_reply()[0]
    assert laptop.chat("acme/tiny", split="layers").peers_used == 2


def stop_one_halfway(house, monkeypatch, ram):
    monkeypatch.setattr("app.swarm.together.participant.BATCH_BYTES", 1)
    house.limit_laptop(100_000)
    for name in "ab":
        house.desktop(name, ram)
    release = house.hub.hold_after(0.7 * house.model_bytes)
    adding = house.begin()
    eventually(lambda: (t := house.laptop.status().together) and sum(pc.done > 0 for pc in t[0].pcs) == 2)
    house.stop("b")
    release()
    return adding


def test_a_lost_desktops_parts_pass_to_another(house, monkeypatch):
    monkeypatch.setattr("app.swarm.together.conversation.GRACE_S", 1.0)
    assert_chats(house, stop_one_halfway(house, monkeypatch, ALL).result(30))


def test_a_desktop_that_is_needed_is_named_and_resumes(house, monkeypatch):
    monkeypatch.setattr("app.swarm.together.conversation.GRACE_S", 1.0)
    with pytest.raises(PotluckError, match="Start Potluck there"):
        stop_one_halfway(house, monkeypatch, HALF).result(30)
    assert house.laptop.status().together[0].state.code is TogetherCode.AWAITS_PCS
    house.desktop("b", HALF)
    eventually(lambda: house.laptop.status().together[0].phase == "ready")
    assert house.hub.sent_bytes <= 1.3 * house.model_bytes  # the layer that was under way, of six, came twice
    assert house.laptop.chat("acme/tiny", split="layers").logits_sha256 == house.local_reply()[1]


@pytest.mark.parametrize("ram", [ALL, HALF])
def test_a_disk_that_fills_up_ends_in_a_chat_or_in_advice(house, monkeypatch, ram):
    monkeypatch.setattr("app.swarm.donor.reconciler.DISK_CHECK_S", 0.1)
    monkeypatch.setattr("app.swarm.together.participant.RETRY_S", 5)
    house.limit_laptop(100_000)
    house.desktop("a", ram)
    full, real = house.desktop("b", ram).home, shutil.disk_usage

    def usage(folder):
        is_full = folder.is_relative_to(full) and folder_bytes(full / "store/donated") > 300_000
        return real(folder)._replace(free=0) if is_full else real(folder)

    monkeypatch.setattr(shutil, "disk_usage", usage)
    if ram == ALL:
        assert_chats(house, house.add())
    else:
        with pytest.raises(PotluckError, match="Its disk is full"):
            house.add()
        monkeypatch.setattr(shutil, "disk_usage", real)  # the advice is followed
        eventually(lambda: house.laptop.status().together[0].phase == "ready")


def test_members_fetch_a_local_file_from_the_asker(house):
    for name in "ab":
        house.desktop(name, HALF)
    added = house.add(house.folder)
    assert not house.hub.requests and not house.laptop.status().contributing
    assert_chats(house, added)
    assert house.add(added.name).root == added.root


def test_the_asker_takes_only_what_the_members_cannot_run(house):
    house.desktop("a", HALF, disk=1_250_000)
    added = house.add()
    assert 0.4 * added.bytes < stored(house.laptop, added.root) < 0.65 * added.bytes
    assert house.hub.sent_bytes <= 1.15 * house.model_bytes


def test_a_pinned_model_must_reach_its_root(house, monkeypatch):
    listing = catalogue.Listing("acme/tiny", COMMIT, "MIT", 1, 1, {"q8": "0" * 64})
    monkeypatch.setattr(catalogue, "listing_named", lambda name: listing)
    desktop = house.desktop("a", ALL)
    with pytest.raises(PotluckError) as raised:
        house.add()
    assert raised.value.message.code is TogetherCode.WRONG_ROOT
    eventually(lambda: not desktop.store.inventory() and not house.laptop.store.inventory())


def test_cancelling_frees_every_pc(house, monkeypatch):
    monkeypatch.setattr("app.swarm.together.participant.BATCH_BYTES", 1)
    desktop = house.desktop("a", ALL)
    house.hub.hold_after(house.model_bytes // 3)
    adding = house.begin()
    progress = eventually(
        lambda: (
            (t := house.laptop.status().together)
            and t[0].done
            and t[0].pcs[1].state.code is PcCode.DOWNLOADING
            and t[0]
        )
    )
    house.laptop.call(commands.CancelTogether(progress.id))
    assert adding.exception(10).message.code is TogetherCode.CANCELLED
    eventually(lambda: not desktop.store.inventory() and not desktop.status().requests)
    assert not house.laptop.store.inventory() and not house.laptop.status().together


def test_a_model_that_is_asked_for_displaces_an_idle_one_but_not_a_chat(house, moe):
    house.limit_laptop(100_000)
    desktop = house.desktop("a", 2_600_000)
    idle = desktop.add(moe, "idle").root
    experts = eventually(lambda: len(share := desktop.share(idle)) == 24 and share)
    with desktop.node.donor_service.reconciler.reservations.held(Reservation(idle)):
        adding = house.begin()
        eventually(
            lambda: (
                (t := house.laptop.status().together)
                and t[0].pcs[1:]
                and t[0].pcs[1].state.code is PcCode.BUSY
            )
        )
        assert desktop.share(idle) == experts and not adding.done()
    added = adding.result(30)
    assert desktop.share(idle) < experts
    assert_chats(house, added)
