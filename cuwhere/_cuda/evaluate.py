"""A tape as the body of the CUDA function `evaluate`, over the readers of its leaves.

Each value is COUNT packs. Each branch of a choice has a flag for each pack, and is neither loaded
nor computed where that is false.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence

import numpy as np

from .._plan.dtypes import is_number, name_of
from .._plan.tape import CHOOSE, Branch, Tape, Ufunc, branches, in_float32, with_leaves

# The functions of `kernels/functions.cuh` and `kernels/transcendental.cuh`, by ufunc name.
CHEAP = """add subtract multiply negative positive conjugate absolute square maximum minimum fmax
    fmin clip less less_equal greater greater_equal equal not_equal isnan isinf isfinite
    logical_and logical_or logical_xor logical_not _ones_like""".split()
CHEAP_REAL = """fabs sign signbit copysign rint floor ceil trunc deg2rad radians rad2deg degrees
    heaviside bitwise_and bitwise_or bitwise_xor invert left_shift right_shift bitwise_count
    nextafter spacing""".split()
COSTLY = ["divide"]
COSTLY_REAL = """reciprocal sqrt floor_divide remainder fmod gcd lcm ldexp frexp modf power
    float_power cbrt hypot exp exp2 expm1 log log2 log10 log1p logaddexp logaddexp2 sin cos tan
    arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh""".split()

TYPES = {
    "bool": "Bool",
    "float16": "Half",
    "bfloat16": "BFloat",
    "float32": "float",
    "float64": "double",
    "complex64": "Complex<float>",
    "complex128": "Complex<double>",
}


def has_function(name: str, dtypes: Sequence[np.dtype]) -> bool:
    real = all(dtype.kind != "c" for dtype in dtypes)
    known = name in CHEAP + COSTLY or (real and name in CHEAP_REAL + COSTLY_REAL)
    return known and all(map(is_number, dtypes))


def type_name(dtype: np.dtype) -> str:
    return TYPES.get(name_of(dtype)) or f"{dtype.kind}{8 * dtype.itemsize}"


def _is_widened(function: np.ufunc, dtype: str) -> bool:
    """Every ufunc of 16-bit floats is, but those that `functions.cuh` has for them."""
    own = function in (np.nextafter, np.spacing) or (function, dtype) == (np.sign, "bfloat16")
    return dtype.endswith("float16") and not own


def _name(value: int) -> str:
    return f"step{value}" if value >= 0 else f"leaf{~value}"


class Body:
    """`scalars` are the leaves passed by value; `in_place` those that may be the output itself;
    `staged` those that go through shared memory. With `tests`, the result is the root's truth."""

    def __init__(
        self,
        tape: Tape,
        root: int,
        leaves: Sequence[np.dtype],
        scalars: Container[int],
        in_place: Container[int],
        staged: Sequence[int],
        tests: bool,
    ) -> None:
        tape, (root,) = in_float32(tape, (root,), leaves, _is_widened)
        self._tape, self._root = tape, root
        self._dtypes = with_leaves([step.dtype for step in tape], leaves)
        self._scalars, self._in_place, self._tests = scalars, in_place, tests
        self._staged = self._to_stage = staged
        self._members: dict[Branch, list[int]] = defaultdict(list)
        for value, branch in sorted(branches(tape, (root,)).items()):
            self._members[branch].append(value)
        # Leaves that only serve as conditions are read straight into masks.
        used = {v for step in tape for v in step.arguments[step.op is CHOOSE :]}
        self.masks = {~v for v in range(-len(leaves), 0) if v not in used and (tests or v != root)}

    def lines(self) -> Iterator[str]:
        yield "EACH changes[p] = live[p];"
        yield from self._loads(((), "live"))
        yield from self._steps((), "live")
        root = f"{_name(self._root)}[p]"
        yield f"EACH result[p] = {self._mask(self._root) if self._tests else root};"

    def _mask(self, value: int) -> str:
        return f"{_name(value)}[p]" if ~value in self.masks else f"mask_of({_name(value)}[p])"

    def _define(self, value: int, flag: str | None, expression: str) -> str:
        kind = "u8" if ~value in self.masks else type_name(self._dtypes[value])
        name, test = _name(value), f"if ({flag}[p]) " if flag else ""
        return f"Pack<{kind}, N> {name}[COUNT] = {{}}; EACH {test}{name}[p] = {expression};"

    def _loads(self, *sides: tuple[Branch, str]) -> Iterator[str]:
        loads = [(~v, flag) for side, flag in sides for v in reversed(self._members[side]) if v < 0]
        # The barrier comes as late as it can, with the other operands' loads in flight.
        for leaf, flag in sorted(loads, key=lambda load: load[0] in self._staged):
            if leaf in self._to_stage:
                stages = (f"Reader{at}::stage(g, data.leaf{at});" for at in self._to_stage)
                yield f"if constexpr (N == LANES) {{ {' '.join(stages)} __syncthreads(); }}"
                self._to_stage = ()
            how = f"read_mask<Reader{leaf}, N>" if leaf in self.masks else f"Reader{leaf}::read<N>"
            load = f"{how}(g, data.leaf{leaf}, at[p])"
            free = leaf in self._scalars or leaf in self._staged  # cheaper than testing the flag
            yield self._define(~leaf, None if free else flag, load)

    def _steps(self, branch: Branch, flag: str) -> Iterator[str]:
        for value in (value for value in self._members[branch] if value >= 0):
            op, arguments, dtype = self._tape[value]
            if op is CHOOSE:
                yield from self._choose(value, branch, flag)
                continue
            function, cheap = f"cast<{type_name(dtype)}>", True
            if isinstance(op, Ufunc):
                name = op.function.__name__
                function = f"ufunc::{name}" + f"{op.result}" * (op.function.nout > 1)
                cheap = name in CHEAP + CHEAP_REAL
            read = "item" if isinstance(op, Ufunc) else ""
            items = ", ".join(f"{read}({_name(a)}[p].get(i))" for a in arguments)
            pack = f"Pack<{type_name(dtype)}, N>"
            result = f"narrowed<{type_name(dtype)}>({function}({items}))"
            if isinstance(op, Ufunc) and op.function is np.invert and dtype.kind == "b":
                result = f"narrowed<Bool>(!{items})"
            yield self._define(
                value, None if cheap else flag, f"{pack}::of([&](int i) {{ return {result}; }})"
            )

    def _choose(self, value: int, branch: Branch, flag: str) -> Iterator[str]:
        test, x, y = self._tape[value].arguments
        mask, in_x, in_y = (f"{name}{value}" for name in ("mask", "in_x", "in_y"))
        yield f"Mask<N> {mask}[COUNT]; bool {in_x}[COUNT], {in_y}[COUNT];"
        yield f"EACH {mask}[p] = {self._mask(test)};"
        yield f"EACH {in_x}[p] = {flag}[p] && (!SKIPS || any_of({mask}[p]));"
        yield f"EACH {in_y}[p] = {flag}[p] && (!SKIPS || !all_of({mask}[p]));"
        for kept, other, own in ((x, in_y, in_x), (y, in_x, in_y)):
            if value == self._root and ~kept in self._in_place:
                # In place, a pack that keeps all its items is neither loaded nor written.
                keeps = f"data.leaf{~kept} == data.out && !{other}[p]"
                yield f"EACH if ({keeps}) changes[p] = {own}[p] = false;"
        sides = ((*branch, (value, 1)), in_x), ((*branch, (value, 2)), in_y)
        yield from self._loads(*sides)  # all loads first, so that they overlap
        for side in sides:
            yield from self._steps(*side)
        yield self._define(value, None, f"blend({mask}[p], {_name(x)}[p], {_name(y)}[p])")
