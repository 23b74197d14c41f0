"""Messages about checkpoints, packs and kernels."""

from app.messages.message import Code


class EngineCode(Code):
    pass
