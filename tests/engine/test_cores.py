"""The default number of threads, from each system's description of real CPUs."""

import ctypes
import os
import sys

import pytest

from app.engine.kernels.cores import linux_threads, macos_cores, usable_cores, windows_cores

# Performance cores with two threads each, efficiency cores, and the threads to start.
INTEL = pytest.mark.parametrize(
    ("fast", "slow", "threads"), [(4, 0, 4), (8, 16, 8), (6, 8, 6), (4, 4, 4), (4, 8, 12), (2, 8, 10)]
)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")


def write_intel(sysfs, fast, slow):
    for cpu in range(2 * fast + slow):
        siblings = f"{cpu & ~1}-{cpu | 1}" if cpu < 2 * fast else cpu
        write(sysfs / f"devices/system/cpu/cpu{cpu}/topology/thread_siblings_list", siblings)
    if slow:
        last = 2 * fast + slow - 1
        write(sysfs / "devices/cpu_atom/cpus", f"{2 * fast}-{last - 1},{last}")


@INTEL
def test_intel_on_linux(tmp_path, fast, slow, threads):
    write_intel(tmp_path, fast, slow)
    assert linux_threads(set(range(2 * fast + slow)), tmp_path) == threads


@pytest.mark.parametrize(
    ("allowed", "quota", "threads"),
    [({0, 1, 2, 3}, "max", 2), ({0, 1}, "max", 1), ({0, 2}, "150000", 1), ({4, 5, 6}, "max", 3)],
)
def test_only_what_a_process_may_use_counts(tmp_path, allowed, quota, threads):
    write_intel(tmp_path, 2, 8)
    write(tmp_path / "fs/cgroup/cpu.max", f"{quota} 100000")
    assert linux_threads(allowed, tmp_path) == threads


@pytest.mark.parametrize(
    ("capacities", "threads"),
    [([414] * 4 + [1024] * 4, 4), ([280] * 4 + [855] * 3 + [1024], 4), ([1024] * 4, 4)],
)
def test_arm_on_linux(tmp_path, capacities, threads):
    for cpu, capacity in enumerate(capacities):
        write(tmp_path / f"devices/system/cpu/cpu{cpu}/cpu_capacity", capacity)
    assert linux_threads(set(range(len(capacities))), tmp_path) == threads


class CpuSet(ctypes.Structure):
    """As winnt.h declares it."""

    _fields_ = [
        *((name, ctypes.c_uint32) for name in ("Size", "Type", "Id")),
        ("Group", ctypes.c_uint16),
        *((name, ctypes.c_uint8) for name in ("LogicalProcessorIndex", "CoreIndex", "LastLevelCacheIndex")),
        *((name, ctypes.c_uint8) for name in ("NumaNodeIndex", "EfficiencyClass", "AllFlags")),
        ("Reserved", ctypes.c_uint32),
        ("AllocationTag", ctypes.c_uint64),
    ]


@INTEL
def test_intel_on_windows(fast, slow, threads):
    cpus = range(2 * fast + slow)
    records = b"".join(
        CpuSet(32, 0, 256 + cpu, 0, cpu, cpu & ~(is_fast := cpu < 2 * fast), 0, 0, bool(slow) and is_fast)
        for cpu in cpus
    )
    assert windows_cores(set(cpus), records).threads() == threads
    assert windows_cores({0, 1, 2}, records).threads() == 2


@pytest.mark.parametrize(
    ("levels", "threads"),
    [({"Performance": 4, "Efficiency": 6}, 4), ({"Super": 6, "Performance": 12}, 18), ({"Standard": 4}, 4)],
)
def test_macos(levels, threads):
    values = {"hw.nperflevels": len(levels).to_bytes(4, sys.byteorder)}
    for level, (name, count) in enumerate(levels.items()):
        values[f"hw.perflevel{level}.name"] = name.encode() + b"\0"
        values[f"hw.perflevel{level}.physicalcpu"] = count.to_bytes(4, sys.byteorder)
    assert macos_cores(values.__getitem__).threads() == threads


def test_this_system_tells_its_cores(monkeypatch):
    monkeypatch.setattr("psutil.cpu_count", lambda logical: 10**6)  # what is left if it does not
    assert 1 <= usable_cores() <= os.cpu_count()
