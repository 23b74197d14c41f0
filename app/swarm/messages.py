"""What peers say to each other once connected. No I/O. docs/protocol.md describes each message."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from app.engine.state import MAX_BATCH
from app.keys import Hex32
from app.net.decoding import decode
from app.store.claims import MAX_CLAIMS, Claim
from app.store.manifest import MAX_CHUNK_BYTES, MAX_CHUNKS, MAX_MANIFEST_BYTES, Kind

MAX_MODELS = 64  # in one announcement
MAX_LICENCE_CHARACTERS = 64
ENVELOPE_BYTES = 1024  # what a message may take besides its payload
MAX_DATA_BYTES = MAX_CHUNK_BYTES + ENVELOPE_BYTES

Mask = NDArray[np.bool_]
Bitmap = Annotated[bytes, msgspec.Meta(max_length=MAX_CHUNKS // 8)]
Index = Annotated[int, msgspec.Meta(ge=0, le=1 << 32)]


def to_bitmap(mask: Mask) -> bytes:
    return np.packbits(mask, bitorder="little").tobytes().rstrip(b"\0")


def from_bitmap(bitmap: bytes, count: int) -> Mask:
    """Bits beyond the end are zeros."""
    mask = np.zeros(count, np.bool_)
    bits = np.unpackbits(np.frombuffer(bitmap[: (count + 7) // 8], np.uint8), bitorder="little")[:count]
    mask[: len(bits)] = bits
    return mask


def union(bitmaps: Iterable[bytes], count: int) -> Mask:
    mask = np.zeros(count, np.bool_)
    for bitmap in bitmaps:
        mask |= from_bitmap(bitmap, count)
    return mask


class Layout(msgspec.Struct, frozen=True, array_like=True):
    """Of a model's routed experts. It is only shown; what is computed goes by the pack."""

    layers: Annotated[int, msgspec.Meta(ge=1, le=256)]
    experts: Annotated[int, msgspec.Meta(ge=1, le=1024)]
    expert_bytes: Index


class Holding(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a donor has of one model."""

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
    speed: Annotated[int, msgspec.Meta(ge=0, le=1 << 50)] = 0  # bytes of weights a second
    layout: Layout | None = None
    licence: Annotated[str, msgspec.Meta(max_length=MAX_LICENCE_CHARACTERS)] = ""
    leaving: Annotated[str, msgspec.Meta(max_length=32)] = ""  # why it only finishes the replies in hand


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
    reason: Annotated[str, msgspec.Meta(max_length=200)]
    busy: bool = False  # asking again in a moment may work


Request = GetManifest | GetChunk | RunExperts
Answer = Data | Refusal

encode = msgspec.msgpack.encode
_ANNOUNCEMENTS = msgspec.msgpack.Decoder(Announcement)
_REQUESTS: msgspec.msgpack.Decoder[Request] = msgspec.msgpack.Decoder(Request)
_ANSWERS: msgspec.msgpack.Decoder[Answer] = msgspec.msgpack.Decoder(Answer)


def read_announcement(data: bytes) -> dict[str, Holding]:
    return {holding.root: holding for holding in decode(_ANNOUNCEMENTS, data).holdings}


def read_request(data: bytes) -> Request:
    return decode(_REQUESTS, data)


def read_answer(data: bytes) -> Answer:
    return decode(_ANSWERS, data)
