"""Messages about prompts, templates and tools."""

from app.messages.message import Code


class ChatCode(Code):
    pass
