"""Messages about where a reply runs, and about the donors that compute it."""

from app.messages.message import Code


class ClientCode(Code):
    pass
