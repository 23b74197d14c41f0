"""The C library as a whole: its known answer, its guards, and the threads that it starts."""

import ctypes
import ctypes.util
import platform
import sys

import numpy as np
import pytest

from app.engine.formats import FORMATS
from app.engine.kernels import wire
from app.engine.kernels.buffers import (
    Activations,
    ExpertBatch,
    Matrices,
    Matrix,
    Totals,
)
from app.engine.kernels.library import kernel_sets
from app.engine.kernels.operations import Kernels
from app.engine.self_test import known_answer
from app.errors import PotluckError
from tests.support import reference
from tests.support.kernels import (
    assert_same_bits,
    every_kernels,
    float_rows,
    holding,
)

KNOWN_ANSWER = "85b915dbcad7be0f4bae20729e003563"  # of arithmetic version 1; a change needs a new version
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_the_known_answer():
    assert {known_answer(kernels) for kernels in every_kernels()} == {KNOWN_ANSWER}


@pytest.mark.skipif(
    sys.platform != "linux" or platform.machine() != "x86_64", reason="sets glibc's x86 fenv_t"
)
def test_another_librarys_float_state_is_neither_inherited_nor_disturbed():
    libm, state = ctypes.CDLL(ctypes.util.find_library("m")), (ctypes.c_uint32 * 8)()
    x, weight = np.full((40, 32), 1e-39, np.float32), np.full((1, 32), 0.7, np.float32)
    expected, inputs, out, norm = (
        reference.normalize(x, weight, 1),
        holding(x),
        Activations(40, 32),
        float_rows(weight),
    )
    libm.fegetenv(state)
    normal, flushing = state[7], 0xFFC0  # flush to zero, denormals are zero, round toward zero
    try:
        state[7] = flushing
        libm.fesetenv(state)
        kernels = Kernels(3)
        kernels.normalize(inputs, 40, norm, 1, out)
        libm.fegetenv(state)
        assert state[7] & ~0x3F == flushing
    finally:
        state[7] = normal
        libm.fesetenv(state)
    assert expected.all()
    assert_same_bits(out.values, expected, kernels)


def test_operands_that_do_not_fit_never_reach_c():
    kernels, matrix = Kernels(1), Kernels(1).pack(np.ones((32, 64), np.float32), FORMATS["q8"])
    for call in (
        lambda: kernels.embed(matrix, [32], 1, Activations(1, 64)),
        lambda: kernels.embed(matrix, [-1], 1, Activations(1, 64)),
        lambda: kernels.multiply(Matrices(matrix), Activations(1, 32), 1, Activations(1, 32)),
        lambda: kernels.multiply(Matrices(matrix), Activations(1, 64), 2, Activations(2, 32)),
        lambda: Matrix(matrix.data[:-1], 32, 64, FORMATS["q8"]),
        lambda: wire.import_call(ExpertBatch(1, 32, 1), 0, 1, bytes(35), bytes(2), bytes(4)),
        lambda: wire.merge_totals(Totals(1, 32), [1], bytes(32)),
    ):
        with pytest.raises(ValueError, match="fit"):
            call()


def test_kernels_that_this_cpu_lacks_are_refused():
    with pytest.raises(PotluckError, match=r"cannot run the kernels.*portable"):
        Kernels(1, "avx2" if "neon" in kernel_sets() else "neon")
