import contextlib

from app.control import commands
from app.net.mesh.events import PeersChanged
from tests.support.in_process import potluck, potluck_json
from tests.support.nodes import LiveNode, eventually


def test_a_member_that_holds_no_model_counts_and_stays_listed_when_it_is_offline(tmp_path):
    with contextlib.closing(LiveNode(tmp_path / "laptop")) as laptop:
        with contextlib.closing(LiveNode(tmp_path / "desktop")) as desktop:
            desktop.call(commands.Join(laptop.call(commands.MakeInvite()).invite))
            desktop.serve(ram=6_300_000_000, disk=10**9)
            eventually(lambda: laptop.status().pool.ram == 6_300_000_000)
            here, there = laptop.status().pool.pcs
            assert (here.this_pc, here.founder, here.ram) == (True, True, 0)
            assert (there.key, there.online, there.disk, there.paired) == (desktop.key, True, 10**9, False)
        eventually(lambda: not laptop.status().pool.pcs[1].online)

    pool = potluck_json(laptop.home, "pool")
    away = pool["pcs"][1]
    assert (pool["ram"], away["key"], away["online"], away["ram"]) == (0, desktop.key, False, 6_300_000_000)
    assert "last seen" in potluck(laptop.home, "pool").stdout

    potluck(laptop.home, "leave")
    assert len(potluck_json(laptop.home, "pool")["pcs"]) == 1


def test_a_new_name_is_stored_at_once_and_wakes_nothing_that_follows_links(nodes, monkeypatch):
    monkeypatch.setattr("app.swarm.members.own_card._REFRESH_S", 3600)
    laptop, desktop = nodes("laptop"), nodes("desktop")
    desktop.call(commands.Join(laptop.call(commands.MakeInvite()).invite))

    def rename(name):
        desktop.call(commands.RenamePc("", name))
        eventually(lambda: name in [member.name for member in laptop.node.roster.stored.members.values()])

    eventually(lambda: laptop.status().peers)
    changes = laptop.node.network.events.subscribe(PeersChanged)
    woken = 0
    for number in range(20):
        rename(f"Attic {number}")
        woken += changes.take()
    assert woken < 10  # a second link may still be being made
