"""libtorrent's Kademlia, and nothing else of libtorrent."""

import contextlib
import ipaddress
import random
import socket
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from nacl.signing import SigningKey

from app.events import Event, EventBus
from app.net.discovery.bootstrap import PUBLIC_BOOTSTRAP
from app.net.transport.address import Address, is_public, resolve

MAX_ITEM_BYTES = 996
_FIRST_RESTART_S, _LAST_RESTART_S = 10.0, 120.0  # libtorrent itself would wait ten minutes
_JOINING_S, _JOINED_S = 0.1, 10.0  # between two counts of the known nodes
_NEWEST_S = 60.0
_QUIT_S = 0.5
_PUT_SEEDS = 16  # known nodes, from which a put's lookup starts
_NOT_PUBLIC = (
    *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"),
    *("192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3"),
    *("::/3", "2001::/32", "2002::/16", "4000::/2", "8000::/1"),
)
_SETTINGS: dict[str, Any] = {
    **dict.fromkeys(("enable_lsd", "enable_upnp", "enable_natpmp", "enable_dht"), False),
    **{f"enable_{way}_{kind}": False for way in ("incoming", "outgoing") for kind in ("tcp", "utp")},
    "dht_bootstrap_nodes": "",
    **dict.fromkeys(("aio_threads", "hashing_threads"), 0),  # no file is shared; Wine could not end them
    # In a small DHT every lookup meets every node, which the default of 5 a second takes for an attack.
    "dht_block_ratelimit": 100,
    "dht_upload_rate_limit": 50_000,
}


class DhtEndpoint(NamedTuple):
    hosts: tuple[str, ...]
    port: int  # libtorrent takes a later one if it is in use
    answers: bool  # a node behind a router only asks (BEP 43), since others would wait for it in vain


@dataclass(frozen=True)
class DhtAnswer(Event):
    """The DHT has answered a request."""


@dataclass(frozen=True)
class PeersFound(DhtAnswer):
    key: bytes
    addresses: tuple[Address, ...]


@dataclass(frozen=True)
class ItemFound(DhtAnswer):
    salt: bytes
    data: bytes


@dataclass(frozen=True)
class PutEnded(DhtAnswer):
    salt: bytes
    is_stored: bool


def _libtorrent() -> Any:
    """Slow to import, and of no use without a network."""
    import libtorrent

    return libtorrent


def _read_state(saved: bytes) -> Any:
    with contextlib.suppress(RuntimeError, TypeError, KeyError, ValueError):
        decoded: Any = _libtorrent().bdecode(saved)
        return dict(decoded[b"dht state"])
    return {}


def _state_with(saved: bytes, nodes: Sequence[Address]) -> Any:
    state = _read_state(saved)
    for host, port in nodes:
        name, packed = b"nodes6" if ":" in host else b"nodes", ipaddress.ip_address(host).packed
        known = state.get(name)
        state[name] = [packed + port.to_bytes(2, "big"), *(known if isinstance(known, list) else [])]
    return {b"dht state": state}


