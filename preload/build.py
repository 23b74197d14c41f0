"""Compiles the shim. `setup.py` loads this file alone, so it imports only the standard library."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

SOURCES = Path(__file__).parent
LIBRARY = "libpotluck-shim.so"
# glibc declares most paths as never null, yet passes a null one on for the kernel to refuse.
# -Bsymbolic keeps the shim's calls to itself from going to a program's function of the same name.
FLAGS = (
    "-std=gnu11 -O2 -fPIC -shared -pthread -Wall -fvisibility=hidden -fno-delete-null-pointer-checks"
    " -Wl,-Bsymbolic-functions"
)


def is_supported() -> bool:
    return sys.platform == "linux" and sys.maxsize > 1 << 32


def build(output: Path, compiler: Sequence[str], flags: Sequence[str] = ()) -> None:
    output.parent.mkdir(parents=True, exist_ok=True)
    # Running programs may have the old file mapped, so it is replaced rather than overwritten.
    fresh = output.with_name("new-" + output.name)
    sources = sorted(SOURCES.glob("*.c"))
    subprocess.run([*compiler, *FLAGS.split(), *flags, *sources, "-o", fresh, "-ldl"], check=True)
    fresh.replace(output)
