"""The device kernels on views: peeled rows, long choices, bytes by the word, and counts."""

import numpy as np
import pytest
from arrays import BFLOATS, mask, values
from backends import assert_identical, has_machine_code
from passes import one_pass, select, where

import cuwhere
from cuwhere import lazy

SHAPE = (9, 1026)


@pytest.fixture
def machine_code(cudasim):
    if not has_machine_code(cudasim):
        pytest.skip("needs ptxas and nvdisasm")
    return cudasim.machine_code


@pytest.mark.parametrize(("dtype", "channels"), [("u1", 3), ("f4", 2)])
def test_a_channel_stays_in_registers(device, cudasim, machine_code, dtype, channels):
    c, image = mask(SHAPE), values((*SHAPE, channels), dtype)
    with cudasim.record() as trace:
        device.check(c, image[..., 1], 0)
    assert machine_code(trace.launches[0]).local_bytes == 0


@pytest.mark.parametrize(("dtype", "columns"), [("u1", 1026), ("u1", 37), ("i4", 3)])
def test_a_region_is_written_to_its_edges_and_no_further(device, dtype, columns):
    c, frame = mask((7, columns), run=40), values((9, columns + 2), dtype)
    placed, row = device.put(frame), values(columns + 1, dtype)[1:]
    region, inner = placed[1:-1, 1:-1], frame[1:-1, 1:-1]
    device.where(device.put(c), device.put(row), region, out=region)
    inner[...] = np.where(c, row, inner)
    assert_identical(device.get(placed), frame)


def test_shifted_crops_and_a_count_read_nothing_beyond_their_array(device, launches):
    def window(q):
        crops = [q[..., i : 7 + i, j : 1024 + j] for i in range(3) for j in range(3)]
        return crops if isinstance(q, np.ndarray) else lazy(*crops)

    q = values((2, *SHAPE), "u1")[::-1]
    first, *rest = window(device.put(q))
    total, count = one_pass([sum(rest, first)], counts=[first > rest[0]])
    first, *rest = window(q)
    assert_identical(device.get(total), sum(rest, first))
    assert int(count) == np.count_nonzero(first > rest[0])
    assert launches == ["cuda"]


@pytest.mark.parametrize("columns", [5, 301])
def test_a_second_output_with_rows_of_its_own(device, columns):
    a, frame = values((300, columns), "i2"), values((302, columns + 3), "i4")
    x, placed = lazy(device.put(a)), device.put(frame)
    first, _ = one_pass([~x, x], [device.put(np.zeros_like(a)), placed[1:-1, 1:-2]])
    frame[1:-1, 1:-2] = a
    assert_identical(device.get(first), ~a)
    assert_identical(device.get(placed), frame)


@pytest.mark.parametrize("layout", ["transposed", "unaligned"])
def test_counts_in_the_other_kernels(device, cudasim, layout):
    a, b = values((70, 131), "i2"), values((70, 131), "i2", 1)
    b = b.copy("F") if layout == "transposed" else np.frombuffer(b"\0" + b.tobytes(), "i2", -1, 1)
    b = b.reshape(a.shape)
    x, y = lazy(device.put(a), device.put(b))
    for stores in ([], [x + y]):
        with cudasim.record() as trace:
            *_, greater, both = one_pass(stores, counts=[x > y, x & y])
        (launch,) = trace.launches
        assert launch.name.startswith("cuwhere_" + ("general", "tiles")[layout == "transposed"])
        assert trace.waits == 0
        assert (int(greater), int(both)) == (np.count_nonzero(a > b), np.count_nonzero(a & b))


def test_a_chain_of_choices_takes_the_first_and_loads_only_that(device, cudasim):
    level = np.arange(4096, dtype="f4") // 512
    choices = [values(level.size, "f4", seed) for seed in range(6)]
    x, placed = lazy(device.put(level)), [*map(device.put, choices)]
    with cudasim.record() as trace:
        actual = cuwhere.select([x <= k for k in range(5)], placed[:5], placed[5])
    expected = np.select([level <= k for k in range(5)], choices[:5], choices[5])
    assert_identical(device.get(actual), expected)
    assert trace.total("read_bytes") == 2 * level.nbytes


def test_what_several_choices_keep_in_place_is_not_written(device, cudasim):
    a = np.zeros(4096, "f4")
    a[1024:1536], a[2048:2560] = np.nan, 9
    placed = device.put(a)
    x = lazy(placed)
    x = where(np.isnan(x), 1, x)
    with cudasim.record() as trace:
        one_pass([where(x > 2, 2, x)], [placed])
    assert_identical(device.get(placed), np.minimum(np.nan_to_num(a, nan=1), 2))
    assert trace.total("written_bytes") == a.nbytes // 4


def test_a_choice_kept_in_place_is_still_read_for_another_output(device):
    c, a = mask(9000, run=700), values(9000, "i4")
    placed = device.put(a)
    kept = select([device.put(c)], [np.int32(5)], placed)
    _, plus_one = one_pass([kept, kept + 1], [placed])
    assert_identical(device.get(placed), np.where(c, 5, a))
    assert_identical(device.get(plus_one), np.where(c, 5, a) + 1)


@pytest.mark.parametrize("dtype", ["u1", "i1", "?"])
def test_every_pair_of_bytes(device, launches, dtype):
    a, b = (side.ravel().view(dtype) for side in np.indices((256, 256), "u1"))
    names = """add less less_equal greater greater_equal equal not_equal maximum minimum bitwise_and
        bitwise_or bitwise_xor logical_and logical_xor""".split()
    functions = [getattr(np, name) for name in names]
    functions.append(np.logical_or if dtype == "?" else np.subtract)
    functions.append(lambda p, q: ~p | np.logical_not(q).astype(dtype))
    x, y = lazy(device.put(a), device.put(b))
    results = one_pass([function(x, y) for function in functions])
    if dtype == "?":  # NumPy's loops disagree among themselves on bytes other than 0 and 1
        a, b = a.view("u1") != 0, b.view("u1") != 0
    for actual, function in zip(results, functions):
        assert_identical(device.get(actual), function(a, b), note=function.__name__)
    assert launches == ["cuda"]


@pytest.mark.parametrize("dtype", ["f2", *BFLOATS, "f4", "f8"], ids=str)
def test_a_nan_keeps_its_sign(device, dtype):
    a = np.array([np.nan, -np.nan, 1, -1] * 8).astype(dtype)
    signs, x = np.signbit(a), lazy(device.put(a))
    assert signs[:2].tolist() == [False, True]
    keeping = [x, np.positive(x), np.copysign(abs(x), x), np.copysign(np.float64(1), x)]
    keeping += [x.astype(other) for other in ("f2", *BFLOATS, "f4", "f8")]
    *kept, flipped, cleared = one_pass([np.signbit(v) for v in (*keeping, -x, np.fabs(x))])
    for at, actual in enumerate(kept):
        assert_identical(device.get(actual), signs, note=f"formula {at}:")
    assert_identical(device.get(flipped), ~signs)
    assert not device.get(cleared).any()


@pytest.mark.parametrize("share", [0.3, 0.9, 1])
def test_extract_and_indices_of_dense_masks(device, share):
    c, a = np.random.default_rng(0).random(SHAPE) < share, values(SHAPE, "f4")
    assert_identical(device.get(cuwhere.extract(device.put(c), device.put(a))), a[c])
    for actual, expected in zip(cuwhere.where(device.put(c)), np.where(c)):
        assert_identical(device.get(actual), expected, layout=False)
