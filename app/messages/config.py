"""Messages about settings, keys and the files that hold them."""

from app.messages.message import Code


class ConfigCode(Code):
    pass
