"""Our own BEP 44 put, against libtorrent's nodes and its lookup."""

import contextlib
import socket
import threading
import time

import libtorrent
import pytest
from nacl.signing import SigningKey

from app.net.discovery import dht_put
from app.net.discovery.dht import Dht, DhtEndpoint, ItemFound
from app.net.discovery.dht_put import Put
from app.net.transport.address import Address
from tests.support import dht_nodes
from tests.support.nodes import eventually
from tests.support.processes import free_port

KEY, SALT = SigningKey(bytes(32)), b"salt"


def test_what_is_signed_is_the_example_of_bep_44():
    assert dht_put._signed_part(b"foobar", 4, b"Hello world!") == b"4:salt6:foobar3:seqi4e1:v12:Hello world!"


@pytest.fixture
def udp(stack):
    def bound(host="127.0.0.1"):
        made = stack.enter_context(
            socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
        )
        made.bind((host, 0))
        return made

    return bound


def address_of(bound):
    return Address(*bound.getsockname()[:2])


def answer_once(bound, fields):
    def answer():
        data, sender = bound.recvfrom(2048)
        message = {b"t": libtorrent.bdecode(data)[b"t"], b"y": b"r", b"r": fields}
        bound.sendto(b"not bencoded", sender)
        bound.sendto(libtorrent.bencode(message), sender)

    threading.Thread(target=answer, daemon=True).start()
    return address_of(bound)


def entry(node):
    family = socket.AF_INET6 if ":" in node.host else socket.AF_INET
    return bytes(20) + socket.inet_pton(family, node.host) + node.port.to_bytes(2)


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_a_newer_item_replaces_the_last_past_silent_and_false_nodes(stack, udp, host):
    real, found, forbidden = Address(host, free_port()), [], udp(host)
    running = dht_nodes.start([str(real)])
    reader = stack.enter_context(contextlib.closing(Dht([real], b"", lambda: None)))
    reader.answers.on(ItemFound, lambda item: found.append(item.data))
    reader.move_to(DhtEndpoint((host,), 0, answers=False))
    eventually(lambda: reader.joined_at)
    for value in (b"first", b"second"):
        known = b"".join(map(entry, (real, address_of(udp(host)), address_of(forbidden))))
        forged = {b"id": bytes(20), b"token": b"t", b"seq": (1 << 63) - 1, b"v": b"x", b"sig": bytes(64)}
        seeds = [
            answer_once(udp(host), forged | {b"nodes6" if ":" in host else b"nodes": known}),
            answer_once(udp(host), {b"id": 7, b"nodes": [1], b"nodes6": 5, b"token": {}}),
        ]
        assert Put(udp(host), KEY, SALT, lambda node: node != address_of(forbidden)).run(seeds, value)
        eventually(lambda value=value: reader.get(KEY, SALT) or time.sleep(0.1) or value in found)
    forbidden.setblocking(False)
    with pytest.raises(BlockingIOError):
        forbidden.recv(1)
    assert running[0].is_dht_running()


def test_a_put_that_nobody_answers_has_failed(udp, monkeypatch):
    monkeypatch.setattr(dht_put, "_PATIENCE_S", 0.05)
    assert not Put(udp(), KEY, SALT, lambda node: True).run([address_of(udp())], b"value")
