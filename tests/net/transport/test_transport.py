"""The handshake and the encrypted channel."""

import contextlib
import dataclasses
import hmac
import secrets
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from nacl.signing import SigningKey
from noise.connection import Keypair, NoiseConnection

from app.errors import PotluckError
from app.net.transport.address import Address
from app.net.transport.channel import Channel
from app.net.transport.errors import LinkError, ProtocolError, RefusedError
from app.net.transport.frames import FrameReader, as_record, seal_message
from app.net.transport.handshake import Build, Hello, Identity, Purpose
from app.net.transport.noise import Cipher, KeyPair
from tests.support.nodes import eventually

BUILD = Build(1, "digest", "source", "avx2", "gcc 12")


def identity(strict=False, **build):
    return Identity(SigningKey.generate(), "pc", msgspec.structs.replace(BUILD, **build), strict)


@pytest.fixture
def connect(stack):
    """Runs a function on each end of a new TCP connection, and gives their futures."""

    def run(caller, callee):
        with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(2) as pool:
            near = stack.enter_context(socket.create_connection(server.getsockname()))
            return pool.submit(caller, near), pool.submit(callee, stack.enter_context(server.accept()[0]))

    return run


def channels(connect, caller, callee):
    return connect(lambda end: Channel(end, caller, Purpose.REQUESTS), lambda end: Channel(end, callee, None))


class ForeignEnd:
    """Our protocol as docs/protocol.md gives it, on the `noiseprotocol` package."""

    def __init__(self, end, initiator, forged=False, secret=None):
        self.end, self.file, self.identity = end, end.makefile("rb"), identity()
        static = X25519PrivateKey.generate()
        if not forged:
            self.identity.static.public = static.public_key().public_bytes_raw()
        self.noise = NoiseConnection.from_name(
            b"Noise_XX%s_25519_ChaChaPoly_SHA256" % (b"psk0" if secret else b"")
        )
        if secret:
            self.noise.set_psks(hmac.digest(secret, b"potluck handshake", "sha256"))
        self.noise.set_as_initiator() if initiator else self.noise.set_as_responder()
        self.noise.set_keypair_from_private_bytes(Keypair.STATIC, static.private_bytes_raw())
        self.noise.set_prologue(b"potluck")
        self.noise.start_handshake()
        hello = msgspec.msgpack.encode(self.identity.hello(Purpose.REQUESTS))
        for step, payload in enumerate([b"", hello, hello]):
            if (step % 2 == 0) == initiator:
                end.sendall(as_record(bytes(self.noise.write_message(payload))))
            elif received := self.noise.read_message(self.record()):
                self.peer = msgspec.msgpack.decode(received, type=Hello)

    def record(self):
        return self.file.read(int.from_bytes(self.file.read(2), "big"))


@pytest.mark.parametrize("we_call", [True, False])
@pytest.mark.parametrize("secret", [None, b"sixteen bytes..."])
def test_the_handshake_completes_against_an_independent_implementation(connect, we_call, secret):
    ours = dataclasses.replace(identity(), secret=secret)
    ends = [
        lambda end: Channel(end, ours, Purpose.REQUESTS if we_call else None),
        lambda end: ForeignEnd(end, not we_call, secret=secret),
    ]
    channel, foreign = (future.result() for future in connect(*ends))
    assert (channel.peer.key, foreign.peer.key) == (foreign.identity.key, ours.key)
    for text in (b"first", b"second"):
        channel.send(text)
        assert foreign.noise.decrypt(foreign.record()) == len(text).to_bytes(4, "big") + text
        foreign.end.sendall(as_record(foreign.noise.encrypt(b"\0\0\0\2" + text[:2])))
        assert channel.receive(10, 5) == text[:2]


def test_an_identity_cannot_be_borrowed(connect):
    ours, _ = connect(
        lambda end: Channel(end, identity(), None), lambda end: ForeignEnd(end, True, forged=True)
    )
    with pytest.raises(ProtocolError, match="could not prove its identity"):
        ours.result()


