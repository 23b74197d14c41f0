"""An encrypted, authenticated TCP connection."""

import contextlib
import select
import socket
import sys
import time
from collections.abc import Callable, Collection, Sequence
from typing import Protocol

import msgspec

from app.messages.net import LinkCode
from app.net.transport.address import Address, remote_host
from app.net.transport.errors import LinkError, NotListeningError, RefusedError
from app.net.transport.frames import FrameReader, as_record, seal_message
from app.net.transport.handshake import PROLOGUE, Hello, Identity, Purpose, derive, read_hello, refusal_reason
from app.net.transport.noise import Cipher, Handshake
from app.schema.reachability import Way
from app.throttle import Throttle

HANDSHAKE_S = 5.0  # a few round trips on the worst link, with a lost packet
NEARBY_CONNECT_S = 2.0  # for each of a nearby peer's addresses, of which some lead nowhere
_SEND_S = 20.0  # for the peer to take one record
_CHECK_EVERY_S = 0.1
_SLOWEST_RATE = 1000  # bytes a second; a slower peer counts as silent
_READ_BYTES = 100_000  # above 128 KiB, the C library would map memory for every read


class HasSocket(Protocol):
    def fileno(self) -> int: ...


def wait_ready(
    readers: Sequence[HasSocket], writers: Sequence[HasSocket], timeout_s: float
) -> Collection[int]:
    """The descriptors that have bytes to read, room to write, or an error."""
    timeout_s = max(timeout_s, 0)
    if sys.platform == "win32":
        if not readers and not writers:
            time.sleep(timeout_s)
            return set()
        return {
            channel.fileno() for ready in select.select(readers, writers, [], timeout_s) for channel in ready
        }
    # Elsewhere `select` fails on descriptors above 1,023.
    poller = select.poll()
    for channel in readers:
        poller.register(channel, select.POLLIN)
    for channel in writers:
        poller.register(channel, select.POLLOUT | (select.POLLIN if channel in readers else 0))
    return dict(poller.poll(timeout_s * 1000))


