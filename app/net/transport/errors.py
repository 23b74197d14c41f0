"""What can go wrong between two machines. `error.message.code` is a LinkCode, or a donor's refusal."""

from app.errors import PotluckError
from app.messages.message import Message
from app.messages.net import LinkCode


class LinkError(PotluckError):
    """The connection failed, or the peer fell silent. The message is a whole sentence."""


class ProtocolError(LinkError):
    """The peer broke the protocol."""

    def __init__(self, fault: Message | str) -> None:
        """Plain text is for a fault that only the log tells of."""
        super().__init__(LinkCode.PROTOCOL_BROKEN(detail=fault) if isinstance(fault, str) else fault)


class NotListeningError(LinkError):
    """The other PC is there, and nothing listens at the port."""


class RefusedError(LinkError):
    """The two machines understood each other, and will not work together."""