@pytest.mark.parametrize(
    ("theirs", "ours_says", "theirs_says"),
    [
        ({"arithmetic": 2}, "arithmetic version 2.*update Potluck on this PC", "update Potluck on that PC"),
        ({"known_answer": "x"}, "known-answer digest", "known-answer digest"),
        ({"isa": "neon", "strict": True}, "ISA 'neon'", "ISA 'avx2'"),
        ({"source": "x", "strict": True}, "source hash", "source hash"),
        ({"compiler": "clang", "strict": True}, "compiler", "compiler"),
    ],
)
def test_a_build_that_differs_is_refused_by_name(connect, theirs, ours_says, theirs_says):
    for future, message in zip(
        channels(connect, identity(), identity(**theirs)), (ours_says, theirs_says), strict=True
    ):
        with pytest.raises(RefusedError, match=message):
            future.result()


def test_other_builds_with_the_same_arithmetic_work_together(connect):
    near, far = (
        f.result() for f in channels(connect, identity(), identity(isa="neon", source="x", compiler="clang"))
    )
    for size in (0, 1, 65515, 65516, 3 << 20):
        threading.Thread(target=near.send, args=(message := secrets.token_bytes(size),)).start()
        assert far.receive(size, 10) == message
    near.send(bytes(11))
    with pytest.raises(ProtocolError, match="10 is the limit"):
        far.receive(10, 5)


def test_silence_and_hanging_up_are_told_apart(connect):
    near, far = (future.result() for future in channels(connect, identity(), identity()))
    with pytest.raises(LinkError, match="stopped answering"):
        far.receive(10, 0.05)
    near.close()
    with pytest.raises(LinkError, match="closed the connection"):
        far.receive(10, 5)


@pytest.mark.parametrize("order", [(0, 0), (1,), (0, 2)])
def test_records_cannot_be_replayed_or_dropped(order):
    sender, receiver, reader = Cipher(bytes(32)), Cipher(bytes(32)), FrameReader()
    records = [next(seal_message(sender, b"message")) for _ in range(3)]
    reader.feed(b"".join(records[index] for index in order))
    with pytest.raises(LinkError, match="does not decrypt"):
        while reader.next_message(receiver, 100):
            pass


def test_a_key_of_low_order_is_refused():
    with pytest.raises(ProtocolError):
        KeyPair().agree(bytes(32))


@pytest.mark.parametrize(
    ("text", "address"),
    [("pc.local:1", ("pc.local", 1)), ("[::1]:9", ("::1", 9)), (":5", ("0.0.0.0", 5)), ("pc", ("pc", 41527))],
)
def test_addresses(text, address):
    assert Address.parse(text) == address == Address.parse(str(Address(*address)))


@pytest.mark.parametrize("text", ["", "a:b", "a:70000", "http://a:1", "::1"])
def test_what_is_no_address(text):
    with pytest.raises(PotluckError):
        Address.parse(text)


def test_the_identity_lasts(nodes):
    first = nodes("pc")
    first.close()
    assert nodes("pc").key == first.key != nodes("other").key


def test_a_peer_with_other_arithmetic_is_named_in_the_status(nodes, origin):
    mesh = origin.network.mesh
    mesh.identity = dataclasses.replace(
        mesh.identity, build=msgspec.structs.replace(mesh.identity.build, arithmetic=2)
    )
    status = nodes("chatter", origin).status()
    assert status.peers == [] and "arithmetic version 2" in str(status.problems[0])


def test_junk_and_idle_callers_do_not_stop_a_node(nodes, origin, stack):
    for junk in (b"", b"GET / HTTP/1.1\r\n\r\n", b"\0\1x", b"\0\x20" + bytes(32), secrets.token_bytes(70000)):
        with contextlib.suppress(ConnectionError):
            stack.enter_context(socket.create_connection(origin.address)).sendall(junk)
    assert len(nodes("chatter", origin).chat(origin.root).tokens) == 12


def test_a_peer_that_comes_back_is_found_again(nodes, origin):
    watcher = nodes("watcher", origin)
    eventually(watcher.network.view.peers)
    origin.close()
    eventually(lambda: not watcher.network.view.peers())
    returned = nodes("origin")
    returned.network.mesh.listen(origin.address)
    assert eventually(watcher.network.view.peers)[0].key == origin.key
