"""Starts and stops donating as the settings and the PC's conditions ask."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable

from app.config.settings import Settings
from app.errors import PotluckError
from app.host.conditions import Conditions, Sensors
from app.schema.results import PauseReason
from app.swarm.donor.pause_policy import PauseFacts, reason_to_rest
from app.swarm.donor.service import DonorService

LOOK_EVERY_S = 2.0
_AT_ONCE = ("alone", "paused", "network")  # the owner's word, or the want of it
_FINISH_S, _FINISH_SHORT_OF_MEMORY_S = 600.0, 30.0  # so that a chatter cannot hold the PC for ever
log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, donor_service: DonorService, reapply: Callable[[], None]) -> None:
        """`reapply` must lead to `apply`, under whatever lock guards that."""
        self._donor_service, self._reapply = donor_service, reapply
        self.sensors, self.conditions = Sensors(), Conditions()
        self.resting: PauseReason = ""
        self._settings, self._needs_network_consent = Settings(), False
        self._ram_given_up, self._finish_by = 0, 0.0
        self._looking = threading.Lock()
        self._closed = threading.Event()

    def start(self) -> None:
        self.look()
        threading.Thread(target=self._run, name="steward", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def look(self) -> None:
        with self._looking:
            self.conditions = self.sensors.read()

    def _reason(self) -> PauseReason:
        if not self._settings.contribute:
            return ""
        consent, given_up = self._needs_network_consent, min(self._ram_given_up, self._settings.ram)
        return reason_to_rest(
            PauseFacts(self._settings, self.conditions, time.time(), consent, self.resting, given_up)
        )

    def apply(self, settings: Settings, needs_network_consent: bool) -> None:
        donor_service = self._donor_service
        self._settings, self._needs_network_consent = settings, needs_network_consent
        before, self.resting = self.resting, self._reason()
        if self.resting != before:
            log.info("resting: %s", self.resting or "no more")
            self._ram_given_up = donor_service.ram_used
            patience_s = _FINISH_SHORT_OF_MEMORY_S if self.resting == "memory" else _FINISH_S
            self._finish_by = time.monotonic() + patience_s
        if settings.contribute and not self.resting:
            donor_service.start(settings)
        elif (
            self.resting not in ("", *_AT_ONCE)
            and donor_service.replies
            and time.monotonic() < self._finish_by
        ):
            donor_service.step_aside(self.resting)
        else:
            donor_service.stop()

    def _run(self) -> None:
        while not self._closed.wait(LOOK_EVERY_S):
            network = self.conditions.network
            with contextlib.suppress(PotluckError, OSError):  # the node's status tells of it
                self.look()
                self._donor_service.usage.save_now_and_then()
                # It is finishing a reply, or could not start.
                unsettled = self._settings.contribute and bool(self.resting) == bool(
                    self._donor_service.donor
                )
                if unsettled or self._reason() != self.resting or self.conditions.network != network:
                    self._reapply()
