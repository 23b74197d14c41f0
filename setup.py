"""Builds the kernels as a plain C library. All else is in pyproject.toml."""

import runpy
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

kernels = runpy.run_path("app/engine/kernels/build.py")


class BuildKernels(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return str(Path(*fullname.split(".")).with_name(kernels["library_name"](sys.platform)))

    def build_extension(self, ext: Extension) -> None:
        kernels["build"](Path(self.get_ext_fullpath(ext.name)), kernels["default_compiler"]())


class AnyPythonWheel(bdist_wheel):
    """The library does not link to Python, so one wheel serves every version."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    ext_modules=[Extension("app.engine.kernels.potluck", sources=[])],
    cmdclass={"build_ext": BuildKernels, "bdist_wheel": AnyPythonWheel},
)
