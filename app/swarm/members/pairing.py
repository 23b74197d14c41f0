"""Adds a PC to the private swarm after both owners have confirmed the same code.

docs/protocol.md walks through the messages, and docs/security.md says what they protect against.
"""

import contextlib
import dataclasses
import logging
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Annotated

import msgspec

from app.clock import Clock
from app.config.keys import Hex32
from app.errors import PotluckError
from app.jobs import Job
from app.messages.members import MemberCode
from app.messages.message import printable
from app.messages.net import LinkCode
from app.net.mesh.invite import SECRET_BYTES, Invite
from app.net.transport.address import Address
from app.net.transport.channel import HANDSHAKE_S, Channel, wait_ready
from app.net.transport.decoding import decode
from app.net.transport.errors import LinkError
from app.net.transport.handshake import Purpose
from app.schema.pool import MAX_NAME_CHARACTERS, Paired, PairingCode
from app.swarm.members.card import MAX_MEMBERS, Introduction, PairedPc
from app.swarm.members.mutual_trust import MutualTrust
from app.swarm.members.numeric_comparison import agree_on_code
from app.swarm.members.roster import Roster
from app.swarm.peers.network import Network
from app.swarm.peers.protocol import encode

MAX_TRIES = 3
OPEN_S = 15 * 60.0  # in case the dialog is forgotten
CONFIRM_S = 5 * 60.0  # to walk to another room and back
_WELCOME_S = 20.0  # the other PC writes several files first
_POLL_S, _PARTING_S = 0.1, 0.5
_MAX_MESSAGE_BYTES = 1 << 17
log = logging.getLogger(__name__)

ShowCode = Callable[[PairingCode], None]
_Pin = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{32}\Z")]
_Place = tuple[
    Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,3}(\.[0-9]{1,3}){3}\Z")],
    Annotated[int, msgspec.Meta(ge=0, le=65535)],
]


class Verdict(msgspec.Struct):
    """What each side sends once its owner has answered."""

    publisher: Hex32 | None  # none if the code was not confirmed


class Welcome(msgspec.Struct):
    """From the inviter, after two confirmations."""

    secret: Annotated[bytes, msgspec.Meta(min_length=SECRET_BYTES, max_length=SECRET_BYTES)]
    founder: _Pin
    addresses: Annotated[
        dict[_Pin, Annotated[list[_Place], msgspec.Meta(max_length=8)]], msgspec.Meta(max_length=MAX_MEMBERS)
    ]
    introduction: Introduction
    paired: Annotated[tuple[PairedPc, ...], msgspec.Meta(max_length=MAX_MEMBERS)]


_VERDICTS, _WELCOMES = msgspec.msgpack.Decoder(Verdict), msgspec.msgpack.Decoder(Welcome)


class _TryFailedError(PotluckError):
    """Nobody has joined, and the inviter may wait for another try."""


@dataclasses.dataclass
class _Question:
    code: str
    is_confirmed: bool | None = None


def _name_of(channel: Channel) -> str:
    return printable(channel.peer.name)[:MAX_NAME_CHARACTERS]


