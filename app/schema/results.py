"""What a node tells its clients. With `--json`, these are what the commands print."""

import datetime
from typing import Annotated, Literal

import msgspec

from app.config.settings import Settings
from app.messages.common import NO_MESSAGE
from app.messages.members import MemberCode
from app.messages.message import Message
from app.schema.completions import CallDelta, ToolCall
from app.schema.gpu import GpuStatus
from app.schema.help import HelpReport
from app.schema.pool import Pool
from app.schema.reachability import FirewallState, Reachability, Way
from app.schema.together import JointProgress, PoolRequest

# Who stands behind a model's name.
Signer = Literal["you", "catalogue", "trusted", "untrusted"]
# A reply becomes "suspect" only afterwards, when a machine that helped with it turns out to be faulty.
Checked = Literal["local", "spot-checked", "unchecked", "suspect"]
# Why a PC that contributes is not doing so at the moment.
PauseReason = Literal["", "alone", "paused", "network", "memory", "schedule", "battery", "metered", "busy"]


class Added(msgspec.Struct):
    name: str
    root: str
    bytes: int


class ModelInfo(msgspec.Struct):
    name: str
    root: str
    signer: Signer
    key: str = ""  # that signed the name
    kind: str = "pack"
    bytes: int = 0
    stored_bytes: int = 0
    mine: bool = False
    peers: int = 0  # that offer some of it
    donors: int = 0  # that run some of its experts
    licence: str = ""  # as its publisher or a peer states it
    covered_bytes: int = 0  # of the experts that those donors run

    @property
    def complete(self) -> bool:
        return 0 < self.bytes == self.stored_bytes


class CatalogueEntry(msgspec.Struct):
    name: str
    licence: str
    download_bytes: int
    bytes: int  # once it is packed
    ram_bytes: int = 0  # that all its PCs need together
    is_tested: bool = False  # with its real weights, and not only with random ones of its family
    is_ternary: bool = False
    title: str = ""
    summary: Message | None = None
    tier: int | None = None  # the GB of RAM for which it is recommended; None if it no longer is


class FoundModel(msgspec.Struct):
    """A file of another program's, which could be added."""

    name: str
    path: str
    bytes: int
    program: str


class Models(msgspec.Struct):
    models: list[ModelInfo]
    network: list[ModelInfo]
    catalogue: list[CatalogueEntry]
    unfinished: list[str]  # sources that are partly added
    found: list[FoundModel] = []

    def packs_by_name(self) -> dict[str, ModelInfo]:
        """As other programs see them. One that no trusted key names goes by its root."""
        packs = [model for model in (*self.models, *self.network) if model.kind == "pack"]
        return {model.root if model.signer == "untrusted" else model.name: model for model in packs}


class Invitation(msgspec.Struct):
    invite: str
    download: str = ""  # the page where Potluck is to be had, if this build knows it

    @property
    def paragraphs(self) -> list[Message]:
        """Of a message that can be sent to a friend as it is."""
        where = [MemberCode.WHERE_TO_GET(page=self.download)] if self.download else []
        return [MemberCode.INVITATION(link=self.invite), *where]


class Removed(msgspec.Struct):
    root: str


class Verified(msgspec.Struct):
    chunks: int
    damaged: int
    incomplete: list[str]  # the owner's models that now lack something


