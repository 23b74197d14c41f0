"""The order in which a stage takes guesses and real tokens."""

from app.swarm.donor.stage_queue import Arrival, StageQueue
from app.swarm.peers.protocol import MAX_AHEAD, StageInput


def queue_after_prompt():
    queue = StageQueue(keeps_positions=True)
    queue.note_taken(arrival(0, 0, 10).microbatch)
    queue.confirmed = 11
    return queue


def arrival(serial, position, rows=1, digest=b"from the donor before"):
    return Arrival(StageInput(bytes(16), 0, serial, position, rows, False, b""), digest)


def taken(queue, *arrivals):
    for each in arrivals:
        queue.put(each)
    return [each.microbatch.serial for each in queue.take()]


def test_microbatches_that_wait_together_go_as_one_batch_and_in_order():
    queue = queue_after_prompt()
    assert taken(queue, arrival(2, 11, 2), arrival(4, 14)) == []
    assert taken(queue, arrival(1, 10)) == [1, 2]
    assert taken(queue, arrival(2, 11, 2), arrival(3, 13)) == [3, 4]


def test_the_token_after_a_wrong_guess_waits_for_the_chatters_word():
    queue = queue_after_prompt()
    assert taken(queue, arrival(1, 10, 3)) == [1]
    assert taken(queue, arrival(3, 11)) == []
    queue.put(arrival(2, 13))
    queue.rewind(3, 11)
    assert taken(queue) == [3] and queue.cancelled_before == 3


def test_a_serial_that_the_donor_before_has_used_up_early_is_due_again():
    queue = queue_after_prompt()
    assert taken(queue, arrival(1, 10, 2), arrival(2, 12)) == [1, 2]
    queue.rewind(2, 11)
    assert taken(queue, arrival(2, 11)) == [2]


def test_the_donor_before_can_make_a_stage_go_neither_back_nor_too_far_to_return():
    queue = queue_after_prompt()
    assert taken(queue, arrival(1, 9)) == [] and not queue.is_due(arrival(1, 10))
    assert taken(queue, arrival(1, 10, MAX_AHEAD, digest=b""), arrival(2, 10 + MAX_AHEAD)) == [1]
    assert taken(queue) == []
    queue.confirmed += 1
    assert taken(queue) == [2]