class Pairing:
    """One pairing at a time, in either role, on the thread of the command that started it."""

    def __init__(
        self, network: Network, roster: Roster, trust: MutualTrust, publisher: Callable[[], str], clock: Clock
    ) -> None:
        self._network, self._roster, self._trust = network, roster, trust
        self._publisher, self._clock = publisher, clock
        self._running = threading.Lock()
        self._question: _Question | None = None

    def answer(self, code: str) -> None:
        """Anything but the code that is shown now refuses the pairing."""
        question = self._question
        if question is None or question.is_confirmed is not None:
            raise PotluckError(MemberCode.NO_CODE_SHOWN())
        question.is_confirmed = code == question.code

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        # A pairing that was just cancelled needs a moment to end.
        if not self._running.acquire(timeout=10 * _POLL_S):
            raise PotluckError(MemberCode.PAIRING_IN_PROGRESS())
        try:
            yield
        finally:
            self._running.release()

    def invite(self, opened: Callable[[], None], show: ShowCode, job: Job) -> Paired:
        """Answers newcomers until one has joined. Every caller uses up a try, however early it hangs up."""
        if len(self._roster.stored.members) >= MAX_MEMBERS:
            raise PotluckError(MemberCode.ROSTER_FULL(limit=MAX_MEMBERS))
        with self._alone():
            for attempt in range(MAX_TRIES):
                with contextlib.closing(self._next_caller(job, opened if attempt == 0 else None)) as channel:
                    try:
                        with self._reporting_failures(channel):
                            return self._welcome(channel, self._compare(channel, True, show, job))
                    except _TryFailedError as error:
                        failure = error.message
                log.info("%s", failure)
                job.notify(failure)
        raise PotluckError(MemberCode.TOO_MANY_TRIES(tries=MAX_TRIES))

    def _next_caller(self, job: Job, opened: Callable[[], None] | None) -> Channel:
        """Pairing is open only in here, so nobody else is answered while two PCs compare their codes."""
        callers: queue.SimpleQueue[Channel] = queue.SimpleQueue()
        first, deadline = threading.Lock(), self._clock.monotonic() + OPEN_S

        def take(channel: Channel) -> None:
            if first.acquire(blocking=False):
                callers.put(channel)
            else:
                channel.close()

        self._network.mesh.take_newcomer = take
        try:
            if opened:
                opened()
            while self._clock.monotonic() < deadline:
                job.check()
                with contextlib.suppress(queue.Empty):
                    return callers.get(timeout=_POLL_S)
            raise PotluckError(MemberCode.EXPIRED(minutes=round(OPEN_S / 60)))
        finally:
            self._network.mesh.take_newcomer = None
            first.acquire(blocking=False)
            while not callers.empty():
                callers.get().close()

    def join(self, address: Address, show: ShowCode, job: Job) -> Paired:
        """Makes one try. Retrying unasked would give somebody in between more guesses."""
        outsider = dataclasses.replace(self._network.mesh.identity, secret=None)
        with self._alone():
            try:
                channel = Channel.dial(address, outsider, Purpose.PAIRING)
            except LinkError as error:
                if error.message.code is LinkCode.HUNG_UP:
                    raise PotluckError(MemberCode.NOT_OPEN(address=str(address))) from None
                problem = error.message
                raise PotluckError(MemberCode.CANNOT_REACH(address=str(address), problem=problem)) from None
            with contextlib.closing(channel), self._reporting_failures(channel):
                return self._enter(channel, address, self._compare(channel, False, show, job))

    @contextlib.contextmanager
    def _reporting_failures(self, channel: Channel) -> Iterator[None]:
        try:
            yield
        except LinkError as error:
            log.info("pairing with %s: %s", channel.host, error)
            raise _TryFailedError(MemberCode.BROKEN_OFF(name=_name_of(channel))) from None

    def _compare(self, channel: Channel, is_inviter: bool, show: ShowCode, job: Job) -> PairedPc:
        """Returns the other PC once both owners have confirmed the code."""
        name, key = _name_of(channel), channel.peer.key
        if key == self._network.mesh.identity.key:
            raise _TryFailedError(MemberCode.SAME_PC())
        if key in self._network.bans:
            raise _TryFailedError(MemberCode.IS_BLOCKED(name=name))
        try:
            question = _Question(agree_on_code(channel, is_inviter))
        except LinkError:
            if is_inviter:
                raise
            raise _TryFailedError(MemberCode.NOT_OPEN(address=str(channel.dialled))) from None
        self._question = question
        try:
            show(PairingCode(question.code, name))
            return PairedPc(key, self._exchange_verdicts(channel, question, job), name)
        finally:
            self._question = None

    def _exchange_verdicts(self, channel: Channel, question: _Question, job: Job) -> str:
        """Returns the other PC's publisher key."""
        theirs, is_sent, deadline = None, False, self._clock.monotonic() + CONFIRM_S
        while not (theirs and is_sent):
            job.check()
            if self._clock.monotonic() > deadline:
                raise _TryFailedError(MemberCode.TOO_SLOW())
            if question.is_confirmed is False:
                with contextlib.suppress(LinkError):
                    channel.send(encode(Verdict(None)))
                # Closing with the other verdict unread resets the connection, and Windows then drops ours.
                channel.await_end(_PARTING_S)
                raise _TryFailedError(MemberCode.REFUSED_HERE(name=_name_of(channel)))
            if question.is_confirmed and not is_sent:
                channel.send(encode(Verdict(self._publisher())))
                is_sent = True
            elif (message := channel.take(_MAX_MESSAGE_BYTES)) is not None:
                if theirs or not (theirs := decode(_VERDICTS, message).publisher):
                    raise _TryFailedError(MemberCode.REFUSED_THERE(name=_name_of(channel)))
            elif wait_ready([channel], [], _POLL_S):
                channel.pump()
        return theirs

    def _welcome(self, channel: Channel, newcomer: PairedPc) -> Paired:
        membership = self._network.membership
        invite = membership.invite(self._publisher(), replace=False)  # founds the swarm if there is none
        addresses = {pin: [(a.host, a.port) for a in known] for pin, known in membership.addresses().items()}
        introduction, paired = self._trust.introduce(newcomer), self._roster.paired(self._roster.stored)
        self._trust.record([newcomer], is_first_hand=True)
        channel.send(encode(Welcome(invite.secret, membership.founder, addresses, introduction, paired)))
        channel.receive(0, _WELCOME_S + HANDSHAKE_S)
        return Paired(newcomer.name, newcomer.key)

    def _enter(self, channel: Channel, address: Address, inviter: PairedPc) -> Paired:
        welcome = decode(_WELCOMES, channel.receive(_MAX_MESSAGE_BYTES, _WELCOME_S))
        others = {pin: [Address(*place) for place in places] for pin, places in welcome.addresses.items()}
        others[inviter.key[: len(welcome.founder)]] = [Address(channel.host, address.port)]
        self._network.membership.join(Invite(welcome.secret, welcome.founder, inviter.publisher, ()), others)
        with self._roster.changing() as stored:
            stored.introduction = welcome.introduction
            if stored.epoch != self._roster.epoch:  # it was a member before, under an earlier secret
                stored.epoch, stored.members = self._roster.epoch, {}
        self._trust.record([inviter], is_first_hand=True)
        self._trust.record(welcome.paired)
        with contextlib.suppress(LinkError):
            channel.send(b"")
        return Paired(inviter.name, inviter.key)
