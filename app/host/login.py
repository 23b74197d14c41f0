"""Starting the app when its user logs in. The system's own entry is the only record of the choice."""

import contextlib
import os
import plistlib
import re
import subprocess
import sys
from pathlib import Path
from xml.parsers.expat import ExpatError

from app.files import write_whole

BACKGROUND_FLAG = "--background"
_RUN_KEY = r"Software\Microsoft\Windows\CurrentVersion\Run"
_LABEL = "org.potluck.app"
_UNTHROTTLED = {"ProcessType": "Interactive"}  # without it, launchd limits a job's CPU and disk


def own_command(windowless: bool = False) -> list[str]:
    if getattr(sys, "frozen", False):
        # Only Windows has two programs: one with a console, and one without.
        name = "potluckw.exe" if windowless else "potluck.exe"
        return [str(Path(sys.executable).with_name(name)) if sys.platform == "win32" else sys.executable]
    quiet = Path(sys.executable).with_name("pythonw.exe")
    # -P keeps a folder named `app` in the working directory from being taken for this package.
    return [str(quiet) if windowless and quiet.exists() else sys.executable, "-P", "-m", "app"]


def desktop_entry(command: list[str]) -> bytes:
    def quoted(word: str) -> str:
        # The specification escapes twice: for the argument, and then for the file.
        argument = re.sub(r'(["`$\\])', r"\\\1", word)
        return '"' + argument.replace("\\", "\\\\").replace("\n", "\\n").replace("%", "%%") + '"'

    lines = ["[Desktop Entry]", "Type=Application", "Name=Potluck", f"Exec={' '.join(map(quoted, command))}"]
    return os.fsencode("\n".join([*lines, ""]))


def launch_agent(command: list[str]) -> bytes:
    return plistlib.dumps({"Label": _LABEL, "ProgramArguments": command, "RunAtLoad": True} | _UNTHROTTLED)


def _config_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _entry_file() -> Path:
    if sys.platform == "darwin":
        return Path.home() / "Library" / "LaunchAgents" / f"{_LABEL}.plist"
    return _config_folder() / "autostart" / "potluck.desktop"


def update_login_item() -> None:
    """Release 0.1 wrote macOS's without a process type."""
    if sys.platform == "darwin":
        with contextlib.suppress(OSError, ValueError, TypeError, ExpatError):
            item = plistlib.loads(_entry_file().read_bytes())
            if (updated := _UNTHROTTLED | item) != item:
                write_whole(_entry_file(), plistlib.dumps(updated))


def disable_service() -> None:
    """As `systemctl --user disable` does, which needs the user to be logged in."""
    (_config_folder() / "systemd/user/default.target.wants/potluck.service").unlink(missing_ok=True)


def starts_at_login() -> bool:
    if sys.platform == "win32":
        import winreg

        with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_CURRENT_USER, _RUN_KEY) as key:
            return bool(winreg.QueryValueEx(key, "Potluck"))
        return False
    return _entry_file().exists()


def set_start_at_login(wanted: bool) -> None:
    command = [*own_command(windowless=True), BACKGROUND_FLAG]
    if sys.platform == "win32":
        import winreg

        with winreg.CreateKey(winreg.HKEY_CURRENT_USER, _RUN_KEY) as key:
            if wanted:
                winreg.SetValueEx(key, "Potluck", 0, winreg.REG_SZ, subprocess.list2cmdline(command))
            elif starts_at_login():
                winreg.DeleteValue(key, "Potluck")
    elif wanted:
        _entry_file().parent.mkdir(parents=True, exist_ok=True)
        write_whole(_entry_file(), (launch_agent if sys.platform == "darwin" else desktop_entry)(command))
    else:
        _entry_file().unlink(missing_ok=True)
