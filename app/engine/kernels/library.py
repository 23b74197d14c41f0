"""The C library's structures and functions, as c/kernels.h and c/engine.h declare them."""

import ctypes
import functools
import sys
from ctypes import c_char_p, c_double, c_float, c_int, c_int8, c_int64, c_void_p
from pathlib import Path

from app.engine.kernels.build import library_name
from app.errors import PotluckError
from app.messages.engine import EngineCode


class CHadamard(ctypes.Structure):
    _fields_ = (("factors", c_void_p), ("order", c_void_p), ("size", c_int))


class CMatrix(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("rows", c_int),
        ("columns", c_int),
        ("bits", c_int),
        ("table", c_int8 * 16),
        ("scaling", c_int),
        ("span", c_int),
        ("bias", c_void_p),
        ("codebook", c_void_p),
        ("index_bits", c_int),
        ("unit", c_float),
        *((name, c_void_p) for name in ("hadamard", "placed", "sums")),
        *((name, c_int) for name in ("placed_tiles", "sum_rows")),
    )


class CExpert(ctypes.Structure):
    _fields_ = (
        ("matrices", CMatrix * 3),
        *((name, c_float) for name in ("limit", "steepness")),
        *((name, c_int) for name in ("gelu", "plain_up")),
    )


class CRouter(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("weights", "bias", "correction")),
        *((name, c_int) for name in ("experts", "sigmoid", "normalized", "groups", "kept_groups")),
        ("factor", c_float),
        ("softplus", c_int),
        ("scales", c_void_p),
        ("keeps_experts", c_int),
    )


class CStreamWeigher(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("projection", "bias", "scales", "ones")),
        *((name, c_int) for name in ("count", "rounds")),
        *((name, c_float) for name in ("norm_epsilon", "epsilon")),
    )


class CEntryTable(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("codes", "scales")),
        *((name, c_int) for name in ("heads", "size")),
        ("scale", c_float),
    )


class CActivations(ctypes.Structure):
    _fields_ = (("values", c_void_p), ("blocks", c_void_p), ("width", c_int))


class CRouting(ctypes.Structure):
    _fields_ = (("experts", c_void_p), ("gates", c_void_p), ("per_row", c_int))


class CCache(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("keys", "values", "key_scales", "value_scales", "rotations")),
        *((name, c_int) for name in ("capacity", "heads", "kv_heads", "head_size")),
        *((name, c_int) for name in ("value_size", "rotary", "window")),
        ("scale", c_float),
        ("selected", c_void_p),
    )


class CRecurrence(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("state", "history", "filters", "rates", "biases")),
        *((name, c_int) for name in ("key_heads", "value_heads", "key_size", "value_size", "taps", "tiled")),
    )


# Result, then arguments: p(ointer), i(nt), l(ong), f(loat), d(ouble), s(tring) or v(oid).
_SIGNATURES = {
    "kernel_set": "s i",
    "compiler": "s ",
    "source_hash": "s ",
    "lower_priority": "v ",
    "start": "p sii",
    "stop": "v p",
    "embed": "v pppifp",
    "normalize": "v ppipfp",
    "multiply": "i ppipifip",
    "multiply_heads": "i ppipip",
    "quantize": "v ppi",
    "normalize_heads": "v ppiiiipf",
    "gate": "v pipip",
    "add": "v ppifp",
    "soft_cap": "v pfip",
    "attend": "i ppppiip",
    "attend_listed": "i pppippp",
    "sum_positive": "v ppipp",
    "read_streams": "i pppipp",
    "mix_streams": "i pppip",
    "recur": "v pppip",
    "exponentiate": "v ppi",
    "read_through": "v ppi",
    "pack": "v pppp",
    "route": "i pppip",
    "run_experts": "i ppipipp",
    "add_totals": "v ppifp",
    "import_blocks": "v pip",
    "export_blocks": "v pip",
    "answer": "i ppipipppppp",
    "export_totals": "i pip",
    "merge_totals": "v pipiip",
    "now": "d ",
    "post": "v ppl",
    "pump": "v p",
    "has_message": "i p",
    "expected_s": "d pii",
    "learn": "v piidi",
    "divide": "i pipiiip",
    "exchange": "i ppii",
    "keep_choices": "v pii",
    "encode_call": "l piii",
    "flush_calls": "v pd",
    "answer_calls": "i pp",
    "suits_gpu": "i p",
    "ask_gpu": "i ppipi",
    "take_gpu_sample": "i pp",
    "serve_gpu": "i pi",
}
_TYPES = {"p": c_void_p, "i": c_int, "l": c_int64, "f": c_float, "d": c_double, "s": c_char_p}


def open_library(path: Path) -> ctypes.CDLL:
    try:
        opened = ctypes.CDLL(str(path))
    except OSError as error:
        raise PotluckError(EngineCode.KERNELS_NOT_LOADED(reason=error)) from None
    for name, signature in _SIGNATURES.items():
        function = getattr(opened, f"potluck_{name}")
        function.restype = _TYPES.get(signature[0])
        function.argtypes = [_TYPES[letter] for letter in signature[2:]]
    return opened


@functools.cache
def library() -> ctypes.CDLL:
    return open_library(Path(__file__).with_name(library_name(sys.platform)))


def kernel_sets() -> list[str]:
    """Those that this CPU can run, fastest first."""
    names: list[str] = []
    while name := library().potluck_kernel_set(len(names)):
        names.append(name.decode())
    return names
