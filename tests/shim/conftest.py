import subprocess
from pathlib import Path

import pytest

from tests.support.shim import (
    MIB,
    Reader,
    write_folder,
)


@pytest.fixture(scope="package")
def original(tmp_path_factory):
    sizes = {
        "big.bin": 12 * MIB + 17,
        "config.json": 300,
        "empty": 0,
        "sub/é 한.bin": MIB + 1,
        "sub/deep/x": 1,
    }
    return write_folder(tmp_path_factory.mktemp("original") / "model", sizes)


@pytest.fixture(scope="package")
def programs(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("programs"), Path(__file__).with_name("shim_calls.c")
    for name, flags in {
        "plain": "-U_FORTIFY_SOURCE",
        "fortified": "-O1 -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64",
        "static": "-static",
    }.items():
        subprocess.run(["cc", "-w", "-pthread", *flags.split(), source, "-o", folder / name], check=True)
    return folder


@pytest.fixture
def reader(nodes, original):
    return Reader(nodes, original)
