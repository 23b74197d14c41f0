"""What a client may ask of the node. Each command names the type of its result."""

from typing import Any, ClassVar, Generic, Literal, TypeVar

import msgspec

from app.config.keys import Hex32
from app.config.settings import Settings
from app.jobs import Notice, Progress
from app.messages.message import Message
from app.schema import results
from app.schema.completions import CompletionRequest, Ending
from app.schema.documents import Document, Fitted
from app.schema.fit import Capacity, Footprint
from app.schema.pool import Inviter, Paired, PairingCode, PairingOpen, Pool
from app.schema.requests import ChatMessage, Natural, RunOptions, Sampling, Think
from app.schema.search import Findings, Verdict
from app.schema.traits import TokenCounts, Traits

CONTROL_VERSION = 1
# Counts the additions that leave older clients and nodes working. 0 is release 0.1, and 1 has message codes.
CONTROL_REVISION = 1
MAX_MESSAGE_BYTES = 128 << 20

Result = TypeVar("Result")


class Command(msgspec.Struct, Generic[Result]):
    """Each subclass spells out its tag, so that renaming a class changes nothing on the socket."""

    returns: ClassVar[Any] = None


class Connect(Command[None], tag="Connect"):
    """Has the node go online, unless it already is. It sends a Notice for each option that it ignores."""

    discover: Literal["off", "lan", "internet"]
    discover_was_given: bool = False
    listen: str | None = None
    peers: list[str] = []
    kernels: str = ""
    strict_builds: bool = False
    stun: tuple[str, ...] = ()
    dht_bootstrap: tuple[str, ...] = ()
    after_first_run: bool = False  # peers are not looked for until the owner has said with whom to work
    gpu: str = ""


class Add(Command[results.Added], tag="Add"):
    returns = results.Added
    source: str  # an absolute path or a hub id
    name: str | None = None
    precision: Literal["q8", "q4"] | None = None
    threads: Natural = 0
    environment: dict[str, str] = {}  # the client's variables that concern the hub
    keep: Natural | None = None  # bytes of the weights to store here; other PCs get the rest from the hub
    chat_template: str = ""  # its text; `source` may then also name a model that is already here
    # The pool takes it up, and the command returns when it can run. `source` may then also name a model that
    # is already here. If the client hangs up, the work goes on: only CancelTogether ends it.
    together: bool = False
    resumes: bool = False  # an unfinished download of `source` goes on with the options that it began with


class CancelTogether(Command[None], tag="CancelTogether"):
    """Withdraws an entry of `Status.together`, also one that has failed."""

    id: str  # or its source, for a client that has not seen it listed yet


class AnswerRequest(Command[None], tag="AnswerRequest"):
    """The owner's answer to an entry of `Status.requests`."""

    id: str
    question: str  # as it was shown, so that a late answer to one question never answers the next
    agrees: bool


class Publish(Command[results.Added], tag="Publish"):
    returns = results.Added
    folder: str
    name: str | None = None


class Get(Command[results.Added], tag="Get"):
    """Fetches all of a model from peers, and perhaps writes its files out."""

    returns = results.Added
    model: str
    folder: str | None = None


class Mount(Command[None], tag="Mount"):
    """Sends Mounted, and then keeps the model's folder readable until it is cancelled."""

    model: str
    lazy: bool  # the client has the shim


class Remove(Command[results.Removed], tag="Remove"):
    returns = results.Removed
    model: str


class ListModels(Command[results.Models], tag="ListModels"):
    returns = results.Models


class Search(Command[Findings], tag="Search"):
    returns = Findings
    text: str
    environment: dict[str, str] = {}  # as in `Add`
    waits_for_peers: bool = False  # a node that has just started has met none


class CheckModel(Command[Verdict], tag="CheckModel"):
    """Reads the header or the config of a model that a search has found on the hub."""

    returns = Verdict
    source: str
    precision: Literal["q8", "q4"] | None = None
    environment: dict[str, str] = {}


class Chat(Command[results.Reply], tag="Chat"):
    returns = results.Reply
    model: str | None
    prompt: list[ChatMessage] | str
    sampling: Sampling = Sampling()
    max_tokens: Natural | None = None
    options: RunOptions = msgspec.field(default_factory=RunOptions, name="placement")
    think: Think | None = None
    ending: Ending = "reply"
    as_recommended: bool = False  # the publisher's sampling, if it is known, replaces `sampling`
    takes_back: bool = False  # the client heeds TakenBack


class GetTraits(Command[Traits], tag="GetTraits"):
    returns = Traits
    model: str


class CountTexts(Command[TokenCounts], tag="CountTexts"):
    """The tokens of each by itself, estimated if far beyond the context. It stores nothing of the model."""

    returns = TokenCounts
    model: str
    texts: list[str]


class FitDocuments(Command[Fitted], tag="FitDocuments"):
    """Says which documents the model gets whole with this question, and finds excerpts of the others."""

    returns = Fitted
    model: str | None
    system: str
    question: str
    documents: list[Document]
    patience: Natural | None = None  # the most tokens that are worth waiting for


class ForgetChat(Command[None], tag="ForgetChat"):
    """Deletes the caches of a chat that is no longer saved."""

    id: str


class PlanChat(Command[results.PlanInfo], tag="PlanChat"):
    """Says how a chat would run, and changes nothing."""

    returns = results.PlanInfo
    model: str
    options: RunOptions = msgspec.field(default_factory=RunOptions, name="placement")


