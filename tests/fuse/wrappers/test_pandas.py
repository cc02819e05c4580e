"""pandas under `fuse`, held to the installed release."""

import re
import time
import warnings

import numpy as np
import pytest
from arrays import Examples, with_effort
from sources import executed
from wrapping import NUMBERS, assert_same_seen, random_function, same_as_plain

import cuwhere
from cuwhere import fuse
from cuwhere._fuse.wrappers import numexpr

pd = pytest.importorskip("pandas", minversion="3")
expressions = pytest.importorskip("pandas.core.computation.expressions")

ROWS = 300
FIELDS = {
    "F": ["frame"],
    "S": ["a", "b", "c"],
    "B": ["test"],
    "A": ["x"],
    "n": [*NUMBERS, "0.1", "3.0", "2**40"],
    "op": "+ - * / + - * / // % **".split(),
    "cmp": "< <= > >= == !=".split(),
    "bit": "& | ^".split(),
    "f": "exp sqrt log1p abs negative positive floor sign square".split(),
    "g": "add multiply divide power hypot maximum fmin remainder".split(),
    "name": ["'p'", "'q'", "'new'"],
    "dtype": ["'f4'", "float", "int", "'u1'", "bool", "'Float64'", "str"],
    "keep": ["where", "mask"],
    "fold": "sum mean std var min max".split(),
    "skip": ["", "", "skipna=False"],
    "label": ["'low'", "'very high'", "''"],
}
PHRASES = [
    *[("S", "{S} {op} {S}"), ("S", "{S} {op} {n}"), ("S", "{n} {op} {S}")] * 2,
    ("S", "{S} {op} {A}"),
    ("S", "{A} {op} {S}"),
    ("S", "{B} {op} {n}"),
    ("S", "{B} {op} {S}"),
    ("S", "{B} {op} {B}"),
    ("S", "{S} {bit} {n}"),
    ("S", "-{S}"),
    ("S", "abs({S})"),
    ("S", "{S}.abs()"),
    ("S", "np.{f}({S})"),
    ("S", "np.{g}({S}, {S})"),
    ("S", "np.{g}({n}, {S})"),
    ("S", "np.{g}({A}, {S})"),
    ("S", "{S}.{keep}({B})"),
    ("S", "{S}.{keep}({B}, {n})"),
    ("S", "{S}.{keep}({B}, other={S})"),
    ("S", "{S}.{keep}({A} > 9, {A})"),
    ("S", "{S}.fillna({n})"),
    ("S", "{S}.fillna({S})"),
    ("S", "{S}.clip({n}, {n})"),
    ("S", "{S}.clip(upper={n})"),
    ("S", "np.clip({S}, {n}, {n})"),
    ("S", "{S}.round(1)"),
    ("S", "np.round({S})"),
    ("S", "{S}.astype({dtype})"),
    ("S", "{B}.astype({dtype})"),
    ("S", "{S}.copy()"),
    ("S", "pd.Series({A} * 2, index={S}.index)"),
    ("S", "pd.Series({A} + 1, name='made')"),
    ("S", "{F}[{name}]"),
    ("S", "{F}.q"),
    ("B", "{S} {cmp} {n}"),
    ("B", "{n} {cmp} {S}"),
    ("B", "{S} {cmp} {S}"),
    ("B", "{B} {bit} {B}"),
    ("B", "{B} {bit} ({A} > 0)"),
    ("B", "~{B}"),
    ("B", "-{B}"),
    ("B", "{S}.isna()"),
    ("B", "{S}.notna()"),
    ("B", "{S}.between({n}, {n})"),
    ("B", "{S}.between({S}, {n}, 'left')"),
    ("B", "{S}.isin([{n}, 1])"),
    ("A", "np.where({B}, {S}, {n})"),
    ("A", "np.select([{B}, {B}], [{S}, {n}], default={n})"),
    ("A", "{S}.values"),
    ("A", "{S}.to_numpy()"),
    *[("result", "{S}.{fold}({skip})")] * 3,
    ("result", "{B}.{fold}({skip})"),
    ("result", "np.{fold}({S})"),
    ("result", "{S}.std(ddof=0)"),
    ("result", "{S}.count()"),
    ("result", "{B}.any()"),
    ("result", "{S}.all()"),
    ("F", "{F}.assign(new={S} * 2, p=lambda d: d.new + d.q, r={A} + 1, s={S})"),
    ("F", "{F}.assign(new=np.where({B}, {label}, {label}))"),
    ("", "{F}[{name}] = {S}"),
    ("", "{F}[{name}] = {S} + 1"),
    ("", "{F}[{name}] = {A}"),
    ("", "{F}[{name}] = np.where({B}, {S}, 0)"),
    ("", "{F}[{name}] = np.where({B}, {label}, np.where({A} > 0, {label}, {label}))"),
    ("", "{F}[{name}] = np.where({B}, {label}, {n})"),
    ("", "{F}[{name}] = np.select([{B}, {A} > 1], [{label}, {label}], default={label})"),
    ("", "{F}[{name}] = np.select([{B}], [{label}])"),
    ("", "{F}[{name}] = np.where({A}, {label}, np.where({B}, {label}, {label}))"),
    ("", "{F}.loc[:, 'new'] = np.where({B}, {label}, {label})"),
    ("", "{F}.iloc[1, 0] = 7"),
    ("", "{S}.iloc[2] = 5"),
    ("", "{S} += 1"),
    ("", "{S}.name = 'renamed'"),
    ("", "{S}.attrs['seen'] = 1"),
    ("", "{S}.index.name = 'row'"),
    ("", "{A}[::2] = 3"),
]


