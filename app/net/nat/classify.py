"""From the facts about this machine's connection to what it tells others and its owner. Pure."""

import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass, field

from app.net.nat.portmap import RouterReport
from app.net.nat.stun import Reflection
from app.net.transport.address import SHARED_RANGE, Address, is_public
from app.schema.reachability import Nat, Obstacle, Reachability, State


def _is_carriers(host: str | None) -> bool:
    try:
        return ipaddress.ip_address(host or "") in SHARED_RANGE
    except ValueError:
        return False


@dataclass(frozen=True)
class NatFacts:
    port: int = 0  # on which it listens
    ipv4: str | None = None  # its own addresses on the default routes
    ipv6: str | None = None
    stun_finished: bool = False  # the STUN servers have had their time
    reflection: Reflection | None = None
    dht_reported_host: str | None = None  # by the DHT
    router: RouterReport | None = None  # none while it is being looked for
    verdicts: Mapping[Address, bool] = field(default_factory=dict)  # whether a peer's dial got through

    @property
    def is_online(self) -> bool:
        return bool(self.ipv4 or self.ipv6)

    @property
    def is_local_only(self) -> bool:
        return bool(self.ipv4 and self.ipv4.startswith("127."))

    @property
    def has_router(self) -> bool:
        return bool(self.ipv4) and not is_public(self.ipv4 or "") and not self.is_local_only

    @property
    def outside_host(self) -> str | None:
        if self.reflection:
            return self.reflection.host
        hosts = (self.ipv4, self.dht_reported_host, self.router and self.router.outside_host)
        return next((host for host in hosts if host and is_public(host)), None)

    @property
    def nat(self) -> Nat:
        return self.reflection.nat if self.reflection else "unknown"

    @property
    def is_behind_two(self) -> bool:
        router = self.router
        return bool(router and router.kind and self.outside_host not in (None, router.outside_host))

    @property
    def mapped_port(self) -> int:
        return self.router.outside_port if self.router else 0

    def candidates(self) -> dict[Address, bool]:
        """The addresses that may reach this machine, each with whether it is expected to."""
        found = {Address(self.ipv6, self.port): True} if self.ipv6 else {}
        if (host := self.outside_host) and not self.is_local_only:
            should = host == self.ipv4 or bool(self.mapped_port and not self.is_behind_two)
            found = {Address(host, self.mapped_port or self.port): should} | found
        return found

    def addresses(self) -> tuple[Address, ...]:
        return tuple(place for place, should in self.candidates().items() if self.verdicts.get(place, should))

    def ipv4_address(self) -> Address | None:
        return next((address for address in self.addresses() if ":" not in address.host), None)


def _state(facts: NatFacts) -> State:
    if not facts.is_online:
        return "offline"
    if address := facts.ipv4_address():
        return "public" if address.host == facts.ipv4 else "mapped" if facts.mapped_port else "forwarded"
    # Most routers also shield IPv6 addresses, so one counts only once it has been tested.
    if any(facts.verdicts.get(address) for address in facts.addresses()) or not facts.ipv4:
        return "public" if facts.addresses() else "shielded"
    return "checking" if not facts.stun_finished or (facts.has_router and not facts.router) else "shielded"


def _why_shielded(facts: NatFacts) -> Obstacle:
    router = facts.router or RouterReport()
    if facts.is_local_only:
        return "local_only"
    if _is_carriers(router.outside_host) or _is_carriers(facts.ipv4):
        return "carrier_nat"
    if facts.is_behind_two:
        return "double_nat"
    if router.outside_port or not facts.has_router:
        return "firewall"
    return "mapping_refused" if router.kind else "no_mapping"


def assess(facts: NatFacts, has_relay: bool) -> Reachability:
    state, addresses = _state(facts), facts.addresses()
    obstacles: list[Obstacle] = []
    if state == "shielded":
        obstacles.append(_why_shielded(facts))
        if facts.nat == "symmetric":
            obstacles += ["symmetric_nat"] if has_relay else ["symmetric_nat", "no_relay"]
    if facts.ipv4 and facts.stun_finished and not facts.reflection:
        obstacles.append("no_stun")
    return Reachability(
        state,
        obstacles,
        confirmed=any(facts.verdicts.get(address) for address in addresses),
        outside_address=facts.outside_host or facts.ipv6 or "",
        addresses=[str(address) for address in addresses],
        nat=facts.nat,
        mapped_by=facts.router.kind if facts.router and facts.mapped_port else None,
    )
