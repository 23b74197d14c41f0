"""The PCs that work together, as `potluck pool` and the Swarm page show them."""

import msgspec

MAX_NAME_CHARACTERS = 64


class PoolPc(msgspec.Struct):
    """The figures of a PC that is offline are those that it last told."""

    name: str
    key: str
    online: bool
    ram: int = 0  # that it gives, whether or not it holds a model; 0 if it does not contribute
    ram_used: int = 0
    disk: int = 0
    disk_used: int = 0
    installed_ram: int = 0  # 0 if it is not known
    paused: str = ""  # a PauseReason, unless a later release has sent another
    replies: int = 0  # that it is helping with now
    last_seen: int = 0  # in seconds since 1970; 0 while it is online
    this_pc: bool = False
    member: bool = True  # of this PC's private swarm; in the open swarm, peers are listed while linked
    founder: bool = False
    paired: bool = False  # with this PC, directly or through other paired members
    blocked: bool = False
    # It runs release 0.1, which takes no requests, and tells its RAM only while it holds a model.
    old_release: bool = False
    publisher: str = ""  # the key that signs its models and requests, as it states it
    gpu_memory: int = 0  # the part of `ram` that is a graphics card's

    @property
    def available(self) -> bool:
        return self.online and not self.paused


class Pool(msgspec.Struct):
    pcs: list[PoolPc] = []  # this PC first, then those that are online
    ram: int = 0  # given by the PCs that are available now, this one included
    disk: int = 0

    @property
    def others(self) -> list[PoolPc]:
        return [pc for pc in self.pcs if not pc.this_pc and not pc.blocked]


class Inviter(msgspec.Struct):
    """A PC on this network that shows "Add a PC"."""

    name: str
    address: str


class PairingOpen(msgspec.Struct, tag="PairingOpen"):
    """By what a newcomer knows this PC."""

    name: str
    addresses: list[str]


class PairingCode(msgspec.Struct, tag="PairingCode"):
    """The other PC must show the same code. The owner's answer goes back as an AnswerPairing."""

    code: str
    name: str  # of the other PC

    @property
    def spaced(self) -> str:
        return f"{self.code[:3]} {self.code[3:]}"


class Paired(msgspec.Struct):
    name: str
    key: str
