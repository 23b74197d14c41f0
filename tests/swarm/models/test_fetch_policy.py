"""Which chunk is asked of which peer, and when a fetch gives up."""

import numpy as np
import pytest

from app.swarm.models.fetch_policy import ATTEMPTS, BACKOFF_S, GRACE_S, OVERDUE_S, ChunkQueue, RetryPolicy
from tests.support.clock import FakeClock

ALL = np.ones(4, bool)


@pytest.fixture
def clock():
    return FakeClock()


def test_a_chunk_is_asked_for_again_only_when_it_is_overdue_and_the_peer_is_idle(clock):
    queue = ChunkQueue(ALL.copy(), clock)
    assert list(queue.take(np.array([True, True, False, False]))) == [0, 1]
    clock.advance(OVERDUE_S)
    assert list(queue.take(ALL)) == [2, 3]
    queue.mark_done(1)
    assert list(queue.take(ALL)) == [0]
    clock.advance(OVERDUE_S / 2)
    assert list(queue.take(ALL)) == [] and queue.left == 3


def test_what_a_failed_peer_was_asked_for_is_free_at_once(clock):
    queue = ChunkQueue(ALL.copy(), clock)
    asked = list(queue.take(ALL))
    queue.put_back(asked[2:])
    assert list(queue.take(ALL)) == [2, 3]


def attempts(retries, clock, fail):
    """How often a peer is asked until it is given up."""
    count = 0
    while retries.may_ask("peer") and count < 1000:
        fail()
        assert not retries.may_ask("peer")
        clock.advance(BACKOFF_S)
        count += 1
    return count


@pytest.mark.parametrize(
    ("fail", "expected"),
    [
        (lambda retries: retries.refused("peer", busy=False), ATTEMPTS),
        (lambda retries: retries.refused("peer", busy=True), 10 * ATTEMPTS),
        (lambda retries: retries.disconnected("peer", None), ATTEMPTS),
        (lambda retries: retries.disconnected("peer", 29.5 * BACKOFF_S), 30 + ATTEMPTS),
    ],
    ids=["refuses", "is busy", "drops at home", "drops on the internet"],
)
def test_a_failing_peer_is_given_up_until_it_answers(clock, fail, expected):
    retries = RetryPolicy(clock)
    assert attempts(retries, clock, lambda: fail(retries)) == expected
    retries.answered("peer")
    assert attempts(retries, clock, lambda: fail(retries)) == expected


def test_a_fetch_without_a_peer_ends_after_the_grace_or_when_none_is_expected_back(clock):
    retries = RetryPolicy(clock)
    clock.advance(100)
    assert not retries.should_give_up(is_fetching=True)
    clock.advance(GRACE_S)
    assert not retries.should_give_up(is_fetching=False)
    clock.advance(0.5)
    assert retries.should_give_up(is_fetching=False)
    retries.disconnected("peer", 30)
    clock.advance(30)
    assert not retries.should_give_up(is_fetching=False)
    clock.advance(0.5)
    assert retries.should_give_up(is_fetching=False)
