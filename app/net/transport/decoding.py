"""Turns a peer's bytes into a typed message, or into the peer's error."""

from typing import TypeVar

import msgspec

from app.messages.net import LinkCode
from app.net.transport.errors import ProtocolError

Decoded = TypeVar("Decoded")


def decode(decoder: msgspec.msgpack.Decoder[Decoded], data: bytes) -> Decoded:
    try:
        return decoder.decode(data)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise ProtocolError(LinkCode.MALFORMED(detail=str(error)[:100])) from None
