"""How far a node shows itself: what its flags ask for, and else what its owner's audience needs."""

from typing import Literal

from app.config.addresses import DEFAULT_PORT
from app.config.settings import Settings
from app.control.commands import Connect
from app.errors import PotluckError
from app.jobs import Job
from app.net.transport.address import Address
from app.schema.requests import Discovery
from app.swarm.peers.network import Network


class NetworkMode:
    """The controller's lock guards it."""

    def __init__(self, network: Network) -> None:
        self._network, self._mesh = network, network.mesh
        self._wish: Connect | None = None  # the first one decides
        self._saved_peers: set[str] = set()

    def connect(self, wish: Connect, settings: Settings, job: Job) -> None:
        listen = Address.parse(wish.listen) if wish.listen else None
        peers = [Address.parse(peer) for peer in wish.peers]
        if listen and self._mesh.address is None:
            self._mesh.listen(listen)
        elif listen and listen != self._mesh.address:
            job.notify(f"The running node listens on {self._mesh.address}, so --listen is not honoured.")
        if self._wish is None:
            self._wish = wish
            self.apply(settings, may_relay=False)
        for address in peers:
            self._network.discovery.seek(str(address), address)

        identity, mode = self._mesh.identity, self.mode(settings)
        for differs, fact, asked in (
            (bool(peers) and self._network.admission.is_alone, "works with nobody else", "--peer"),
            (wish.discover_was_given and wish.discover != mode, f"has --discover {mode}", wish.discover),
            (wish.stun not in ((), self._wish.stun), "has other servers", "--stun"),
            (
                wish.dht_bootstrap not in ((), self._wish.dht_bootstrap),
                "has other servers",
                "--dht-bootstrap",
            ),
            (wish.kernels not in ("", identity.build.isa), f"uses {identity.build.isa}", "POTLUCK_KERNELS"),
            (wish.strict_builds and not identity.strict, "takes other builds", "POTLUCK_STRICT_BUILDS"),
        ):
            if differs:
                job.notify(f"The running node {fact}, so {asked} is not honoured.")

    def listen(self) -> None:
        if self._mesh.address is None:
            try:
                self._mesh.listen(Address("0.0.0.0", DEFAULT_PORT))
            except PotluckError:
                self._mesh.listen(Address("0.0.0.0", 0))

    def mode(self, settings: Settings) -> Literal["off", "lan", "internet"]:
        wish = self._wish or Connect("off")
        if wish.discover_was_given or wish.discover != "lan":
            return wish.discover
        if wish.after_first_run and settings.audience == "undecided" and not settings.contribute:
            return "off"
        # Without a private swarm, looking for friends on the internet would find strangers.
        among_friends = settings.audience == "friends" and self._network.membership.is_private
        if among_friends or settings.audience == "open":
            return "internet"
        return "off" if settings.audience == "me" else "lan"

    def apply(self, settings: Settings, may_relay: bool) -> None:
        if self._wish is None:
            return
        if (mode := self.mode(settings)) == "internet":
            self.listen()
        relay_limit = settings.relay_limit if settings.relay and may_relay else 0
        self._network.discovery.set_alone(
            settings.audience == "me" and mode == "off" and not self._wish.peers
        )
        self._network.discovery.apply(Discovery(mode, self._wish.stun, self._wish.dht_bootstrap, relay_limit))
        wanted = set(settings.peers if settings.audience != "me" else ())
        for text in self._saved_peers - wanted:
            self._mesh.forget(f"saved {text}")
        for text in wanted - self._saved_peers:
            self._network.discovery.seek(f"saved {text}", Address.parse(text))
        self._saved_peers = wanted

    def goes_by_network(self, settings: Settings) -> bool:
        """Whether anyone on this PC's network would be a peer, without the owner choosing strangers."""
        return (
            self.mode(settings) == "lan"
            and not self._network.membership.is_private
            and settings.audience != "open"
        )

    def circle(self, settings: Settings, network: str) -> str:
        if settings.audience == "me":
            return ""
        if swarm := self._mesh.identity.derive("circle"):
            return f"friends {swarm[:4].hex()}"
        return "open" if self.mode(settings) == "internet" else f"network {network}"
