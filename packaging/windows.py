"""Builds Potluck-Setup.exe, on Linux."""

import os
import runpy
import shutil
import sysconfig
from pathlib import Path

import needs
import wine
from bundle import VERSION, product, pyinstaller, set_release_address
from runtime import CHECKOUT, HERE, WORK, prepare, run

PLATFORM, COMPILER = "win-64", "x86_64-w64-mingw32-gcc"
SIGN = HERE / "windows" / "sign"
NUMBERS = (*map(int, VERSION.split(".")), 0)


def copy_app(target: Path) -> None:
    """With the kernels for Windows."""
    kernels = runpy.run_path(str(CHECKOUT / "app/engine/kernels/build.py"))
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(CHECKOUT / "app", target, ignore=shutil.ignore_patterns("__pycache__", "*.so", "*.dll"))
    kernels["build"](target / "engine/kernels" / kernels["library_name"]("win32"), [COMPILER])


def mend_miniupnpc() -> None:
    """Its DLL lists some relocations twice, and so crashes when it is loaded at another address."""
    import pefile

    for path in Path(sysconfig.get_path("platlib")).glob("miniupnpc-*.dll"):
        image, pages, size = pefile.PE(data=path.read_bytes()), set(), 0
        for block in image.DIRECTORY_ENTRY_BASERELOC:
            if block.struct.VirtualAddress in pages:
                table = pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_BASERELOC"]
                image.OPTIONAL_HEADER.DATA_DIRECTORY[table].Size = size
                path.unlink()  # it may be a link into the cache of wheels
                image.write(str(path))
                break
            pages.add(block.struct.VirtualAddress)
            size += block.struct.SizeOfBlock


def version_resource(name: str) -> object:
    from PyInstaller.utils.win32 import versioninfo as info

    # The firewall's question names a program by its description.
    facts = dict.fromkeys(("FileDescription", "ProductName", "CompanyName"), "Potluck")
    facts |= {"FileVersion": VERSION, "ProductVersion": VERSION, "OriginalFilename": f"{name}.exe"}
    strings = info.StringTable("040904B0", [info.StringStruct(*fact) for fact in facts.items()])
    english = info.VarFileInfo([info.VarStruct("Translation", [0x409, 0x4B0])])
    return info.VSVersionInfo(info.FixedFileInfo(NUMBERS, NUMBERS), [info.StringFileInfo([strings]), english])


def check_needs(certificate: str) -> None:
    programs, problems = {COMPILER: "gcc-mingw-w64-x86-64", "makensis": "nsis"}, []
    if certificate:
        programs["osslsigncode"] = "osslsigncode"
        if not Path(certificate).is_file():
            problems.append("WINDOWS_CERTIFICATE must name a file.")
    if not wine.own_wine_will_do():
        programs |= {"debootstrap": "debootstrap", "unshare": "util-linux"}
        if os.geteuid():
            problems.append("Install Wine 10 or later, or else build as root, which puts Wine in a chroot.")
    needs.check(needs.missing_programs(programs), problems)


def build() -> None:
    check_needs(signs := os.environ.get("WINDOWS_CERTIFICATE", ""))
    python, frozen = prepare(PLATFORM), WORK / PLATFORM / "frozen"
    copy_app(package := python / "Lib/site-packages/app")
    set_release_address(package)
    wine.Wine(WORK / PLATFORM / "wine", python).python(
        *pyinstaller(PLATFORM), cwd=frozen.parent, PYTHONPATH=""
    )
    kilobytes = sum(path.stat().st_size for path in (frozen / "potluck").rglob("*")) // 1024
    values = {"VERSION": VERSION, "FROZEN": frozen, "KILOBYTES": kilobytes}
    values["OUTPUT"] = product("Potluck-Setup.exe")
    if signs:
        values["SIGN"] = SIGN
        for program in (frozen / "potluck").glob("*.exe"):
            run(SIGN, program)
    definitions = (f"-D{name}={value}" for name, value in values.items())
    script = HERE / "windows" / "potluck.nsi"
    run("makensis", "-V2", "-WX", "-INPUTCHARSET", "UTF8", *definitions, script, env={"LC_ALL": "C.UTF-8"})
