"""Moves the store of a running node, and keeps other work on the store from overlapping with that."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from app.config.live_settings import LiveSettings
from app.errors import PotluckError
from app.jobs import Job
from app.messages.node import NodeCode
from app.node.controller import Controller
from app.node.on_demand import OnDemand
from app.store import maintenance
from app.store.store import Store
from app.swarm.events import StatusChanged, StoreChanged
from app.swarm.models.registry import ModelRegistry

if TYPE_CHECKING:
    from app.chat.service import ChatService

_POLL_S = 0.1


class StoreMover:
    """A move may take hours. Until settings.json names the copy, the old folder is the store, and whole."""

    def __init__(
        self,
        registry: ModelRegistry,
        settings: LiveSettings,
        controller: Controller,
        chats: OnDemand["ChatService"],
    ) -> None:
        self._registry, self._settings, self._controller, self._chats = registry, settings, controller, chats
        self._lock = threading.Lock()
        self._users = 0
        self.is_moving = False

    @contextlib.contextmanager
    def store_in_place(self, job: Job) -> Iterator[None]:
        """Waits for a move to end, and has new ones refused while the block runs."""
        while True:
            self.wait_for_move(job)
            with self._lock:
                if not self.is_moving:
                    self._users += 1
                    break
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1

    def wait_for_move(self, job: Job) -> None:
        """Enough for a reply, since a move that starts later waits for the reply to end."""
        if self.is_moving:
            job.notify(NodeCode.WAITING_FOR_MOVE())
        while self.is_moving:
            job.sleep(_POLL_S)

    def move(self, folder: Path, job: Job) -> None:
        def switch() -> None:
            job.check()  # a node that is closing no longer owns settings.json
            store = Store(folder, create=False)
            self._settings.set_store(folder, job)
            self._registry.switch_to(store)

        with self._lock:
            if self.is_moving or self._users:
                raise PotluckError(NodeCode.ALREADY_MOVING() if self.is_moving else NodeCode.STORE_IN_USE())
            self.is_moving = True
        try:
            with self._chats.get().turn(job), self._controller.donor_suspended():
                self._registry.network.events.publish(StatusChanged())
                maintenance.move(self._registry.store, folder, switch, job)
        finally:
            self.is_moving = False
            self._registry.network.events.publish(StoreChanged())
