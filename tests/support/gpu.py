"""Mesa's software device under the validation layers, and shaders that compute wrongly."""

import contextlib
import functools
import json
import os
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest

from app.engine.formats import GROUP, padded
from app.engine.gpu import shaders
from app.engine.gpu.admission import Speed
from app.engine.gpu.mailbox import DeviceInfo, ListDevices
from app.engine.gpu.process import Ending, GpuProcess
from app.engine.gpu.tensors import Gpu
from app.engine.kernels.buffers import Matrix
from app.jobs import Notice
from app.swarm.gpu.verdicts import Verdict, Verdicts, key_of

_DRIVERS = sorted(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
_LAYER = Path("/usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json")
VULKAN = {
    "VK_ICD_FILENAMES": os.pathsep.join(map(str, _DRIVERS)),
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
}
needs_vulkan = pytest.mark.skipif(
    not (_DRIVERS and _LAYER.exists() and shutil.which("glslangValidator")),
    reason="needs mesa-vulkan-drivers, vulkan-validationlayers and glslang-tools",
)

_SUM = "sum = plus(sum, terms[place_of(slot, slice, term)]);"
_TIMES, _PLUS = (
    "precise float rounded = a * b; return rounded;",
    "precise float rounded = a + b; return rounded;",
)
# This device never fuses, even when it is asked to, so that is done in float64.
WRONG_SHADERS = {
    "fuses": [
        ("shared float terms[", "shared double terms["),
        ("vec2 terms_of(", "dvec2 terms_of("),
        ("vec2 both =", "dvec2 both ="),
        (
            "    return vec2(term, 0);",
            "    return dvec2(HAS_OFFSETS ? term : double(dots[0] + dots[1]) * scale, 0);",
        ),
        (_SUM, "sum = float(sum + terms[place_of(slot, slice, term)]);"),
    ],
    "fuses offsets": [
        (
            "plus(term, times(w.offset, times(float(minus[0] + minus[1]), x.scale)))",
            "float(term + double(w.offset) * times(float(minus[0] + minus[1]), x.scale))",
        )
    ],
    "reorders sums": [(_SUM, _SUM.replace("(slot,", "(slots - 1 - slot,"))],
    "reorders factors": [
        (
            "times(float(dots[0] + dots[1]), scale)",
            "times(times(float(dots[0] + dots[1]), w.scales[0]), x.scale)",
        )
    ],
    "rounds toward zero": [
        (
            _PLUS,
            "float r = a + b; bool is_up = abs(r) > abs(double(a) + b);"
            " return uintBitsToFloat(floatBitsToUint(r) - uint(is_up));",
        )
    ],
    "rounds ties away": [(_PLUS, "return float((double(a) + b) * 1.00000000000001lf);")],
    "flushes float16": [("floatBitsToUint(times(float(size), 1.0 / 16777216))", "0")],
    "flushes early": [(_TIMES, "precise float r = a * b; return abs(r) < 1e-30 ? 0 : r;")],
    # One result in about 1,000, but none of the known-answer test's.
    "flips bits": [
        (
            "+ lane] = sum;",
            "+ lane] = uintBitsToFloat(floatBitsToUint(sum)"
            " ^ uint(job.groups != 35 && sum != 0 && floatBitsToUint(sum) * 2654435761u >> 22 == 0));",
        )
    ],
}


class Faults:
    """Those of `faulty_gpu.py`."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self.command = [sys.executable, "-m", "tests.support.faulty_gpu", str(folder)]

    def set(self, **faults):
        for name, value in faults.items():
            (self.folder / "new").write_text(str(value))
            (self.folder / "new").replace(self.folder / name)
        return self

    def clear(self, name):
        (self.folder / name).unlink()

    def use_shader(self, name):
        source = shaders.SOURCE.read_text()
        for old, new in WRONG_SHADERS[name]:
            assert source.count(old) == 1, old
            source = source.replace(old, new)
        (self.folder / "wrong.comp").write_text(source)
        shaders.compile_shaders(self.folder / "wrong.comp", self.folder)
        return self


@contextlib.contextmanager
def open_gpu(faults, is_validated=True):
    """Fails if the layers report anything. The wrong shaders use a feature that is not enabled."""
    log = faults.folder / "log"
    variables = VULKAN if is_validated else {"VK_ICD_FILENAMES": VULKAN["VK_ICD_FILENAMES"]}
    with mock.patch.dict(os.environ, variables), log.open("wb") as file:
        process = GpuProcess(faults.command, file)
    try:
        (device,) = process.ask(ListDevices(), list[DeviceInfo])
        yield Gpu(process, device, lambda size: True)
    finally:
        process.stop(Ending.CLOSED)
    assert not reports(log), reports(log)


def reports(log):
    return [line for line in log.read_text().splitlines() if "lavapipe is not a conformant" not in line]


def placed(gpu, matrix, tiles=None):
    """The matrix with so many tiles on the device, or as it is if the device refuses it."""
    data, tiles = matrix.data, padded(matrix.rows) // GROUP if tiles is None else tiles
    tensor = gpu.place(matrix, tiles, lambda start, size: data[start : start + size].tobytes())
    return Matrix(tensor, matrix.rows, matrix.columns, matrix.form, matrix.bias) if tensor else matrix


@functools.cache
def software_device():
    with mock.patch.dict(os.environ, VULKAN):
        process = GpuProcess([sys.executable, "-m", "app", "worker", "gpu"])
    (device,) = process.ask(ListDevices(), list[DeviceInfo])
    process.stop(Ending.CLOSED)
    return device


def remember_admitted(home, outcome="slower", rate=1e9):
    """Spares a node the known-answer test, which compiles every format's shader."""
    home.mkdir(exist_ok=True)
    Verdicts(home / "gpu.json").set(key_of(software_device()), Verdict(outcome, Speed(rate, 1 / rate)))


def chat_and_notices(node, *arguments, **options):
    events = []
    reply = node.chat(*arguments, hear=events.append, **options)
    return reply, " ".join(str(event.message) for event in events if isinstance(event, Notice))


def verdicts(node):
    return [each["outcome"] for each in json.loads((node.home / "gpu.json").read_text())["drivers"].values()]
