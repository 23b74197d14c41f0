"""Runs Windows programs on Linux."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from runtime import HERE

_OLDEST = 10  # earlier ones cannot open Qt
# No offer to download Mono or Gecko, no debugger that waits for a click, and no entry in the host's menus.
# Microsoft's own C and C++ libraries come first, as on Windows.
_OVERRIDES = (
    "mscoree,mshtml,winedbg.exe,winebrowser.exe,winemenubuilder.exe,winewayland.drv=;ucrtbase,msvcp140=n,b"
)

_INHERITED = ("HOME", "PATH", "USER", "PACKAGING_WORK")  # others may name files in Linux's way


def windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def own_wine_will_do() -> bool:
    told = subprocess.check_output(["wine", "--version"], text=True) if shutil.which("wine") else ""
    return int((re.findall(r"\d+", told) or ["0"])[0]) >= _OLDEST


class Wine:
    def __init__(self, folder: Path, python: Path) -> None:
        """`folder` is the Wine prefix, and is made if need be. `python` is the folder of Windows' Python."""
        self.folder, self._python, self._is_own = folder, python, own_wine_will_do()
        self.command = ["wine" if self._is_own else str(HERE / "wine-in-chroot")]
        self.variables = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        self.variables |= {"WINEPREFIX": str(folder), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": _OVERRIDES}
        self.variables["LC_ALL"] = "C.UTF-8"  # for file names
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            subprocess.run([*self.command, "wineboot", "--init"], env=self.variables, check=True)
            self.stop("--wait")
            # NumPy calls functions that Windows' C library has, and Wine's has not.
            shutil.copyfile(python / "ucrtbase.dll", folder / "drive_c/windows/system32/ucrtbase.dll")

    def python(self, *words: object, cwd: Path | None = None, **variables: str) -> None:
        variables |= self.variables | {"WINEPATH": windows_path(self._python / "Library" / "bin")}
        command = [*self.command, self._python / "python.exe", *words]
        # Python cannot start on some kinds of descriptor that Wine passes on, but it can on pipes.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(list(map(str, command)), env=variables, cwd=cwd, **pipes) as child:  # type: ignore[call-overload]
            for line in child.stdout:
                print(line.decode(errors="replace"), end="", flush=True)
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, child.args)

    def stop(self, how: str = "--kill") -> None:
        """Concerns the programs of this prefix alone."""
        server = ["wineserver"] if self._is_own else self.command
        subprocess.run([*server, how], env=self.variables | {"WINE_PROGRAM": "wineserver"})
