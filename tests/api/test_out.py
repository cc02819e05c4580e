"""`out`, `dtype`, overlap and errors, on the kernels and when deferred."""

import tracemalloc

import arrays
import numpy as np
import pytest
from arrays import WIDTHS, examples, mask, values
from backends import assert_identical
from numpy.lib.stride_tricks import as_strided

import cuwhere


@pytest.fixture(params=["host", "deferred", pytest.param("device", marks=pytest.mark.gpu)])
def place(request):
    """A back end, or the host with every call under min_size."""
    deferred = request.param == "deferred"
    with cuwhere.options(min_size=10**9 * deferred):
        yield request.getfixturevalue("host" if deferred else request.param)


def test_random_outs_are_filled_and_their_gaps_left_alone(backend):
    @examples(backend, host=200, device=25)
    def check(rng):
        shape, dtype = arrays.any_shape(rng), rng.choice(WIDTHS)
        c = arrays.condition(rng, shape)
        x, y = (arrays.operand(rng, shape, dtype) for _ in "xy")
        view = arrays.relaid(rng, np.zeros(shape, dtype))
        memory = view if view.base is None else view.base
        placed = backend.put(memory.copy())
        offset = view.ctypes.data - memory.ctypes.data
        if backend.name == "cpu":
            out = np.ndarray(shape, dtype, placed, offset, view.strides)
        else:
            out = backend.xp.ndarray(shape, dtype, placed.data + offset, view.strides)
        assert backend.where(*map(backend.put, (c, x, y)), out=out) is out
        view[...] = np.where(c, x, y)
        assert_identical(backend.get(placed), memory)

    check()


