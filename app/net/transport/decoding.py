"""Turns a peer's bytes into a typed message, or into the peer's error."""

from typing import TypeVar

import msgspec

from app.net.transport.errors import ProtocolError

Message = TypeVar("Message")


def decode(decoder: msgspec.msgpack.Decoder[Message], data: bytes, noun: str = "message") -> Message:
    try:
        return decoder.decode(data)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise ProtocolError(f"sent a {noun} that makes no sense ({error!s:.100})") from None
