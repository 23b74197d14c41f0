"""Whether a model would run on this PC or on the pool, how fast, and what would make it fit. Pure.

It needs only a model's sizes, so it can speak of models that nobody has yet. The window imports it.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from app.messages.client import disk_message
from app.messages.common import NO_MESSAGE, sentences
from app.messages.message import Message
from app.messages.search import FitCode
from app.schema.fit import Capacity, Footprint, Pc
from app.schema.search import Finding, Quantisation
from app.sizes import format_size
from app.store.model_files import USUAL_QUANTISATION, bits_of

# From the best to the worst. "asleep" means that it would run together if members were online.
# "disk" means that it runs on this PC alone, slowly, with experts that are read as they are needed.
Runs = Literal["here", "together", "disk", "asleep", "no"]
_READING_SPEED = 10.0  # tokens a second; more bits are worth their time only above it
_LARGEST_NEW_PC = 64 * 10**9


@dataclass(frozen=True)
class Fit:
    runs: Runs
    tokens_per_s: float = 0.0  # 0 if it is not known
    helpers: tuple[str, ...] = ()  # the names of the other PCs that it needs
    advice: Message = NO_MESSAGE
    also_from_disk: bool = False  # it needs other PCs to fit the RAM, and would run slowly without them

    @property
    def can_run(self) -> bool:
        """With all of it in RAM."""
        return self.runs in ("here", "together")

    @property
    def rank(self) -> int:
        return get_args(Runs).index(self.runs)


def fit(model: Footprint, capacity: Capacity, root: str = "", stored_bytes: int = 0) -> Fit:
    """With a `root`, the donors of that model count too, and what this PC has loaded of it."""
    found, here = _fit_in_ram(model, capacity, root), capacity.here
    room = here.ram - (model.ram - model.expert_bytes)  # for experts
    has_disk_room = model.bytes - stored_bytes <= capacity.disk_room
    if found.runs == "here" or not model.expert_bytes or room <= 0 or not has_disk_room:
        return found
    # Waking a member is better than a download.
    if found.can_run or (found.runs == "asleep" and stored_bytes < model.bytes):
        return replace(found, also_from_disk=True)
    given = sum(pc.ram for pc in capacity.donors.get(root, ()) if pc.is_online)
    in_ram = min(room + given, model.expert_bytes)
    wait_s = capacity.disk.wait_s(model.active_expert_bytes, in_ram / model.expert_bytes)
    speed = _speed(model, here, [(here, model.layers)])
    advice = disk_message(format_size(model.expert_bytes - room), capacity.disk.is_spinning)
    wake = FitCode.FASTER_WITH(names=found.helpers) if found.runs == "asleep" else NO_MESSAGE
    return Fit("disk", speed and 1 / (1 / speed + wait_s), (), sentences(advice, wake))


def _fit_in_ram(model: Footprint, capacity: Capacity, root: str) -> Fit:
    here = capacity.here
    if model.ram <= here.ram:
        short = model.ram - capacity.free_ram - capacity.loaded.get(root, 0)
        advice = FitCode.CLOSE_PROGRAMS(size=_at_least(short)) if short > 0 else NO_MESSAGE
        return Fit("here", _speed(model, here, [(here, model.layers)]), (), advice)
    if model.end_bytes > here.ram:
        return Fit("no", advice=FitCode.CHATTER_TOO_SMALL(size=_at_least(model.end_bytes)))
    others = _others(capacity, root)
    awake = [pc for pc in others if pc.is_online]
    if stages := _stages(model, here, awake):
        helpers = tuple(pc.name for pc, _ in stages if pc is not here)
        holders = {pc.key for pc in capacity.donors.get(root, ())}
        crowded = (pc for pc, layers in stages if layers * _layer_bytes(model) > pc.ram - pc.busy_ram)
        busy = [pc.name for pc in crowded if pc.key not in holders]
        advice = FitCode.BUSY(names=busy) if busy else NO_MESSAGE
        return Fit("together", _speed(model, here, stages), helpers, advice)
    asleep = sorted((pc for pc in others if not pc.is_online), key=lambda pc: -pc.ram)
    for count in range(1, len(asleep) + 1):
        if stages := _stages(model, here, [*awake, *asleep[:count]]):
            names = tuple(pc.name for pc in asleep[:count])
            return Fit("asleep", _speed(model, here, stages), names, FitCode.WAKE(names=names))
    strangers = [pc for pc in capacity.neighbours if all(pc.key != other.key for other in others)]
    if stages := _stages(model, here, [*awake, *strangers]):
        return Fit("no", advice=FitCode.PAIR(names=[pc.name for pc, _ in stages if pc in strangers]))
    return Fit("no", advice=_more_ram(model, here, others))


def fits_on_members(model: Footprint, capacity: Capacity) -> bool:
    """Whether the members that are online could run it with no layer on this PC, which then stays free."""
    here = Pc("", "", model.end_bytes, capacity.here.speed)
    return bool(_stages(model, here, [pc for pc in capacity.members if pc.is_online]))


def _others(capacity: Capacity, root: str) -> list[Pc]:
    """A member that is also a donor of this model counts once, with the larger of its two offers."""
    offers = sorted(
        [*capacity.members, *capacity.donors.get(root, ())], key=lambda pc: (pc.is_online, pc.ram)
    )
    return list({pc.key: pc for pc in offers}.values())


def _layer_bytes(model: Footprint) -> int:
    """With its cache."""
    return max(1, math.ceil((model.ram - model.end_bytes) / model.layers))


def _layers_within(model: Footprint, pc: Pc, here: Pc) -> int:
    return (pc.ram - model.end_bytes * (pc is here)) // _layer_bytes(model)


def _stages(model: Footprint, here: Pc, others: Sequence[Pc]) -> list[tuple[Pc, int]]:
    """How many whole layers each PC runs, or nothing if some are left over."""

    def seconds_a_layer(pc: Pc) -> float:
        work = (model.active_bytes or model.bytes) / model.layers / (pc.speed or here.speed or 1)
        return work + pc.hop_s / min(_layers_within(model, pc, here), model.layers)

    stages, left = [], model.layers
    for pc in sorted((pc for pc in (here, *others) if _layers_within(model, pc, here)), key=seconds_a_layer):
        if left:
            stages.append((pc, min(left, _layers_within(model, pc, here))))
            left -= stages[-1][1]
    return [] if left else stages


def _speed(model: Footprint, here: Pc, stages: Sequence[tuple[Pc, int]]) -> float:
    """A PC that has not said how fast it is counts as being like this one."""
    if not model.active_bytes or not here.speed:
        return 0.0
    each = model.active_bytes / model.layers
    return 1 / (
        model.overhead_s
        + sum(n * each / (pc.speed_for(model, n) or here.speed) + pc.hop_s for pc, n in stages)
    )


def _more_ram(model: Footprint, here: Pc, others: Sequence[Pc]) -> Message:
    each = _layer_bytes(model)
    lacking = (model.layers - sum(_layers_within(model, pc, here) for pc in (here, *others))) * each
    asleep = [pc.name for pc in others if not pc.is_online and pc.ram >= each]
    for pc in sorted(others, key=lambda pc: (not pc.is_online, -pc.could_add)):
        if (more := lacking - pc.ram % each) <= pc.could_add:
            advice = FitCode.GIVE_MORE(name=pc.name, size=_at_least(more))
            break
    else:
        advice = (FitCode.ADD_PC if lacking <= _LARGEST_NEW_PC else FitCode.ADD_PCS)(size=_at_least(lacking))
    return sentences(advice, FitCode.WAKE(names=asleep) if asleep else NO_MESSAGE)


def _at_least(size: int) -> str:
    """Rounded up to two digits, so that following the advice is enough."""
    step = 10 ** max(0, len(str(size)) - 2)
    return format_size(-(-size // step) * step)


def fits_of(finding: Finding, capacity: Capacity) -> dict[str, Fit]:
    """By quantisation, without those that are refused. One that is too large names the next that fits."""
    usable = [] if finding.refusal else [each for each in finding.quantisations if not each.refusal]
    fits = {each.name: fit(each.footprint, capacity, each.source) for each in usable}
    fitting = list(itertools.takewhile(lambda each: fits[each.name].can_run, usable))
    for each in usable[len(fitting) :] if fitting else ():
        if not (old := fits[each.name]).can_run:
            size = format_size(fitting[-1].footprint.bytes)
            smaller = FitCode.SMALLER_FITS(name=fitting[-1].name, size=size)
            fits[each.name] = replace(old, advice=sentences(smaller, old.advice))
    return fits


def best_quantisation(finding: Finding, fits: dict[str, Fit]) -> Quantisation | None:
    """Of those that can run. Under 4 bits a model loses much, so other PCs are asked before that."""

    def merit(each: Quantisation) -> tuple[object, ...]:
        bits, found = bits_of(each.name), fits[each.name]
        is_fast = bits >= 4 and found.tokens_per_s >= _READING_SPEED
        size = each.footprint.bytes
        return (
            4 <= bits <= 8,
            bits > 8,
            -found.rank,
            is_fast,
            not is_fast and each.name == USUAL_QUANTISATION,
            size if is_fast or bits < 4 else -size,
        )

    running = [each for each in finding.quantisations if each.name in fits and fits[each.name].can_run]
    return max(running, key=merit, default=None)


def proposed_quantisation(finding: Finding, fits: dict[str, Fit]) -> Quantisation | None:
    """The one that the search named, or the best, or else the one that comes nearest to fitting."""
    named = (each for each in finding.quantisations if each.name == finding.wanted)
    usable = (each for each in finding.quantisations if each.name in fits)
    return next(named, None) or best_quantisation(finding, fits) or next(usable, None)
