"""On a device `fuse` gives CuPy's answers: dtypes, memory order, bytes, writes and errors."""

import numpy as np
import pytest
from arrays import BFLOATS, DTYPES, examples
from backends import assert_identical
from beside_cupy import but_for_last_bits, but_for_zeros, compare, function_of, operand, outcome

import cuwhere
from asv_bench.benchmarks.programs import device_passes
from cuwhere._cuda.functions import OF_ANY_NUMBER, OF_REALS
from cuwhere._plan.costs import TRANSCENDENTAL

UFUNCS = sorted({*OF_ANY_NUMBER, *OF_REALS} - {"clip", "_ones_like"})
SCALARS = [0, 3, -1, 300, 2**40, 0.1, -2.5, True, np.float64(0.1), np.int8(-3), np.float32(7)]


def compare_ufunc(device, name, operands):
    is_complex = any(np.iscomplexobj(value) for value in operands)
    is_rounded = name in TRANSCENDENTAL or (is_complex and name not in ("add", "subtract"))
    ties = name in ("maximum", "minimum", "fmax", "fmin")
    alike = but_for_last_bits if is_rounded else but_for_zeros if ties else assert_identical
    named = dict(zip("ab", operands))
    return compare(device, f"np.{name}({', '.join(named)})", alike=alike, **named)


def test_random_ufuncs(device):
    passes = []

    @examples(device, host=0, device=40)
    def check(rng):
        name, first = rng.choice(UFUNCS), rng.choice(DTYPES)
        operands = [operand(first, rng.randrange(99), rng.choice("CF"))]
        if getattr(np, name).nin == 2:
            others = [operand(rng.choice([first, rng.choice(DTYPES)]), 99), rng.choice(SCALARS)]
            operands.insert(rng.randrange(2), rng.choice(others))
        passes.append(compare_ufunc(device, name, operands))

    check()
    assert passes.count(1) > len(passes) / 3


@pytest.mark.parametrize(
    "name, dtype",
    [
        *(("floor_divide", "f4"), ("remainder", "f2"), ("remainder", "f8"), ("divmod", "f4")),
        *(("remainder", dtype) for dtype in BFLOATS),
        *(("power", "i2"), ("fmod", "i8"), ("reciprocal", "i4"), ("right_shift", "i8")),
        *(("deg2rad", "f2"), ("rad2deg", "f4")),
    ],
    ids=str,
)
def test_a_kernel_has_cupys_own_definition(device, name, dtype):
    operands = [operand(dtype, seed) for seed in range(getattr(np, name).nin)]
    assert compare_ufunc(device, name, operands) == 1


@pytest.mark.parametrize(
    "name, dtype",
    [
        ("less", "c8"),
        ("maximum", "c8"),
        ("float_power", "c8"),
        ("nextafter", "f2"),
        ("divmod", "f2"),
    ],
)
def test_cupy_computes_its_rarer_definitions(device, name, dtype):
    assert compare_ufunc(device, name, [operand(dtype), operand(dtype, 1)]) == 0


X, Y, U, N = operand("f4"), operand("f4", 1, "C"), operand("u1", 2), operand("i4", 3)
ARRAYS = {"x": X, "y": Y, "u": U, "n": N}


