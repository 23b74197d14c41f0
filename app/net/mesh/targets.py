"""The addresses that this machine keeps dialling: from --peer, from mDNS, and its swarm's members."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from app.messages.common import NO_MESSAGE
from app.messages.message import Message
from app.messages.net import LinkCode, NetCode
from app.net.mesh.events import TargetTried
from app.net.mesh.peer import Peer
from app.net.mesh.peer_table import MAX_PEERS
from app.net.transport.address import Address, is_self_assigned
from app.net.transport.channel import NEARBY_CONNECT_S, Channel
from app.net.transport.errors import LinkError, RefusedError
from app.net.transport.handshake import Purpose

if TYPE_CHECKING:
    from app.net.mesh.mesh import Mesh

_FIRST_RETRY_S, _LAST_RETRY_S = 0.2, 3.0
_FAR_RETRY_S = 30.0  # for a nearer way to a peer that is linked across the internet
log = logging.getLogger(__name__)

IsExpected = Callable[
    [str, Message], bool
]  # of a problem with the peer whose key begins so, if that is known


def nothing_is_expected(pin: str, problem: Message) -> bool:
    return False


@dataclass(eq=False)
class _Target:
    addresses: Sequence[Address]
    key: str | None  # or its first digits, if it is known who must be there
    tried: bool = False
    last_host: str = ""  # the IP address of its last link
    last_key: str = ""  # of whoever last answered there
    problem: Message = NO_MESSAGE
    retry_s: float = _FIRST_RETRY_S
    dropped: bool = False
    wake: threading.Event = field(default_factory=threading.Event)

    def note_linked(self) -> None:
        self.tried, self.problem, self.retry_s = True, NO_MESSAGE, _FIRST_RETRY_S

    def drop(self) -> None:
        self.dropped = True
        self.wake.set()


class Targets:
    """Each target has a thread, which dials it and then runs the link."""

    def __init__(self, mesh: "Mesh[Any]") -> None:
        self._mesh = mesh
        self._lock = threading.Lock()
        self._targets: dict[str, _Target] = {}
        self._closed = False

    def seek(self, label: str, addresses: Sequence[Address], key: str | None = None) -> bool:
        """Keeps a link to whoever is at one of the addresses, until `forget`. True if the label is new."""
        # Release 0.1 lists those of its disconnected adapters first.
        addresses = sorted(addresses, key=lambda address: is_self_assigned(address.host))
        with self._lock:
            if label in self._targets:
                self._targets[label].addresses = addresses
            elif not self._closed and (key is None or len(self._targets) < MAX_PEERS):
                target = self._targets[label] = _Target(addresses, key)
                threading.Thread(target=self._run, args=(target,), name="dialler", daemon=True).start()
                return True
        return False

    def forget(self, label: str) -> None:
        with self._lock:
            if target := self._targets.pop(label, None):
                target.drop()

    def retry_all(self) -> None:
        for target in self._all():
            target.tried = False
            target.wake.set()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for target in self._all():
            target.drop()

    def is_settled(self) -> bool:
        """Whether every target has been tried once."""
        return all(target.tried for target in self._all())

    def cannot_reach(self, label: str) -> bool:
        target = self._targets.get(label)
        return target is not None and target.problem.code is LinkCode.UNREACHABLE

    def names(self, host: str) -> bool:
        """Whether a target is at that IP address, or was when its name was last dialled."""
        return any(
            host == target.last_host or any(host == address.host for address in target.addresses)
            for target in self._all()
        )

    def was_named(self, key: str) -> bool:
        """Whether that key last answered at an address that the owner gave."""
        return any(target.key is None and target.last_key == key for target in self._all())

    def problems(self, is_expected: IsExpected = nothing_is_expected) -> list[Message]:
        return [
            NetCode.ABOUT_PEER(peer=str(target.addresses[0]), problem=problem)
            for target in self._all()
            if (problem := target.problem) and not self._linked_to(target)
            if not is_expected(target.key or target.last_key, problem)
            # An invite's address in another home may happen to be this PC's own.
            if not (target.key and problem.code is LinkCode.ITSELF)
        ]

    def _all(self) -> list[_Target]:
        with self._lock:
            return list(self._targets.values())

    def _linked_to(self, target: _Target) -> list[Peer[Any]]:
        return [peer for peer in self._mesh.peers() if target.key and peer.key.startswith(target.key)]

    def _run(self, target: _Target) -> None:
        while not target.dropped:
            for address in target.addresses:
                if any(not peer.is_far for peer in self._linked_to(target)):
                    target.problem = NO_MESSAGE
                    break
                self._link(target, address)
            if not target.tried:
                target.tried = True
                self._mesh.events.publish(TargetTried())
            is_linked_far = any(peer.is_far for peer in self._linked_to(target))
            if target.wake.wait(_FAR_RETRY_S if is_linked_far else target.retry_s):
                target.wake.clear()
                target.retry_s = _FIRST_RETRY_S
            target.retry_s = min(2 * target.retry_s, _LAST_RETRY_S)

    def _link(self, target: _Target, address: Address) -> None:
        """Returns once the attempt has failed, or the link has ended."""
        try:
            channel = Channel.dial(address, self._mesh.identity, Purpose.LINK, NEARBY_CONNECT_S)
            target.last_key = channel.peer.key
            with self._mesh.admitted(channel):
                if not channel.peer.key.startswith(target.key or ""):
                    raise LinkError(LinkCode.OTHER_KEY())
                target.last_host = channel.host
                self._mesh.run_link(channel, target.note_linked)
        except LinkError as error:
            if error.message != target.problem:
                log.info("%s: %s", address, error)
            target.problem = error.message
            if isinstance(error, RefusedError):
                target.retry_s = _LAST_RETRY_S
            elif error.message.code is LinkCode.HUNG_UP:  # it does not know the secret
                self._mesh.former_secrets.offer(address, target.key or target.last_key)
