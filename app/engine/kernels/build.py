"""Compiles the kernels. `setup.py` loads this file alone, so it imports only the standard library."""

import hashlib
import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).parent / "c"

# The floating-point flags keep a compiler from fusing or reordering anything.
COMMON_FLAGS = (
    "-std=gnu11 -O2 -ftree-vectorize -fPIC -fvisibility=hidden -pthread -Wall"
    " -ffp-contract=off -fno-math-errno -fno-trapping-math"
)
# Only these files may use these instructions; cpu.c decides at run time which of them is called.
INSTRUCTION_SETS = {
    "x86_64": {
        "isa_ssse3.c": "-mssse3",
        "isa_avx2.c": "-mavx2 -mf16c",
        "isa_avxvnni.c": "-mavx2 -mf16c -mavxvnni",
        "isa_avx512bw.c": "-mavx512f -mavx512bw -mavx512dq -mavx512vl -mf16c",
        "isa_avx512.c": "-mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni -mf16c",
    },
    "aarch64": {"isa_neon.c": "", "isa_neondot.c": "-march=armv8.2-a+dotprod"},
}
EVERY_CPU = (
    "cpu.c",
    "pool.c",
    "engine.c",
    "mixing.c",
    "routing.c",
    "experts.c",
    "transform.c",
    "wire.c",
    "listed.c",
    "streams.c",
)
GPU = ("mailbox.c", "gpu.c", "submitting.c")
EXCHANGE = ("records.c", "dispatch.c", "exchange.c", "answering.c")


def library_name(platform: str) -> str:
    """The library's file name for a value of `sys.platform`."""
    return {"win32": "potluck.dll", "darwin": "libpotluck.dylib"}.get(platform, "libpotluck.so")


def source_hash() -> str:
    digest = hashlib.sha256()
    for path in sorted(SOURCES.glob("*.[ch]"), key=lambda path: path.name):
        digest.update(path.name.encode() + path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:16]


def default_compiler() -> list[str]:
    return shlex.split(os.environ.get("CC", "gcc" if os.name == "nt" else "cc"), posix=os.name != "nt")


def build(output: Path, compiler: Sequence[str], flags: Sequence[str] = (), main: Path | None = None) -> None:
    """Builds the shared library or, given a C file with a `main`, a program."""
    try:
        target = subprocess.check_output([*compiler, "-dumpmachine"], text=True).strip()
    except FileNotFoundError:
        raise SystemExit(
            f"No C compiler named {compiler[0]}: install GCC 11 or Clang 12, or newer."
        ) from None
    cpu = target.split("-")[0].replace("arm64", "aarch64")
    command = [*compiler, *COMMON_FLAGS.split(), f'-DSOURCE_HASH="{source_hash()}"', f"-I{SOURCES}", *flags]
    link_flags = [] if main else ["-shared"]
    if "mingw" in target or "windows" in target:
        link_flags += ["-static", "-lws2_32"]
        if cpu == "x86_64" and "clang" not in compiler[0]:
            # GCC does not align the Windows stack for AVX.
            command.append("-Wa,-muse-unaligned-vector-move")

    # The kernel sets take nearly all of the time, and the portable one the most, so those start first.
    kernel_sets = {"isa_portable.c": ""} | INSTRUCTION_SETS.get(cpu, {})
    units = {SOURCES / name: extra for name, extra in kernel_sets.items()}
    units |= {SOURCES / name: "" for name in EVERY_CPU + GPU + EXCHANGE} | ({main: ""} if main else {})
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as workers:

        def compile_unit(source: Path) -> Path:
            product = Path(folder, source.stem + ".o")
            subprocess.run([*command, *units[source].split(), "-c", source, "-o", product], check=True)
            return product

        objects = list(workers.map(compile_unit, units))
        output.parent.mkdir(parents=True, exist_ok=True)
        # A running app may have the old file mapped, so it is replaced rather than overwritten.
        fresh = output.with_name("new-" + output.name)
        subprocess.run([*command, *objects, *link_flags, "-o", fresh, "-lm"], check=True)
        fresh.replace(output)