@pytest.mark.parametrize(
    "statement",
    [
        "(x * 255).astype('u1'), x.astype('i2'), cp.asarray(x, 'u8'), x.astype('f8').astype('u4')",
        "u[...] = x; n[y > 0] = x[y > 0]; None",
        "np.multiply(x, 2, out=u, casting='unsafe')",
        "cp.concatenate([x, x], dtype='u1', casting='unsafe')",
        "1 // cp.full_like(x, 0.1), 2 ** n, n ** -1",
        "x ** 0.5, n ** 0.5, x ** 2, (u > 9) ** 2",
        "v = cp.where(y > 0, -cp.inf, x * 0); v **= 0.5; v",
        "x.clip(y, 1), cp.clip(n, None, 3), np.clip(x, np.nan, None)",
        "cp.round(x, 1), x.round(-1), cp.round(x)",
        "cp.where(x > 0, x, 0), np.select([x > 1, x < 0], [x, -x], np.float64(0.1))",
        "v = cp.full_like(x, 0.1); np.float64(0.1) < v, v > np.float64(0.1), v > np.array(0.1)",
        "cp.isclose(x, 0.1, rtol=0, atol=0), cp.isclose(x, y, atol=0.3, equal_nan=True)",
        "y[0, :7][n.astype('u8')] + 1",
        "cp.copy(x), x.copy(), cp.nan_to_num(x), cp.roll(x, 1, 0), cp.pad(x, 1), cp.zeros_like(x)",
    ],
)
def test_what_cupy_does_in_its_own_way_is_still_fused(device, cudasim, statement):
    assert compare(device, statement, **ARRAYS) > 0
    function = function_of(device, statement, ARRAYS)
    with cudasim.record() as trace:
        outcome(device, cuwhere.fuse(function), ARRAYS.values())
    assert not [launch.name for launch in trace.launches if launch.name.startswith("cupy")]


@pytest.mark.parametrize(
    "statement",
    [
        "cp.pad(u, 1, constant_values=-1)",
        "cp.where(True, x, y)",
        "cp.select([x > 0], [1])",
        "cp.isin(x, [1, 2])",
        "cp.digitize(x, [0, 1])",
        "np.choose(n & 1, [x, y])",
        "np.take(y[0], n, mode='clip')",
        "np.clip(x, min=0)",
        "cp.clip(u, -1, 300)",
        "x.astype('f8', casting='safe')",
        "np.zeros_like(x, subok=True)",
        "np.add(x, 1, out=y, where=x > 0)",
        "x + np.array(1.0)",
        "np.logical_not(x * 1j)",
        "np.spacing(x)",
        "x[:2, :2] = [1, 2]; None",
        "(x + 1).max(initial=0)",
        "np.maximum.reduce(x + 1)",
        "np.count_nonzero(x + 1, axis=0, keepdims=True)",
    ],
)
def test_what_cupy_refuses_is_refused(device, statement):
    assert issubclass(compare(device, statement, **ARRAYS), Exception)


@pytest.mark.parametrize(
    "statement",
    [
        "cp.full_like(u, -2.5) + 1",
        "cp.copyto(u, -2.5, 'unsafe')",
        "x.sum(axis=0, dtype='u1')",
        "cp.argwhere(x > 0), cp.nonzero(x)[1], cp.flatnonzero(x), cp.extract(x > 0, y + 1)",
        "n.T.reshape(4, 10, 24).T.max(axis=0)",
        "np.add(x, 1, dtype='i4', casting='unsafe')",
        "cp.logical_and(n, u.astype('u8')), cp.less(x, y, dtype=bool)",
    ],
)
def test_what_only_cupy_knows_is_left_to_it(device, statement):
    assert type(compare(device, statement, **ARRAYS)) is int


@pytest.mark.parametrize("dtype", BFLOATS, ids=str)
def test_an_installed_where_keeps_numpys_dtype(device, dtype):
    x, fused = device.put(operand(dtype)), cuwhere.fuse(lambda x: np.where(x > 0, x, -x))
    assert fused(x).dtype == fused(x).dtype == device.xp.where(x > 0, x, x).dtype == "f4"
    with cuwhere.install():
        assert fused(x).dtype == fused(x).dtype == dtype
    assert fused(x).dtype == "f4"


