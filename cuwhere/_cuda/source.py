"""The CUDA source of a pass: its structure as constants, its readers, its tape as a function,
and the files of `kernels/`.

They are joined into one text because CuPy's kernel cache does not look into included files.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from pathlib import Path

from .._plan.access import CUDA
from .._plan.layout import Kernel
from .._plan.outputs import SPAN
from .._plan.structure import Pass
from .._plan.tape import Ufunc
from .evaluate import Body, type_name
from .geometry import Family, Geometry, Variant

OPTIONS = ("--std=c++17",)
THREADS, SCAN_THREADS = 256, 1024  # in a block of `indices.cu`
MOST_WIDENED = 8  # bytes that `prmt` chooses from


def joined(constants: Mapping[str, int], parts: Iterable[str]) -> str:
    """A part that ends in a suffix of `kernels/` is that file."""
    return "\n".join(
        [
            "#define INLINE __device__ __forceinline__",
            '#define UNROLL _Pragma("unroll")',
            "namespace cuwhere {",
            *(f"constexpr int {name} = {int(value)};" for name, value in constants.items()),
            *(_text(part) if part.endswith((".cu", ".cuh")) else part for part in parts),
            "}",
        ]
    )


def indices_source(ndim: int, wide: bool) -> str:
    constants = {"NDIM": ndim, "WIDE": wide, "MAPS": 1, "MAX_TERMS": 0, "SPAN": SPAN}
    constants |= {"THREADS": THREADS, "SCAN_THREADS": SCAN_THREADS}
    return joined(constants, ["items.cuh", "packs.cuh", "address.cuh", "marks.cuh", "indices.cu"])


def source(one_pass: Pass, geometry: Geometry, variant: Variant) -> str:
    plan, tiles = geometry.plan, geometry.family is Family.TILES
    *inputs, out = plan.accesses
    constants = {
        "NDIM": len(plan.shape),
        "MAPS": len(geometry.arrays),
        "MAX_TERMS": geometry.max_terms,
        "LEAVES": len(inputs),
        "WIDE": variant.wide,
        "LANES": variant.lanes,
        "DENSE_OUT": geometry.dense_out,
        "MARGINS": geometry.margin > 0,
        "RAGGED": variant.ragged,
        "BYTEWISE": plan.kernel is Kernel.GENERAL,
        "ACROSS": plan.across if tiles else 0,
        "THREADS": geometry.threads,
        "PACKS": variant.packs,
        "SKIPS": geometry.tuning.skips,
        "SPAN": SPAN,
    }
    leaves = range(len(inputs))
    scalars = [at for at in leaves if inputs[at].home is not CUDA]
    # An input at the output's address is in step with it, or the executor would have gone aside.
    in_place = [
        at
        for at in leaves
        if not (out.virtual or plan.boxed or at in scalars or inputs[at].virtual)
        and all(inputs[at].strides)
    ]
    (output,) = one_pass.outputs
    tests = output.kind.tests
    dtypes, staged = [access.dtype for access in inputs], geometry.staged
    body = Body(one_pass.tape, output.value, dtypes, scalars, in_place, staged, tests)

    readers = [f"Scalar<{type_name(access.dtype)}>" for access in plan.accesses]
    for slot, at in enumerate(geometry.mapped):
        readers[at] = _reader(geometry, variant, slot, at in staged, at in body.masks)
    declarations = [
        *(f"using Reader{at} = {readers[at]};" for at in leaves),
        f"using Writer = {readers[-1]};",
        f"using Result = {'u8' if tests else type_name(output.dtype)};",
        f"#define FOR_LEAVES(DO) {' '.join(f'DO({at})' for at in leaves)}",
        "#define BODY \\\n  " + " \\\n  ".join(body.lines()),
    ]
    computes = any(isinstance(step.op, Ufunc) for step in one_pass.tape)
    return joined(
        constants,
        [
            *("items.cuh", "packs.cuh", "address.cuh", "readers.cuh"),
            *(["tiles.cuh"] if tiles else ()),
            *(("functions.cuh", "transcendental.cuh") if computes else ()),
            *declarations,
            "evaluate.cuh",
            *(["marks.cuh"] if geometry.family is Family.EXTRACT else ()),
            f"{geometry.family}.cu",
        ],
    )


def _reader(geometry: Geometry, variant: Variant, slot: int, staged: bool, is_mask: bool) -> str:
    access, linear, aligned = geometry.arrays[slot], geometry.linear[slot], variant.aligned[slot]
    item, stride, terms = type_name(access.dtype), access.strides[-1], len(access.terms)
    if staged:
        return f"Staged<{slot}, {item}>"
    moving = sum(term.scales[-1] != 0 for term in access.terms)
    if access.bitorder:
        dense = stride == 1 and not moving
        return f"Packed<{slot}, {access.bitorder == 'big':d}, {linear:d}, {dense:d}, {terms}>"
    straddled = variant.ragged and geometry.dense_out and not (stride or terms or linear)
    # Compiled for a bound on the rows and not for their width, or each width would cost a kernel.
    if is_mask and straddled and (rows := geometry.rows_in_a_pack()) <= MOST_WIDENED:
        dense = rows >= 4 and access.strides[-2] == access.width == 1
        return f"Widened<{slot}, {item}, {rows}, {dense:d}>"
    step = geometry.step(access)
    # Loads beyond a pack's own items need the exact span, which floor terms blur.
    if step is None or variant.lanes == 1 or (terms and (step > 1 or (step and not aligned))):
        return f"Strided<{slot}, {item}, {linear:d}, ANY_STEP, 0, {terms}, {moving}>"
    return f"Strided<{slot}, {item}, {linear:d}, {step}, {aligned:d}, {terms}, {moving}>"


@functools.cache
def _text(name: str) -> str:
    package = Path(__file__).parents[1]
    installed = package / "_kernels"
    folder = installed if installed.is_dir() else package.parent / "kernels"
    return (folder / name).read_text(encoding="utf-8")
