"""Builds an installer into dist/. docs/install.md says what each needs."""

import argparse
import subprocess

import debian
import macos
import runtime
import windows

BUILDS = {"windows": windows.build, "deb": debian.build, "dmg": macos.build, "pins": runtime.pin}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=BUILDS)
    try:
        BUILDS[parser.parse_args().what]()
    except subprocess.CalledProcessError as error:  # whose own text could quote a password
        raise SystemExit(f"{error.cmd[0]} failed with status {error.returncode}.") from None
