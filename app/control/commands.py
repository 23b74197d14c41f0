"""What a client may ask of the node. Each command names the type of its result."""

from typing import Any, ClassVar, Generic, Literal, TypeVar

import msgspec

from app import reports
from app.jobs import Notice, Progress
from app.keys import Hex32
from app.options import Message, Natural, Placement, Sampling
from app.orders import Order
from app.settings import Settings

CONTROL_VERSION = 1
MAX_MESSAGE_BYTES = 128 << 20

Result = TypeVar("Result")


class Command(msgspec.Struct, Generic[Result], tag=True):
    returns: ClassVar[Any] = None


class Connect(Command[None]):
    """Joins the network, as far as the node has not already. It says what it cannot honour."""

    discover: Literal["off", "lan", "internet"]
    discover_was_given: bool = False
    listen: str | None = None
    peers: list[str] = []
    kernels: str = ""
    strict_builds: bool = False
    stun: tuple[str, ...] = ()
    dht_bootstrap: tuple[str, ...] = ()
    after_first_run: bool = False  # peers are not looked for until the owner has said with whom to work


class Add(Command[reports.Added]):
    returns = reports.Added
    source: str  # an absolute path or a hub id
    name: str | None = None
    precision: Literal["q8", "q4"] | None = None
    threads: Natural = 0
    environment: dict[str, str] = {}  # the client's variables that concern the hub
    keep: Natural | None = (
        None  # bytes of the weights that this PC stores; other PCs get the rest from the hub
    )


class Publish(Command[reports.Added]):
    returns = reports.Added
    folder: str
    name: str | None = None


class Get(Command[reports.Added]):
    """Fetches all of a model from peers, and perhaps writes its files out."""

    returns = reports.Added
    model: str
    folder: str | None = None


class Mount(Command[None]):
    """Sends Mounted, and then keeps the model's folder readable until it is cancelled."""

    model: str
    lazy: bool  # the client has the shim


class Remove(Command[reports.Removed]):
    returns = reports.Removed
    model: str


class ListModels(Command[reports.Models]):
    returns = reports.Models


class Chat(Command[reports.Reply]):
    returns = reports.Reply
    model: str | None
    prompt: list[Message] | str
    sampling: Sampling = Sampling()
    max_tokens: Natural | None = None
    placement: Placement = msgspec.field(default_factory=Placement)


class PlanChat(Command[reports.Plan]):
    """Says how a chat would run, and changes nothing."""

    returns = reports.Plan
    model: str
    placement: Placement = msgspec.field(default_factory=Placement)


class Complete(Command[reports.Completed]):
    """A reply for another program, sent as Pieces. It downloads no model, and leaves out no message."""

    returns = reports.Completed
    model: str
    order: Order
    placement: Placement = msgspec.field(default_factory=Placement)


class Score(Command[reports.Scores]):
    returns = reports.Scores
    model: str
    text: str
    placement: Placement = msgspec.field(default_factory=Placement)


class Bench(Command[reports.Benchmark]):
    returns = reports.Benchmark
    model: str | None = None
    threads: Natural = 0


class GetStatus(Command[reports.Status]):
    returns = reports.Status


class Diagnose(Command[reports.Status]):
    """Waits for the checks of how this PC can be reached."""

    returns = reports.Status


class Watch(Command[None]):
    """Sends an Overview now and after every change, until it is cancelled."""


class Configure(Command[Settings]):
    """Also makes the node read the trusted keys again."""

    returns = Settings
    changes: dict[str, Any] = {}


class AttachClaim(Command[reports.Added]):
    returns = reports.Added
    token: str


class VerifyStore(Command[reports.Verified]):
    returns = reports.Verified


class MoveStore(Command[None]):
    folder: str


class Trust(Command[None]):
    key: Hex32
    label: str | None  # none ends the trust


class SetMetered(Command[None]):
    metered: bool


class DiscardDownload(Command[None]):
    repository: str


class Block(Command[None]):
    key: str
    blocked: bool = True


class MakeInvite(Command[reports.Invitation]):
    returns = reports.Invitation
    replace: bool = False


class Join(Command[None]):
    link: str
    trust: bool = False  # also the inviter's model names


class Leave(Command[None]):
    pass


class Quit(Command[None]):
    """Ends the node's process, as SIGTERM does. Windows has no signal that lets a process tidy up."""


class Text(msgspec.Struct, tag=True):
    text: str


class Overview(msgspec.Struct, tag=True):
    status: reports.Status
    models: reports.Models
    coverage: list[reports.Coverage]
    given: reports.GivenByDay


class Done(msgspec.Struct, tag=True):
    result: Any


class Failed(msgspec.Struct, tag=True):
    message: str
    needs_consent: bool = False
    code: str = ""  # of an InputError


Event = Progress | Notice | Text | Overview | reports.Mounted | reports.Piece


class Contact(msgspec.Struct):
    """How to reach the running node. Only its user can read this file."""

    address: str
    secret: bytes
    format: int = CONTROL_VERSION
