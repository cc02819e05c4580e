"""On a device `roll` is read where its array lies, so a stencil of rolls is one launch."""

import numpy as np
import pytest
from arrays import any_shape, examples, relaid
from backends import assert_identical
from beside_cupy import compare

import cuwhere
from cuwhere._fuse.replay.cache import cache as log_cache
from cuwhere._run import forget

X = np.random.default_rng(0).integers(0, 99, (37, 150), "u1")


def laplacian(a):
    return np.roll(a, 1, 0) + np.roll(a, -1, 0) + np.roll(a, 1, 1) + np.roll(a, -1, 1) - 4 * a


def gray_scott(u, v, steps):
    for _ in range(steps):
        uvv = u * v * v
        u = u + 0.16 * laplacian(u) - uvv + 0.04 * (1 - u)
        v = v + 0.08 * laplacian(v) + uvv - 0.1 * v
    return u, v


@pytest.mark.parametrize("trace_once", [False, True])
def test_a_time_step_is_one_launch(device, cudasim, trace_once):
    fields = np.random.default_rng(0).random((2, 60, 130), "f4") / 2
    with cudasim.record() as trace:
        actual = cuwhere.fuse(gray_scott, trace_once=trace_once)(*map(device.put, fields), 5)
    for ours, theirs in zip(actual, gray_scott(*fields, 5)):
        assert_identical(device.get(ours), theirs)
    assert len(trace.launches) == 5 and len({launch.ptx for launch in trace.launches}) <= 3


def test_later_time_steps_repeat_the_first_ones(device):
    sizes, field = [], device.xp.zeros((60, 130), "f4")
    for steps in (6, 30):
        forget()
        cuwhere.fuse(gray_scott)(field, field + 1, steps)
        sizes.append(log_cache.size)
    assert 0 < sizes[1] < 1.2 * sizes[0]


def test_random_rolls_of_any_layout(device):
    @examples(device, host=0, device=20)
    def check(rng):
        shape = any_shape(rng)
        items = np.random.default_rng(0).integers(0, 99, shape).astype(rng.choice("BHf"))
        axes = tuple(rng.sample(range(len(shape)), rng.randint(1, len(shape))))
        shifts = tuple(rng.choice([1, -1, 4, 16, rng.randrange(999)]) for _ in axes)
        view = rng.choice(["", "", ".T", "[::-1]", "[..., ::2]", "[..., ::-1]", "[-1]", "[None]"])
        statement = f"cp.roll(x + 1, {shifts}, {axes}){view} * 2"
        assert compare(device, statement, x=relaid(rng, items, unaligned=False)) == 1

    check()


@pytest.mark.parametrize(
    "statement, passes",
    [
        ("cp.roll(cp.roll(x, 1, 0), -1, 1) + cp.roll(x + x[0] * x[:, :1], 17, 1)", 1),
        ("cp.roll(x, 3, 1)[5:, 1:-1] + cp.roll(x, 3, 1)[:-5, 2:]", 1),
        ("cp.roll(cp.roll(x, 1, 1)[:, 1:], 1, 1)", 2),
        ("cp.roll(x[0][x & 7], 1, 1) + 1", 1),
        ("(cp.roll(x, 1, 1) > x).sum(axis=0)", 1),
        ("x += cp.roll(x, 1, 1); None", 2),
        ("x[x > 9] = cp.roll(x, -1, 0)[x > 9]; None", 2),
        ("before = cp.roll(x, 1, 0); x[...] = 0; before", None),
        ("cp.pad(cp.roll(x, 1, 1), 1)[1:] + 1, cp.roll(cp.pad(x, 1), 2, 0)", None),
        ("cp.roll(x, 1, 1).reshape(-1) + 1, cp.roll(x, 1, 0)[x > 50]", None),
        ("cp.nextafter(cp.roll(x.astype('f4')[1:], 1, 1), 0)", None),
        ("cp.gcd(cp.roll(x, 1, 1)[:, ::2], 12)", None),
    ],
)
def test_a_roll_among_other_operations(device, statement, passes):
    taken = compare(device, statement, x=X)
    assert type(taken) is int and passes in (None, taken)
