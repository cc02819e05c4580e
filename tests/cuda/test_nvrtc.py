"""Every kernel family compiles to machine code for every architecture. Needs no GPU or CuPy."""

import ctypes
import functools
import re
from importlib.metadata import files
from types import SimpleNamespace

import numpy as np
import pytest

import cuwhere
from cuwhere import _cuda
from cuwhere._cuda.folding import course_through, nest_for
from cuwhere._cuda.geometry import Geometry, Tuning
from cuwhere._cuda.source import OPTIONS, indices_source, source
from cuwhere._graph.lowering import Result, lower
from cuwhere._graph.operands import branch_of
from cuwhere._graph.operations import chosen
from cuwhere._graph.reductions import reduction
from cuwhere._plan.access import CPU, CUDA
from cuwhere._plan.outputs import COUNT, EXTRACT, MARK, PACK, STORE
from cuwhere._plan.structure import arrange, lay_out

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


def kernel(*operands, kind=STORE, kernel=None):
    """The family and source for device arrays laid out as these host arrays are."""
    nodes = [*map(branch_of, operands)]
    call, _ = lower([Result(chosen(nodes) if kind is STORE else nodes[0], kind)])
    leaves = [a._replace(home=CUDA, device=0) if a.home is CPU else a for a in call.signatures]
    request = call.request._replace(device=0, kernel=kernel)
    abilities = SimpleNamespace(**vars(_cuda) | {"refusal": lambda: None})
    structure = arrange(call.statement, tuple(leaves), request, abilities)
    assert not (structure.reason or structure.stages)
    one_pass = lay_out(structure)
    geometry = Geometry(one_pass, Tuning())
    course = kind.fold and course_through(nest_for(one_pass, call.shape), geometry, 1)
    strides = [access.strides for access in geometry.arrays]
    variant = geometry.numbers(geometry.plan.shape, strides, course)[0]
    return geometry.family, source(one_pass, geometry, variant)


def reducing(axis, width):
    value = cuwhere.lazy(array("f4", (100, width))) * 2
    return kernel(value, kind=reduction(np.maximum, value._node, (axis,)).kind)


def array(dtype, shape=(100, 100)):
    return np.zeros(shape, dtype)


X, H, U = cuwhere.lazy(array("f4"), array("f2"), array("u2"))
BITS = cuwhere.Bits(array("u1", (100, 13)), 100)
COARSE = cuwhere.project(array("f2", (100, 25)), (100, 100), lambda i, j: (i, j // 4))
TALL = np.broadcast_to(array("?", (1, 1)), (2**32, 1))
KERNELS = {
    "rows": lambda: kernel(array("?"), array("f2", (100, 101))[:, 1:], array("i8")),
    "channels": lambda: kernel(array("?", (99, 1)), *[array("u1", (99, 3))] * 2),
    "lazy": lambda: kernel(BITS, COARSE, 0.5),
    "wide": lambda: kernel(TALL, array("f8", 3), array("f4", 3)),
    "formula": lambda: kernel((U & 24) == 0, np.log(X) / H**2, np.maximum(X // 3, U % 7)),
    **{
        f"reduce {axes}": functools.partial(reducing, axes, width)
        for axes, width in ((0, 100), (1, 100), (-1, 3))
    },
    "count": lambda: kernel(cuwhere.lazy(array("u1")[1:, 1:]) > 3, kind=COUNT),
    "tiles": lambda: kernel(X < H, array("c16").T, array("c16")),
    "pack": lambda: kernel(array("f4", (100, 104)), kind=PACK),
    "mark": lambda: kernel(X > 3, kind=MARK),
    "extract": lambda: kernel(X * 2, kind=EXTRACT),
    "general": lambda: kernel(array("?"), array("f4"), array("i2"), kernel="general"),
    "indices": lambda: ("indices", indices_source(3, wide=False)),
}
# CuPy wraps an ElementwiseKernel's body in a function much like this one.
ELEMENTWISE = """
extern "C" __global__ void cuwhere_general(cuwhere::Arguments a) {
  cuwhere::general(a, threadIdx.x);
}
"""


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90", "sm_120"])
@pytest.mark.parametrize("name", KERNELS)
def test_compiles(name, architecture):
    family, text = KERNELS[name]()
    is_rows = name in ("channels", "lazy", "wide", "formula", "count")
    assert family == ("rows" if is_rows else name.split()[0])
    text += ELEMENTWISE * (name == "general")
    assert f"cuwhere_{family}".encode() in compiled(text, architecture)


def test_no_access_is_wider_than_the_alignment_that_is_checked():
    """From sm_100 on there are 32-byte loads, and pointers are known only modulo 16."""
    ptx = compiled(KERNELS["pack"]()[1], "compute_120", "PTX").decode()
    loads = re.findall(r"ld\.global\.v(\d)\.\w(\d+)", ptx)
    assert max(int(count) * int(bits) for count, bits in loads) == 128