def test_any_overlap_is_as_if_the_inputs_were_read_first(backend):
    @examples(backend, host=150, device=10)
    def check(rng):
        specs = [(rng.choice([0, 0, 1, 16, 2500]), rng.choice([1, 1, -1, 2])) for _ in "cxyo"]
        expected = values(8000, "u1") * mask(8000, run=5)
        memory = backend.put(expected.copy())
        *operands, out = (memory[::step][start // abs(step) :][:2500] for start, step in specs)
        backend.where(*operands, out=out)
        *operands, out = (expected[::step][start // abs(step) :][:2500] for start, step in specs)
        out[...] = np.where(*operands)
        assert_identical(backend.get(memory), expected)

    check()


@pytest.mark.kernels
def test_out_overlapping_its_transpose_or_a_broadcast_row(place):
    c, a = mask((90, 90)), values((90, 90), "f4")
    out = place.put(a.copy())
    cuwhere.where(place.put(c), out.T, out[3], out=out)
    assert_identical(place.get(out), np.where(c, a.T, a[3]))


def test_a_scalar_that_views_out(host):
    c, out = mask(9000), np.arange(9000.0)
    expected = np.where(c, out[5, ...], -1)
    assert_identical(host.where(c, out[5, ...], -1, out=out), expected)


@pytest.mark.parametrize("which", [0, 1, 2])
@pytest.mark.parametrize("run", [1, 9000])
@pytest.mark.kernels
def test_in_place(place, which, run):
    operands = [mask(50_000, run=run).view("u1"), values(50_000, "u1"), values(50_000, "u1", 1)]
    expected, placed = np.where(*operands), [place.put(a.copy()) for a in operands]
    cuwhere.where(*placed, out=placed[which])
    assert_identical(place.get(placed[which]), expected)


def test_no_temporary(host):
    image = values((2000, 1000, 2), "f4")
    calls = [
        (mask(image.shape), image, 0, image),
        (mask((2000, 1)), image[..., 0], values(1000, "i2"), image[..., 1]),
        (cuwhere.compare(image, ">", 0), image[:], 0, image),
        (mask((2000, 1000)).T, image[..., 0].T, values((1000, 2000), "f4"), np.empty((1000, 2000))),
    ]
    for *operands, out in calls:
        host.where(*operands, out=out)
        tracemalloc.start()
        with cuwhere.options(threads=2):
            host.where(*operands, out=out)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2 * 2**20


@pytest.mark.kernels
def test_dtype_casts_each_branch_directly(place):
    c = mask(100)
    x, y = np.full(100, 2**62 + 1), np.full(100, 2**62 + 3, "u8")
    actual = cuwhere.where(*map(place.put, (c, x, y)), dtype="i8")
    assert_identical(place.get(actual), np.where(c, x, y.astype("i8")))
    actual = cuwhere.where(place.put(c), 255, 0, dtype="u1")
    assert_identical(place.get(actual), c.astype("u1") * 255)


@pytest.mark.kernels
def test_narrowing_elements_does_not_warn(place):
    out = place.put(np.zeros((2, 100), "f4"))
    cuwhere.where(place.put(mask(100)), place.put(np.full(100, 1e300)), np.float64(1e300), out=out)
    assert_identical(place.get(out), np.full((2, 100), np.inf, "f4"))


@pytest.mark.kernels
def test_dtype_keeps_the_memory_order(place):
    c, x = mask((30, 1)), np.ones((40, 30)).T
    actual = cuwhere.where(place.put(c), place.put(x), 0, dtype="f4")
    assert_identical(place.get(actual), np.where(c, x, 0).astype("f4"))


def test_big_endian_out():
    out = np.zeros(100, ">f4")
    cuwhere.where(mask(100), np.arange(100.0), 0, out=out)
    assert_identical(out, np.where(mask(100), np.arange(100.0), 0).astype(">f4"))


@pytest.mark.parametrize(
    ("y", "keywords", "error", "message"),
    [
        (np.ones(5, "i2"), {}, ValueError, r"condition \(4, 6\), x \(6,\), y \(5,\)"),
        (np.ones((2, 4, 6), "i2"), {}, ValueError, r"out has shape \(4, 6\)"),
        (np.ones(6), {}, TypeError, "y from float64 to int16"),
        (0.5, {}, TypeError, "y from float64 to int16"),
        (2**15, {}, OverflowError, "y is 32768"),
        (0, {"dtype": "i4"}, TypeError, "out has dtype int16"),
        (0, {"order": "A"}, ValueError, "order must be"),
    ],
)
def test_errors_name_the_cause_and_write_nothing(place, y, keywords, error, message):
    c, x, out = map(place.put, (mask((4, 6)), np.ones(6, "i2"), np.full((4, 6), 9, "i2")))
    with pytest.raises(error, match=message):
        cuwhere.where(c, x, place.put(y), out=out, **keywords)
    assert (place.get(out) == 9).all()


@pytest.mark.parametrize("strides", [(0, 8), (8, 8), (16, 4)])
def test_self_overlapping_out(place, strides):
    out = place.put(as_strided(np.zeros(50), (3, 3), strides))
    with pytest.raises(ValueError, match="overlaps itself"):
        cuwhere.where(place.put(mask((3, 3))), 1, 2, out=out)


@pytest.mark.kernels
def test_interleaved_axes_are_no_overlap(place):
    out = place.put(as_strided(np.zeros(50), (3, 2), (16, 24)))
    cuwhere.where(place.put(mask((3, 2))), 1.0, 2.0, out=out)
    assert_identical(place.get(out), np.where(mask((3, 2)), 1.0, 2.0), layout=False)


def test_unusable_outs():
    with pytest.raises(ValueError, match="read-only"):
        cuwhere.where(mask(4), 1, 2, out=np.frombuffer(bytes(32)))
    for out in ([0] * 4, np.ma.zeros(4), cuwhere.project(np.zeros(4), 4, lambda i: i)):
        with pytest.raises(TypeError, match="out must be"):
            cuwhere.where(mask(4), 1, 2, out=out)


@pytest.mark.kernels
def test_one_argument(place):
    found = cuwhere.where(place.put(mask((5, 7))))
    assert [place.get(a).tolist() for a in found] == [a.tolist() for a in mask((5, 7)).nonzero()]
    with pytest.raises(ValueError, match="both or neither"):
        cuwhere.where(place.put(mask(5)), 1)
    with pytest.raises(TypeError, match="need x and y"):
        cuwhere.where(place.put(mask(5)), dtype="f4")


@pytest.mark.kernels
def test_huge_python_integers_under_dtype(place):
    c = place.put(mask(9))
    assert_identical(place.get(cuwhere.where(c, 2**70, 0, dtype="f8")), mask(9) * 2.0**70)
    with pytest.raises(OverflowError, match="does not fit uint8"):
        cuwhere.where(c, 2**70, 0, dtype="u1")


@pytest.mark.parametrize(("dtype", "full"), [("U", "U2"), (">U", ">U2"), (object, object)])
def test_numpy_completes_a_flexible_dtype(dtype, full):
    actual = cuwhere.where([True, False], "ab", "c", dtype=dtype)
    assert (actual.tolist(), actual.dtype) == (["ab", "c"], full)


def test_a_projection_that_starts_where_out_does_is_not_in_step(backend, launches):
    a = values(50_001, "i4")
    memory = backend.put(a.copy())
    ahead = cuwhere.project(memory, 50_000, lambda i: i + 1)
    backend.where(True, ahead, 0, out=memory[:-1])
    assert_identical(backend.get(memory), np.append(a[1:], a[-1]))
    assert len(launches) == 2  # aside, and then copied


def test_wider_items_at_the_same_addresses_are_not_in_step(host):
    """Each covers the item of `out` that was written just before."""
    memory = np.ones(50_001, "i4")
    out, wide = memory[-2::-1], np.ndarray(50_000, "i8", memory, 4 * 49_999, (-4,))
    host.where(cuwhere.compare(wide, "==", 2**32 + 1), 7, 0, out=out)
    assert (out == 7).all()
