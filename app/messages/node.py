"""Messages about the running node and its commands."""

from app.messages.message import Code


class NodeCode(Code):
    pass
