"""What peers say to each other once connected. No I/O. docs/protocol.md describes each message."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from typing import Annotated

import msgspec

from app.config.keys import Hex32
from app.engine.stage import MAX_MICROBATCH
from app.engine.state import MAX_BATCH
from app.messages.donor import RefusalCode, pause_reason
from app.messages.message import Message
from app.net.transport.decoding import decode
from app.store.claims import MAX_CLAIMS, Claim
from app.store.manifest import MAX_CHUNK_BYTES, MAX_CHUNKS, MAX_MANIFEST_BYTES, Kind

MAX_MODELS = 64  # in one announcement
MAX_LICENCE_CHARACTERS = 64
ENVELOPE_BYTES = 1024  # what a message may take besides its payload
MAX_ECHO_BYTES = 1 << 16
MAX_ECHO_KEYS = 12
MAX_AHEAD = 16  # rows that may be in the stages at once while a chatter guesses
MAX_CONVERSATIONS = 32  # whose caches a chatter keeps
MAX_DATA_BYTES = MAX_CHUNK_BYTES + ENVELOPE_BYTES

Bitmap = Annotated[bytes, msgspec.Meta(max_length=MAX_CHUNKS // 8)]
Index = Annotated[int, msgspec.Meta(ge=0, le=1 << 32)]
Amount = Annotated[int, msgspec.Meta(ge=0, le=1 << 50)]
Token = Annotated[bytes, msgspec.Meta(min_length=16, max_length=16)]
Proof = Annotated[bytes, msgspec.Meta(max_length=64)]


class Layout(msgspec.Struct, frozen=True, array_like=True):
    """Of a model's routed experts or a dense one's layers. It is only shown; computing goes by the pack."""

    layers: Annotated[int, msgspec.Meta(ge=1, le=256)]
    experts: Annotated[int, msgspec.Meta(ge=1, le=1024)]
    expert_bytes: Amount
    is_dense: bool = False


class Holding(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a donor has of one model. In the shares of a dense model, each layer counts as one expert."""

    root: Hex32
    kind: Kind
    manifest_bytes: Annotated[int, msgspec.Meta(ge=1, le=MAX_MANIFEST_BYTES)]
    total_bytes: Annotated[int, msgspec.Meta(ge=0, le=MAX_CHUNKS * MAX_CHUNK_BYTES)]
    claims: Annotated[tuple[Claim, ...], msgspec.Meta(max_length=MAX_CLAIMS)] = ()
    chunks: Bitmap = b""  # on its disk
    spare: Bitmap = b""  # chunks that it holds, or means to, only because they are rare
    share: Bitmap = b""  # experts that it runs from RAM, or means to
    slow_share: Bitmap = b""  # experts that it runs from its disk, or means to
    running: Bitmap = b""  # those of both shares that are ready
    pinned: Bitmap = b""  # layers that it runs whole, or means to, because a chatter asked
    layers: Bitmap = b""  # those that it is ready to run whole
    ram: Amount = 0  # that it would reshape at a chatter's request
    cache_room: Amount = 0  # RAM that its weights leave for caches
    speed: Amount = 0  # bytes of weights a second
    layout: Layout | None = None
    licence: Annotated[str, msgspec.Meta(max_length=MAX_LICENCE_CHARACTERS)] = ""
    leaving: Annotated[str, msgspec.Meta(max_length=32)] = ""  # why it only finishes the replies in hand
    asked: bool = False  # a member asked the pool for it, so other donors take it up only with consent


def usual_layout(holdings: Iterable[Holding]) -> Layout | None:
    votes = Counter(holding.layout for holding in holdings if holding.layout)
    return max(votes, key=votes.__getitem__, default=None)


class Announcement(msgspec.Struct, frozen=True):
    holdings: Annotated[tuple[Holding, ...], msgspec.Meta(max_length=MAX_MODELS)] = ()


class GetManifest(msgspec.Struct, tag=1, array_like=True):
    root: Hex32
    offset: Index


class GetChunk(msgspec.Struct, tag=2, array_like=True):
    root: Hex32
    index: Index


class RunExperts(msgspec.Struct, tag=3, array_like=True):
    root: Hex32
    layer: Index
    rows: Annotated[int, msgspec.Meta(ge=1, le=MAX_BATCH)]
    inputs: bytes
    experts: bytes
    gates: bytes


class Data(msgspec.Struct, tag=4, array_like=True):
    payload: bytes


class Refusal(msgspec.Struct, tag=5, array_like=True):
    reason: Annotated[str, msgspec.Meta(max_length=200)]  # in English, for a peer that does not know the code
    busy: bool = False  # asking again in a moment may work
    code: Annotated[str, msgspec.Meta(max_length=32)] = ""  # release 0.1 neither sends nor reads it
    leaving: Annotated[str, msgspec.Meta(max_length=32)] = ""  # as in `Holding`, with the code "leaving"

    @classmethod
    def of(cls, code: RefusalCode, *, busy: bool = False, leaving: str = "") -> "Refusal":
        refusal = cls("", busy, code.name.lower(), leaving)
        # Release 0.1 prints the reason after the donor's name, inside a sentence of its own.
        refusal.reason = str(refusal.message).removeprefix("The donor ").removesuffix(".")
        return refusal

    @property
    def message(self) -> Message:
        code = RefusalCode.__members__.get(self.code.upper(), RefusalCode.OTHER)
        if code is RefusalCode.OTHER:
            return code(text=self.reason)
        return code(reason=pause_reason(self.leaving)) if code is RefusalCode.LEAVING else code()


