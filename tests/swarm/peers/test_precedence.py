"""The rules by which keys give way to each other, and the record of work that they go by."""

import pytest

from app.events import EventBus
from app.messages.net import NetCode
from app.swarm.peers import precedence, work_received
from app.swarm.peers.bans import BanList
from app.swarm.peers.precedence import Precedence
from app.swarm.peers.work_received import HALF_LIFE_S, WorkReceived
from tests.support.clock import FakeClock

WORK = {"contributor": 100, "patron": 900, "idler": precedence.CONTRIBUTOR_TOKENS - 1}
A, B, C = (letter * 64 for letter in "abc")


class Full:
    """Something of which each holder has one place."""

    def __init__(self):
        self.clock = FakeClock()
        self._rules = Precedence(
            lambda key: key.startswith("member"), lambda key: WORK.get(key, 0), self.clock
        )

    def ask(self, key, holders, places=1):
        return self._rules.giving_way(
            key, {it: it for it in holders.split()}, lambda gone: len(gone) >= places
        )

    def wait(self, key, holders):
        """For how many seconds it has to ask."""
        for seconds in range(1000):
            if self.ask(key, holders):
                return seconds
            self.clock.advance(1)
        return None


@pytest.mark.parametrize(
    ("key", "holders", "places", "giving_way"),
    [
        ("member", "new1 patron new2 contributor", 1, ["new2"]),
        ("member", "new1 patron new2 contributor", 3, ["new2", "new1", "contributor"]),
        ("member", "member2 contributor", 2, None),
        ("contributor", "member idler", 1, ["idler"]),
        ("patron", "member contributor", 1, None),
        ("idler", "new1 contributor", 1, None),
    ],
)
def test_only_a_lower_rank_gives_way_and_no_more_than_must(key, holders, places, giving_way):
    assert Full().ask(key, holders, places) == giving_way


def test_a_newcomer_that_contributors_keep_out_gets_a_turn_and_keeps_it():
    full = Full()
    assert full.wait("new", "patron contributor") == precedence.NEWCOMER_WAIT_S
    assert full.ask("new", "patron contributor") == ["contributor"]
    assert full.ask("contributor", "patron new") is None and full.ask("member", "new") == ["new"]
    assert full.wait("contributor", "patron new") == precedence.NEWCOMER_TURN_S


def test_new_keys_get_no_more_turns_than_one_would():
    full = Full()
    full.wait("new", "contributor")
    assert full.wait("new2", "contributor") == precedence.NEWCOMER_TURN_EVERY_S


@pytest.mark.parametrize("holders", ["member", "contributor new2"])
def test_no_turn_is_taken_from_a_member_or_while_a_newcomer_has_a_place(holders):
    assert Full().wait("new", holders) is None


def opened(folder, clock):
    bans = BanList(folder, events := EventBus(), clock)
    return WorkReceived(folder, bans, events, clock), bans


def test_work_outlasts_a_restart_fades_and_gains_nothing_from_a_clock_put_back(tmp_path):
    work, _ = opened(tmp_path, clock := FakeClock())
    work.add(A, 300)
    work.add(A, 100)
    work.save()
    assert opened(tmp_path, FakeClock(clock.time() - HALF_LIFE_S))[0].tokens(A) == 400
    clock.advance(2 * HALF_LIFE_S)
    assert opened(tmp_path, clock)[0].tokens(A) == 100


def test_a_blocked_keys_work_counts_for_nothing_even_after_a_pardon(tmp_path):
    work, bans = opened(tmp_path, clock := FakeClock())
    work.add(A, 300)
    bans.ban(A, NetCode.BLOCKED_BY_OWNER())
    work.add(A, 300)
    bans.pardon(A)
    assert work.tokens(A) == opened(tmp_path, clock)[0].tokens(A) == 0


def test_a_damaged_record_is_set_aside_and_a_full_one_forgets_the_least_work(tmp_path, monkeypatch):
    monkeypatch.setattr(work_received, "MAX_KEYS", 2)
    (tmp_path / "received.json").write_text('{"pcs": {"')
    work, _ = opened(tmp_path, FakeClock())
    for key, tokens in ((A, 9), (B, 1), (C, 5)):
        work.add(key, tokens)
    assert list(map(work.tokens, (A, B, C))) == [9, 0, 5] and list(tmp_path.glob("received-*"))
