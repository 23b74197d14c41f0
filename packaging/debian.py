"""Builds the .deb. It runs where the C library is as new as the one that it was built with."""

import email.utils
import gzip
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import needs
from bundle import VERSION, freeze_here, product
from runtime import HERE, emptied, run

FILES = HERE / "linux"
_PLACES = {
    FILES / "potluck.desktop": "usr/share/applications/potluck.desktop",
    FILES / "potluck.service": "usr/lib/systemd/user/potluck.service",
    FILES / "copyright": "usr/share/doc/potluck/copyright",
    FILES / "postinst": "DEBIAN/postinst",
    FILES / "prerm": "DEBIAN/prerm",
    HERE / "potluck.svg": "usr/share/icons/hicolor/scalable/apps/potluck.svg",
}
_LINKS = {
    "usr/bin/potluck": "../lib/potluck/potluck",
    "usr/share/doc/potluck/NOTICES.txt": "../../../lib/potluck/_internal/NOTICES.txt",
}


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())


def _begins_with(path: Path, mark: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(mark)) == mark


def _system_libraries(tree: Path) -> str:
    """The packages of all that the bundle is linked to and does not hold."""
    binaries = [path for path in _files(tree) if _begins_with(path, b"\x7fELF")]
    (tree.parent / "control").touch()  # the program wants to be in a source package
    own = [f"-l{folder}" for folder in sorted({path.parent for path in binaries})]
    command = ["dpkg-shlibdeps", "-O", "--warnings=0", *own, *map(str, binaries)]
    return subprocess.check_output(command, cwd=tree.parents[1], text=True).strip().partition("=")[2]


def _changelog(maintainer: str) -> bytes:
    entry = f"potluck ({VERSION}) unstable; urgency=medium\n\n  * Release {VERSION}.\n\n"
    return gzip.compress(f"{entry} -- {maintainer}  {email.utils.formatdate()}\n".encode(), mtime=0)


def check_needs() -> None:
    """Qt's libraries must be installed, or the package could not be told to depend on them."""
    if not shutil.which("dpkg-query"):
        needs.check(problems=["Run it on Debian, or on a system that is based on it."])
    needs.check(needs.missing_packages((FILES / "build-packages.txt").read_text().split()))


def build() -> None:
    check_needs()
    frozen = freeze_here("linux-64")
    tree = emptied(frozen / "debian" / "potluck")
    shutil.copytree(frozen / "potluck", tree / "usr/lib/potluck", symlinks=True)
    # Python's come with their debugging information. Those of wheels must not be touched.
    run("strip", *tree.glob("usr/lib/potluck/_internal/libpython*"), *tree.glob("**/lib-dynload/*.so"))
    for source, place in _PLACES.items():
        (tree / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, tree / place)
    for place, target in _LINKS.items():
        (tree / place).parent.mkdir(exist_ok=True)
        (tree / place).symlink_to(target)
    maintainer = os.environ.get("DEB_MAINTAINER") or "Potluck <potluck@example.invalid>"
    (tree / "usr/share/doc/potluck/changelog.gz").write_bytes(_changelog(maintainer))

    files = _files(tree / "usr")
    sums = (f"{hashlib.md5(path.read_bytes()).hexdigest()}  {path.relative_to(tree)}\n" for path in files)
    (tree / "DEBIAN/md5sums").write_text("".join(sums))
    facts = {"version": VERSION, "maintainer": maintainer, "libraries": _system_libraries(tree)}
    facts["kilobytes"] = str(sum(path.stat().st_size for path in files) // 1024)
    (tree / "DEBIAN/control").write_text((FILES / "control").read_text().format(**facts))
    programs = [tree / name for name in ("usr/lib/potluck/potluck", "DEBIAN/postinst", "DEBIAN/prerm")]
    for path in (tree, *tree.rglob("*")):
        if not path.is_symlink():
            path.chmod(0o755 if path.is_dir() or path in programs else 0o644)
    run("dpkg-deb", "--root-owner-group", "-Zxz", "--build", tree, product("potluck_amd64.deb"))
