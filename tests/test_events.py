import gc
import threading
import weakref

from app.events import Event, EventBus
from app.swarm.events import HoldersChanged, StatusChanged, StoreChanged


def test_a_subscriber_wakes_only_for_its_events():
    bus = EventBus()
    one_model, any_model, everything = map(bus.subscribe, (HoldersChanged("a"), HoldersChanged, Event))

    def woken():
        return [subscription.take() for subscription in (one_model, any_model, everything)]

    assert woken() == [True, True, True]
    assert woken() == [False, False, False]
    bus.publish(StatusChanged())
    assert woken() == [False, False, True]
    bus.publish(HoldersChanged("b"))
    assert woken() == [False, True, True]
    bus.publish(HoldersChanged("a"))
    assert woken() == [True, True, True]


def test_handlers_run_before_a_waiting_thread_wakes():
    bus, pending_in_handler = EventBus(), []
    subscription = bus.subscribe(StoreChanged)
    subscription.take()
    bus.on(StoreChanged, lambda event: pending_in_handler.append(subscription.pending))
    threading.Thread(target=bus.publish, args=(StoreChanged(),)).start()
    subscription.wait(30)
    assert subscription.pending and pending_in_handler == [False]


def test_the_bus_does_not_keep_a_dropped_subscription():
    bus = EventBus()
    reference = weakref.ref(bus.subscribe(Event))
    gc.collect()
    assert reference() is None
