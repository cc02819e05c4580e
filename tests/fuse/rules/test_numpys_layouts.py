"""Where NumPy's answer depends on names or on layouts, `fuse` gives that answer on every call."""

import numpy as np
import pytest
from fusing import assert_same, opaque, same_as_plain
from sources import executed, without_source

import cuwhere
from cuwhere import fuse

RNG = np.random.default_rng(3)
A, B = RNG.normal(size=(2, 300, 300)).astype("f4")
Z, W = RNG.normal(size=(2, 200, 200, 2)).astype("f4").view("c8")[..., 0]
ARRAYS = {"a": A, "b": B, "f": A.T.copy("F"), "z": Z, "w": W, "big": A.astype(">f8")}

HELPERS = """
def made(a):
    value = a.T * 2
    return value

def computed(a):
    value = a.T * 2
    value[0, 0] += 1
    return value

def kept(a, box):
    box.append(a.T * 2)
    return box[0]
"""
NAMELESS = """
a.T * 2 + b
b + a.T * 2
b - a.T * 2
a.T * 2 - b
b * 2 + a.T * 2
a.T * 2 + b * 2
a.T * 2 + b.astype("f8")
a.T.astype("f8") / b
(a.T > 0) & (b > 0)
(a.T * 2 + b).sum()
(a.T * 2 + b).ravel().base is None
(a.T * 2)[:] + b
(a.T * 2)[:200] + b[:200]
a.T[:100] * 2 + b[:100]
a.T * 2 + b[:1]
(named := a.T * 2) + b, named
(f if a.size else b * 2) + b, f
np.asarray(f) + b, f
np.cumsum(f, 0) + b
made(a) + b
computed(a) + b
kept(a, box := []) + b, box
a.T * 2 + opaque(np.copy)(b)
sum([a.T, b, b])
z * (w + 1)
(w + 1) * z
(z + 1) * (w + 1)
(0.3 + 0.7j) * (w + 1)
z[z.real > -9] * (w[z.real > -9] + 1)
(0.3 + 0.7j) * w[z.real > -9]
(0.3 + 0.7j) * w[z.real > 0]
big.copy() + 1.0
-big[big > -9]
big.copy() ** 2
""".strip().split("\n")


def agrees_on_every_call(body, trace_once=False, calls=4):
    source = f"{HELPERS}\ndef function({', '.join(ARRAYS)}):\n    {body}"
    function = executed(source, {"np": np, "opaque": opaque})["function"]
    fused = fuse(function, trace_once=trace_once)
    for _ in range(calls):
        ours, theirs = ([array.copy("K") for array in ARRAYS.values()] for _ in range(2))
        with np.errstate(all="ignore"):
            assert_same((fused(*ours), ours), (function(*theirs), theirs))


@pytest.mark.parametrize("expression", NAMELESS)
def test_a_nameless_operand_is_reused_where_numpy_reuses_it(expression, any_min_size):
    agrees_on_every_call(f"return {expression}")


@pytest.mark.parametrize("expression", NAMELESS[:6] + NAMELESS[24:28])
def test_a_replay_reuses_it_too_and_in_one_pass(expression, launches):
    agrees_on_every_call(f"return {expression}", trace_once=True)
    assert launches == ["cpu"] * 4


@pytest.mark.parametrize("expression", [*NAMELESS[:17], *NAMELESS[24:28], *NAMELESS[-3:]])
def test_so_does_a_function_with_no_source(expression):
    source = f"def function({', '.join(ARRAYS)}):\n    return {expression}"
    assert same_as_plain(without_source(source, {})["function"], *ARRAYS.values())


def test_a_flat_copy_of_such_a_result_is_a_copy():
    agrees_on_every_call("c = a.T * 2 + b; c.ravel()[::7] = 0; return c")


def test_a_total_is_the_same_whether_the_call_is_inlined_or_not():
    with cuwhere.options(min_size=32768):
        agrees_on_every_call("return (a.T * 2 + b).sum()", calls=60)


STEPPED = """
return z[::-1, ::-1] * w
return z.ravel()[::-1] * w.ravel()
return (z + 1).ravel()[::-1] ** 2
return abs(z.ravel()[::-1]), z[:, ::2] * w[:, 1::2], z.T * w
return np.exp(a.ravel()[::-1]), np.exp(big.astype(float).ravel()[::-1]), np.sin(a[:, ::-1])
return np.log(abs(a)[:, ::-2]), abs(a.ravel()[::-1]) ** b.ravel(), np.arctan2(a, b[::-1, ::-1])
return np.tan(a.ravel()[::-1]), np.cbrt(a.ravel()[::-1]), np.tan(a.astype("f2").ravel()[::3])
return np.tan(a).ravel()[::-1] + 1, (z * w).ravel()[::-1] + 1
z.ravel()[::-1] *= w.ravel()
""".strip().split("\n")


@pytest.mark.parametrize("trace_once", [False, True])
@pytest.mark.parametrize("body", STEPPED)
def test_last_bits_that_depend_on_strides_are_numpys(body, trace_once):
    if trace_once:  # which records `ravel` of no argument
        body = body.replace(".ravel()", "[7]")
    agrees_on_every_call(body, trace_once)


def test_last_bits_that_depend_on_the_strides_of_out_are_numpys():
    agrees_on_every_call("np.multiply(z.ravel(), z.ravel()[::1], out=w.ravel()[::-1])")


def test_rows_in_reverse_and_exact_steps_stay_fused(launches):
    agrees_on_every_call("return np.exp(a[::-1]) + b[::-1, ::-1] * 2", calls=1)
    assert launches == ["cpu"]


def test_a_view_of_a_formula_has_the_same_bits_when_numpy_computes_it():
    flat = Z.ravel()[:999], W.ravel()[:999]
    with cuwhere.options(min_size=1 << 20):
        view = (cuwhere.lazy(flat[0]) * flat[1])[::-1].materialize()
    assert view.tobytes() == (flat[0] * flat[1])[::-1].tobytes()


@pytest.mark.parametrize("columns", [1, 3])
@pytest.mark.parametrize("codes", ["c", "c.T", "c[::-1].T", "(c + 1).T[:, ::2]"])
def test_the_order_of_rows_from_a_table(codes, columns):
    agrees_on_every_call(f"c = (a > 0).astype('u1'); return b[:256, :{columns}][{codes}]", calls=1)


@pytest.mark.parametrize("function", ["place", "putmask"])
@pytest.mark.parametrize("target", ["a", "(a + 1)"])
def test_values_that_overlap_their_target(function, target):
    body = f"t = {target}; np.{function}(t[1:], b[1:] > -9, t[:-1]); return t"
    agrees_on_every_call(body, calls=1)