class Preload(Command[None], tag="Preload"):
    """Loads a model from this disk, so that the next chat with it starts at once. Peers hear nothing."""

    model: str
    options: RunOptions = msgspec.field(default_factory=RunOptions)


class Complete(Command[results.Completed], tag="Complete"):
    """A reply for another program, sent as Deltas. It downloads no model, and leaves out no message."""

    returns = results.Completed
    model: str
    request: CompletionRequest = msgspec.field(name="order")
    options: RunOptions = msgspec.field(default_factory=RunOptions, name="placement")
    route: str = ""  # of the API. Release 0.1 names none, and could not read the event Accepted.
    takes_back: bool = False  # the client heeds TakenBack


class CountTokens(Command[int], tag="CountTokens"):
    """Of the prompt that `Complete` would make. It waits for no reply."""

    returns = int
    model: str
    request: CompletionRequest


class DescribeModel(Command[results.ModelFacts], tag="DescribeModel"):
    """It stores nothing of the model."""

    returns = results.ModelFacts
    model: str


class Score(Command[results.Scores], tag="Score"):
    returns = results.Scores
    model: str
    text: str
    options: RunOptions = msgspec.field(default_factory=RunOptions, name="placement")


class Bench(Command[results.Benchmark], tag="Bench"):
    returns = results.Benchmark
    model: str | None = None
    threads: Natural = 0


class GetStatus(Command[results.Status], tag="GetStatus"):
    returns = results.Status


class GetPool(Command[Pool], tag="GetPool"):
    returns = Pool


class Diagnose(Command[results.Status], tag="Diagnose"):
    """Waits for the checks of how this PC can be reached."""

    returns = results.Status


class Watch(Command[None], tag="Watch"):
    """Sends an Overview now and after every change, until it is cancelled."""


class Hold(Command[None], tag="Hold"):
    """Sends Held, and then keeps a node that another command started from ending, until it is cancelled."""


class Configure(Command[Settings], tag="Configure"):
    """Also makes the node read the trusted keys again."""

    returns = Settings
    changes: dict[str, Any] = {}


class AttachClaim(Command[results.Added], tag="AttachClaim"):
    returns = results.Added
    token: str


class VerifyStore(Command[results.Verified], tag="VerifyStore"):
    returns = results.Verified


class MoveStore(Command[None], tag="MoveStore"):
    folder: str


class Trust(Command[None], tag="Trust"):
    key: Hex32
    label: str | None  # None removes the key


class SetMetered(Command[None], tag="SetMetered"):
    metered: bool


class DiscardDownload(Command[None], tag="DiscardDownload"):
    repository: str


class Block(Command[None], tag="Block"):
    key: str
    blocked: bool = True


class MakeInvite(Command[results.Invitation], tag="MakeInvite"):
    returns = results.Invitation
    replace: bool = False


class Join(Command[None], tag="Join"):
    link: str
    trust: bool = False  # whether to trust the inviter's model names


class OpenPairing(Command[Paired], tag="OpenPairing"):
    """Sends PairingOpen, then a PairingCode for each PC that asks to join, and a Notice if that fails."""

    returns = Paired


class FindInviters(Command[list[Inviter]], tag="FindInviters"):
    returns = list[Inviter]


class Pair(Command[Paired], tag="Pair"):
    """Asks to join the swarm of the PC at that address, and sends a PairingCode."""

    returns = Paired
    address: str


class AnswerPairing(Command[None], tag="AnswerPairing"):
    code: str  # that the owner has confirmed; any other text refuses


class RemoveMember(Command[results.Invitation], tag="RemoveMember"):
    returns = results.Invitation
    pc: str  # its name, its key or the first digits of that


class RenamePc(Command[None], tag="RenamePc"):
    pc: str  # empty for this PC
    name: str  # empty for the name that the PC has by itself


class Leave(Command[None], tag="Leave"):
    pass


class Quit(Command[None], tag="Quit"):
    """Ends the node's process, as SIGTERM does. Windows has no signal that lets a process tidy up."""


class Caller(msgspec.Struct):
    """What a client says of itself. It is sent among a command's fields, where release 0.1 ignores it."""

    revision: int = 0


class Text(msgspec.Struct, tag="Text"):
    text: str


class Held(msgspec.Struct, tag="Held"):
    pass


class Overview(msgspec.Struct, tag="Overview"):
    status: results.Status
    models: results.Models
    coverage: list[results.Coverage]
    given: results.UsageByDay
    capacity: Capacity = msgspec.field(default_factory=Capacity)
    footprints: dict[str, Footprint] = {}  # by root, and for the catalogue by name


class Done(msgspec.Struct, tag="Done"):
    result: Any


class Failed(msgspec.Struct, tag="Failed"):
    message: Message
    needs_consent: bool = False
    code: str = ""  # of an InputError


Event = (
    Progress
    | Notice
    | Text
    | Held
    | Overview
    | results.Mounted
    | results.Delta
    | results.Accepted
    | results.TakenBack
    | PairingOpen
    | PairingCode
)


class ControlEndpoint(msgspec.Struct):
    """How to reach the running node. Only its user can read this file."""

    address: str
    secret: bytes
    format: int = CONTROL_VERSION
    revision: int = 0
    resident: bool = True  # or else it ends with the commands that use it