def column(rng, numbers, index):
    dtype = rng.choice("f8 f8 f8 f8 f4 f4 i8 i8 i4 u1 Float64".split())
    values = numbers.normal(2, 3, 2 * ROWS).round(2)
    if dtype[0] in "fF":
        values[numbers.random(2 * ROWS) < rng.choice([0, 0, 0.2, 0.2, 1])] = np.nan
    values = (abs(values) if dtype == "u1" else values).astype("f8" if dtype[0] == "F" else dtype)
    values = values[:: rng.choice([1, 1, 1, 2, -1])][:ROWS]
    index = rng.choice([index] * 12 + [index.copy(deep=True), index.rename("other"), index[::-1]])
    series = pd.Series(values, index, dtype, rng.choice(["p", "p", "q", None]), copy=False)
    series.attrs = rng.choice([{}, {}, {"units": ["m"]}, {"source": "gauge"}])
    return series.iloc[1:] if rng.random() < 0.04 else series


def arguments_of(rng, numbers):
    dates, repeats = pd.date_range("2020", periods=ROWS), pd.Index(np.arange(ROWS) // 2)
    index = rng.choice([pd.RangeIndex(ROWS), pd.RangeIndex(ROWS), dates, repeats])
    frame = pd.DataFrame(numbers.normal(size=(ROWS, 3)), index, ["p", "q", rng.choice("rrrrrrrp")])
    x = numbers.normal(size=ROWS)
    a, b = (column(rng, numbers, index) for _ in range(2))
    return frame, a, b, pd.Series(x, index, copy=False), frame.q > rng.choice([0, 0, 9, -9]), x


def seen(value):
    if isinstance(value, pd.DataFrame):
        columns = {at: seen(value.iloc[:, at]) for at in range(value.shape[1])}
        return {"columns": value.columns, "attrs": repr(value.attrs), **columns}
    if not isinstance(value, pd.Series):
        return value
    labels = {"name": value.name, "attrs": repr(value.attrs), "index": value.index}
    return labels | {
        "dtype": str(value.dtype),
        "values": value.to_numpy(),
        "own": sorted(vars(value)),
    }


def are_one(a, b):
    return a is b and isinstance(a, pd.Series | pd.DataFrame | np.ndarray)


def share_an_index(a, b):
    return getattr(a, "index", 0) is getattr(b, "index", 1)


def write_to(value, at):
    """Whatever shares its memory then shows that."""
    if isinstance(value, np.ndarray) and value.flags.writeable and value.dtype.kind in "iuf":
        value[at] = 77
    elif isinstance(value, pd.Series | pd.DataFrame):
        value.iloc[at] = value.iloc[-1]


@pytest.mark.parametrize("numexpr_from", [ROWS, ROWS // 2], ids=["NumPy", "numexpr"])
def test_random_functions_give_all_that_pandas_gives(numexpr_from, monkeypatch):
    monkeypatch.setattr(expressions, "_MIN_ELEMENTS", numexpr_from)
    passes = []

    @Examples(with_effort(70))
    def check(rng):
        seed = rng.getrandbits(32) + numexpr_from
        rng.seed(seed)

        def arguments():
            return arguments_of(type(rng)(seed), np.random.default_rng(seed))

        names = {"np": np, "pd": pd}
        function, source = random_function(rng, FIELDS, PHRASES, names, rng.randint(1, 7))
        relations = are_one, share_an_index
        with cuwhere.options(min_size=rng.choice([0, 100])):
            passes.append(same_as_plain(function, source, arguments, seen, relations, write_to))

    check()
    assert np.count_nonzero(passes) > 0.5 * len(passes)


def loans():
    rng = np.random.default_rng(0)
    income = np.where(rng.random(ROWS) < 0.1, np.nan, rng.lognormal(size=ROWS))
    return pd.DataFrame(
        {"income": income, "debt": rng.random(ROWS), "age": rng.integers(18, 90, ROWS)}
    )


def assert_same_result(function):
    with np.errstate(all="ignore"):
        assert_same_seen(seen(fuse(function)(loans())), seen(function(loans())), "the result")


@pytest.mark.parametrize(
    ("function", "passes"),
    [
        (lambda df: np.sqrt(df.debt / df["income"] + 1) * (df.age >= 65), 1),
        (lambda df: np.where(df.income.isna() | ~df.age.between(20, 30), df.debt, 0), 1),
        (lambda df: np.select([df.age.isin([20, 21]), df.debt > 0.5], [1, df.age], default=3), 1),
        (lambda df: (df.income * 2).fillna(0).clip(1, 3).round(1).abs().astype("f4"), 1),
        (lambda df: (df.income * 2).where(df.age > 30).mask(df.debt > 0.9, 1).sum(), 1),
        (lambda df: (df.income / df.debt).mean(), 1),
        (lambda df: (df.income / df.debt).std(), 2),
        (lambda df: pd.Series(df.debt.values * 2, df.index, name="twice") + df.debt, 1),
        (lambda df: df.assign(ratio=lambda d: d.debt / d.income + 1), 1),
    ],
)
def test_operations_share_a_pass(function, passes, launches):
    with pd.option_context("compute.use_bottleneck", False):
        assert_same_result(function)
    assert launches == ["cpu"] * passes


def test_a_special_function_shares_the_pass(launches):
    special = pytest.importorskip("scipy.special")
    assert_same_result(lambda df: special.ndtr(df.debt * 2) - df.income)
    assert launches == ["cpu"]


def graded(df):
    df["grade"] = np.select([df.debt > 0.9, df.age > 60], ["poor", "fair"], default="excellent")
    return df


def grouped(df):
    df["group"] = np.where(df.age > 65, "senior", np.where(df.age < 25, "young", "adult"))
    return df


def in_a_dict(df):
    table = {}
    table["group"] = np.where(df.age > 65, "senior", np.where(df.age < 25, "young", "adult"))
    return table["group"]


@pytest.mark.parametrize(
    "function",
    [graded, grouped, in_a_dict, lambda df: df.assign(old=np.where(df.age > 65, "yes", "no"))],
)
def test_labels_are_chosen_as_codes(function, launches):
    assert_same_result(function)
    assert launches == ["cpu"]
    with np.errstate(all="ignore"):
        assert "writing a new uint8 array;" in fuse(function).explain(loans())


def test_a_store_computes_only_its_own_value():
    def function(df):
        later = np.exp(df.debt) * 3
        df["old"] = df.age > 65
        return df.assign(later=later + 1)

    assert_same_result(function)
    first, second = fuse(function).explain(loans()).splitlines()[1:]
    assert ("writing a new bool array;" in first, "float64" in second) == (True, True)


@pytest.mark.parametrize("side", ["frame", "series"])
def test_a_write_after_a_store_changes_one_side(side, launches):
    def function(df):
        df["ratio"] = ratio = df.debt / df.income
        return {"frame": df, "series": ratio}

    with np.errstate(all="ignore"):
        results = fuse(function)(loans())
    assert np.shares_memory(results["frame"].ratio.values, results["series"].values)
    results[side].iloc[0] = -1
    assert (results["frame"].ratio[0] == -1, results["series"][0] == -1) == (
        side == "frame",
        side == "series",
    )
    assert launches == ["cpu"]


def test_explain_names_what_pandas_runs():
    def slowly(group):
        time.sleep(0.002)
        return group

    function = fuse(lambda df: df.groupby("age").debt.transform(slowly))
    function.explain(loans())  # which reads the source
    explanation = function.explain(loans())
    assert "groupby, as pandas runs it" in explanation
    assert re.search(r"\d\d\.\d ms  .*: test_pandas.py:\d+, transform", explanation)


def test_pandas_says_from_which_size_it_uses_numexpr():
    pytest.importorskip("numexpr")
    rows = expressions._MIN_ELEMENTS
    for count in rows, rows + 1:
        is_widened = (pd.Series(np.ones(count, "f4")) * 0.1).dtype == np.float64
        assert numexpr.is_used(count) == is_widened == (count > rows)


def test_check_compares_columns_that_have_missing_values():
    calls = []

    def function(df, step):
        calls.append(None)
        return df.assign(
            flag=pd.array([None, True] * (ROWS // 2)),
            count=df.age.astype("Int64") + step * len(calls),
        )

    fuse(function).check(loans(), 0)
    with pytest.raises(AssertionError, match=r"'count'.* differs"):
        fuse(function).check(loans(), 1)


LOST_WRITES = [
    "frame['p'][frame.q > 0] = 1",
    "frame['p'][frame.q > 0] += 1",
    "frame[frame.p > 0]['q'] = frame.p * 2",
    "frame.copy()['q'] = x * 2",
    "frame.copy()['q'] = np.where(x > 0, 'a', 'b')",
    "frame.p.clip(0, 1, inplace=True)",
    "(frame.p * 2).fillna(0, inplace=True)",
    "frame['p'].update(frame.q * 2)",
]
KEPT_WRITES = [
    "frame['p'] = frame.q * 2",
    "frame['p'] += 1",
    "s = frame.p * 2; s[s > 0] = 1; s[s > 0] += 1; s.clip(0, 1, inplace=True)",
    "held = [frame.copy()]; held[0]['p'] = x * 2",
    "frame.p.clip(0, 1, inplace=False)",
]


@pytest.mark.parametrize("line", LOST_WRITES + KEPT_WRITES)
def test_a_chained_assignment_gets_pandas_warning(line):
    function = executed(f"def f(frame, x):\n {line}\n return frame.p + 1", {"np": np})["f"]

    def warned(way):
        x = np.linspace(-1, 1, ROWS)
        recording = warnings.catch_warnings(record=True, action="always")
        with recording as caught, np.errstate(all="ignore"):
            way(pd.DataFrame({"p": x, "q": -x}), x)
        return [(w.category, str(w.message), w.filename, w.lineno) for w in caught]

    assert len(expected := warned(function)) == (line in LOST_WRITES)
    assert warned(fuse(function)) == expected


@pytest.mark.parametrize("use", ["frame.p", "frame['p']", "column * 2", "frame.assign(q=1)"])
def test_an_array_in_attrs_is_copied_after_a_write_to_it(use, launches):
    function = executed(f"def f(frame, column, x):\n x += 1\n return {use}", {})["f"]
    frame = pd.DataFrame({"p": np.ones(ROWS)})
    column, x = frame.p, np.zeros(ROWS)
    frame.attrs = column.attrs = {"weights": x}
    with np.errstate(all="ignore"):
        assert (fuse(function)(frame, column, x).attrs["weights"] == 1).all()
    assert launches
