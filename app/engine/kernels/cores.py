"""How many threads are worth starting."""

import contextlib
import ctypes
import os
import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil

_ENOUGH_FAST_CORES = 6  # to read as fast as a home PC's RAM delivers
# The start of Windows' SYSTEM_CPU_SET_INFORMATION: Size, Type, Group, LogicalProcessorIndex, CoreIndex and
# EfficiencyClass.
_CPU_SET = struct.Struct("<II4xHBB2xB")


class Cores(NamedTuple):
    """The physical cores that this process may use. A core's second thread adds no memory bandwidth."""

    performance: int
    efficiency: int = 0

    def threads(self) -> int:
        """A token's work is shared equally, so with one thread on a slow core, all go at about half speed."""
        are_worth_it = self.performance < _ENOUGH_FAST_CORES and self.efficiency >= 2 * self.performance
        return self.performance + self.efficiency * are_worth_it


def usable_cores() -> int:
    if sys.platform == "linux":
        return linux_threads(os.sched_getaffinity(0), Path("/sys"))
    cores = Cores(0)
    if sys.platform == "win32":
        cores = windows_cores(set(psutil.Process().cpu_affinity()), _cpu_sets())
    elif sys.platform == "darwin":
        cores = macos_cores(_sysctl)
    return cores.threads() or psutil.cpu_count(logical=False) or os.cpu_count() or 1


def _linux_efficiency_cpus(allowed: set[int], sysfs: Path) -> set[int]:
    with contextlib.suppress(OSError, ValueError):  # Intel's hybrid CPUs list theirs, as in "12-19,22"
        spans = (span.split("-") for span in (sysfs / "devices/cpu_atom/cpus").read_text("ascii").split(","))
        return {cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)}
    with contextlib.suppress(OSError, ValueError):  # ARM's rate each core, and middle cores count as fast
        path = "devices/system/cpu/cpu{}/cpu_capacity"
        capacities = {cpu: int((sysfs / path.format(cpu)).read_bytes()) for cpu in allowed}
        return {cpu for cpu in allowed if 3 * capacities[cpu] < 2 * max(capacities.values())}
    return set()


def linux_threads(allowed: set[int], sysfs: Path) -> int:
    def physical(cpus: set[int]) -> int:
        try:
            siblings = "devices/system/cpu/cpu{}/topology/thread_siblings_list"
            return len({(sysfs / siblings.format(cpu)).read_text("ascii") for cpu in cpus})
        except OSError:
            return len(cpus)

    slow = _linux_efficiency_cpus(allowed, sysfs)
    threads = Cores(physical(allowed - slow), physical(allowed & slow)).threads()
    # A container may see every core and be given the time of a few.
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, (sysfs / "fs/cgroup/cpu.max").read_text("ascii").split())
        threads = min(threads, max(1, quota // period))
    return threads


def _cpu_sets() -> bytes:
    records = b""
    if sys.platform == "win32":
        ask, size = ctypes.windll.kernel32.GetSystemCpuSetInformation, ctypes.c_ulong()
        ask(None, 0, ctypes.byref(size), None, 0)
        buffer = ctypes.create_string_buffer(size.value)
        if ask(buffer, size, ctypes.byref(size), None, 0):
            records = buffer.raw[: size.value]
    return records


def windows_cores(allowed: set[int], records: bytes) -> Cores:
    """Only the first group of 64 processors counts, since Windows 10 keeps a process within one."""
    classes, offset = {}, 0
    while offset + _CPU_SET.size <= len(records):
        size, kind, group, processor, core, efficiency_class = _CPU_SET.unpack_from(records, offset)
        if kind == group == 0 and processor in allowed:
            classes[core] = efficiency_class  # a higher one is faster
        offset += max(size, _CPU_SET.size)
    fast = list(classes.values()).count(max(classes.values(), default=0))
    return Cores(fast, len(classes) - fast)


def _sysctl(name: str) -> bytes:
    """Empty if there is no such value."""
    value, size = ctypes.create_string_buffer(64), ctypes.c_size_t(64)
    failed = ctypes.CDLL(None).sysctlbyname(name.encode(), value, ctypes.byref(size), None, ctypes.c_size_t())
    return b"" if failed else value.raw[: size.value]


def macos_cores(sysctl: Callable[[str], bytes]) -> Cores:
    """By each level's name, since some chips have two levels of fast cores."""
    counts = [0, 0]
    for level in range(int.from_bytes(sysctl("hw.nperflevels"), sys.byteorder)):
        is_slow = sysctl(f"hw.perflevel{level}.name").startswith(b"Efficiency")
        counts[is_slow] += int.from_bytes(sysctl(f"hw.perflevel{level}.physicalcpu"), sys.byteorder)
    return Cores(*counts)
