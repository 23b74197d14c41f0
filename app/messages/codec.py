"""Messages on the control socket, where they keep their codes: hooks for msgspec."""

from typing import Any

from app.messages import (  # noqa: F401
    catalogue,
    chat,
    client,
    config,
    documents,
    donor,
    engine,
    gpu,
    hub,
    members,
    net,
    node,
    search,
    store,
    together,
    window,
)
from app.messages.common import CommonCode
from app.messages.message import Code, Message


def _name(code: Code) -> str:
    return f"{type(code).__name__}.{code.name}"


CODES = {_name(code): code for area in Code.__subclasses__() for code in area}


def to_builtins(message: Message) -> dict[str, Any]:
    """The English text goes along for a client of another release, which may not know the code."""
    return {"code": _name(message.code), "arguments": dict(message.arguments), "text": str(message)}


def from_builtins(kind: type, value: Any) -> Any:
    if isinstance(value, str):  # from a node of release 0.1
        return CommonCode.VERBATIM(text=value) if value else CommonCode.NOTHING()
    if (code := CODES.get(value["code"])) is None:
        return CommonCode.VERBATIM(text=value["text"])
    return code(**{name: _argument(item) for name, item in value["arguments"].items()})


def _argument(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_argument(item) for item in value]
    return from_builtins(Message, value) if isinstance(value, dict) else value
