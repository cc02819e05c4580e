"""The CUDA source of a pass: its structure as constants, its readers, its tape as a function,
and the files of `kernels/`.

They are joined into one text because CuPy's kernel cache does not look into included files.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from .._plan.access import CUDA, Access
from .._plan.layout import Kernel, Plan
from .._plan.outputs import COUNT, SPAN, STORE
from .._plan.structure import Pass
from .._plan.tape import Ufunc
from . import folding
from .evaluate import Body, Leaf, Result, conditions
from .functions import is_costly, type_name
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
            '#define ROLLED _Pragma("unroll 1")',
            "namespace cuwhere {",
            *(f"constexpr int {name} = {int(value)};" for name, value in constants.items()),
            *(_text(part) if part.endswith((".cu", ".cuh")) else part for part in parts),
            "}",
        ]
    )


def indices_source(ndim: int, wide: bool) -> str:
    constants = {"NDIM": ndim, "WIDE": wide, "MAPS": 1, "TERMS": 0, "SPAN": SPAN}
    constants |= {"THREADS": THREADS, "SCAN_THREADS": SCAN_THREADS}
    return joined(constants, ["items.cuh", "packs.cuh", "address.cuh", "marks.cuh", "indices.cu"])


def source(one_pass: Pass, geometry: Geometry, variant: Variant) -> str:
    family = geometry.family
    reduces = family is Family.REDUCE
    computes = reduces or any(isinstance(step.op, Ufunc) for step in one_pass.tape)
    return joined(
        _constants(one_pass, geometry, variant),
        [
            *("items.cuh", "packs.cuh", "stretches.cuh", "masks.cuh", "address.cuh", "readers.cuh"),
            *(["tiles.cuh"] if family is Family.TILES else ()),
            *(("functions.cuh", "transcendental.cuh", "bytes.cuh", "cupy.cuh") if computes else ()),
            *_declarations(one_pass, geometry, variant),
            "evaluate.cuh",
            *(["outputs.cuh"] if reduces or one_pass.outputs[0].kind in (STORE, COUNT) else ()),
            *(["marks.cuh"] if family is Family.EXTRACT else ()),
            *(["totals.cuh"] if reduces else ()),
            f"{family}.cu",
        ],
    )


def _constants(one_pass: Pass, geometry: Geometry, variant: Variant) -> dict[str, int]:
    plan = one_pass.plan
    return {
        "NDIM": len(plan.shape),
        "MAPS": len(geometry.arrays),
        "TERMS": len(geometry.terms),
        "LEAVES": len(plan.inputs),
        "OUTPUTS": len(plan.outs),
        "COUNTS": sum(output.kind is COUNT for output in one_pass.outputs),
        "WIDE": variant.wide,
        "LANES": variant.lanes,
        "DENSE_OUT": geometry.dense_out,
        "MARGINS": geometry.margin > 0,
        "RAGGED": variant.ragged,
        "PEELS": variant.peels,
        "COSTLY": geometry.family is Family.REDUCE or any(map(is_costly, one_pass.tape)),
        "BYTEWISE": plan.kernel is Kernel.GENERAL,
        "ACROSS": plan.across if geometry.family is Family.TILES else 0,
        "THREADS": geometry.threads,
        "PACKS": variant.packs,
        "SKIPS": geometry.tuning.skips,
        "SPAN": SPAN,
        "WALK": variant.walk or 0,
    }


def _declarations(one_pass: Pass, geometry: Geometry, variant: Variant) -> Iterator[str]:
    """What `kernels/evaluate.cuh` and `kernels/outputs.cuh` are written in terms of."""
    tape, outputs, plan = one_pass.tape, one_pass.outputs, one_pass.plan
    leaves = [
        Leaf(access.dtype, access.home is not CUDA, at in geometry.staged, one_pass.lone[at])
        for at, access in enumerate(plan.inputs)
    ]
    results = [
        Result(output.value, output.kind.tests, _in_place(plan, out) if output.mask is None else ())
        for output, out in zip(outputs, plan.outs)
    ]
    results += [Result(mask, True, ()) for mask in one_pass.roots[len(outputs) :]]
    masks = conditions(tape, results, len(leaves))
    readers = [f"Scalar<{type_name(access.dtype)}>" for access in plan.accesses]
    for slot, at in enumerate(geometry.mapped):
        readers[at] = _reader(geometry, variant, slot, at in geometry.staged, at in masks)

    for at, reader in enumerate(readers[: len(leaves)]):
        yield f"using Reader{at} = {reader};"
    for at, (output, writer) in enumerate(zip(outputs, readers[len(leaves) :])):
        yield f"using Writer{at} = {writer};"
        yield f"using Result{at} = {'Flag' if output.kind.tests else type_name(output.dtype)};"
    yield _for_each("LEAVES", range(len(leaves)))
    yield _for_each("OUTPUTS", range(len(outputs)))
    yield _for_each("RESULTS", range(len(results)))
    masked = [at for at, output in enumerate(outputs) if output.mask is not None]
    with_masks = [*zip(masked, range(len(outputs), len(results)))]
    yield from (f"using Result{mask} = Flag;" for _, mask in with_masks)
    yield _for_each("MASKED_STORES", (f"{at}, {mask}" for at, mask in with_masks))
    for name, kind in ("STORES", STORE), ("COUNTS", COUNT):
        own = (at for at, output in enumerate(outputs) if output.kind is kind)
        yield _for_each(name, (at for at in own if at not in masked))
    if one_pass.folds:
        yield _for_each("FOLDS", one_pass.folds)
        yield from folding.declarations(one_pass)
    yield " \\\n  ".join(["#define BODY", *Body(tape, leaves, results, variant.lanes).lines()])


def _for_each(name: str, arguments: Iterable[object]) -> str:
    return f"#define FOR_{name}(DO) {' '.join(f'DO({given})' for given in arguments)}"


def _in_place(plan: Plan, out: Access) -> list[int]:
    """The leaves that could be at this output's address. One that is there is in step with it, or
    the executor would have gone aside."""
    if out.virtual or plan.boxed:
        return []
    arrays = ((at, leaf) for at, leaf in enumerate(plan.inputs) if leaf.home is CUDA)
    return [at for at, leaf in arrays if not leaf.virtual and leaf.strides == out.strides]


def _reader(geometry: Geometry, variant: Variant, slot: int, staged: bool, is_mask: bool) -> str:
    access, linear, aligned = geometry.arrays[slot], geometry.linear[slot], variant.aligned[slot]
    item, stride, terms = type_name(access.dtype), access.strides[-1], access.terms
    if staged:
        return f"Staged<{slot}, {item}>"
    first = sum(len(earlier.terms) for earlier in geometry.arrays[:slot])
    moving, end = sum(term.scales[-1] != 0 for term in terms), first + len(terms)
    floors = f"Floors<{first}, {end - moving}, {end}>"
    if access.bitorder:
        dense = stride == 1 and not moving
        return f"Packed<{slot}, {access.bitorder == 'big':d}, {linear:d}, {dense:d}, {floors}>"
    straddles = variant.ragged and geometry.dense_out and not variant.peels
    is_row_mask = is_mask and not (stride or terms or linear)
    # Compiled for a bound on the rows and not for their width, or each width would cost a kernel.
    if straddles and is_row_mask and (rows := geometry.rows_in_a_pack()) <= MOST_WIDENED:
        dense = rows >= 4 and access.strides[-2] == access.width == 1
        return f"Widened<{slot}, {item}, {rows}, {dense:d}>"
    step = geometry.step(access)
    # Loads beyond a pack's own items need the exact span, which floor terms blur.
    is_blurred = terms and not access.roll
    if step is None or variant.lanes == 1 or (is_blurred and (step > 1 or (step and not aligned))):
        return f"Strided<{slot}, {item}, {linear:d}, ANY_STEP, 0, {floors}>"
    return f"Strided<{slot}, {item}, {linear:d}, {step}, {aligned:d}, {floors}>"


@functools.cache
def _text(name: str) -> str:
    package = Path(__file__).parents[1]
    installed = package / "_kernels"
    folder = installed if installed.is_dir() else package.parent / "kernels"
    return (folder / name).read_text(encoding="utf-8")
