"""A pinned Python with the pinned wheels, from which a bundle is frozen."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import needs

HERE = Path(__file__).resolve().parent
CHECKOUT, PINS = HERE.parent, HERE / "pins"
# Outside the checkout, since setuptools would follow the links in a chroot or a Wine prefix.
WORK = Path(os.environ.get("PACKAGING_WORK") or Path.home() / ".cache" / "potluck-packaging")
PYTHON_VERSION, UV = "3.11", "uv=0.12.21"
PLATFORMS = ("win-64", "linux-64", "osx-arm64")
# Python's package asks for these, and no bundle uses them.
_UNUSED = {"pip", "setuptools", "wheel", "packaging", "tk", "tzdata", "ld_impl_linux-64", "vcomp14"}


def run(*words: object, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> None:
    subprocess.run(list(map(str, words)), check=True, env={**os.environ, **(env or {})}, cwd=cwd)


def emptied(folder: Path) -> Path:
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    return folder


def _create(prefix: Path, *words: str) -> list[str]:
    needs.check()
    place = ["--root-prefix", str(WORK / "mamba"), "--prefix", str(prefix)]
    channel = ["--override-channels", "--channel", "conda-forge"]
    return ["micromamba", "create", "--yes", "--quiet", *place, *channel, *words]


def tool(*pins: str) -> Path:
    """The folder with those packages' programs."""
    if not (folder := WORK / pins[0] / "bin").exists():
        run(*_create(folder.parent, *pins))
    return folder


def uv(*words: object) -> None:
    """Unlike pip, it can choose the wheels of another system."""
    run(tool(UV) / "uv", "--quiet", "--cache-dir", WORK / "uv", *words, cwd=CHECKOUT)


def install(prefix: Path, platform: str, *words: object) -> None:
    target = ["--python", prefix / "bin" / "python"]
    if platform == "win-64":
        target = ["--python", sys.executable, "--python-platform", "windows", "--only-binary", ":all:"]
        target += ["--python-version", PYTHON_VERSION, "--target", prefix / "Lib" / "site-packages"]
    uv("pip", "install", *target, *words)


def prepare(platform: str) -> Path:
    """Its folder, which is made anew when a pin has changed."""
    prefix, python, wheels = WORK / platform / "python", PINS / f"{platform}.txt", PINS / "wheels.txt"
    stamp, pins = prefix / "pins.txt", python.read_text() + wheels.read_text()
    if not stamp.exists() or stamp.read_text() != pins:
        shutil.rmtree(prefix, ignore_errors=True)
        run(*_create(prefix, "--platform", platform, "--no-deps", *python.read_text().split()))
        if platform == "win-64":
            shutil.rmtree(prefix / "lib", ignore_errors=True)  # Wine would take it for Lib
        install(prefix, platform, "--no-deps", "--requirements", wheels)
        stamp.write_text(pins)
    return prefix


def pin() -> None:
    """Wheels keep their pins unless wheels.txt is deleted. Python and its libraries take the newest."""
    sources = ["pyproject.toml", PINS / "wheels.in", "--output-file", PINS / "wheels.txt"]
    plain = ["--no-header", "--no-annotate"]
    uv("pip", "compile", "--universal", "--python-version", PYTHON_VERSION, *plain, *sources)
    for platform in PLATFORMS:
        flags = ["--platform", platform, "--dry-run", "--json", f"python={PYTHON_VERSION}"]
        solved = subprocess.check_output(
            _create(WORK / "none", *flags), env={**os.environ, "CONDA_OVERRIDE_OSX": "12.0"}
        )
        packages = [p for p in json.loads(solved)["actions"]["LINK"] if p["name"] not in _UNUSED]
        lines = sorted(f"{p['name']}={p['version']}={p['build']}\n" for p in packages)
        (PINS / f"{platform}.txt").write_text("".join(lines))
