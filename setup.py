"""Builds the kernels, and on Linux the shim, as plain C libraries. All else is in pyproject.toml."""

import runpy
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

kernels = runpy.run_path("app/engine/kernels/build.py")
shim = runpy.run_path("preload/build.py")


class BuildLibraries(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        name = shim["LIBRARY"] if fullname.endswith("preload") else kernels["library_name"](sys.platform)
        return str(Path(*fullname.split(".")).with_name(name))

    def build_extension(self, ext: Extension) -> None:
        builder = shim if ext.name.endswith("preload") else kernels
        builder["build"](Path(self.get_ext_fullpath(ext.name)), kernels["default_compiler"]())


class AnyPythonWheel(bdist_wheel):
    """The libraries do not link to Python, so one wheel serves every version."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


libraries = ["app.engine.kernels.potluck", *(["app.shim.preload"] if shim["is_supported"]() else [])]
setup(
    ext_modules=[Extension(name, sources=[]) for name in libraries],
    cmdclass={"build_ext": BuildLibraries, "bdist_wheel": AnyPythonWheel},
)