def test_our_own_calls_keep_numpys_rules_inside_fuse(device):
    def function(x):
        late = cuwhere.lazy(x)
        chosen = cuwhere.where(x > 0, x, 0), cuwhere.select([x > 0], [x], np.float64(0.1))
        return (late // 0.1).materialize(), late.astype("u1").materialize(), *chosen

    x = np.asfortranarray(np.tile(np.float32([1, -5]), (9, 20)))
    for ours, theirs in zip(cuwhere.fuse(function)(device.put(x)), function(x), strict=True):
        assert_identical(device.get(ours), theirs, layout=False)
    assert cuwhere.fuse(lambda x: cuwhere.where(x, x, 0))(device.put(x)).flags.f_contiguous


@pytest.mark.parametrize(
    "statement",
    [
        "cp.exp(-x[0] * x[0])[:, None] * cp.cos(x[1])",
        "x / (x[:, :1] + 1) ** 1.5",
        "cp.fmod(x, 0.03)",
        "abs(x.view('c8'))",
        "x.view('i4').astype('f2')",
    ],
)
def test_no_pass_does_more_work_than_cupys_steps(device, cudasim, statement):
    x, instructions = device.put(np.random.default_rng(0).random((256, 256), "f4")), []
    function = function_of(device, statement, ["x"])
    for spelling in (function, cuwhere.fuse(function)):
        with cudasim.record() as trace:
            spelling(x)
        instructions.append(trace.total("instructions"))
    assert instructions[1] < instructions[0]


def test_a_stencil_stores_a_slow_step_first(device):
    statement = "e = cp.tanh(x); e[2:, 1:-1] * e[:-2, 1:-1] * e[1:-1, 2:] * e[1:-1, :-2]"
    assert compare(device, statement, alike=but_for_last_bits, x=Y) == 2


def test_a_captured_formula_repeats_a_slow_step_to_need_no_temporary(device, launches):
    x = np.linspace(0, 1, 99, dtype="f4")
    with device.xp.cuda.Stream(non_blocking=True) as stream:
        row = cuwhere.lazy(device.put(x))
        formula = np.exp(row)[:, None] * row
        expected = device.get(formula.materialize())
        stream.begin_capture()
        result = formula.materialize()
        stream.end_capture().launch(stream)
        assert_identical(device.get(result), expected)
    assert len(launches) == 2 + 1


@pytest.mark.parametrize("dtype", ["f2", *BFLOATS], ids=str)
def test_attention_in_16_bits_is_fused_whole(device, cudasim, dtype):
    function, scores, keep = device_passes.CASES["half_attention"](64)
    scores, keep = device.put(scores.astype(dtype)), device.put(keep)
    with cudasim.record() as trace:
        actual = cuwhere.fuse(lambda: (function(scores, keep), (scores + 1).mean(axis=0)))()
    assert {launch.name for launch in trace.launches} == {"cuwhere_rows", "cuwhere_reduce"}
    for ours, theirs in zip(actual, (function(scores, keep), (scores + 1).mean(axis=0))):
        but_for_last_bits(device.get(ours), device.get(theirs), "attention")


def jacobi(u):
    u[1:-1] = 0.5 * (u[2:] + u[:-2])
    return u


def phase(u):
    return np.exp(1j * u) * 2


def centred(u):
    return u - u.max(axis=0)


@pytest.mark.parametrize("calls", [1, 6])
@pytest.mark.parametrize("function", [jacobi, phase, centred])
def test_plain_fuse_is_captured_wherever_cupy_is(device, function, calls):
    values, fused = np.arange(40_000, dtype="f4").reshape(-1, 8) % 7, cuwhere.fuse(function)
    with device.xp.cuda.Stream(non_blocking=True) as stream:
        u, expected = device.put(values * 0), device.get(function(device.put(values)))
        for _ in range(calls):
            fused(u)
        stream.begin_capture()
        try:
            result = fused(u)
        finally:
            graph = stream.end_capture()
        u.set(values)
        graph.launch(stream)
        stream.synchronize()
        assert_identical(device.get(result), expected)


def test_of_cupys_scipy_only_the_formulas_are_inlined(device):
    ndimage, stats = (pytest.importorskip(f"cupyx.scipy.{name}") for name in ("ndimage", "stats"))
    image = device.put(np.arange(64, dtype="f4").reshape(8, 8))
    assert "ran plainly, as it launches kernels" in cuwhere.fuse(ndimage.laplace).explain(image)
    assert "operations over (8, 8)" in cuwhere.fuse(stats.zscore).explain(image)