class Channel:
    """`send` and `receive` wait, and one thread may do each. `post` and `pump` never wait."""

    def __init__(
        self,
        connection: socket.socket,
        identity: Identity,
        purpose: Purpose | None,
        way: Way = "direct",
        reader: FrameReader | None = None,
        other_secrets: Sequence[bytes | None] = (),
    ) -> None:
        """Shakes hands: as the side that called if a purpose is given.

        A caller may use one of `other_secrets` instead of the swarm's, and `secret` then says which.
        """
        self._socket, self._reader = connection, reader or FrameReader()
        self.way = way
        self.dialled: Address | None = None
        self.secret, self.own_port = identity.secret, identity.port
        self.unsent = bytearray()
        self.fileno = connection.fileno
        self.traffic = 0  # bytes either way
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.setblocking(False)
            self.host = remote_host(connection)
            self.peer = self._shake_hands(identity, purpose, other_secrets)
        except BaseException as error:
            connection.close()
            raise (LinkError(LinkCode.CLOSED()) if isinstance(error, OSError) else error) from None

    @classmethod
    def dial(
        cls, address: Address, identity: Identity, purpose: Purpose, timeout: float = HANDSHAKE_S
    ) -> "Channel":
        try:
            connection = socket.create_connection(address, timeout)
        except (OSError, UnicodeError) as error:
            kind = NotListeningError if isinstance(error, ConnectionRefusedError) else LinkError
            raise kind(LinkCode.UNREACHABLE(reason=getattr(error, "strerror", None) or error)) from None
        channel = cls(connection, identity, purpose)
        channel.dialled = address
        return channel

    def expect_key(self, key: str) -> "Channel":
        """Returns the channel if it leads to that key, and otherwise closes it."""
        if self.peer.key != key:
            self.close()
            raise LinkError(LinkCode.MOVED())
        return self

    def tunnel(self, identity: Identity, purpose: Purpose | None) -> "Channel":
        """Shakes hands anew, with whoever a relay has joined this connection to."""
        return Channel(self._socket, identity, purpose, "relayed", self._reader)

    def raw_socket(self) -> socket.socket:
        """For a relay, which from here on passes bytes that it cannot read."""
        return self._socket

    def lend(self) -> tuple[Cipher, Cipher, bytes]:
        """Gives up the ciphers for sending and receiving, and the bytes that are read but not opened."""
        assert not self.unsent
        state = self._sending, self._receiving, self._reader.take_unread()
        del self._sending, self._receiving  # no nonce may be used twice
        return state

    def take_back(self, sending: Cipher, receiving: Cipher, unread: bytes, unsent: bytes) -> None:
        """Goes on after `lend`. What the borrower sealed but could not send waits for `flush`."""
        self._sending, self._receiving = sending, receiving
        self._reader.feed(unread)
        self.unsent += unsent

    def flush(self) -> None:
        if self.unsent:
            self._write_all(bytes(self.unsent))
            self.unsent.clear()

    def _answer_opening(self, record: bytes, identity: Identity, others: Sequence[bytes | None]) -> Handshake:
        """The handshake under whichever secret the caller's first message was made with."""
        errors = []
        for secret in (self.secret, *others):
            noise = Handshake(False, identity.static, PROLOGUE, derive(secret, "handshake"))
            try:
                if noise.read(record):
                    raise LinkError(LinkCode.PRIVATE_SWARM())
            except LinkError as error:
                errors.append(error)
            else:
                self.secret = secret
                return noise
        raise errors[0]

    def _shake_hands(
        self, identity: Identity, purpose: Purpose | None, other_secrets: Sequence[bytes | None]
    ) -> Hello:
        ours = identity.hello(purpose or Purpose.LINK)
        deadline = time.perf_counter() + HANDSHAKE_S

        def write(payload: bytes) -> None:
            self._write_all(as_record(noise.write(payload)))

        def read() -> bytes:
            while (record := self._reader.next_record()) is None:
                if time.perf_counter() > deadline or not wait_ready(
                    [self], [], deadline - time.perf_counter()
                ):
                    raise LinkError(LinkCode.SILENT())
                self._read()
            return record

        if purpose:
            noise = Handshake(True, identity.static, PROLOGUE, derive(self.secret, "handshake"))
            write(b"")
        else:
            noise = self._answer_opening(read(), identity, other_secrets)
            write(msgspec.msgpack.encode(ours))
        started = time.perf_counter()
        try:
            payload = noise.read(read())
        except LinkError as error:
            if error.message.code is LinkCode.CLOSED:
                raise LinkError(LinkCode.HUNG_UP()) from None
            raise
        self.round_trip_s = time.perf_counter() - started
        theirs = read_hello(payload, noise.their_static)
        if purpose:
            write(msgspec.msgpack.encode(ours))
        self.run_id = noise.their_static
        self.transcript = noise.transcript  # the same at both ends only if nobody is in between
        self._sending, self._receiving = noise.finish()
        if reason := refusal_reason(ours, theirs):
            raise RefusedError(reason)
        return theirs

    def _write(self, data: bytes | bytearray | memoryview) -> int:
        try:
            count = self._socket.send(data)
        except BlockingIOError:
            return 0
        except OSError:
            raise LinkError(LinkCode.CLOSED()) from None
        self.traffic += count
        return count

    def _write_all(self, data: bytes) -> None:
        if (sent := self._write(data)) == len(data):
            return
        rest, deadline = memoryview(data)[sent:], time.perf_counter() + _SEND_S
        while rest := rest[self._write(rest) :]:
            if time.perf_counter() > deadline or not wait_ready([], [self], deadline - time.perf_counter()):
                raise LinkError(LinkCode.SILENT())

    def _read(self) -> int:
        try:
            data = self._socket.recv(_READ_BYTES)
        except BlockingIOError:
            return 0
        except OSError:
            data = b""
        if not data:
            raise LinkError(LinkCode.CLOSED())
        self._reader.feed(data)
        self.traffic += len(data)
        return len(data)

    def send(self, message: bytes, throttle: Throttle | None = None) -> None:
        # Under a low limit, small records keep the connection from looking dead.
        step = max(throttle.rate // 16, 256) if throttle and throttle.rate else len(message) + 4
        for record in seal_message(self._sending, message, step):
            if throttle:
                throttle.spend(len(record))
            self._write_all(record)

    def receive(self, limit: int, patience_s: float, progress: Callable[[int], None] | None = None) -> bytes:
        """Gives up after `patience_s` of silence, or of less than the slowest rate.

        `progress` hears of arriving bytes, at least ten times a second, and may raise to stop the wait.
        """
        left_s = patience_s
        while (message := self.take(limit)) is None:
            if left_s <= 0:
                raise LinkError(LinkCode.SILENT())
            before = time.perf_counter()
            count = self._read() if wait_ready([self], [], _CHECK_EVERY_S if progress else left_s) else 0
            left_s = min(patience_s, left_s - (time.perf_counter() - before) + count / _SLOWEST_RATE)
            if progress:
                progress(count)
        return message

    def post(self, message: bytes) -> None:
        for record in seal_message(self._sending, message):
            self.unsent += record
        del self.unsent[: self._write(self.unsent)]

    def pump(self) -> None:
        if self.unsent:
            del self.unsent[: self._write(self.unsent)]
        self._read()

    def take(self, limit: int) -> bytes | None:
        """The next message, if all of it has been read."""
        return self._reader.next_message(self._receiving, limit)

    def hang_up(self) -> None:
        """For any thread: ends the connection and wakes the one that is using it, which then closes it."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def await_end(self, patience_s: float) -> None:
        """Sends no more, and waits until the peer has closed too. What still arrives is dropped."""
        deadline = time.perf_counter() + patience_s
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
            while (left_s := deadline - time.perf_counter()) > 0 and wait_ready([self], [], left_s):
                if not self._socket.recv(1 << 16):
                    break

    def close(self) -> None:
        self.hang_up()
        self._socket.close()
