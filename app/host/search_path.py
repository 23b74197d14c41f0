"""Puts the installed command on a Windows user's PATH, and takes it off."""

import contextlib
import ntpath
import sys
from pathlib import Path


def with_folder(path: str, folder: str, wanted: bool) -> str:
    """The other entries stay as they are spelled, so that taking it off restores the text."""

    def plain(entry: str) -> str:
        return ntpath.normcase(ntpath.normpath(ntpath.expandvars(entry.strip('"'))))

    others = [entry for entry in path.split(";") if plain(entry) != plain(folder)] if path else []
    return ";".join(others + [folder] * wanted)


def set_on_path(wanted: bool) -> None:
    if sys.platform == "win32" and getattr(sys, "frozen", False):
        import winreg

        with winreg.CreateKey(winreg.HKEY_CURRENT_USER, "Environment") as key:
            path, kind = "", winreg.REG_EXPAND_SZ
            with contextlib.suppress(FileNotFoundError):
                path, kind = winreg.QueryValueEx(key, "Path")
            if changed := with_folder(path, str(Path(sys.executable).parent), wanted):
                winreg.SetValueEx(key, "Path", 0, kind, changed)
            elif path:
                winreg.DeleteValue(key, "Path")
