"""What a PC's card says."""

from app.control.commands import Overview
from app.messages.donor import pause_reason
from app.schema.pool import PoolPc
from app.schema.reachability import WAYS
from app.schema.results import PeerInfo, Status
from app.sizes import format_size
from app.ui.i18n.language import tr
from app.ui.i18n.wording import describe
from app.ui.status_text import describe_state
from app.ui.time_text import describe_moment

_MAX_MODELS = 3


def pool_title(overview: Overview) -> str:
    """The RAM that a model may fill in a chat on this PC."""
    members, size = (
        [pc for pc in overview.status.pool.others if pc.member],
        format_size(overview.capacity.ram),
    )
    count, online = 1 + len(members), 1 + sum(pc.online for pc in members)
    if not members:
        return tr("This PC: {size} of RAM for models", size=size)
    if online < count:
        return tr("{online} of your {count} PCs online: {size}", online=online, count=count, size=size)
    return tr("Your {count} PCs: {size} together", count=count, size=size)


def describe_activity(pc: PoolPc, status: Status) -> tuple[str, str]:
    """A line, and the role of the label that shows it."""
    if pc.this_pc:
        state, line = describe_state(status)
        return line, {"ready": "good", "working": "good", "trouble": "problem"}.get(state, "note")
    if not pc.online and not pc.last_seen:
        return tr("Not connected yet"), "note"
    if not pc.online:
        return tr("Offline. Last seen {when}", when=describe_moment(pc.last_seen)), "note"
    if pc.paused:
        return tr("Paused, because {reason}", reason=describe(pause_reason(pc.paused))), "note"
    if pc.replies:
        return tr("Helping with a reply"), "good"
    return tr("Ready to help") if pc.ram else tr("Online"), "good"


def describe_ram(pc: PoolPc, own_ram: int) -> str:
    """`own_ram` is what this PC has for its owner's chats."""
    if pc.this_pc:
        own = tr("Has {size} of RAM for your own chats", size=format_size(own_ram))
        return f"{own}\n{_describe_given(pc)}" if pc.ram else own
    if pc.available and pc.disk < pc.ram and not pc.old_release:
        limit = tr("Only {size} count, since it gives no more disk", size=format_size(pc.disk))
        return f"{_describe_given(pc)}\n{limit}"
    return _describe_given(pc)


def _describe_given(pc: PoolPc) -> str:
    on_card = tr("{size} of it is a graphics card's", size=format_size(pc.gpu_memory))
    return f"{_describe_ram(pc)}\n{on_card}" if pc.gpu_memory else _describe_ram(pc)


def _describe_ram(pc: PoolPc) -> str:
    if not pc.ram:
        return tr("It tells its RAM once it holds a model") if pc.old_release else tr("Gives no RAM")
    if not pc.available:
        return tr("Gives {size} of RAM when it is back", size=format_size(pc.ram))
    if not pc.ram_used:
        return tr("Gives {size} of RAM, all of it free", size=format_size(pc.ram))
    return tr("Gives {size} of RAM, {used} in use", size=format_size(pc.ram), used=format_size(pc.ram_used))


def _peer_of(pc: PoolPc, status: Status) -> PeerInfo | None:
    return next((peer for peer in status.peers if peer.key == pc.key), None)


def _share(name: str, experts: int, layers: int) -> str:
    """Whole layers include their experts."""
    if layers == 1:
        return tr("{name}: 1 layer", name=name)
    if layers:
        return tr("{name}: {count} layers", name=name, count=layers)
    return tr("{name}: {count} experts", name=name, count=f"{experts:,}")


def describe_shares(pc: PoolPc, overview: Overview) -> str:
    """A line for each model."""
    status, counts = overview.status, {}
    if pc.this_pc:
        counts = {
            share.root: (share.experts + share.slow_experts, len(share.layers)) for share in status.shares
        }
    elif peer := _peer_of(pc, status):
        counts = {root: (experts, peer.layers.get(root, 0)) for root, experts in peer.experts.items()}
    names = {model.root: model.name for model in (*overview.models.network, *overview.models.models)}
    lines = sorted(_share(names.get(root, root[:12]), *runs) for root, runs in counts.items() if any(runs))
    more = [tr("and {count} more", count=len(lines) - _MAX_MODELS)] if len(lines) > _MAX_MODELS else []
    return "\n".join([*lines[:_MAX_MODELS], *more])


def badges_of(pc: PoolPc, status: Status) -> list[str]:
    if pc.this_pc:
        standing = tr("This PC")
    elif pc.member:
        standing = tr("Paired") if pc.paired else tr("Invited")
    elif passed := status.checks_passed.get(pc.key):
        standing = tr("Checks passed: {count}", count=f"{passed:,}")
    else:
        standing = tr("Not checked yet")
    return [standing, *[tr("Founder")] * pc.founder, *[tr("Version 0.1")] * pc.old_release]


def describe_link(pc: PoolPc, status: Status) -> str:
    """The key's first digits tell two PCs with one name apart."""
    if not (peer := _peer_of(pc, status)):
        return pc.key[:8]
    place = peer.address.rpartition(":")[0] or pc.key[:8]
    return f"{place if peer.way == 'direct' else describe(WAYS[peer.way])} · {max(peer.latency_ms, 1):.0f} ms"
