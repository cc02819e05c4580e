"""`np.ma` under `fuse`, held to the installed NumPy."""

import numpy as np
import pytest
from arrays import Examples, with_effort
from wrapping import NUMBERS, assert_same_seen, random_function, same_as_plain

import cuwhere
from asv_bench.benchmarks.harness.timing import peak_bytes
from cuwhere import fuse

SHAPE = 6, 5, 9
FIELDS = {
    "M": ["a", "b", "c"],
    "B": ["test", "flags"],
    "A": ["x", "row"],
    "n": [*NUMBERS, "2.5", "-273.15"],
    "op": "+ - * / + - * / // % **".split(),
    "cmp": "< <= > >= == !=".split(),
    "f": "exp sqrt log log10 tan arcsin arccosh arctanh absolute negative floor sin".split(),
    "g": "add subtract multiply divide hypot floor_divide remainder fmod power maximum".split(),
    "np": ["np", "np.ma"],
    "by": "equal not_equal less less_equal greater greater_equal values".split(),
    "dtype": ["'f4'", "float", "bool"],
    "fold": "sum mean std var min max count".split(),
    "axis": ["", "", "0", "axis=-1", "axis=(0, 1)", "1, keepdims=True", "keepdims=True", "axis=7"],
}
PHRASES = [
    *[("M", "{M} {op} {M}"), ("M", "{M} {op} {n}"), ("M", "{n} {op} {M}")] * 2,
    ("M", "{M} {op} {A}"),
    ("M", "{A} {op} {M}"),
    ("M", "-{M}"),
    ("M", "abs({M})"),
    *[("M", "{np}.{f}({M})")] * 2,
    ("M", "np.ma.{f}({A})"),
    ("M", "{np}.{g}({M}, {M})"),
    ("M", "{np}.{g}({M}, {n})"),
    ("M", "{np}.{g}({A}, {M})"),
    ("M", "np.ma.where({B}, {M}, {n})"),
    ("M", "np.ma.where({B}, {A}, {M})"),
    ("M", "np.ma.where({B}, {M}, np.ma.masked)"),
    ("M", "np.ma.masked_where({B}, {M})"),
    ("M", "np.ma.masked_where({B}, {A})"),
    ("M", "np.ma.masked_where({B}, {M}, copy=False)"),
    ("M", "np.ma.masked_invalid({M})"),
    ("M", "np.ma.masked_invalid({A} / 0)"),
    ("M", "np.ma.masked_{by}({M}, {n})"),
    ("M", "np.ma.masked_{by}({A}, {n})"),
    ("M", "np.ma.masked_inside({M}, {n}, {n})"),
    ("M", "np.ma.masked_outside({M}, {n}, {n})"),
    ("M", "np.ma.array({A} * 2, mask={A} > 1)"),
    ("M", "{M}.astype({dtype})"),
    ("M", "{M} - {M}.mean(axis=0)"),
    ("M", "{M}[::-1]"),
    ("B", "{M} {cmp} {n}"),
    ("B", "{M} {cmp} {M}"),
    ("B", "{A} {cmp} {M}"),
    ("B", "~{B}"),
    ("B", "{B} & {B}"),
    ("B", "np.ma.logical_or({B}, {B})"),
    ("B", "np.ma.greater({M}, {n})"),
    ("B", "np.isnan({M})"),
    ("A", "{M}.filled({n})"),
    ("A", "np.ma.filled({M})"),
    ("A", "np.where({B}, {M}, {n})"),
    ("A", "{M}.data"),
    *[("A", "np.broadcast_to(row, x.shape)"), ("A", "(x * 2).repeat(2, -1)[..., ::2]")] * 2,
    *[("result", "{M}.{fold}({axis})")] * 3,
    ("result", "{np}.{fold}({M}, {axis})"),
    ("result", "{B}.{fold}({axis})"),
    ("result", "{M}.std(0, ddof=5)"),
    ("result", "np.ma.average({M}, {axis})"),
    ("result", "np.ma.average({M}, weights={A})"),
    ("result", "np.ma.average({M}, 2, {A})"),
    ("result", "{M}.mask"),
    ("result", "{M}.fill_value"),
    ("result", "np.ma.getmask({M})"),
    ("", "{M}[0] = np.ma.masked"),
    ("", "{M}.data[1] = 3"),
    ("", "{M}.mask[...] = False"),
    ("", "{M}.fill_value = 7"),
    ("", "{A}[...] = 2"),
    ("", "{M} += 1"),
]


