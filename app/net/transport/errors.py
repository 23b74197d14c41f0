"""What can go wrong between two machines. The text completes a sentence that begins with the peer."""

from app.errors import PotluckError


class LinkError(PotluckError):
    """The connection failed, or the peer fell silent."""


class ProtocolError(LinkError):
    """The peer broke the protocol."""


class RefusedError(LinkError):
    """The two machines understood each other, and will not work together."""
