"""Builds the installers of earlier releases, each with its own scripts, and keeps them."""

import os
import shutil
import subprocess
import sys

from runtime import UV, WORK, emptied

from tests.installers.constants import CHECKOUT
from tests.support.lab import run
from tests.support.releases import RELEASED


def released_installer(release, like):
    """`like` is today's installer of that kind."""
    kept = WORK / "releases" / RELEASED[release] / like.name
    if not kept.exists():
        source, work = emptied(kept.with_name("source")), emptied(kept.with_name("work"))
        run("sh", "-c", 'git -C "$0" archive "$1" | tar -xC "$2"', CHECKOUT, RELEASED[release], source)
        for name in ("roots", "mamba", "uv", UV):  # what a build downloads
            if (WORK / name).exists():
                (work / name).symlink_to(WORK / name)
        command = [sys.executable, "packaging/build.py", "deb" if like.suffix == ".deb" else "windows"]
        # Compressing well would take minutes, and change nothing that is installed.
        run("sed", "--in-place", "/^SetCompressor/d", source / "packaging/windows/potluck.nsi")
        variables = {"PACKAGING_WORK": str(work), "DPKG_DEB_COMPRESSOR_LEVEL": "0"}
        subprocess.run(command, cwd=source, env=os.environ | variables, check=True)
        shutil.move(source / "dist" / like.name, kept)
        run("rm", "-rf", "--one-file-system", source, work)
    return kept
