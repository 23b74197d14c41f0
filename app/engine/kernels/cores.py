"""How many threads are worth starting."""

import contextlib
import os
import sys
from pathlib import Path

import psutil


def usable_cores() -> int:
    """The physical cores that this process may use. A core's second thread adds no memory bandwidth."""
    physical = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    if sys.platform == "linux":
        return linux_cores(os.sched_getaffinity(0), Path("/sys"))
    if sys.platform == "win32":
        return min(physical, len(psutil.Process().cpu_affinity()))
    return physical


def linux_cores(allowed: set[int], sysfs: Path) -> int:
    try:
        siblings = "devices/system/cpu/cpu{}/topology/thread_siblings_list"
        cores = len({(sysfs / siblings.format(cpu)).read_text("ascii") for cpu in allowed})
    except OSError:
        cores = len(allowed)
    # A container may see every core and be given the time of a few.
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, (sysfs / "fs/cgroup/cpu.max").read_text("ascii").split())
        cores = min(cores, max(1, quota // period))
    return cores
