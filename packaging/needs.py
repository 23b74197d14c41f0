"""Checks all that a build needs before it begins, and says how to get what is missing."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit


def missing_programs(packages: Mapping[str, str]) -> list[str]:
    """Takes the Debian package of each program."""
    return [package for program, package in packages.items() if not shutil.which(program)]


def missing_packages(packages: Iterable[str]) -> list[str]:
    """One that another provides counts as installed, since newer systems have renamed some."""
    fields = "${db:Status-Status} ${Package} ${Provides}\n"
    lines = subprocess.check_output(["dpkg-query", "--show", "--showformat", fields], text=True).splitlines()
    installed = {name for line in lines if line.startswith("installed ") for name in re.split("[ ,]+", line)}
    return [package for package in packages if package not in installed]


def check(packages: Iterable[str] = (), problems: Iterable[str] = ()) -> None:
    """Ends the build if any of Debian's packages is missing, or there is another problem."""
    lines = list(problems)
    if not shutil.which("micromamba"):
        lines.append("Install micromamba, which fetches the bundle's Python: https://mamba.readthedocs.io")
    address = urlsplit(os.environ.get("RELEASE_URL", ""))
    if (
        any(address)
        and not (address.scheme == "https" and address.hostname)
        and address.hostname != "127.0.0.1"
    ):
        lines.append("RELEASE_URL must begin with https://.")
    if compiler := os.environ.get("CC", "").split():
        lines += [f"CC names {compiler[0]}, which is not installed."] * (not shutil.which(compiler[0]))
    if names := " ".join(dict.fromkeys(packages)):
        lines.append(f"Install these packages: sudo apt install {names}")
    if lines:
        raise SystemExit("\n".join(["This build cannot begin.", *lines]))
