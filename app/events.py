"""Typed events, by which one part of a node tells the others that something has changed."""

import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar


@dataclass(frozen=True)
class Event:
    """Each kind is a frozen dataclass, defined in the package that publishes it."""


Kind = TypeVar("Kind", bound=Event)


class Subscription:
    """Tells one thread that it should look again. Events that arrive in between are merged."""

    def __init__(self, wanted: tuple[type[Event] | Event, ...]) -> None:
        self._kinds = tuple(kind for kind in wanted if isinstance(kind, type))
        self._events = frozenset(event for event in wanted if isinstance(event, Event))
        self._condition = threading.Condition()
        # A plain attribute, so that a hot loop can poll it. It starts true, since nobody has looked yet.
        self.pending = True

    def wants(self, event: Event) -> bool:
        return isinstance(event, self._kinds) or event in self._events

    def wake(self) -> None:
        with self._condition:
            self.pending = True
            self._condition.notify_all()

    def take(self) -> bool:
        """Clears `pending` and returns what it was. Call it before reading the state, or a change is lost."""
        with self._condition:
            was_pending, self.pending = self.pending, False
        return was_pending

    def wait(self, timeout_s: float | None) -> None:
        """Returns once `pending` is true, or after the timeout."""
        with self._condition:
            self._condition.wait_for(lambda: self.pending, timeout_s)


class EventBus:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._subscriptions: weakref.WeakSet[Subscription] = weakref.WeakSet()
        self._handlers: tuple[tuple[type[Event], Callable[[Any], object]], ...] = ()

    def subscribe(self, *wanted: type[Event] | Event) -> Subscription:
        """A class stands for all events of its kind, and an instance for the events equal to it.

        The subscription ends when the caller drops it.
        """
        subscription = Subscription(wanted)
        with self._lock:
            self._subscriptions.add(subscription)
        return subscription

    def on(self, kind: type[Kind], handler: Callable[[Kind], object]) -> None:
        """Calls `handler` on the publisher's thread, before subscriptions wake, for the life of the bus."""
        with self._lock:
            self._handlers += ((kind, handler),)

    def publish(self, event: Event) -> None:
        for kind, handler in self._handlers:
            if isinstance(event, kind):
                handler(event)
        with self._lock:
            subscriptions = list(self._subscriptions)
        for subscription in subscriptions:
            if subscription.wants(event):
                subscription.wake()
