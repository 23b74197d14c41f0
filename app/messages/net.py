"""Messages about connections, swarms and this PC's network."""

from app.messages.message import Code


class NetCode(Code):
    pass
