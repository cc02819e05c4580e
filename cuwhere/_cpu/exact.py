"""The steps that can be compiled: those whose bytes IEEE 754 and integer arithmetic decide.

A rule takes a writer and a vector for each argument, and returns the result. A step without a rule
stays a call of NumPy's loop.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from .._plan.dtypes import name_of
from .._plan.tape import CAST, CHOOSE, Step, Ufunc
from .cache import has_feature
from .vectors import Vector, Writer, element_of

Rule = Callable[..., Vector]

_PLAIN = {"bool", "float32", "float64", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64))}


def _binary(operation: str) -> Rule:
    return lambda w, a, b: w.binary(operation, a, b)


def _call(function: str) -> Rule:
    return lambda w, *vectors: w.call(function, *vectors)


def _same(w: Writer, a: Vector) -> Vector:
    return a


def _on_truths(rule: Rule) -> Rule:
    return lambda w, *vectors: rule(w, *map(w.truth, vectors))


def _comparisons(predicates: str) -> dict[str, Rule]:
    def compare(predicate: str) -> Rule:
        return lambda w, a, b: w.compare(predicate, a, b)

    names = "less less_equal greater greater_equal equal not_equal".split()
    return dict(zip(names, map(compare, predicates.split())))


def _times_that_of_one(function: np.ufunc) -> Rule:
    """NumPy multiplies by a constant, and it alone knows how that was rounded."""

    def rule(w: Writer, a: Vector) -> Vector:
        factor = function(np.ones(1, f"f{a.bits // 8}")).item()
        return w.binary("fmul", a, a.filled(factor))

    return rule


def _is_nan(w: Writer, a: Vector) -> Vector:
    return w.compare("uno", a, a)


def _size_against_infinity(predicate: str) -> Rule:
    return lambda w, a: w.compare(predicate, w.call("fabs", a), a.filled(np.inf))


def _signbit(w: Writer, a: Vector) -> Vector:
    bits = w.as_integers(a)
    return w.compare("slt", bits, bits.filled(0))


def _float_sign(w: Writer, a: Vector) -> Vector:
    zero, unit = a.filled(0), w.call("copysign", a.filled(1), a)
    return w.select(_is_nan(w, a), a, w.select(w.compare("oeq", a, zero), zero, unit))


def _extreme(w: Writer, predicate: str, a: Vector, b: Vector) -> Vector:
    """`a` if it is NaN or beats `b`, else `b`."""
    return w.select(_is_nan(w, a), a, w.select(w.compare(predicate, a, b), a, b))


def _float_extreme(name: str, predicate: str) -> Rule:
    """From two zeros, NumPy picks the one that the processor's own instruction does."""
    return lambda w, a, b: (
        w.call(name, a, b) if has_feature("neon") else _extreme(w, predicate, a, b)
    )


def _clip_keeping_ties(w: Writer, a: Vector, low: Vector, high: Vector) -> Vector:
    return _extreme(w, "olt", high, _extreme(w, "ogt", low, a))


def _clip_replacing_ties(w: Writer, a: Vector, low: Vector, high: Vector) -> Vector:
    return _extreme(w, "olt", _extreme(w, "ogt", a, low), high)


@functools.cache
def _float_clip(dtype: np.dtype, lone_bounds: bool) -> Rule:
    """Whether -0.0 stays, between bounds of 0.0, differs by NumPy's version and by loop."""
    bounds = np.zeros(() if lone_bounds else 2, dtype)
    keeps = np.signbit(np.clip(np.full(2, -0.0, dtype), bounds, bounds)).all()
    return _clip_keeping_ties if keeps else _clip_replacing_ties


def _shift(operation: str) -> Rule:
    """A shift by the width or more, or by a negative count, leaves zero."""

    def rule(w: Writer, a: Vector, count: Vector) -> Vector:
        fits = w.compare("ult", count, a.filled(a.bits))
        return w.select(fits, w.binary(operation, a, count), a.filled(0))

    return rule


def _negative(w: Writer, a: Vector) -> Vector:
    return w.binary("sub", a.filled(0), a)


