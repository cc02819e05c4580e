"""The CUDA source for a geometry: its structure as macros, then the files of `kernels/`.

They are joined into one text because CuPy's kernel cache does not look into included files.
"""

from __future__ import annotations

import functools
from pathlib import Path

import numpy as np

from .._access import Access, dense_strides
from .._plan import is_transposed
from .geometry import VECTOR_BYTES, Geometry

OPTIONS = ("--std=c++17",)
HEADERS = ("items.cuh", "packs.cuh", "address.cuh", "readers.cuh", "select.cuh")
SLOTS = ("LEFT", "RIGHT", "X", "Y", "OUT")
VECTOR_STEPS = (0, 1, -1, 2, 3, 4)
TYPES = {
    "bool": "Bool",
    "float16": "Half",
    "bfloat16": "BFloat",
    "float32": "float",
    "float64": "double",
    "complex64": "Complex<float>",
    "complex128": "Complex<double>",
}


def source(geometry: Geometry) -> str:
    plan, tuning = geometry.plan, geometry.tuning
    readers = [_reader(geometry, *pair) for pair in zip(SLOTS, geometry.accesses)]
    macros = {
        "INLINE": "__device__ __forceinline__",
        "UNROLL": '_Pragma("unroll")',
        "TEST": f"Test::{plan.test}",
        "LEFT_AS": _type(plan.read_as[0]),
        "RIGHT_AS": _type(plan.read_as[1]),
        **{f"{slot}_READER": reader for slot, reader in zip(SLOTS, readers[:-1])},
        "OUT_WRITER": readers[-1],
    }
    # For a box this would vary with its extents, and compile anew.
    x, y = (
        not plan.boxed and a.dtype == plan.out.dtype and plan.in_place(a) for a in plan.inputs[2:]
    )
    constants = {
        "NDIM": len(plan.shape),
        "MAX_TERMS": geometry.max_terms,
        "WIDE": geometry.wide,
        "LANES": geometry.lanes,
        "DENSE_OUT": geometry.dense_out,
        "STRADDLES": geometry.straddles,
        "BYTEWISE": plan.kernel == "general",
        "ACROSS": plan.across if geometry.family == "tiles" else 0,
        "TILE_ROWS": geometry.tile_rows,
        "TILE_COLUMNS": geometry.tile_columns,
        "THREADS": geometry.threads,
        "PACKS": geometry.packs,
        "SKIPS": tuning.skips,
        "X_IN_PLACE": x,
        "Y_IN_PLACE": y,
    }
    return "\n".join(
        [
            *(f"#define {name} {value}" for name, value in macros.items()),
            "namespace cuwhere {",
            *(f"constexpr int {name} = {int(value)};" for name, value in constants.items()),
            *map(_text, (*HEADERS, f"{geometry.family}.cu")),
            "}",
        ]
    )


def _reader(geometry: Geometry, slot: str, access: Access) -> str:
    plan, item, lanes = geometry.plan, _type(access.dtype), geometry.lanes
    if access.home != "cuda":
        return f"Scalar<{item}>"
    if geometry.family == "tiles" and slot != "OUT" and is_transposed(access, plan.across):
        return f"Staged<{slot}, {item}>"
    stride, terms = access.strides[-1], len(access.terms)
    moving = sum(term.scales[-1] != 0 for term in access.terms)
    linear = (
        geometry.dense_out and not terms and access.strides == dense_strides(plan.shape, stride)
    )
    if access.bitorder and slot != "OUT":
        dense = stride == 1 and not moving
        return f"Packed<{slot}, {access.bitorder == 'big':d}, {linear:d}, {dense:d}, {terms}>"
    short_rows = geometry.straddles and plan.shape[-1] < lanes
    if short_rows and (slot, plan.test) == ("LEFT", "nonzero") and not (stride or terms or linear):
        return f"Widened<{slot}, {item}, {plan.shape[-1]}>"

    step, remainder = divmod(stride, access.width)
    # Where each pack's lowest address lies, relative to the vector that loads it.
    first = access.misalignment + access.start + stride * (lanes - 1 if step < 0 else 0)
    jumps = [first + geometry.head * stride, *(term.stride for term in access.terms)]
    jumps += () if linear else access.strides[:-1]
    aligned = not any(jump % min(lanes * access.width, VECTOR_BYTES) for jump in jumps)
    aligned &= (linear or not geometry.straddles) and not (plan.boxed and slot == "OUT")
    # Loads beyond a pack's own items need the exact span, which floor terms blur.
    vectors = step in VECTOR_STEPS and not (terms and (step > 1 or (step and not aligned)))
    if remainder or not vectors or lanes == 1 or plan.kernel == "general":
        return f"Strided<{slot}, {item}, {linear:d}, ANY_STEP, 0, {terms}, {moving}>"
    return (
        f"Strided<{slot}, {item}, {linear:d}, {step}, {aligned and step != 0:d}, {terms}, {moving}>"
    )


def _type(dtype: np.dtype) -> str:
    return TYPES.get(dtype.name) or f"{dtype.kind}{8 * dtype.itemsize}"


@functools.cache
def _text(name: str) -> str:
    package = Path(__file__).parents[1]
    installed = package / "_kernels"
    return ((installed if installed.is_dir() else package.parent / "kernels") / name).read_text()
