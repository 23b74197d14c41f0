"""What the owner's own use of the PC looks like at the moment."""

import contextlib
import operator
import time
from collections import deque
from dataclasses import dataclass

import psutil

from app.host.network_id import NetworkId

LOAD_WINDOW_S = 30.0  # long enough that opening a program does not count as being busy


@dataclass(frozen=True)
class Conditions:
    on_battery: bool = False
    metered: bool = False
    load: float = 0.0  # the part of all cores that other programs have taken lately
    free_memory: int = 1 << 60
    network: str = ""


class Sensors:
    def __init__(self) -> None:
        self.metered = False  # only Qt knows, so the window tells
        self._network_id, self._process = NetworkId(), psutil.Process()
        self._samples: deque[tuple[float, ...]] = deque()

    def read(self) -> Conditions:
        battery = None
        with contextlib.suppress(OSError, AttributeError, ValueError):
            battery = psutil.sensors_battery()
        on_battery = battery is not None and battery.power_plugged is False
        free_memory = psutil.virtual_memory().available
        return Conditions(on_battery, self.metered, self._load(), free_memory, self._network_id.name())

    def _load(self) -> float:
        """Work at low priority, such as another donor's, does not count."""
        everyone, own, now = psutil.cpu_times(), self._process.cpu_times(), time.monotonic()
        niced = getattr(everyone, "nice", 0.0)
        self._samples.append((now, everyone.user + everyone.system, niced, own.user + own.system))
        while len(self._samples) > 1 and now - self._samples[1][0] >= LOAD_WINDOW_S:
            self._samples.popleft()
        elapsed, used, niced, ours = map(operator.sub, self._samples[-1], self._samples[0])
        others = max(0.0, used - max(0.0, ours - niced))
        return float(others / max(elapsed, LOAD_WINDOW_S) / (psutil.cpu_count() or 1))
