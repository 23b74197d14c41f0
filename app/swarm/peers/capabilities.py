"""The optional parts of the peer protocol, and the operation sets, that two machines have in common."""

import enum
from collections.abc import Collection

import msgspec

from app.messages.message import Message
from app.messages.net import NetCode
from app.net.transport.handshake import Build, Hello
from app.swarm.peers.protocol import Holding


class Capability(enum.StrEnum):
    """A group of messages. A hello lists the values, and a group is used only if both sides list it."""

    EXPERTS = "experts"  # RunExperts
    LAYERS = "layers"  # Reshape, OpenStage and the messages of a stage
    GUESSES = "guesses"  # StageInputs, StageOutputs, Confirm, Rewind, and two fields of OpenStage
    CONVERSATIONS = "conversations"  # a donor heeds `copy_of` and `kept` in OpenStage
    BACKGROUND = "background"  # a donor heeds `background` in OpenStage
    TOGETHER = "together"  # OpenTogether, and what follows it


# Release 0.1 has these and lists none. Never add to them.
IMPLIED_CAPABILITIES = (Capability.EXPERTS, Capability.LAYERS)


def capabilities_of(hello: Hello) -> Collection[str]:
    return IMPLIED_CAPABILITIES if hello.capabilities is None else hello.capabilities


def usable_part(holding: Holding, shared: Collection[str]) -> Holding:
    """Leaves out what could be asked for only with a capability that is not shared."""
    if Capability.LAYERS not in shared:
        holding = msgspec.structs.replace(holding, pinned=b"", layers=b"", ram=0)
    runs_shares = Capability.LAYERS if holding.layout and holding.layout.is_dense else Capability.EXPERTS
    if runs_shares not in shared:
        holding = msgspec.structs.replace(holding, share=b"", slow_share=b"", running=b"")
    return holding


def missing_operations(root: str, needed: Collection[str], ours: Build, theirs: Build) -> Message | None:
    """Why the other machine cannot compute this model with this one, if it cannot."""
    if lacking := sorted(name for name in needed if name not in theirs.operation_sets):
        return NetCode.PEER_LACKS_OPERATIONS(model=root[:12], sets=lacking)
    if differing := sorted(n for n in needed if theirs.operation_sets[n] != ours.operation_sets.get(n)):
        return NetCode.OPERATIONS_DIFFER(model=root[:12], sets=differing)
    return None
