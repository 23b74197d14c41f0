"""What goes into a bundle, and what stays out. It runs inside PyInstaller."""

import re
import sys
from pathlib import Path, PurePath

from PyInstaller.depend.bindepend import get_imports
from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

import app
from app.ui.i18n.language import LANGUAGES

Entry = tuple[str, str, str]  # its name in the bundle, its source, and its kind

_PACKAGE = Path(app.__file__).parent
_LIBRARIES = (".so", ".dll", ".dylib")
UNUSED_MODULES = [
    *(
        "torch",
        "transformers",
        "safetensors",
        "pytest",
        "_pytest",
        "hypothesis",
        "setuptools",
        "pkg_resources",
    ),
    *("tkinter", "numpy.f2py", "numpy.testing", "PySide6.QtDBus", "PySide6.QtTest"),
    *("hf_xet", "fsspec"),  # the hub's client only tells us addresses
    *(["readline"] if sys.platform == "darwin" else []),  # it is under the GPL, and macOS has none to lend
]
_QT_PLUGINS = re.compile(
    r"platforms/(lib)?q(windows|cocoa|xcb|wayland|wayland-generic|offscreen)\.|(imageformats|iconengines)/.*svg"
    r"|platforminputcontexts/.*(compose|ibus)|platformthemes/.*portal|networkinformation/(?!.*glib)"
    r"|wayland-shell-integration/libxdg-shell|wayland-decoration-client/"
)
_QT_TRANSLATIONS = {f"qtbase_{code}.qm" for code in LANGUAGES}
# Windows 10 has the first two. On Linux, the system's own copies go with the system's other libraries.
_LENT_BY_THE_SYSTEM = re.compile(
    r"api-ms-win-|ucrtbase|opengl32sw|libgcc_s\.|libuuid|libreadline|libtinfo|libncurses"
)


def _own_files() -> list[tuple[str, str]]:
    files = (path for path in _PACKAGE.rglob("*") if path.is_file())
    kept = (path for path in files if path.suffix not in (".py", ".pyc", ".c", ".h", ".comp", ".ts"))
    return [(str(path), str(path.parent.relative_to(_PACKAGE.parent))) for path in kept]


def own_libraries() -> list[tuple[str, str]]:
    return [entry for entry in _own_files() if entry[0].endswith(_LIBRARIES)]


def own_data() -> list[tuple[str, str]]:
    return [entry for entry in _own_files() if not entry[0].endswith(_LIBRARIES)]


def library_data() -> list[tuple[str, str]]:
    """llguidance reads its own version when it is imported. The others have data for formulas."""
    return [*copy_metadata("llguidance"), *collect_data_files("latex2mathml"), *collect_data_files("ziamath")]


def late_imports() -> list[str]:
    """Those that no import statement names, or only one inside a compiled module."""
    packages = ("app", "wakepy.methods", "zeroconf", "ziamath.fonts")
    return ["_cffi_backend", *(name for package in packages for name in collect_submodules(package))]


def _is_wanted(name: str, source: str, kind: str) -> bool:
    path = PurePath(name)
    if _LENT_BY_THE_SYSTEM.match(path.name):
        return False
    if path.parts[0] == "PySide6" and "plugins" in path.parts:
        return bool(_QT_PLUGINS.match("/".join(path.parts[-2:])))
    if path.parts[0] == "PySide6" and "translations" in path.parts:
        return path.name in _QT_TRANSLATIONS
    return kind != "BINARY" or Path(source).resolve().is_relative_to(Path(sys.prefix).resolve())


def _pinned_copy(entry: Entry) -> Entry:
    """PyInstaller takes the first copy that it meets, which may be too old: the system's, or a wheel's."""
    name, _, kind = entry
    pinned = Path(sys.prefix, "" if sys.platform == "win32" else "lib", name)
    return (name, str(pinned), kind) if kind == "BINARY" and pinned.is_file() else entry


def _is_entrance(name: str, kind: str) -> bool:
    """Whether it is loaded by name, and not because another library is linked to it."""
    path = PurePath(name)
    is_python = path.name.startswith(("python3", "libpython3"))
    return (
        kind == "EXTENSION"
        or path.parts[0] in ("app", "pypdfium2_raw")
        or "plugins" in path.parts
        or is_python
    )


def needed(binaries: list[Entry], datas: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    """PyInstaller takes every plugin of Qt, and all that those are linked to."""
    binaries = list(map(_pinned_copy, binaries))
    binaries, datas = ([entry for entry in entries if _is_wanted(*entry)] for entries in (binaries, datas))
    waiting = [entry for entry in binaries if _is_entrance(entry[0], entry[2])]
    kept = set(waiting)
    while waiting:
        linked = {PurePath(name).name.lower() for name, _ in get_imports(waiting.pop()[1])}
        found = {entry for entry in binaries if PurePath(entry[0]).name.lower() in linked} - kept
        waiting += found
        kept |= found
    dropped = {PurePath(entry[0]).name for entry in binaries} - {PurePath(entry[0]).name for entry in kept}

    def is_left_over(name: str, source: str, kind: str) -> bool:
        """A link to a library that is gone, or on macOS the rest of its framework."""
        frameworks = {
            part.removesuffix(".framework") for part in PurePath(name).parts if ".framework" in part
        }
        return bool(dropped & (frameworks | ({PurePath(source).name} if kind == "SYMLINK" else set())))

    return sorted(kept), [entry for entry in datas if not is_left_over(*entry)]
