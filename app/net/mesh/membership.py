"""Which swarm this machine is in, the members that it has met, and its own key among them."""

import contextlib
import logging
import re
import secrets
import threading
import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from app.config.keys import Hex32, create_key
from app.config.settings import IDENTITY_FILE
from app.errors import PotluckError
from app.files import read_record, write_record
from app.messages.net import NetCode
from app.net.mesh.events import DuplicateKeyFound, PeersChanged, SecretReceived
from app.net.mesh.invite import PIN_BYTES, SECRET_BYTES, Invite
from app.net.mesh.mesh import Mesh
from app.net.mesh.peer_table import MAX_PEERS
from app.net.transport.address import Address, is_far, local_networks

_DELIVERY_S = 0.5  # for a new secret to reach the members before their links are cut
_MAX_FORMER_SECRETS = 16  # each is tried on every caller that lacks the present one
log = logging.getLogger(__name__)


_Secret = Annotated[bytes, msgspec.Meta(min_length=SECRET_BYTES, max_length=SECRET_BYTES)]


class _FormerSecret(msgspec.Struct):
    secret: _Secret
    holders: frozenset[Hex32]  # the members that are to get the present secret when they return


class _SwarmFile(msgspec.Struct):
    secret: _Secret
    founder: str = ""  # the first digits of its key, unless it is this machine
    members: dict[str, list[Address]] = {}  # where each was last seen, by the first digits of its key
    format: int = 1
    former: list[_FormerSecret] = []  # on the founder's machine
    circle: str = ""  # once the secret has been replaced, what `Membership.circle` was before


def _ipv4_only(addresses: Iterable[Address]) -> tuple[Address, ...]:
    return tuple(address for address in addresses if re.fullmatch(r"(\d{1,3}\.){3}\d{1,3}", address.host))


def _near(addresses: Iterable[Address]) -> list[Address]:
    """IPv4 first, since an invite can carry no other."""
    return sorted(
        (address for address in addresses if not is_far(address.host)), key=lambda it: ":" in it.host
    )


def _still_held(swarm: _SwarmFile, staying: frozenset[str]) -> list[_FormerSecret]:
    """Linked members are listed too, in case the new secret does not reach them."""
    older = [_FormerSecret(old.secret, old.holders & staying) for old in swarm.former]
    return [old for old in (*older, _FormerSecret(swarm.secret, staying)) if old.holders][
        -_MAX_FORMER_SECRETS:
    ]