class Echo(msgspec.Struct, tag=6, array_like=True):
    """The answer has a byte for each key, 1 if the donor is linked to it, and then `size` zeros."""

    size: Annotated[int, msgspec.Meta(ge=0, le=MAX_ECHO_BYTES)] = 0
    keys: Annotated[tuple[Hex32, ...], msgspec.Meta(max_length=MAX_ECHO_KEYS)] = ()


class Reshape(msgspec.Struct, tag=7, array_like=True):
    """Asks a donor to hold these layers whole, with room for so long a conversation."""

    root: Hex32
    first: Index
    end: Index
    positions: Index


class OpenStage(msgspec.Struct, tag=8, array_like=True):
    root: Hex32
    first: Index
    end: Index
    conversation: Token
    run: Token  # names this opening of all the stages
    lasting: bool  # the cache is to outlive the channel
    upstream: Hex32 | None  # the donor that may pass microbatches to this one
    downstream: Hex32 | None
    all_know_guesses: bool = False  # every donor of the run has that capability, and keeps to its rules
    settled: Index | None = None  # the chatter has no use for what the cache has beyond so many positions
    copy_of: Token | None = None  # the chatter's conversation with which this one shares those positions
    kept: Annotated[tuple[Token, ...], msgspec.Meta(max_length=MAX_CONVERSATIONS)] = ()  # its others to keep
    background: bool = False  # nobody waits for it, so it gives way to all other work and caches


class StageOpened(msgspec.Struct, tag=9, array_like=True):
    """How far the stage remembers the conversation."""

    length: Index
    stops: Annotated[tuple[Index, ...], msgspec.Meta(max_length=2)] | None


class StageInput(msgspec.Struct, tag=10, array_like=True):
    """A microbatch of the residual stream, for the stage that begins at `layer`. A donor signs it."""

    run: Token
    layer: Index
    serial: Index
    position: Index
    rows: Annotated[int, msgspec.Meta(ge=1, le=MAX_MICROBATCH)]
    marks: bool
    values: bytes
    signature: Proof = b""

    def digest(self) -> bytes:
        facts = self.run, self.layer, self.serial, self.position, self.rows, self.marks
        return hashlib.sha256(encode(facts) + self.values).digest()


def statement(microbatch: StageInput, digest: bytes, names_place: bool) -> bytes:
    """What is signed for the microbatch in this place, if it has this digest.

    Release 0.1 does not name the place. Its signature may therefore be that of any other microbatch.
    """
    if names_place:
        return b"potluck microbatch\n" + encode((microbatch.run, microbatch.layer, microbatch.serial, digest))
    return b"potluck piece\n" + digest


class StageOutput(msgspec.Struct, tag=11, array_like=True):
    """A stage's output. If its input came from a donor, the digest and signature say what that was."""

    serial: Index
    values: bytes
    forwarded: bool
    input_digest: Proof = b""
    input_signature: Proof = b""


class StageInputs(msgspec.Struct, tag=20, array_like=True):
    """Microbatches that may be cancelled, and may be run as one batch with others that wait."""

    inputs: Annotated[tuple[StageInput, ...], msgspec.Meta(min_length=1, max_length=MAX_AHEAD)]


class StageOutputs(msgspec.Struct, tag=21, array_like=True):
    """The outputs of the microbatches that were run as one batch, and how long that took."""

    outputs: Annotated[tuple[StageOutput, ...], msgspec.Meta(min_length=1, max_length=MAX_AHEAD)]
    seconds: Annotated[float, msgspec.Meta(ge=0, le=3600)]


class Confirm(msgspec.Struct, tag=22, array_like=True):
    """So many positions are real. Any rows beyond them are guesses."""

    run: Token
    layer: Index
    length: Index


class Rewind(msgspec.Struct, tag=23, array_like=True):
    """Cancels the microbatches before this one, which will begin at this position."""

    run: Token
    layer: Index
    serial: Index
    position: Index


class OpenTogether(msgspec.Struct, tag=12, array_like=True):
    """The rest of the channel carries the messages of swarm/together/protocol.py."""


StageRequest = StageInput | StageInputs | Confirm | Rewind
Request = GetManifest | GetChunk | RunExperts | Echo | Reshape | OpenStage | StageRequest | OpenTogether
Answer = Data | Refusal
StageAnswer = Data | Refusal | StageOpened | StageOutput | StageOutputs

encode = msgspec.msgpack.encode
_ANNOUNCEMENTS = msgspec.msgpack.Decoder(Announcement)
_REQUESTS: msgspec.msgpack.Decoder[Request] = msgspec.msgpack.Decoder(Request)
_ANSWERS: msgspec.msgpack.Decoder[Answer] = msgspec.msgpack.Decoder(Answer)
_STAGE_ANSWERS: msgspec.msgpack.Decoder[StageAnswer] = msgspec.msgpack.Decoder(StageAnswer)


def read_announcement(data: bytes) -> dict[str, Holding]:
    return {holding.root: holding for holding in decode(_ANNOUNCEMENTS, data).holdings}


def read_request(data: bytes) -> Request:
    return decode(_REQUESTS, data)


def read_answer(data: bytes) -> Answer:
    return decode(_ANSWERS, data)


def read_stage_answer(data: bytes) -> StageAnswer:
    return decode(_STAGE_ANSWERS, data)