class Reply(msgspec.Struct):
    text: str
    tokens: list[int]
    prompt_tokens: int
    cached_tokens: int
    logits_sha256: str
    prompt_tokens_per_s: float
    tokens_per_s: float
    longest_pause_s: float
    finish: Literal["stop", "length", "cancelled"]
    seed: int
    split: str = "local"
    peers_used: int = 0
    failovers: int = 0
    hedges: int = 0
    checks: int = 0
    checked: Checked = "local"
    weight_bytes_fetched: int = 0
    expected_tokens_per_s: float = 0.0
    disk_bytes_read: int = 0  # of experts, as the router picked them
    gpu_bytes: int = 0  # of the model's weights on this PC's graphics card, when the reply ended
    left_out: int = 0  # of the oldest messages, for which the context had no room
    drafted: int = 0  # guessed tokens that the model ran
    accepted: int = 0  # those of them that were right
    # With other PCs: whether this one has the free RAM to do without them, and if so, the reply's speed
    # relative to an estimate of this PC alone. That is 0 if the reply was too short to tell.
    fits_here: bool = True
    gain: float = 0.0
    # The keys of the machines, graphics cards among them, some of whose work in it nobody has repeated.
    unconfirmed: list[str] = []

    @property
    def is_confirmed(self) -> bool:
        """Whether a second machine has repeated all that other PCs computed."""
        return self.checked == "spot-checked" and not self.unconfirmed


class TokenLogprobs(msgspec.Struct):
    token: bytes
    logprob: float | None  # none for a text's first token
    likeliest: list[tuple[bytes, float]]


class Delta(msgspec.Struct, tag="Piece"):
    text: str
    logprobs: list[TokenLogprobs] = msgspec.field(default_factory=list, name="odds")
    thought: str = ""
    calls: list[CallDelta] = []  # only constrained ones; `Completed` has all calls whole

    @classmethod
    def joined(cls, deltas: list["Delta"]) -> "Delta":
        logprobs = [entry for delta in deltas for entry in delta.logprobs]
        return cls("".join(it.text for it in deltas), logprobs, "".join(it.thought for it in deltas))


class TakenBack(msgspec.Struct, tag="TakenBack"):
    """Of the pieces of the reply that have been sent, all but the first `kept` were wrong."""

    kept: int


class Accepted(msgspec.Struct, tag="Accepted"):
    """Nothing is wrong with the request, though it may have to wait."""

    prompt_tokens: int


class Completed(msgspec.Struct):
    finish: Literal["stop", "length", "tool_calls", "cancelled"]
    prompt_tokens: int
    cached_tokens: int
    tokens: int
    calls: list[ToolCall]
    checked: Checked = "unchecked"  # a node of release 0.1 does not say
    thought_tokens: int = 0
    stop_text: str = ""  # that ended it
    prompt_tokens_per_s: float = 0.0
    tokens_per_s: float = 0.0


class ModelFacts(msgspec.Struct):
    family: str
    precision: str
    parameters: int
    context: int
    template: str
    calls_tools: bool
    thinks: bool


class ApiRequest(msgspec.Struct):
    """A request of another program's that has ended. It holds no text."""

    time: float  # when it came, in seconds since 1970
    seconds: float
    model: str
    route: str
    finish: Literal["stop", "length", "tool_calls", "cancelled", "failed"]
    prompt_tokens: int = 0
    cached_tokens: int = 0
    tokens: int = 0
    prompt_tokens_per_s: float = 0.0
    tokens_per_s: float = 0.0


class Mounted(msgspec.Struct, tag="Mounted"):
    folder: str
    variables: dict[str, str]  # that the shim reads; none if the folder is a real one


class Scores(msgspec.Struct):
    tokens: list[int]
    logprobs: list[float]
    top: list[int]
    perplexity: float


class GpuBenchmark(msgspec.Struct):
    name: str
    bytes: int  # of the weights that were on it
    prompt_tokens: int  # a slow device gets fewer than the CPU
    generated_tokens: int
    prompt: float  # tokens a second
    generation: float


class Benchmark(msgspec.Struct):
    """Its own speeds are the CPU's."""

    model: str
    precision: str
    kernels: str
    threads: int
    known_answer: str
    prompt: float  # tokens a second
    generation: float
    generation_after_context: float
    bytes_per_token: int
    memory_bandwidth: float  # bytes a second
    gpu: GpuBenchmark | None = None
    gpu_summary: Message = NO_MESSAGE


