"""What can be checked of the installers without building them. tests/installers/ has the rest."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="these builds run on Linux")


def refusal(target, folder, **variables):
    """With no programs but those in the folder."""
    variables |= {"PATH": str(folder), "PACKAGING_WORK": str(folder / "work")}
    command = [sys.executable, ROOT / "packaging/build.py", target]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 1 and not (folder / "work").exists(), done.stderr
    return done.stderr.splitlines()


@on_linux
def test_the_deb_names_the_packages_that_are_missing_before_it_begins(tmp_path):
    needed = set((ROOT / "packaging/linux/build-packages.txt").read_text().split())
    lines = [f"installed {name} " for name in needed - {"libegl1", "libglib2.0-0", "libxcb-cursor0"}]
    lines += ["config-files libegl1 ", "installed libglib2.0-0t64 libglib2.0-0 (= 2.84), other"]
    (dpkg := tmp_path / "dpkg-query").write_text("#!/bin/sh\n" + "".join(f"echo '{it}'\n" for it in lines))
    dpkg.chmod(0o755)
    _, micromamba, address, packages = refusal("deb", tmp_path, RELEASE_URL="http://example.org/a.json")
    assert "micromamba" in micromamba and "https://" in address
    assert packages.endswith("apt install libegl1 libxcb-cursor0")


@on_linux
def test_the_other_builds_say_all_that_they_lack_at_once(tmp_path):
    lines = refusal("windows", tmp_path, WINDOWS_CERTIFICATE=str(tmp_path / "none.p12"))
    assert "apt install gcc-mingw-w64-x86-64 nsis osslsigncode debootstrap" in lines[-1]
    assert "WINDOWS_CERTIFICATE" in lines[1] and ("Wine 10" in lines[2]) == bool(os.geteuid())
    assert "on a Mac" in refusal("dmg", tmp_path)[1] and "on Debian" in refusal("deb", tmp_path)[1]


def test_every_dependency_has_a_pin_that_satisfies_it():
    pins = {}
    for pin in map(Requirement, (ROOT / "packaging/pins/wheels.txt").read_text().splitlines()):
        pins.setdefault(pin.name, []).extend(specifier.version for specifier in pin.specifier)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    for wanted in map(Requirement, project["dependencies"]):
        versions = pins.get(canonicalize_name(wanted.name))
        assert versions and all(map(wanted.specifier.contains, versions)), f"run `make pins` for {wanted}"
