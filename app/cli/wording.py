"""The command line's English for the states and figures that a node reports."""

import time

from app.messages.client import gain_message
from app.messages.message import Message
from app.schema.reachability import FirewallState
from app.schema.results import PeerInfo, Release, Reply, ShareInfo, Status
from app.sizes import format_size


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def local_time(seconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def describe_reply(reply: Reply) -> str:
    parts = [f"{reply.tokens_per_s:.0f} tokens a second"] if reply.tokens_per_s else []
    if reply.peers_used:
        gain = str(gain_message(reply.fits_here, reply.gain))
        checked = "checked in full" if reply.is_confirmed else reply.checked
        parts += filter(None, [f"computed with {counted(reply.peers_used, 'other PC')}", gain, checked])
    else:
        parts.append("computed on this PC")
    parts += [f"{format_size(reply.gpu_bytes)} on the graphics card"] if reply.gpu_bytes else []
    parts += {"stop": [], "length": ["reached its length limit"], "cancelled": ["stopped"]}[reply.finish]
    return " · ".join(parts)


def _from_disk(count: int) -> str:
    return f", and {count:,} more slowly from the disk" if count else ""


def describe_share(share: ShareInfo) -> str:
    stored = f"{format_size(share.stored_bytes)} stored"
    if not share.all_layers:
        return stored
    uncovered = share.uncovered_experts
    gap = f"{uncovered:,} run nowhere yet" if uncovered else "the swarm runs them all"
    experts = f"{share.experts:,} of {share.all_experts:,} experts{_from_disk(share.slow_experts)}"
    layers = f"{len(share.layers)} of {share.all_layers} layers"
    runs = layers if not share.all_experts else f"{experts}, with {layers} whole" if share.layers else experts
    return f"runs {runs}; {gap}; {stored}"


def _peer_share(peer: PeerInfo, root: str) -> str:
    slow = peer.slow_experts.get(root, 0)
    whole = f" and {counted(peer.layers[root], 'whole layer')}" if root in peer.layers else ""
    return f"runs {counted(peer.experts.get(root, 0) - slow, 'expert')}{whole}{_from_disk(slow)}"


def describe_peer(peer: PeerInfo) -> str:
    """The shares of different models are not added up."""
    roots = [root for root, experts in peer.experts.items() if experts or root in peer.layers]
    if len(roots) > 1:
        return "; ".join(f"{root[:12]}: {_peer_share(peer, root)}" for root in roots)
    return _peer_share(peer, roots[0] if roots else "")


def remarks(status: Status) -> list[str]:
    return remarks_on(status.problems, status.firewall, status.newer_release)


def remarks_on(problems: list[Message], firewall: FirewallState, release: Release | None) -> list[str]:
    """The node's problems, and the two things for which the window has banners."""
    lines = list(map(str, problems))
    if firewall == "blocked":
        lines.append("This PC's firewall keeps peers out, so it dials them. Allow Potluck there.")
    if release:
        lines.append(f"Potluck {release.version} is out: {release.page}")
    return lines
