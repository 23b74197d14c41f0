"""The name under which the CPU was sold."""

import contextlib
import platform
import re
import subprocess
import sys
from pathlib import Path


def cpu_name() -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        if sys.platform == "win32":
            import winreg

            place = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, place) as key:
                return str(winreg.QueryValueEx(key, "ProcessorNameString")[0]).strip()
        if sys.platform == "darwin":
            command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
            return subprocess.check_output(command, text=True, timeout=5).strip()
        facts = Path("/proc/cpuinfo").read_text("utf-8", "replace")
        if found := re.search(r"^model name\s*: (.+)", facts, re.MULTILINE):
            return found[1]
    return platform.machine()
