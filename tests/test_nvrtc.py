"""Every kernel family compiles to machine code for every architecture. Needs no GPU or CuPy."""

import ctypes
import functools
import re
from importlib.metadata import files

import numpy as np
import pytest

from cuwhere._access import ABSENT, Access, Term, dense_strides
from cuwhere._cuda.geometry import Geometry, Tuning
from cuwhere._cuda.source import OPTIONS, source
from cuwhere._plan import make_plan

pytest.importorskip("nvidia", reason="needs the nvidia-cuda-nvrtc wheel")


@functools.cache
def nvrtc():
    paths = {file.name: str(file.locate()) for file in files("nvidia-cuda-nvrtc")}
    ctypes.CDLL(next(path for name, path in paths.items() if "builtins.so" in name))
    return ctypes.CDLL(next(path for name, path in paths.items() if name.startswith("libnvrtc.so")))


def compiled(text, architecture, form="CUBIN"):
    library, program, size = nvrtc(), ctypes.c_void_p(), ctypes.c_size_t()
    library.nvrtcCreateProgram(ctypes.byref(program), text.encode(), b"kernel.cu", 0, None, None)
    options = [option.encode() for option in (*OPTIONS, "-ftz=true", f"-arch={architecture}")]
    failed = library.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * 3)(*options))
    log = ctypes.create_string_buffer(1 << 20)
    library.nvrtcGetProgramLog(program, log)
    assert not failed, log.value.decode()
    getattr(library, f"nvrtcGet{form}Size")(program, ctypes.byref(size))
    code = ctypes.create_string_buffer(size.value)
    getattr(library, f"nvrtcGet{form}")(program, code)
    return code.raw


def array(dtype, shape=(100, 100), axes=None, **fields):
    dtype = np.dtype(dtype)
    access = Access("cuda", dtype, shape, dense_strides(shape, dtype.itemsize, axes), 0)
    return access._replace(**fields)


def plan(left, x, y, out, right=ABSENT, test="nonzero", kernel=None):
    tested = [np.dtype(bool if test == "nonzero" else "f4")] * 2
    inputs, read_as = [left, right, x, y], [*tested, out.dtype, out.dtype]
    return make_plan(test, inputs, read_as, out, (0, 1), None, kernel)


BITS = array("?", strides=(104, 1), bitorder="little")
COARSE = array("f2", strides=(50, 0), terms=(Term(2, (0, 1), 0, 4),))
PLANS = {
    "rows": plan(array("?"), array("f2", misalignment=2), array("i8"), array("f8")),
    "channels": plan(array("?", (99, 1)), *[array("u1", (99, 3))] * 3),
    "lazy": plan(BITS, COARSE, Access("scalar", np.dtype("f2")), array("f2")),
    "wide": plan(
        array("?", (2**32, 1)), array("f8", (3,)), array("f4", (3,)), array("f2", (2**32, 3))
    ),
    "tiles": plan(array("f4"), *[array("c16", axes=(1, 0))] * 2, array("c16"), array("f2"), "less"),
    "pack": plan(
        array("f4", (100, 104)), ABSENT, ABSENT, BITS._replace(dtype=ABSENT.dtype, shape=(100, 104))
    ),
    "general": plan(array("?"), array("f4"), array("i2"), array("f4"), kernel="general"),
}
# CuPy wraps an ElementwiseKernel's body in a function much like this one.
ELEMENTWISE = """
extern "C" __global__ void cuwhere_general(cuwhere::Arguments a) {
  cuwhere::general(a, threadIdx.x);
}
"""


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90", "sm_120"])
@pytest.mark.parametrize("name", PLANS)
def test_compiles(name, architecture):
    geometry = Geometry(PLANS[name], Tuning())
    assert geometry.family == (name if name in ("tiles", "pack", "general") else "rows")
    text = source(geometry) + ELEMENTWISE * (name == "general")
    assert f"cuwhere_{geometry.family}".encode() in compiled(text, architecture)


def test_no_access_is_wider_than_the_alignment_that_is_checked():
    """From sm_100 on there are 32-byte loads, and pointers are known only modulo 16."""
    ptx = compiled(source(Geometry(PLANS["pack"], Tuning())), "compute_120", "PTX").decode()
    loads = re.findall(r"ld\.global\.v(\d)\.\w(\d+)", ptx)
    assert max(int(count) * int(bits) for count, bits in loads) == 128
