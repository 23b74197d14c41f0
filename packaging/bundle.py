"""What the three builds share: the app's facts, and the call of PyInstaller."""

import os
import runpy
import tempfile
from pathlib import Path

from runtime import CHECKOUT, HERE, WORK, emptied, install, prepare, run, uv

VERSION: str = runpy.run_path(str(CHECKOUT / "app" / "__init__.py"))["VERSION"]


def product(name: str) -> Path:
    (CHECKOUT / "dist").mkdir(exist_ok=True)
    return CHECKOUT / "dist" / name


def set_release_address(package: Path) -> None:
    """Without one, the app does not offer to look for newer releases."""
    if address := os.environ.get("RELEASE_URL"):
        (package / "release-url.txt").write_text(address, "utf-8")


def pyinstaller(platform: str) -> list[str]:
    """Arguments for Python in that platform's folder. Relative paths also hold under Wine."""
    emptied(WORK / platform / "frozen")
    spec = os.path.relpath(HERE / "potluck.spec", WORK / platform)
    return [
        "-P",
        "-m",
        "PyInstaller",
        "--log-level=WARN",
        "--distpath=frozen",
        "--workpath=frozen/work",
        spec,
    ]


def freeze_here(platform: str) -> Path:
    """On the system that it is for. The app goes through its source distribution, which leaves litter out."""
    prefix = prepare(platform)
    with tempfile.TemporaryDirectory() as folder:
        uv("build", "--python", prefix / "bin" / "python", "--out-dir", folder)
        install(prefix, platform, "--no-deps", "--reinstall", *Path(folder).glob("*.whl"))
    package = next(prefix.glob("lib/python3*/site-packages/app"))
    (package / "release-url.txt").unlink(missing_ok=True)
    set_release_address(package)
    run(prefix / "bin" / "python", *pyinstaller(platform), cwd=WORK / platform, env={"PYTHONPATH": ""})
    return WORK / platform / "frozen"
