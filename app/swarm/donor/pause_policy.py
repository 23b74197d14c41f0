"""When a donor leaves the PC to its owner. A pure function."""

from dataclasses import dataclass

from app.config.schedule import hour_of_week, parse_schedule
from app.config.settings import Settings
from app.host.conditions import Conditions
from app.schema.results import PauseReason

BUSY_FROM, BUSY_UNTIL = 0.7, 0.4  # of all cores; the gap keeps a donor from flapping
LOW_MEMORY_BYTES = 400 << 20


@dataclass(frozen=True)
class PauseFacts:
    settings: Settings
    conditions: Conditions
    now: float
    needs_network_consent: bool
    resting: PauseReason = ""  # until now
    ram_given_up: int = 0  # for want of memory


def reason_to_rest(facts: PauseFacts) -> PauseReason:
    settings, pc = facts.settings, facts.conditions
    memory_needed = (
        2 * LOW_MEMORY_BYTES + facts.ram_given_up if facts.resting == "memory" else LOW_MEMORY_BYTES
    )
    reasons: dict[PauseReason, bool] = {
        "alone": settings.audience == "me",
        "paused": facts.now < settings.paused_until,
        "network": facts.needs_network_consent and not settings.networks.get(pc.network, not pc.network),
        "memory": pc.free_memory < memory_needed and not settings.when_busy,
        "schedule": hour_of_week(facts.now) not in parse_schedule(settings.schedule),
        "battery": pc.on_battery and not settings.on_battery,
        "metered": pc.metered and not settings.on_metered,
        "busy": pc.load > (BUSY_UNTIL if facts.resting == "busy" else BUSY_FROM) and not settings.when_busy,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")