class Dht:
    """No method waits. Answers are published in `answers`, on other threads, or never."""

    def __init__(self, bootstrap: Sequence[Address], state: bytes, changed: Callable[[], None]) -> None:
        self._chosen = list(bootstrap)
        self.state, self._changed = state, changed  # the nodes that it knows, for the next start
        self.answers = EventBus()
        self.joined_at: float | None = None
        self.has_joined = False  # ever, so that it knows nodes to begin with
        self.outside_host: str | None = None  # as other nodes report it
        self._endpoint: DhtEndpoint | None = None
        self._session: Any = None
        self._routers: list[Address] = []
        self._newest: dict[bytes, tuple[int, float]] = {}
        self._closed = self._is_overdue = False
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_writer.setblocking(False)
        self._thread = threading.Thread(target=self._run, name="dht", daemon=True)
        self._thread.start()

    def move_to(self, endpoint: DhtEndpoint | None) -> None:
        if endpoint != self._endpoint:
            self._endpoint = endpoint
            self._wake()

    def rejoin_now(self) -> None:
        """For when the network is back. A session that knows no node would otherwise wait for minutes."""
        self._is_overdue = not self.joined_at
        self._wake()

    def close(self) -> None:
        self._closed = True
        self._wake()
        if self._session:
            self._thread.join(_QUIT_S)

    def _wake(self) -> None:
        with contextlib.suppress(OSError):
            self._wake_writer.send(b"!")

    def look_up(self, key: bytes) -> None:
        if session := self._session:
            session.dht_get_peers(_libtorrent().sha1_hash(key))

    def announce(self, key: bytes, port: int) -> None:
        if session := self._session:
            session.dht_announce(_libtorrent().sha1_hash(key), port)

    def get(self, key: SigningKey, salt: bytes) -> None:
        if session := self._session:
            session.dht_get_mutable_item(bytes(key.verify_key), salt)

    def put(self, key: SigningKey, salt: bytes, data: bytes) -> None:
        assert len(data) <= MAX_ITEM_BYTES, "the nodes would refuse it"
        threading.Thread(target=self._put, args=(key, salt, data), name="dht put", daemon=True).start()

    def _put(self, key: SigningKey, salt: bytes, data: bytes) -> None:
        from app.net.discovery.dht_put import Put, unpack_address  # which imports libtorrent

        def may_ask(node: Address) -> bool:
            is_chosen = self._chosen and any(node.host == router.host for router in self._routers)
            return not self._closed and bool(is_chosen or is_public(node.host))

        is_stored, endpoint = False, self._endpoint
        try:
            state = _read_state(self.state)
            known = list(map(unpack_address, [*state.get(b"nodes", ()), *state.get(b"nodes6", ())]))
            random.shuffle(known)
            for host in endpoint.hosts if endpoint else ():
                seeds = [node for node in (*known, *self._routers) if (":" in node.host) == (":" in host)]
                family = socket.AF_INET6 if ":" in host else socket.AF_INET
                with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as udp:
                    udp.bind((host, 0))
                    is_stored |= Put(udp, key, salt, may_ask).run(seeds[:_PUT_SEEDS], data)
        finally:
            self.answers.publish(PutEnded(salt, is_stored))

    def _run(self) -> None:
        patience_s = _FIRST_RESTART_S
        with self._wake_reader, self._wake_writer:
            while not self._closed:
                if (endpoint := self._endpoint) is None:
                    self._wait(None)
                    continue
                self._start(endpoint)
                has_joined = self._run_session(endpoint, patience_s)
                patience_s = _FIRST_RESTART_S if has_joined else min(2 * patience_s, _LAST_RESTART_S)
                if self._session and self.joined_at:
                    self._save_state()
                self._session = self.joined_at = self.outside_host = None
                self._changed()

    def _wait(self, seconds: float | None) -> None:
        self._wake_reader.settimeout(seconds)
        with contextlib.suppress(TimeoutError):
            self._wake_reader.recv(256)

    def _start(self, endpoint: DhtEndpoint) -> None:
        # Resolved here, since a session that waits for DNS cannot be closed.
        servers = self._chosen or PUBLIC_BOOTSTRAP
        routers = [found for server in servers for found in resolve(server, socket.AF_UNSPEC)]
        if self._closed:
            return
        self._routers = routers
        interfaces = ",".join(str(Address(host, endpoint.port)) for host in endpoint.hosts)
        settings: Any = _SETTINGS | {"listen_interfaces": interfaces, "dht_read_only": not endpoint.answers}
        alerts = _libtorrent().alert_category
        settings["alert_mask"] = alerts.dht | alerts.dht_operation | alerts.status
        session = _libtorrent().session(settings, flags=0)
        session.set_alert_fd(self._wake_writer.fileno())
        allowed = _libtorrent().ip_filter()
        for network in map(ipaddress.ip_network, _NOT_PUBLIC):
            allowed.add_rule(str(network[0]), str(network[-1]), 1)
        for router in routers if self._chosen else ():
            allowed.add_rule(router.host, router.host, 0)
        session.set_ip_filter(allowed)
        # libtorrent stores nothing on a router, but a node that the user named may be all that there is.
        state = _state_with(self.state, routers if self._chosen else [])
        session.load_state(state, _libtorrent().save_state_flags_t.save_dht_state)
        public = "" if self._chosen else ",".join(map(str, routers))
        session.apply_settings({"dht_bootstrap_nodes": public, "enable_dht": True})
        self._session = session

    def _run_session(self, endpoint: DhtEndpoint, patience_s: float) -> bool:
        """Runs until the endpoint changes, or no node was known for `patience_s`.

        True if the next session is likely to join.
        """
        has_joined, known_at, count_at, self._is_overdue = False, time.monotonic(), 0.0, False
        while not self._closed and endpoint == self._endpoint and time.monotonic() - known_at < patience_s:
            if self._is_overdue:
                return True
            if time.monotonic() >= count_at:
                self._session.post_dht_stats()
                count_at = time.monotonic() + (_JOINED_S if self.joined_at else _JOINING_S)
            self._wait(max(count_at - time.monotonic(), 0.01))
            alerts = self._session.pop_alerts()
            tables = [a.routing_table for a in alerts if isinstance(a, _libtorrent().dht_stats_alert)]
            if tables:
                self._note_nodes(sum(bucket["num_nodes"] for table in tables for bucket in table))
            for alert in alerts:
                self._hear(alert)
            if self.joined_at:
                has_joined, known_at = True, time.monotonic()
        return has_joined

    def _note_nodes(self, count: int) -> None:
        if count:
            self._save_state()
            self.has_joined = True
        if bool(count) != bool(self.joined_at):
            self.joined_at = time.monotonic() if count else None
            self._changed()

    def _save_state(self) -> None:
        state = self._session.save_state(_libtorrent().save_state_flags_t.save_dht_state)
        self.state = _libtorrent().bencode(state)

    def _is_newest(self, salt: bytes, sequence: int) -> bool:
        """A lookup may meet an old copy first. An item that has expired starts again from 1."""
        now = time.monotonic()
        self._newest = {other: seen for other, seen in self._newest.items() if now - seen[1] < _NEWEST_S}
        if sequence < self._newest.get(salt, (0, 0))[0]:
            return False
        self._newest[salt] = sequence, now
        return True

    def _hear(self, alert: Any) -> None:
        if isinstance(alert, _libtorrent().dht_get_peers_reply_alert):
            addresses = tuple(Address(*peer) for peer in alert.peers())
            self.answers.publish(PeersFound(alert.info_hash.to_bytes(), addresses))
        elif isinstance(alert, _libtorrent().dht_mutable_item_alert):
            if alert.seq and isinstance(item := alert.item, bytes) and self._is_newest(alert.salt, alert.seq):
                self.answers.publish(ItemFound(alert.salt, item))
        elif isinstance(alert, _libtorrent().external_ip_alert):
            host = alert.external_address
            if is_public(host) and ":" not in host:
                self.outside_host = host
                self._changed()
