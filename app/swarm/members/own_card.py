"""Keeps the card that this PC shows its peers up to date."""

import threading
from collections.abc import Callable

from msgspec.structs import replace

from app.swarm.events import BansChanged, MembersChanged, StatusChanged
from app.swarm.gpu.service import GpuService
from app.swarm.members.card import MAX_WRONG_GPUS, Card
from app.swarm.members.roster import Roster
from app.swarm.peers.network import Network
from app.swarm.peers.protocol import encode

_REFRESH_S = 2.0  # what is in use changes without an event


class OwnCard:
    def __init__(
        self, network: Network, roster: Roster, publisher: Callable[[], str], gpu: GpuService
    ) -> None:
        self._network, self._roster, self._read_publisher = network, roster, publisher
        self._publisher, self._gpu = "", gpu
        self._lock, self._closed = threading.Lock(), threading.Event()
        roster.record_peers()
        self.refresh()
        for kind in (StatusChanged, MembersChanged, BansChanged):
            network.events.on(kind, lambda event: self.refresh())
        threading.Thread(target=self._run, name="card", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        while not self._closed.wait(_REFRESH_S):
            self.refresh()
            self._roster.record_peers()

    def refresh(self) -> None:
        with self._lock:
            wrong = tuple(self._gpu.wrong)[-MAX_WRONG_GPUS:]
            card = replace(self._card(), gpu=self._gpu.donated_id, wrong_gpus=wrong)
            self._network.mesh.publish_card(encode(card))

    def _card(self) -> Card:
        name, offer, stored = self._network.mesh.identity.name, self._roster.own_offer(), self._roster.stored
        if not stored.founder:
            return Card(name, offer)
        self._publisher = self._publisher or self._read_publisher()
        paired = self._roster.paired(stored)
        card = Card(name, offer, self._publisher, stored.introduction, paired, epoch=stored.epoch)
        if self._network.membership.is_founder:
            return replace(card, removed=tuple(stored.removed), members=tuple(stored.members))
        return card
