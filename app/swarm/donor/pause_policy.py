"""When a donor pauses to leave the PC to its owner, and how soon. Pure functions."""

from dataclasses import dataclass

from app.config.schedule import hour_of_week, parse_schedule
from app.config.settings import Settings
from app.host.conditions import Conditions
from app.schema.results import PauseReason

BUSY_FROM, BUSY_UNTIL = 0.7, 0.4  # of all cores; the gap keeps a donor from flapping
LOW_MEMORY_BYTES = 400 << 20
FINISH_S, FINISH_SHORT_OF_MEMORY_S = 600.0, 30.0  # limited, so that a chatter cannot hold the PC for ever


@dataclass(frozen=True)
class PauseFacts:
    settings: Settings
    conditions: Conditions
    now: float  # seconds since 1970
    needs_network_consent: bool
    paused_for: PauseReason = ""  # the reason until now
    ram_released: int = 0  # by pausing; that much must be free again before the donor resumes


def reason_to_pause(facts: PauseFacts) -> PauseReason:
    settings, pc = facts.settings, facts.conditions
    memory_needed = (
        2 * LOW_MEMORY_BYTES + facts.ram_released if facts.paused_for == "memory" else LOW_MEMORY_BYTES
    )
    reasons: dict[PauseReason, bool] = {
        "alone": settings.audience == "me",
        "paused": facts.now < settings.paused_until,
        "network": facts.needs_network_consent and not settings.networks.get(pc.network, not pc.network),
        "memory": pc.free_memory < memory_needed and not settings.when_busy,
        "schedule": hour_of_week(facts.now) not in parse_schedule(settings.schedule),
        "battery": pc.on_battery and not settings.on_battery,
        "metered": pc.metered and not settings.on_metered,
        "busy": pc.load > (BUSY_UNTIL if facts.paused_for == "busy" else BUSY_FROM)
        and not settings.when_busy,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def time_to_finish(reason: PauseReason) -> float:
    """How long the replies in progress may go on. They get no time where the owner's consent is lacking."""
    if reason in ("alone", "paused", "network"):
        return 0.0
    return FINISH_SHORT_OF_MEMORY_S if reason == "memory" else FINISH_S
