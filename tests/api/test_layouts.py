"""Shapes, strides and alignment."""

import arrays
import numpy as np
import pytest
from arrays import WIDTHS, examples, mask, values
from backends import assert_identical
from numpy.lib.stride_tricks import as_strided

import cuwhere


def test_random_layouts(backend):
    @examples(backend, host=400, device=40)
    def check(rng):
        shape, dtype = arrays.any_shape(rng), rng.choice(WIDTHS)
        other = rng.choice([dtype, dtype, np.dtype("i2")])
        condition = arrays.condition(rng, shape)
        x = arrays.relaid(rng, values(shape, dtype))
        y = arrays.operand(rng, shape, other)
        backend.check(condition, *arrays.shuffled(rng, [x, y]))

    check()


def test_short_axes_in_any_order(host):
    @examples(host, host=400, device=0)
    def check(rng):
        extents = rng.choices([2, 3, 4, 5, 8, 12, 17, 31], k=rng.randint(1, 3))
        dtype = rng.choice([*WIDTHS, "S3", "U9"])
        long = rng.randint(1, 1 + 20_000 // np.prod(extents).item())
        shape = tuple(arrays.shuffled(rng, [*extents, long]))
        size = np.dtype(dtype).itemsize
        items = (values((*shape, size), "u1", seed).view(dtype)[..., 0] for seed in (0, 1))
        x, y = (arrays.relaid(rng, branch) for branch in items)
        host.check(arrays.condition(rng, shape), x, y)

    check()


def test_shapes_that_share_a_plan(backend):
    """Extents from 64 to 127 have one pattern, so all but the first find a plan made."""
    for rows, columns in [(64, 64), (67, 97), (127, 72), (65, 127)]:
        x = np.random.default_rng(rows).normal(size=(3, rows, columns)).astype("f4")
        for view in (x, x[:, ::-1], x[..., 1:], x.transpose(0, 2, 1), x.transpose(1, 2, 0)):
            mask = np.ascontiguousarray(view > 0)
            backend.check(mask, view, 0)
            packed = cuwhere.pack(cuwhere.lazy(backend.put(view)) > 0)
            assert packed.tobytes() == np.packbits(mask, -1, "little").tobytes()


def test_memory_order_is_numpys(host):
    @examples(host, host=600, device=0)
    def check(rng):
        shape = tuple(rng.choices([1, 2, 3], k=rng.randint(0, 5)))
        x, y = (arrays.operand(rng, shape, "u1") for _ in "xy")
        host.check(arrays.condition(rng, shape), x, y)

    check()


@pytest.mark.parametrize("dtype", WIDTHS, ids=str)
class TestEachReader:
    def test_steps(self, backend, dtype):
        for first, second in [(2, -1), (3, 4)]:
            x, y = (values(3000 * abs(s) - abs(s) + 1, dtype)[::s] for s in (first, second))
            backend.check(mask(3001)[1:], x, y)

    def test_every_misalignment(self, backend, dtype):
        a = values(3016, dtype)
        for shift in range(1, max(16 // dtype.itemsize, 2)):
            backend.check(mask(3016)[shift:][:3000], a[shift:][:3000], a[:3000])

    @pytest.mark.parametrize("shape", [(300, 144), (131, 1077)])
    def test_transposed(self, backend, dtype, shape):
        operands = mask(shape), values(shape[::-1], dtype).T, values(shape, dtype)
        assert cuwhere.explain(*map(backend.put, operands)).kernel == "tiles"
        backend.check(*operands)

    def test_ragged_rows(self, backend, dtype):
        backend.check(mask(141, run=9), values((37, 150), dtype)[:, 4:145], values((37, 1), dtype))


@pytest.mark.parametrize(("x", "y"), [("u1", "u1"), ("f2", "f4"), ("u1", "f8")])
def test_each_row_of_a_tile_has_its_own_head(backend, x, y):
    """The condition is transposed too, and y's rows drift against the result's."""
    for columns in (17, 31, 33, 271, 273, 289):
        shape = (2, 67, columns)
        c, turned = (
            a.transpose(0, 2, 1) for a in (mask((2, columns, 67)), values((2, columns, 67), x))
        )
        operands = c, turned, values((2, 67, columns + 1), y)[..., 1:]
        out = backend.put(np.zeros(2 * 67 * columns + 1, np.result_type(x, y))[1:].reshape(shape))
        placed = [*map(backend.put, operands)]
        assert cuwhere.explain(*placed, out=out).kernel == "tiles"
        backend.where(*placed, out=out)
        assert_identical(backend.get(out), np.where(*operands), any_nan=True, layout=False)


@pytest.mark.parametrize(
    ("condition", "dtype"), [("?", "u1"), ("?", "f2"), ("f4", "u1"), ("?", "f8")]
)
def test_mask_over_rows_that_packs_straddle(backend, condition, dtype):
    for columns, skew in [(2, 0), (2, 1), (3, 1), (7, 0), (15, 1), (17, 0), (35, 1)]:
        c, x = mask((1601, 1)).astype(condition), values((1601, columns), dtype)
        out = backend.put(np.zeros(x.size + skew, dtype)[skew:].reshape(x.shape))
        backend.where(backend.put(c), backend.put(x), 1, out=out)
        assert_identical(backend.get(out), np.where(c, x, 1))


@pytest.mark.parametrize("channels", [2, 3, 4, 5, 12, 15, 17])
def test_mask_over_channels(backend, channels):
    image = values((3, 31, 47, channels), "u1")
    backend.check(mask((31, 47, 1)), image, values(channels, "u1"))


def test_uniform_stretches_of_mask(backend):
    x = values(90_000, "f4")
    backend.check(mask(90_000, run=7001), x[::-1], values(90_000, "i2"))


@pytest.mark.parametrize("shape", [(0,), (3, 0), (0, 5, 2)])
def test_empty(backend, shape):
    backend.check(np.zeros(shape, bool), np.zeros(shape, "f4"), 1)


def test_64_dimensions(backend):
    shape = (1,) * 58 + (2, 3, 2, 1, 3, 2)
    backend.check(mask(shape), values(shape[::-1], "f4").T, values(2, "f4"))


def test_unaligned_items(backend):
    records = np.zeros(500, [("flag", "u1"), ("value", "f8"), ("pair", "c8")])
    records["flag"], records["value"], records["pair"] = mask(500), np.arange(500), 1j
    operands = records["flag"], records["value"], records["pair"]
    backend.check(*operands)
    kernel = cuwhere.explain(*map(backend.put, operands)).kernel
    assert kernel == {"cpu": "rows", "cuda": "general"}[backend.name]


def test_read_only_memory_map(host, tmp_path):
    values((70, 90), "f4").tofile(tmp_path / "raster")
    raster = np.memmap(tmp_path / "raster", "f4", "r", shape=(70, 90))
    host.check(mask((70, 90)), raster, raster[::-1])


@pytest.mark.parametrize("order", ["C", "F"])
def test_order_keyword(backend, order):
    c, x = mask((20, 30, 4)), values((4, 20, 30), "f4").transpose(1, 2, 0)
    actual = backend.where(backend.put(c), backend.put(x), 0, order=order)
    assert_identical(backend.get(actual), np.asarray(np.where(c, x, 0), order=order))


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_any_number_of_threads(host, threads):
    x = values((1201, 1301), "f4")
    with cuwhere.options(threads=threads):
        host.check(mask(x.shape), x, 0)
        host.check(mask(x.shape[::-1]), x.T, x.T[::-1])


def test_a_span_beyond_4_gib(backend):
    stride, xp = 2**31 + 16, backend.xp
    memory = xp.empty(2 * stride + 3000, "u1")  # never touched between the rows
    strided = as_strided if xp is np else xp.lib.stride_tricks.as_strided
    rows, expected = strided(memory, (3, 3000), (stride, 1)), values((3, 3000), "u1")
    for row, content in zip(rows, expected):
        row[...] = backend.put(content)
    c = mask((3, 3000))
    assert_identical(backend.get(backend.where(backend.put(c), rows, 7)), np.where(c, expected, 7))
    backend.where(backend.put(c), 9, rows, out=rows)
    for row, content in zip(rows, np.where(c, 9, expected)):
        assert_identical(backend.get(row), content)


@pytest.mark.slow
def test_more_than_2_to_the_31_elements(backend):
    rows, columns = 2**15 + 1, 2**16 + 16
    c, x, y = mask(columns), values((rows, 1), "u1"), values(columns, "u1")
    result = backend.where(*map(backend.put, (c, x, y)))
    assert result.size > 2**31
    for row in (0, 1, rows // 2, rows - 10, rows - 9, rows - 8, rows - 2, rows - 1):
        assert_identical(backend.get(result[row]), np.where(c, x[row], y))