def masked_array(rng, numbers):
    data = numbers.normal(1, 2, rng.choice([SHAPE] * 5 + [SHAPE[1:]])).round(1)
    dtype = np.dtype(rng.choice("f4 f4 f4 f8 f8 f8 i8 i2 u2 >f4".split()))
    if dtype.kind == "f" and rng.random() < 0.3:
        data.flat[::17], data.flat[5::41] = np.nan, np.inf
    data = (abs(data) + 1 if dtype.kind == "u" or rng.random() < 0.3 else data).astype(dtype)
    data = data.copy("F") if rng.random() < 0.05 else data
    share = rng.choice([None, None, 0, 0.2, 0.2, 0.2, 0.8, 1])
    mask = np.ma.nomask if share is None else numbers.random(data.shape) < share
    fill = rng.choice([None, None, 99])
    return np.ma.array(data, mask=mask, fill_value=fill, hard_mask=rng.random() < 0.04)


def seen(value):
    if type(value) is not np.ma.MaskedArray:
        return value if value is not np.ma.masked else "masked"
    settings = {name: part for name, part in vars(value).items() if name != "_mask"}
    return {"data": value.data, "mask": np.ma.getmask(value), **dict(sorted(settings.items()))}


def share_data(a, b):
    return isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.shares_memory(a, b)


def share_masks(a, b):
    return share_data(np.ma.getmask(a), np.ma.getmask(b))


def share_fill_values(a, b):
    return share_data(*(getattr(side, "_fill_value", None) for side in (a, b)))


def test_random_functions_give_all_that_numpy_gives():
    passes = []

    @Examples(with_effort(150))
    def check(rng):
        seed = rng.getrandbits(32)

        def arguments():
            choices, numbers = type(rng)(seed), np.random.default_rng(seed)
            a, b, c = (masked_array(choices, numbers) for _ in range(3))
            x, row = numbers.normal(size=SHAPE).astype("f4"), numbers.random(SHAPE[-1])
            return a, b, c, a > 1, x > choices.choice([0, 9]), x, row

        function, source = random_function(rng, FIELDS, PHRASES, {"np": np}, rng.randint(1, 7))
        relations = share_data, share_masks, share_fill_values
        with cuwhere.options(min_size=rng.choice([0, 100])):
            passes.append(same_as_plain(function, source, arguments, seen, relations))

    check()
    assert np.count_nonzero(passes) > 0.6 * len(passes)


def rasters():
    red, infrared = np.random.default_rng(0).integers(0, 40, (2, 50, 60), np.uint16)
    return np.ma.masked_equal(red, 0), np.ma.masked_equal(infrared, 0)


@pytest.mark.parametrize(
    ("function", "passes"),
    [
        (lambda a, b: (b - a) / (b + a) * 2.5, 1),
        (lambda a, b: np.ma.sqrt(a * 1.5 - b) + np.log(a - 3.0) ** 2, 1),
        (lambda a, b: np.ma.where(a > b, -a, np.ma.masked_outside(b / a, 0.5, 2)), 1),
        (lambda a, b: np.ma.masked_invalid(a.astype("f4") / b).filled(-1), 1),
        (lambda a, b: np.where(np.ma.masked_less(a, 9) > b, a, 0), 1),
        (lambda a, b: (a / b).mean(axis=0), 2),
        (lambda a, b: np.ma.array(a.data).std(), 2),
        (lambda a, b: np.ma.average(a / b, 1, np.arange(60.0)), 2),
    ],
)
def test_operations_share_a_pass(function, passes, launches):
    with np.errstate(all="ignore"):
        assert_same_seen(seen(fuse(function)(*rasters())), seen(function(*rasters())), "the result")
    assert 0 < len(launches) <= passes


def test_check_compares_masks_and_hidden_values():
    calls = []

    def function(a, b):
        calls.append(None)
        return np.ma.masked_greater(a + b, 30 + len(calls))

    with pytest.raises(AssertionError, match=r"the result\.mask differs"):
        fuse(function).check(*rasters())


def test_a_long_loop_allocates_about_as_much_as_the_plain_one(launches):
    def function(a):
        for _ in range(40):
            a = a * 0.99 + np.sin(a) * 0.01
        return a

    def peak(way):
        way(field)
        return peak_bytes(lambda: way(field))

    field = np.ma.masked_less(np.random.default_rng(0).normal(size=200_000), -2)
    with np.errstate(all="ignore"):
        assert peak(fuse(function)) < 1.5 * peak(function)
    assert launches


def test_a_finalizer_runs_while_a_result_is_pending(launches):
    class Scratch:
        def __del__(self):
            closed.append(True)

    def function(a):
        scratch = Scratch()
        b = a + 1
        del scratch
        return b * 2

    closed, a = [], np.ma.masked_less(np.arange(99.0), 9)
    with np.errstate(all="ignore"):
        assert_same_seen(seen(fuse(function)(a)), seen(function(a)), "the result")
    assert launches
    assert len(closed) == 2


def test_a_long_list_of_results_is_filled(launches):
    def function(a):
        return [a + k for k in range(70)]

    a = np.ma.masked_less(np.arange(99.0), 9)
    with np.errstate(all="ignore"):
        for ours, theirs in zip(fuse(function)(a), function(a), strict=True):
            assert_same_seen(seen(ours), seen(theirs), "a result")
    assert launches
