"""Starts and stops donating as the settings and the PC's conditions ask."""

import contextlib
import logging
import threading
from collections.abc import Callable

from app.clock import Clock
from app.config.settings import Settings
from app.errors import PotluckError
from app.host.conditions import Conditions, Sensors
from app.schema.results import PauseReason
from app.swarm.donor.pause_policy import PauseFacts, reason_to_pause, time_to_finish
from app.swarm.donor.service import DonorService

POLL_EVERY_S = 2.0
log = logging.getLogger(__name__)


class Supervisor:
    """Only `apply` changes the donor's state. The polling thread merely notices that it is due."""

    def __init__(self, donor_service: DonorService, reapply: Callable[[], None], clock: Clock) -> None:
        """`reapply` must lead to `apply`, under whatever lock guards that."""
        self._donor_service, self._reapply, self._clock = donor_service, reapply, clock
        self.sensors, self.conditions = Sensors(), Conditions()
        self._is_wanted = False
        self.pause_reason: PauseReason = ""
        self._settings, self._needs_network_consent = Settings(), False
        self._ram_released, self._finish_by = 0, 0.0
        self._reading = threading.Lock()
        self._closed = threading.Event()

    def start(self) -> None:
        self.read_sensors()
        threading.Thread(target=self._run, name="donor supervisor", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def read_sensors(self) -> None:
        with self._reading:
            self.conditions = self.sensors.read()

    def _current_reason(self) -> PauseReason:
        if not self._settings.contribute:
            return ""
        consent, released = self._needs_network_consent, min(self._ram_released, self._settings.ram)
        return reason_to_pause(
            PauseFacts(
                self._settings, self.conditions, self._clock.time(), consent, self.pause_reason, released
            )
        )

    def apply(self, settings: Settings, needs_network_consent: bool, is_suspended: bool) -> None:
        """A suspended donor stays off. Pauses are still followed, since they also stop the relay."""
        donor_service, now = self._donor_service, self._clock.monotonic()
        self._settings, self._needs_network_consent = settings, needs_network_consent
        self._is_wanted = settings.contribute and not is_suspended
        before, self.pause_reason = self.pause_reason, self._current_reason()
        if self.pause_reason != before:
            log.info("paused: %s", self.pause_reason or "no more")
            self._ram_released, self._finish_by = (
                donor_service.ram_used,
                now + time_to_finish(self.pause_reason),
            )
        if self._is_wanted and not self.pause_reason:
            donor_service.start(settings)
        elif self.pause_reason and donor_service.replies and now < self._finish_by:
            donor_service.step_aside(self.pause_reason)
        else:
            donor_service.stop()

    def poll(self) -> None:
        network = self.conditions.network
        self.read_sensors()
        self._donor_service.usage.save_if_due()
        # It runs although paused while it finishes a reply, and does not run if it failed to start.
        is_running = self._donor_service.reconciler is not None
        is_unsettled = self._is_wanted and is_running == bool(self.pause_reason)
        is_unsettled = is_unsettled or self._donor_service.has_stale_gpu(self._settings)
        if is_unsettled or self._current_reason() != self.pause_reason or self.conditions.network != network:
            self._reapply()

    def _run(self) -> None:
        while not self._closed.wait(POLL_EVERY_S):
            with contextlib.suppress(PotluckError, OSError):  # the node's status shows it
                self.poll()
