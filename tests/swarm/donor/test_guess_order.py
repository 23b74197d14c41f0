"""The order in which a donor runs guesses and real tokens."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from app.engine import bench
from app.swarm.donor.scheduler import Scheduler
from app.swarm.donor.stage_queue import Arrival, StageQueue
from app.swarm.peers.protocol import MAX_AHEAD, StageInput
from tests.support.nodes import eventually

NO_USAGE = type("Usage", (), {"add": lambda *_: None})()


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


def test_real_tokens_go_before_guesses_and_interrupt_one():
    scheduler, shape = Scheduler(1, NO_USAGE), bench._SAMPLE.shape()
    order, guesses, threads = [], {"guess", "confirmed"}, []

    def work(name):
        with scheduler.turn(shape, lambda: name in guesses) as (_, workspace, _):
            order.append((name, workspace))

    with scheduler.turn(shape, lambda: True) as (_, interrupted, give_way):
        for name in ("guess", "confirmed", "real"):
            give_way()
            threads.append(threading.Thread(target=work, args=(name,)))
            threads[-1].start()
            eventually(lambda: len(scheduler._waiting) == len(threads))
        assert order == []
        guesses.remove("confirmed")
        give_way()
        assert [name for name, _ in order] == ["confirmed", "real"]
        assert all(workspace is not interrupted for _, workspace in order)
    for thread in threads:
        thread.join()
    assert order[-1][0] == "guess"


def test_background_work_gives_way_even_to_a_guess(monkeypatch):
    monkeypatch.setattr("app.swarm.donor.scheduler.BACKGROUND_GRACE_S", 60)
    scheduler, shape, order = Scheduler(1, NO_USAGE), bench._SAMPLE.shape(), []

    def work(name):
        with scheduler.turn(shape, lambda: name == "guess", name == "background"):
            order.append(name)

    with ThreadPoolExecutor(3) as pool, scheduler.turn(shape, None, True) as (_, _, give_way):
        for count, name in enumerate(("background", "guess", "real"), 1):
            pool.submit(work, name)
            eventually(lambda count=count: len(scheduler._waiting) == count)
        give_way()
        assert order[:2] == ["real", "guess"]


def test_background_work_gets_through_a_donor_that_is_never_idle(monkeypatch):
    monkeypatch.setattr("app.swarm.donor.scheduler.BACKGROUND_GRACE_S", 0.01)
    scheduler, shape, order, done = Scheduler(1, NO_USAGE), bench._SAMPLE.shape(), [], threading.Event()

    def real_tokens():
        """Each ends only once the next is waiting."""
        while not done.is_set():
            with scheduler.turn(shape):
                order.append("real")
                eventually(lambda: done.is_set() or any(not it.is_background for it in [*scheduler._waiting]))

    def background():
        with scheduler.turn(shape, None, True) as (_, _, give_way):
            for _ in range(5):
                order.append("layer")
                time.sleep(0.01)
                give_way()

    with ThreadPoolExecutor(3) as pool:
        pool.submit(real_tokens), pool.submit(real_tokens)
        eventually(lambda: order)
        try:
            pool.submit(background).result(20)
        finally:
            done.set()
    assert "real" in order[order.index("layer") : -order[::-1].index("layer") - 1]
