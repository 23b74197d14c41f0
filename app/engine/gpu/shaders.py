"""The compiled shaders. They are kept in the repository, so that installing needs no shader compiler."""

import hashlib
import subprocess
from pathlib import Path

FOLDER = Path(__file__).parent
SOURCE = FOLDER / "products.comp"


def binary_name(has_integer_dot: bool) -> str:
    """A device refuses a module that names an instruction which it lacks, so there are two."""
    return "products_dot.spv" if has_integer_dot else "products.spv"


def digest() -> str:
    return hashlib.sha256((FOLDER / binary_name(False)).read_bytes()).hexdigest()[:8]


def compile_shaders(source: Path, folder: Path) -> None:
    for has_dot in (False, True):
        options = ["--target-env", "vulkan1.2", "--quiet", "-g0", *["-DINTEGER_DOT"] * has_dot]
        subprocess.run(
            ["glslangValidator", *options, source, "-o", folder / binary_name(has_dot)], check=True
        )


if __name__ == "__main__":
    compile_shaders(SOURCE, FOLDER)
