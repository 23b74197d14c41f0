"""What two machines tell each other in the handshake, and whether they can then work together."""

import hmac
from dataclasses import dataclass, field
from typing import Annotated, Literal

import msgspec
from nacl.signing import SigningKey

from app.config.keys import Hex32, is_signed, public_key
from app.net.transport.errors import ProtocolError
from app.net.transport.noise import KeyPair

PROTOCOL_VERSION = 1
PROLOGUE = b"potluck"
_BINDING = b"potluck noise key\n"

Label = Annotated[str, msgspec.Meta(max_length=200)]
# A link carries announcements both ways. A lane carries one side's requests. An errand's first message
# says what it is for. A return is a lane that the callee has asked for, and carries the callee's requests.
Purpose = Literal["link", "lane", "errand", "return"]


class Build(msgspec.Struct, frozen=True):
    arithmetic: int
    known_answer: Label
    source: Label
    isa: Label
    compiler: Label


class Hello(msgspec.Struct, frozen=True):
    protocol: int
    key: Hex32
    signature: bytes  # of the Noise static key, by `key`
    name: Label
    build: Build
    strict: bool
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)]  # 0 if it does not listen
    purpose: Purpose


@dataclass
class Identity:
    """This machine, as others see it."""

    signing_key: SigningKey
    name: str
    build: Build
    strict: bool = False
    port: int = 0
    secret: bytes | None = None  # of its private swarm
    static: KeyPair = field(
        default_factory=KeyPair
    )  # new in each run, so it tells two holders of a key apart

    def derive(self, use: str) -> bytes | None:
        return hmac.digest(self.secret, f"potluck {use}".encode(), "sha256") if self.secret else None

    @property
    def key(self) -> str:
        return public_key(self.signing_key)

    def hello(self, purpose: Purpose) -> Hello:
        signature = self.signing_key.sign(_BINDING + self.static.public).signature
        return Hello(
            PROTOCOL_VERSION, self.key, signature, self.name, self.build, self.strict, self.port, purpose
        )


def read_hello(payload: bytes, their_static: bytes) -> Hello:
    try:
        hello = msgspec.msgpack.decode(payload, type=Hello)
    except (msgspec.MsgspecError, ValueError, RecursionError):
        raise ProtocolError("sent a greeting that makes no sense") from None
    if not is_signed(hello.key, _BINDING + their_static, hello.signature):
        raise ProtocolError("could not prove its identity")
    return hello


def objection(ours: Hello, theirs: Hello) -> str | None:
    """Both sides reach the same verdict from the same two greetings."""
    for name, mine, other in (
        ("protocol version", ours.protocol, theirs.protocol),
        ("arithmetic version", ours.build.arithmetic, theirs.build.arithmetic),
    ):
        if mine != other:
            older = "this PC" if mine < other else "that PC"
            return f"has {name} {other}, and this PC has {mine}: update Potluck on {older}"
    if ours.build.known_answer != theirs.build.known_answer:
        return "has another known-answer digest, so one of the two computes wrongly: reinstall Potluck"
    if ours.strict or theirs.strict:
        for name, attribute in (("source hash", "source"), ("ISA", "isa"), ("compiler", "compiler")):
            here, there = getattr(ours.build, attribute), getattr(theirs.build, attribute)
            if here != there:
                return f"has the {name} {there!r}, and this PC {here!r}: unset POTLUCK_STRICT_BUILDS on both"
    return None