_LOGICAL: dict[str, Rule] = {
    **{f"logical_{name}": _on_truths(_binary(name)) for name in ("and", "or", "xor")},
    "logical_not": _on_truths(Writer.negated),
}
_BOOL: dict[str, Rule] = {
    **_comparisons("ult ule ugt uge eq ne"),
    **dict.fromkeys(["bitwise_and", "multiply", "minimum"], _binary("and")),
    **dict.fromkeys(["bitwise_or", "add", "maximum"], _binary("or")),
    "bitwise_xor": _binary("xor"),
    "invert": Writer.negated,
    "absolute": _same,
}
_INTEGER: dict[str, Rule] = {
    **_LOGICAL,
    **{f"bitwise_{name}": _binary(name) for name in ("and", "or", "xor")},
    **dict.fromkeys(["positive", "conjugate", "floor", "ceil", "trunc"], _same),
    "add": _binary("add"),
    "subtract": _binary("sub"),
    "multiply": _binary("mul"),
    "square": lambda w, a: w.binary("mul", a, a),
    "negative": _negative,
    "invert": lambda w, a: w.binary("xor", a, a.filled(-1)),
    "left_shift": _shift("shl"),
}
_SIGNED: dict[str, Rule] = {
    **_INTEGER,
    **_comparisons("slt sle sgt sge eq ne"),
    **dict.fromkeys(["maximum", "fmax"], _call("smax")),
    **dict.fromkeys(["minimum", "fmin"], _call("smin")),
    "clip": lambda w, a, low, high: w.call("smin", w.call("smax", a, low), high),
    "absolute": lambda w, a: w.call("smax", a, _negative(w, a)),
    "sign": lambda w, a: w.call("smin", w.call("smax", a, a.filled(-1)), a.filled(1)),
    "right_shift": lambda w, a, n: w.binary("ashr", a, w.call("umin", n, a.filled(a.bits - 1))),
}
_UNSIGNED: dict[str, Rule] = {
    **_INTEGER,
    **_comparisons("ult ule ugt uge eq ne"),
    **dict.fromkeys(["maximum", "fmax"], _call("umax")),
    **dict.fromkeys(["minimum", "fmin"], _call("umin")),
    "clip": lambda w, a, low, high: w.call("umin", w.call("umax", a, low), high),
    "absolute": _same,
    "sign": lambda w, a: w.call("umin", a, a.filled(1)),
    "right_shift": _shift("lshr"),
}
_ROUNDING = {name: _call(name) for name in ("floor", "ceil", "trunc")}
_ROUNDING["rint"] = _call("roundeven")  # as NumPy's vector loops, whatever the rounding mode
_FLOAT: dict[str, Rule] = {
    **_LOGICAL,
    **_ROUNDING,
    **_comparisons("olt ole ogt oge oeq une"),
    **dict.fromkeys(["positive", "conjugate"], _same),
    **dict.fromkeys(["absolute", "fabs"], _call("fabs")),
    **dict.fromkeys(["radians", "deg2rad"], _times_that_of_one(np.radians)),
    **dict.fromkeys(["degrees", "rad2deg"], _times_that_of_one(np.degrees)),
    "add": _binary("fadd"),
    "subtract": _binary("fsub"),
    "multiply": _binary("fmul"),
    "divide": _binary("fdiv"),
    "square": lambda w, a: w.binary("fmul", a, a),
    "reciprocal": lambda w, a: w.binary("fdiv", a.filled(1), a),
    "sqrt": _call("sqrt"),
    "negative": lambda w, a: w.unary("fneg", a),
    "copysign": _call("copysign"),
    "sign": _float_sign,
    "signbit": _signbit,
    "maximum": _float_extreme("maximum", "ogt"),
    "minimum": _float_extreme("minimum", "olt"),
    "isnan": _is_nan,
    "isinf": _size_against_infinity("oeq"),
    "isfinite": _size_against_infinity("one"),
}
RULES = {
    "b": _LOGICAL | {name: _on_truths(rule) for name, rule in _BOOL.items()},
    "i": _SIGNED,
    "u": _UNSIGNED,
    "f": _FLOAT,
}


def _resized(w: Writer, a: Vector, target: np.dtype, signed: bool) -> Vector:
    widen = "sext" if signed else "zext"
    return w.convert("trunc" if 8 * target.itemsize < a.bits else widen, a, element_of(target))


def _truncated(w: Writer, a: Vector, target: np.dtype) -> Vector:
    """By way of the integer that `kernels.convert` takes, so that both tiers wrap alike."""
    wide = target.itemsize == 8 or target == np.uint32
    whole = w.convert("fptosi", a, "i64" if wide else "i32")
    if target == np.uint64:
        whole = w.select(w.compare("olt", a, a.filled(0)), whole, w.convert("fptoui", a, "i64"))
    return _resized(w, w.unary("freeze", whole), target, True)


def _cast(source: np.dtype, target: np.dtype) -> Rule:
    def rule(w: Writer, a: Vector) -> Vector:
        a = w.truth(a) if "b" in (source.kind, target.kind) else a
        if target.kind == "b":
            return a
        if source.kind == target.kind == "f":
            return w.convert("fpext" if target.itemsize == 8 else "fptrunc", a, element_of(target))
        if target.kind == "f":
            return w.convert("sitofp" if source.kind == "i" else "uitofp", a, element_of(target))
        if source.kind == "f":
            return _truncated(w, a, target)
        return _resized(w, a, target, source.kind == "i")

    return rule


def _choose(w: Writer, test: Vector, x: Vector, y: Vector) -> Vector:
    return w.select(w.truth(test), x, y)


def _is_plain(dtype: np.dtype) -> bool:
    return dtype.isnative and name_of(dtype) in _PLAIN


def rule_for(step: Step, reads: tuple[np.dtype, ...], lone: tuple[bool, ...]) -> Rule | None:
    """`reads` has each argument's dtype, and `lone` whether one item stands for all of it."""
    op, _, dtype = step
    source, fits_a_lane = reads[0], dtype.itemsize in (1, 2, 4, 8)
    if op is CHOOSE:
        return _choose if _is_plain(source) and fits_a_lane else None
    if op is CAST:
        if source == dtype and fits_a_lane:
            return _same
        return _cast(source, dtype) if _is_plain(source) and _is_plain(dtype) else None
    if not (isinstance(op, Ufunc) and _is_plain(source) and all(r == source for r in reads)):
        return None
    name = op.function.__name__
    if source.kind == "f" and name == "clip":
        return _float_clip(source, all(lone[1:]))
    if source.kind == "f" and name in _ROUNDING and not any(map(has_feature, ("sse4.1", "neon"))):
        return None  # LLVM would call the C library
    return RULES[source.kind].get(name)