class ShareInfo(msgspec.Struct):
    name: str
    root: str
    experts: int  # run from RAM
    slow_experts: int  # run from the disk
    all_experts: int
    uncovered_experts: int  # run by nobody in sight; of a dense model, layers
    stored_bytes: int
    running: str  # in hex, a number whose bit n is set if expert n runs here
    layers: list[int] = []  # that it runs whole
    all_layers: int = 0


class Coverage(msgspec.Struct):
    """With a byte for each expert, layer by layer."""

    root: str
    layers: int
    experts: int
    holders: bytes  # how many machines run it, this one included
    mine: bytes
    is_dense: bool = False  # each layer counts as one expert


class StageInfo(msgspec.Struct):
    first: int
    last: int
    name: str = ""  # of the donor; none for this PC
    key: str = ""


class PlanInfo(msgspec.Struct):
    """How a chat runs, or would."""

    root: str
    split: Literal["local", "experts", "layers"]
    tokens_per_s: float  # as expected
    peers: int = 0
    stages: list[StageInfo] = []
    fetch_bytes: int = 0  # that this PC must get first
    reshapes: bool = False  # donors must change their shares first
    disk_bytes: int = 0  # of experts that the RAM has no room for, and that are read as they are needed
    spinning_disk: bool = False
    lacks_replica: bool = False  # donors' work is to be checked, and no second machine could repeat all of it


class Usage(msgspec.Struct, frozen=True):
    calls: int = 0
    bytes: int = 0
    core_seconds: float = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls, self.bytes + other.bytes, self.core_seconds + other.core_seconds
        )


class PeerInfo(msgspec.Struct):
    name: str
    key: str
    address: str
    latency_ms: float
    isa: str
    experts: dict[str, int]  # by root
    slow_experts: dict[str, int]
    way: Way = "direct"  # by which it is reached
    layers: dict[str, int] = {}  # that it runs whole


class Release(msgspec.Struct, frozen=True):
    """As a release's `latest.json` gives it."""

    format: Literal[1]
    version: Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,6}(\.[0-9]{1,6}){2}\Z")]
    page: Annotated[str, msgspec.Meta(pattern=r"^https://[!-~]{1,500}\Z")]


class Status(msgspec.Struct):
    key: str
    listening: str | None
    discover: str
    kernels: str
    store: str
    settings: Settings  # as they hold now, with the flags of `serve`
    contributing: bool
    activity: Message
    ram_used: int
    disk_used: int
    calls_served: int
    bytes_served: int
    shares: list[ShareInfo]
    peers: list[PeerInfo]
    blocked: dict[str, Message]  # why, by key
    problems: list[Message]
    swarm: Literal["open", "private"]
    reachability: Reachability
    trouble: Message  # the first of the problems that keep it from contributing
    firewall: FirewallState
    newer_release: Release | None
    resting: PauseReason
    metered: bool
    replies: int  # that it is helping with now
    network: str  # names the one that this PC is on
    circle: str  # names those who would see a chat on peers; empty if the owner wants nobody to
    checks_passed: dict[str, int]  # by key, in this run
    cache_bytes: int = 0  # of `ram_used`, what other people's conversations take
    plan: PlanInfo | None = None  # of the owner's last chat
    api_url: str = ""  # while the setting has it running
    api_trouble: Message = NO_MESSAGE
    api_network_urls: list[str] = []  # while it serves the home network
    api_requests: list[ApiRequest] = []  # the newest first
    blocked_names: dict[str, str] = {}  # by key, where they are known
    faulty: dict[str, str] = {}  # the names of the machines that have computed a wrong result, by key
    help: HelpReport = msgspec.field(default_factory=HelpReport)
    pool: Pool = msgspec.field(default_factory=Pool)
    together: list[JointProgress] = []
    requests: list[PoolRequest] = []
    gpu: GpuStatus = GpuStatus()


UsageByDay = dict[datetime.date, Usage]