class Membership:
    """Without a swarm file, the machine is in the open swarm."""

    def __init__(self, folder: Path, mesh: Mesh[Any]) -> None:
        self._folder, self._path, self._mesh = folder, folder / "swarm.json", mesh
        self._lock = threading.RLock()
        self._swarm = read_record(self._path, _SwarmFile) if self._path.exists() else None
        self._apply_secrets()
        mesh.events.on(PeersChanged, lambda event: self._remember_peers())
        mesh.events.on(SecretReceived, lambda event: self._follow(event.sender, event.secret))
        mesh.events.on(DuplicateKeyFound, lambda event: self._take_new_identity(event.key))

    def _apply_secrets(self) -> None:
        swarm = self._swarm
        self._mesh.former_secrets.holders = {old.secret: old.holders for old in swarm.former} if swarm else {}
        self._mesh.identity.secret = swarm.secret if swarm else None
        self._mesh.founder = swarm.founder if swarm else ""

    @property
    def is_founder(self) -> bool:
        return bool((swarm := self._swarm) and not swarm.founder)

    @property
    def is_private(self) -> bool:
        return self._swarm is not None

    @property
    def founder(self) -> str:
        """The first digits of its key, which name the swarm. Empty in the open swarm."""
        swarm = self._swarm
        return (swarm.founder or self._mesh.identity.key[: 2 * PIN_BYTES]) if swarm else ""

    @property
    def circle(self) -> str:
        """Names the swarm for its owner's consent, which outlasts a removal. Empty in the open swarm."""
        swarm = self._swarm
        return (swarm and swarm.circle) or (self._mesh.identity.derive("circle") or b"")[:4].hex()

    def seek_members(self) -> bool:
        """At a member's address, only its key is accepted."""
        members = dict(self._swarm.members) if self._swarm else {}
        near = {pin: _near(addresses) for pin, addresses in members.items()}
        return (
            sum(
                self._mesh.targets.seek(f"member {pin}", addresses, pin)
                for pin, addresses in near.items()
                if addresses
            )
            > 0
        )

    def addresses(self) -> dict[str, tuple[Address, ...]]:
        """Where the members were last seen, for a newcomer."""
        members = dict(self._swarm.members) if self._swarm else {}
        return {pin: _ipv4_only(addresses) for pin, addresses in members.items()}

    def far_addresses(self) -> list[Address]:
        """The internet addresses from an invite. They are dialled only while the internet is on."""
        members = list(self._swarm.members.values()) if self._swarm else []
        return [address for addresses in members for address in addresses if is_far(address.host)]

    def forget_members(self) -> None:
        """Stops dialling them."""
        for pin in self._swarm.members if self._swarm else ():
            self._mesh.targets.forget(f"member {pin}")

    def _remember_peers(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            if swarm := self._swarm:
                met = {peer.key[: 2 * PIN_BYTES]: _near(peer.addresses)[:1] for peer in self._mesh.peers()}
                if moved := {
                    pin: addresses
                    for pin, addresses in met.items()
                    if addresses and swarm.members.get(pin) != addresses
                }:
                    older = [item for item in swarm.members.items() if item[0] not in moved]
                    swarm.members = dict([*older, *moved.items()][-MAX_PEERS // 2 :])
                    write_record(self._path, swarm)
                returned = {peer.key for peer in self._mesh.peers()}
                if any(old.holders & returned for old in swarm.former):
                    left = [_FormerSecret(old.secret, old.holders - returned) for old in swarm.former]
                    swarm.former = [old for old in left if old.holders]
                    self._apply_secrets()
                    write_record(self._path, swarm)

    def _enter(self, swarm: _SwarmFile | None) -> None:
        with self._lock:
            if swarm:
                write_record(self._path, swarm)
            else:
                self._path.unlink(missing_ok=True)
            self.forget_members()
            self._swarm = swarm
            self._apply_secrets()
            self._mesh.reset_connections()
            self.seek_members()

    def invite(self, publisher: str, replace: bool, staying: Collection[str] = ()) -> Invite:
        """The first invite founds a private swarm.

        Replacing it keeps the members that are linked now, and those with the keys in `staying`.
        """
        swarm = self._swarm
        if swarm and swarm.founder:
            if replace:
                raise PotluckError(NetCode.NOT_FOUNDER())
            return Invite(
                swarm.secret, swarm.founder, publisher, _ipv4_only(swarm.members.get(swarm.founder, ()))
            )
        if swarm is None or replace:
            secret = secrets.token_bytes(SECRET_BYTES)
            if swarm and self._mesh.send_secret(secret):
                time.sleep(_DELIVERY_S)
            former = _still_held(swarm, frozenset(staying)) if swarm else []
            members = swarm.members if swarm else {}
            self._enter(swarm := _SwarmFile(secret, "", members, former=former, circle=self.circle))
        return Invite(swarm.secret, self._mesh.identity.key, publisher, self._own_addresses())

    def _own_addresses(self) -> tuple[Address, ...]:
        address = self._mesh.address
        inside = [address] if address else []
        if address and address.host in ("0.0.0.0", "::"):
            inside = [Address(str(network.ip), address.port) for network in local_networks()]
        outside = internet.addresses() if (internet := self._mesh.internet) else ()
        return _ipv4_only(dict.fromkeys([*outside, *inside]))

    def join(self, invite: Invite, others: Mapping[str, list[Address]] | None = None) -> None:
        """`others` says where members are, by the first digits of their keys."""
        key, same = (
            self._mesh.identity.key,
            self._swarm if self._swarm and self._swarm.secret == invite.secret else None,
        )
        told = {invite.founder: list(invite.addresses), **(others or {})}
        members = (same.members if same else {}) | {pin: told[pin] for pin in told if not key.startswith(pin)}
        founder = "" if key.startswith(invite.founder) else invite.founder
        former, circle = (same.former, same.circle) if same else ([], "")
        self._enter(_SwarmFile(invite.secret, founder, members, former=former, circle=circle))

    def leave(self) -> None:
        if self._swarm is None:
            raise PotluckError(NetCode.NO_PRIVATE_SWARM())
        self._enter(None)

    def _follow(self, sender: str, secret: bytes) -> None:
        """Only the founder may replace the secret, or else a blocked member could take over the swarm."""
        swarm = self._swarm
        if swarm and swarm.founder == sender[: 2 * PIN_BYTES] and len(secret) == SECRET_BYTES:
            with contextlib.suppress(OSError):
                self._enter(msgspec.structs.replace(swarm, secret=secret, circle=self.circle))

    def _take_new_identity(self, shared_key: str) -> None:
        """Another PC has proved to hold our key, as happens when a disk is cloned."""
        with self._lock, contextlib.suppress(OSError):
            if shared_key == self._mesh.identity.key:
                path = self._folder / IDENTITY_FILE
                path.replace(self._folder / f"identity-{shared_key[:8]}.key")
                self._mesh.identity.signing_key = create_key(path)
                log.warning("another PC has this PC's identity, so this one has taken a new one")
                self._mesh.reset_connections()
