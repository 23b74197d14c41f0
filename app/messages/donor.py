"""Messages about contributing: a donor's state, and why it steps aside."""

from app.messages.message import Code


class DonorCode(Code):
    pass
