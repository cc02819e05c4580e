"""The small path and the large one must not be told apart, and a cached plan must fit its call."""

import enum

import arrays
import numpy as np
import pytest
from arrays import examples, mask, values
from backends import assert_identical, outcome
from conftest import DEFAULT_MIN_SIZE

import cuwhere
from cuwhere import Bits, compare, lazy, pack, project
from cuwhere._run import call

Level = enum.IntEnum("Level", {"HIGH": 3})
SCALARS = [
    *(0, -1, 300, 2**70, 0.5, 1e300, 1j, True, None, "text", b"b", Level.HIGH),
    *(np.float32(2), np.int64(-7), np.array(1.5), np.datetime64("NaT"), np.timedelta64(3, "s")),
]
DTYPES = ["?", "u1", "i2", "l", "q", "f2", "f4", ">f4", "c8", "M8[M]", "M8[s]", "m8[s]", "U3", "O"]
KINDS = """array array array scalar scalar wrap list masked lazy formula compare bits project
    misfit""".split()


def operand(rng, shape, dtypes):
    """A function that builds it, as building may warn or raise too."""
    kind = rng.choice(KINDS)
    own = (*shape[:-1], shape[-1] + 1) if kind == "misfit" else arrays.broadcastable(rng, shape)
    numbers = values(own or (1,), "u1", rng.randint(0, 9)) % 4
    array = numbers.astype(rng.choice(dtypes))
    if array.dtype != object:
        array = arrays.relaid(rng, array)
    scalar = rng.choice(SCALARS)
    return {
        "scalar": lambda: scalar,
        "wrap": lambda: cuwhere.wrap(array),
        "list": lambda: (numbers.astype(int) * 100).tolist(),
        "masked": lambda: np.ma.array(array, mask=numbers == 1),
        "lazy": lambda: lazy(array),
        "formula": lambda: lazy(array) + lazy(numbers) * scalar,
        "compare": lambda: compare(array, "<", scalar),
        "bits": lambda: Bits(pack(numbers), numbers.shape[-1]),
        "project": lambda: project(array, array.shape, lambda *i: (*i[:-1], i[-1] // 2)),
    }.get(kind, lambda: array)


@pytest.mark.kernels
def test_every_kind_of_operand_and_keyword_on_both_paths(host):
    @examples(host, host=2500, device=0)
    def check(rng):
        shape = tuple(rng.choices([1, 2, 5, 70], k=rng.randint(1, 2)))
        dtype = rng.choice(DTYPES)
        makers = [operand(rng, shape, ["?", "?", "?", "f4", dtype])]
        makers += [operand(rng, shape, [dtype] * 30 + DTYPES) for _ in "xy"]
        keyword = rng.choice(["", "", "dtype", "out", "out", "order"])
        wanted = rng.choice([dtype, dtype, "f8", "u1"])
        outer = rng.choice([(), (), (), (2,)])
        function = rng.choice(["where", "where", "where", "select", "one", "extract"])

        def run():
            c, x, y = (make() for make in makers)
            if function in ("one", "extract"):
                return np.array(cuwhere.where(c)) if function == "one" else cuwhere.extract(c, x)
            given = {"dtype": wanted, "out": np.zeros(outer + shape, wanted), "order": "F"}
            keywords = {keyword: given[keyword]} if keyword else {}
            if function == "select":
                return cuwhere.select([c], [x], y, **keywords)
            return cuwhere.where(c, x, y, **keywords)

        large, large_warnings = outcome(run)
        with cuwhere.options(min_size=10**6):
            small, small_warnings = outcome(run)
        if isinstance(large, type) or isinstance(small, type):
            assert small is large, [make() for make in makers]
            return
        assert set(small_warnings) == set(large_warnings)
        assert small.dtype.char == large.dtype.char
        if large.dtype == object:
            assert repr(small) == repr(large)
        else:
            assert_identical(np.asarray(small), np.asarray(large), any_nan=True)

    check()


@pytest.fixture(params=[0, 10**6], ids=["large", "small"])
def path(request):
    with cuwhere.options(min_size=request.param):
        yield


def test_shapes_of_one_pattern_share_a_structure(backend):
    """Each layout meets several shapes, whose strides and extents differ in every way allowed."""

    @examples(backend, host=150, device=8)
    def check(rng):
        ndim, dtype = rng.randint(1, 3), rng.choice(["u1", "f4"])
        short = [rng.choice([0, 0, 3, 20]) for _ in range(ndim)]
        short[0] = short[0] or 3 * (ndim == 3)
        orders = [arrays.axis_order(rng, ndim) for _ in "cxyo"]
        flat = [rng.choice([None, None, *range(ndim)]) for _ in "cy"]
        for _ in range(5):
            shape = [n or rng.randrange(64, 128) for n in short]

            def cropped(order, kind, lone=None, shape=shape):
                own = [1 if axis == lone else shape[axis] for axis in order]
                whole = values([n + rng.choice([0, 0, 1, 16]) for n in own], "u1") % 3
                return whole.astype(kind)[tuple(map(slice, own))].transpose(np.argsort(order))

            operands = cropped(orders[0], "?", flat[0]), cropped(orders[1], dtype)
            operands += (cropped(orders[2], dtype, flat[1]),)
            backend.check(*operands)
            out = backend.put(cropped(orders[3], dtype))
            backend.where(*map(backend.put, operands), out=out)
            assert_identical(backend.get(out), np.where(*operands), layout=False)

    check()


def test_a_new_length_or_crop_plans_no_structure(backend):
    call.forget()  # an earlier test's structures would hide new ones
    c, x = backend.put(mask((130, 9000))), backend.put(values((130, 9000), "f4"))
    for turn, n in enumerate(range(8200, 8230)):
        backend.where(c[0, :n], x[0, :n], 0)
        backend.where(c[: n - 8100 - turn // 2, :n], x[: n - 8100 - turn // 2, :n], 0)
        if not turn:
            known = len(call._shared)
    assert len(call._shared) == known


def test_operators_on_values_that_are_no_expressions_give_arrays(backend, path):
    land = project(backend.put(np.array([0, 1])), (4,), lambda i: (i // 2,))
    holes = cuwhere.isnan(backend.put(np.array([np.nan, 1, np.nan, 2])))
    wet = backend.put(np.array([True, True, False, False]))
    bits = Bits(pack(wet), 4)
    for actual, expected in [
        (cuwhere.where(land == 0, 1, 2), [1, 1, 2, 2]),
        (~holes, [False, True, False, True]),
        (wet & holes, [True, False, False, False]),
        (holes | bits, [True, True, True, False]),
        (bits != holes, [False, True, True, False]),
        (2 * land, [0, 0, 2, 2]),
        (np.isnan(land), [False] * 4),
        (backend.xp.add(land, land), [0, 0, 2, 2]),
    ]:
        assert backend.get(actual).tolist() == expected
    assert backend.get(np.roll(holes, 1)).tolist() == [False, True, False, True]
    assert type(holes & lazy(wet)) is cuwhere.Expression
    assert len({land, holes, bits}) == 3
    if backend.name == "cpu":
        assert np.any(holes)


@pytest.mark.kernels
def test_a_comparison_keeps_its_dtype_and_sees_later_writes(path):
    a = np.array([-1, 2, -3], "i4")
    negative = compare(a, "<", 0)
    twice = compare(negative, "==", True)
    a.resize((3, 1))
    a[1] = -2
    assert cuwhere.where(twice, 1, 0).tolist() == [1, 1, 1]
    outcome(setattr, a, "dtype", "u4")  # NumPy warns of this from 2.5
    assert a.dtype == "u4"
    assert cuwhere.where(negative, 1, 0).tolist() == [1, 1, 1]


@pytest.mark.kernels
def test_dtypes_that_compare_equal_keep_their_own_spelling(path):
    c = mask(100)
    for name in ("M8[1000ms]", "M8[s]", "M8[1000ms]"):
        x = np.arange(100).astype(name)
        results = (
            cuwhere.where(c, x, x),
            cuwhere.where(c, lazy(x), x[0]),
            cuwhere.where(c, x.astype("M8[ms]")[0], x[0], dtype=name),
            cuwhere.select([c], [x], x[0]),
            cuwhere.extract(c, x),
        )
        assert {result.dtype.str for result in results} == {x.dtype.str}
    for code in "qlq":
        assert cuwhere.where(c, lazy(c).astype(code), 0).dtype.char == code


@pytest.mark.kernels
def test_a_subclass_of_int_promotes_as_in_numpy(backend, path):
    c, x = mask(100), values(100, "u1")
    actual = cuwhere.where(backend.put(c), backend.put(x), Level.HIGH)
    assert_identical(backend.get(actual), np.where(c, x, Level.HIGH))
    assert_identical(backend.get((lazy(backend.put(x)) + Level.HIGH).materialize()), x + Level.HIGH)


@pytest.mark.kernels
def test_a_generic_nat_beside_months(path):
    c, months = mask(100), np.arange(100).astype("M8[M]")
    nat = outcome(np.datetime64, "NaT")[0]
    assert_identical(cuwhere.where(c, months, nat), np.where(c, months, nat))


@pytest.mark.kernels
def test_a_wrapped_0d_branch(path):
    c, x, fill = mask(100), values(100, "f4"), cuwhere.wrap(np.array(2.0))
    assert_identical(np.asarray(np.where(c, x, fill)), np.where(c, x, np.array(2.0)))


@pytest.mark.kernels
def test_a_few_bits_of_many_cost_only_those(path):
    import tracemalloc

    bits = Bits(np.ones(50_000_000, "u1"), 32_767, offset=123_456_789)
    cuwhere.where(bits, 1, 0)
    tracemalloc.start()
    total = cuwhere.where(bits, 1, 0).sum() + bits.materialize().sum()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (total, peak < 2**20) == (2 * 4096, True)


@pytest.mark.kernels
def test_mapped_operands_of_64_axes(path):
    shape = (1,) * 60 + (3, 1, 2, 11)
    c = mask(shape)
    bits = Bits(pack(c), 11)
    halved = project(c, shape, lambda *i: (*i[:-1], i[-1] // 2))
    assert_identical(cuwhere.where(bits, True, False), c)
    assert_identical(bits.materialize(), c)
    assert_identical(
        cuwhere.where(halved, True, False),
        c.reshape(6, 11).repeat(2, 1)[:, :11].reshape(shape).copy(),
    )


@pytest.mark.kernels
def test_lists_of_python_numbers_are_weak_under_a_dtype(path):
    c, image = mask((9, 40, 1)), values((9, 40, 3), "u1")
    expected = np.where(c, np.array([255, 0, 0], "u1"), image)
    assert_identical(cuwhere.where(c, (255, 0, 0), image, out=image), expected)
    for colour, error in [
        ([256, 0, 0], OverflowError),
        ([[0.5, 0, 0]], TypeError),
        ([np.int64(1)], TypeError),
    ]:
        with pytest.raises(error):
            cuwhere.where(c, colour, image, out=image)
    assert_identical(image, expected)
    assert cuwhere.where(c, (255, 0, 0), image).dtype == np.int64


@pytest.mark.parametrize("longest", ["a", "four", "middling", "x" * 9, "y" * 700, b"odd"])
def test_string_labels_run_on_the_kernels(host, longest):
    c, short = mask((40, 90)), longest[:1]
    words = np.where(mask((40, 90), 1), longest, short * 0)
    host.check(c, longest, short)
    for view in (words, words[::-1, ::-1], np.asfortranarray(words), words[0], words[:, :1]):
        host.check(c, view, short)
    halved = project(words, words.shape, lambda i, j: (i, j // 2))
    assert_identical(host.where(c, halved, words), np.where(c, words.repeat(2, 1)[:, :90], words))


def test_just_over_min_size_a_shape_goes_to_the_kernels_once_it_repeats(launches):
    with cuwhere.options(min_size=1000):
        for length, expected in [(1777, 0), (1778, 0), (1777, 1), (2001, 1)]:
            launches.clear()
            c, x = mask(length), values(length, "f4")
            assert_identical(cuwhere.where(c, x, 0), np.where(c, x, 0))
            assert launches == ["cpu"] * expected


@pytest.mark.kernels
def test_an_expression_never_warns(path):
    x = lazy(np.array([0.0, -1, 1e308]))
    assert outcome(lambda: np.where(x > 0, np.log(x), x * x / x).tolist()[0] != 0) == (True, [])


@pytest.mark.parametrize("size", [50, 70_000])
def test_every_kind_of_operand_with_the_default_options(size, launches):
    pd, c, x = pytest.importorskip("pandas"), mask(size), values(size, "i2")
    kinds = [np.asarray, cuwhere.wrap, lazy, np.ma.array, pd.Series, np.ndarray.tolist, memoryview]
    kinds += [lambda a: project(a, size, lambda i: i), lambda a: a.astype(a.dtype.newbyteorder())]
    with cuwhere.options(min_size=DEFAULT_MIN_SIZE):
        for kind in kinds:
            ours, theirs = kind(x), np.asarray(kind(x))
            launches.clear()
            assert_identical(cuwhere.where(kind(c), ours, 1), np.where(c, theirs, 1))
            assert_identical(cuwhere.select([kind(c)], [ours]), np.select([c], [theirs]))
            assert_identical(
                cuwhere.where(kind(c), 0, ours, dtype="f4"), np.where(c, 0, x).astype("f4")
            )
            assert launches == ["cpu"] * 3 * (size > DEFAULT_MIN_SIZE)
            assert_identical(cuwhere.extract(kind(c), ours), theirs[c])


def test_compare_warns_of_a_scalar_that_an_expression_took_silently():
    a, huge = np.ones(9, "f2"), 1e10
    assert outcome(lambda: (lazy(a) < huge).shape) == ((9,), [])
    assert outcome(compare, a, "<", huge)[1] == outcome(np.less, a, huge)[1] != []


@pytest.mark.kernels
def test_an_expression_keeps_the_shape_that_its_array_had(path):
    a = np.arange(6.0)
    doubled = lazy(a) * 2
    a.resize((2, 3))
    assert cuwhere.where(True, doubled, 0).tolist() == [0, 2, 4, 6, 8, 10]


@pytest.mark.kernels
def test_a_broadcast_branch_that_is_cast_has_no_say_in_the_order(path):
    c, x = np.asfortranarray(mask((4, 5))), np.broadcast_to(np.arange(4.0)[:, None], (4, 5))
    assert_identical(cuwhere.where(c, x, 0, dtype="f4"), np.where(c, x, 0).astype("f4"))
