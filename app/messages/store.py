"""Messages about the store, the hub, and finding, adding and fetching models."""

from app.messages.message import Code


class StoreCode(Code):
    pass
