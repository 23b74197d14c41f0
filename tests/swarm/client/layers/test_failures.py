"""When a donor that failed as a stage is planned with again."""

import pytest

from app.messages.client import ClientCode
from app.swarm.client.layers.failures import StageFailures
from tests.support.clock import FakeClock


@pytest.mark.parametrize(
    ("failures", "busy", "rested_s", "silent_s", "expected"),
    [
        (1, False, 2, 0, True),
        (1, False, 0.9, 0, False),  # too soon
        (1, False, 2, 1.9, False),  # nothing has been heard of it since
        (3, False, 60, 0, False),
        (3, True, 2, 0, True),  # overload is no fault
    ],
)
def test_a_failed_donor_is_retried_once_it_is_heard_again(failures, busy, rested_s, silent_s, expected):
    record = StageFailures(clock := FakeClock())
    for _ in range(failures):
        record.note_failure("key", ClientCode.DONOR_LEFT(), busy)
    clock.advance(rested_s)
    assert record.may_retry("key", silent_s) is expected


@pytest.mark.parametrize(
    ("failures", "busy", "rested_s", "expected"),
    [(2, True, 3, True), (3, True, 0, False), (1, False, 0, False), (1, True, 5, False)],
)
def test_only_a_donor_that_was_briefly_busy_is_awaited(failures, busy, rested_s, expected):
    record = StageFailures(clock := FakeClock())
    for _ in range(failures):
        record.note_failure("key", ClientCode.DONOR_LEFT(), busy)
    clock.advance(rested_s)
    assert record.is_worth_awaiting("key", 4) is expected


def test_progress_forgives_earlier_failures():
    record = StageFailures(clock := FakeClock())
    for _ in range(3):
        record.note_failure("key", ClientCode.DONOR_LEFT(), False)
    record.note_progress()
    clock.advance(2)
    assert record.may_retry("key", 0) and record.causes() == [ClientCode.DONOR_LEFT()]
