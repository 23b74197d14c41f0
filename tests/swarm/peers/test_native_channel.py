"""The C library's records against those of Python, over real sockets."""

import contextlib
import secrets
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nacl.signing import SigningKey

from app.messages.net import LinkCode
from app.net.transport.channel import Channel, wait_ready
from app.net.transport.errors import LinkError
from app.net.transport.frames import as_record
from app.net.transport.handshake import Build, Identity, Purpose
from app.swarm.peers.native_channel import NativeChannel

IDENTITY = Identity(SigningKey(bytes(32)), "pc", Build(1, "digest", "source", "avx2", "gcc 12"))


@contextlib.contextmanager
def connected():
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as pool:
        far = pool.submit(lambda: Channel(server.accept()[0], IDENTITY, None))
        near = Channel(socket.create_connection(server.getsockname()), IDENTITY, Purpose.REQUESTS)
        with contextlib.closing(near), contextlib.closing(far.result()):
            yield near, far.result()


def borrowed(channel, limit):
    (native := NativeChannel(channel, limit, limit)).borrow()
    return native


def receive(channel, limit):
    while (message := channel.take(limit)) is None:
        assert wait_ready([channel], [channel] if channel.unsent else [], 20)
        channel.pump()
    return message


def test_messages_of_any_size_cross_both_ways():
    limit = 3 << 20
    with connected() as (near, far), ThreadPoolExecutor(1) as pool:
        native = borrowed(near, limit)
        for size in (0, 1, 65515, 65516, 65515 + 65519, limit):
            pool.submit(lambda: far.send(far.receive(limit, 20)[::-1]))
            native.post(message := secrets.token_bytes(size))
            assert receive(native, limit) == message[::-1]


def test_no_byte_is_lost_or_repeated_when_a_channel_is_borrowed_and_given_back():
    with connected() as (near, far), ThreadPoolExecutor(1) as pool:
        native = NativeChannel(near, 8 << 20, 100)
        for number in range(4):
            far.send(bytes([number]))
        for number in (0, 2):
            assert near.receive(100, 20) == bytes([number])
            native.borrow()
            assert receive(native, 100) == bytes([number + 1])
            native.post(message := secrets.token_bytes(8 << 20))
            assert native.unsent or sys.platform == "win32"  # which takes a write of any size
            native.give_back()
            arrived = pool.submit(lambda: (far.receive(8 << 20, 20), far.receive(100, 20)))
            near.flush()
            near.send(b"next")
            assert arrived.result() == (message, b"next")


def test_a_peer_that_reads_nothing_is_given_up():
    with connected() as (near, _), pytest.raises(LinkError) as caught:
        native = borrowed(near, 1 << 20)
        for _ in range(100):
            native.post(bytes(1 << 20))
    assert caught.value.message.code is LinkCode.SILENT


beginnings = st.builds(
    lambda size, rest: size.to_bytes(4, "big") + rest, st.integers(0, 12), st.binary(max_size=6)
)
records = st.lists(
    st.tuples(beginnings | st.binary(max_size=5), st.sampled_from([True] * 9 + [False])), max_size=6
)


@settings(max_examples=50, deadline=None)
@given(records)
def test_both_readers_make_the_same_of_hostile_records(plains):
    def outcome(wrap):
        with connected() as (near, far):
            reader, seen = wrap(near), []
            far._write_all(
                b"".join(as_record(far._sending.seal(it) if sealed else it) for it, sealed in plains)
            )
            far.hang_up()
            with pytest.raises(LinkError) as caught:
                while True:
                    seen.append(receive(reader, 10))
            return seen, type(caught.value), str(caught.value)

    assert outcome(lambda channel: borrowed(channel, 10)) == outcome(lambda channel: channel)
