"""Under `fuse`, each value is what it was when it was made, and each write is seen by all."""

import tracemalloc

import numpy as np
import pytest
from backends import assert_identical
from fusing import X, Y, as_plain, raised, same_as_plain, untried

import cuwhere
from cuwhere import fuse
from cuwhere._fuse.capture.report import Report
from cuwhere._run import forget


def test_values_are_what_they_were(backend, launches):
    @fuse
    def repair(y):
        over, before = y > 1, y[1:] * 2
        y[over] = 0
        return over, before, y[1:]

    y = backend.put(X.copy())
    over, before, after = repair(y)
    assert_identical(backend.get(over), X > 1)
    assert_identical(backend.get(before), X[1:] * 2)
    assert_identical(backend.get(y), np.where(X > 1, 0, X))
    assert backend.xp.may_share_memory(after, y)
    assert launches == [backend.name] * 2


def test_writes_that_wait_for_each_other(backend):
    def swap(a, b):
        old = a[0].copy()
        a[:] = b
        b[:] = old

    a, b = backend.put(X.copy()), backend.put(Y[0].copy())
    fuse(swap)(a, b)
    assert_identical(backend.get(a), np.tile(Y[0], (60, 1)))
    assert_identical(backend.get(b), X[0])


@as_plain
def test_a_write_through_an_earlier_ravel_does_not_reach_an_earlier_value(xp, x, y):
    flat = x.ravel()
    x[...] = y + 1
    z = x * 2
    flat[0] = 99
    return z


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[:],
        lambda a: a.ravel(),
        lambda a: a.T,
        lambda a: a.view("i4"),
        lambda a: a[:1, :3],
    ],
)
@pytest.mark.parametrize("min_size", [0, 100])
def test_a_write_through_another_argument_does_not_reach_an_earlier_value(backend, view, min_size):
    def function(a, b):
        b.fill(3)
        saved = b.copy()
        a[0] = 99
        return saved, b + 1

    for step in (1, -1):
        ours, theirs = backend.put(X.copy()), X.copy()
        with cuwhere.options(min_size=min_size):
            actual = fuse(untried(function))(*(ours, view(ours))[::step])
        for own, other in zip(
            [*actual, ours], [*function(*(theirs, view(theirs))[::step]), theirs]
        ):
            assert_identical(backend.get(own), other, layout=False, any_nan=True)


@as_plain(passes=1)
def test_every_way_to_an_array_sees_its_writes(xp, x, box):
    x[x < 0] = 0
    return box.x + 1, box.table["x"] + 1, box.items[0] + 1


@as_plain
def test_a_write_by_any_way_is_seen_by_the_others(xp, x, box):
    before = x + 1
    box.x += 1
    box.table["x"][1:] = 2
    box.items[0][0, 0] = 3
    return before, x + 1


def test_a_small_view_and_its_large_base_see_each_others_writes(launches):
    def function(x):
        corner, item = x[:2, :2], x[0, 0, ...]
        x += 1
        seen = corner.copy(), float(item), corner * 2
        doubled = x * 2
        corner[...] = 7
        item += 1
        return seen, doubled, x * 2

    with cuwhere.options(min_size=100):
        assert same_as_plain(function, X)


@pytest.mark.parametrize("size", [1, 70])
def test_a_small_operand_is_read_as_it_was(backend, size):
    def function(x, weights):
        before = x * weights
        weights += 1
        middle = x * weights
        weights[0] = 5
        return before, middle, x * weights

    with cuwhere.options(min_size=100):
        assert same_as_plain(function, X, Y[0, :size], backend=backend)


def test_plain_memory_may_change_at_any_time(backend):
    for size in (9, 40_000):
        state = backend.put(np.ones(size))

        def function(x, state=state):
            before = x + state
            state[...] = 5
            plain = backend.xp.asarray(x)
            middle = x * 2
            plain += 1
            return before, middle, x + state

        results = fuse(function)(backend.put(np.ones(size)))
        assert [float(result.max()) for result in results] == [2, 2, 7]


def test_an_argument_that_is_no_proxy_but_overlaps_one():
    def function(x, other):
        x += 1
        return np.asarray(other) + 0

    for over in (np.ma.asarray, cuwhere.lazy, memoryview, lambda x: x[0, 0, ...], cuwhere.wrap):
        x = X.copy()
        assert np.ravel(fuse(function)(x, over(x)))[0] == X[0, 0] + 1


def test_an_operand_is_read_again_if_reading_another_wrote_its_memory():
    def function(x):
        old = x.copy()
        x[1:] = 7
        return old[1:] + x[:-1], old[::-1] - x

    same_as_plain(function, X)


def test_a_plain_mask_may_change_between_its_uses():
    def function(x):
        mask = Y > 0
        taken = x[mask]
        mask[...] = mask[::-1]
        x[mask] = taken

    same_as_plain(function, X)


def test_a_value_that_was_just_stored_is_not_overwritten_under_its_readers():
    def function(x):
        doubled = x * 2
        reader = doubled + 1
        doubled.sort()
        x += 1
        positive = x > 0
        x.sort()
        return reader, doubled, positive

    same_as_plain(function, X)


def test_selections_by_another_mask_are_not_mixed_up():
    def function(x, y):
        total = x[y < 1] + x[y > 2]
        x[y < 1] = x[y < 1] * 2 + x[y > 2]
        y[y == 0] = x[y == 3]
        return total

    same_as_plain(function, X, np.resize(np.arange(4.0), X.shape))


def test_a_target_that_overlaps_itself_is_numpys_to_write():
    def function(x):
        x[...] = 3
        x += 0

    memory = np.zeros(70)
    fuse(function)(np.lib.stride_tricks.as_strided(memory, (60, 70), (0, 8)))
    assert (memory == 3).all()


def test_a_mask_that_is_another_view_of_its_target():
    def function(a):
        turned = a[::-1]
        turned[a] = False

    same_as_plain(function, X[0] > 0)


@as_plain
def test_a_new_shape_of_a_pending_value_misses_later_writes(x, y):
    x *= 2
    doubled = y * 2
    flat, rows = (x + 1).ravel(), (doubled + 1).reshape(-1).reshape(-1, 10)
    float(x[0, 0] + doubled[0, 0])
    y += 1
    float(y[0, 0])
    return flat * 1, rows * 1


@as_plain
def test_an_assignment_along_one_axis_reads_what_it_has_written(x, y):
    row, pending = x[0], y[0] * 2
    row[::2] = row[:35]
    np.copyto(pending[10:45], pending[::2])
    return pending


@as_plain
def test_a_contiguous_copy_of_indices_is_a_copy(x):
    rows, _ = np.nonzero(x > 0)
    shifted = np.ascontiguousarray(rows)
    shifted += 1
    return rows + 0, shifted


@as_plain
def test_one_of_two_selections_is_extracted_as_an_operand_is_read(x, y):
    one_row = np.arange(len(x)) == 3
    low, high = x[one_row], y[one_row]
    x += 1
    return np.clip(low, high, x.sum(0))


@as_plain
def test_the_strides_of_an_axis_of_one_item(x):
    wide, cut = np.array(x + 1, ndmin=3), (x + 1).reshape(1, -1, 10)
    return wide.strides, cut.strides, wide, cut


@as_plain
def test_arguments_that_numpy_refuses_are_refused(x):
    return [
        raised(lambda: x[x > 0].max(axis=False)),
        raised(lambda: (x + 1).sum(keepdims=None)),
        raised(lambda: np.asarray(x + 1, "f8", copy=np.False_)),
        raised(lambda: (x + 1).transpose((True, False))),
    ]


def test_a_read_only_target():
    frozen = np.broadcast_to(X, X.shape)
    for write in (
        lambda x: x.__iadd__(1),
        lambda x: x[1:].fill(0),
        lambda x: np.putmask(x, x > 0, 1),
    ):
        with pytest.raises(ValueError, match="read-only"):
            fuse(write)(frozen)


@as_plain
def test_a_view_that_was_made_before_its_base_became_read_only_can_be_written(x):
    base = x * 2
    early = base[1:]
    base.flags.writeable = False
    early += 1
    return base, raised(base.fill, 0), raised(base[1:].fill, 0), early.flags.writeable


@as_plain
def test_a_slice_of_a_read_only_view_cannot_be_written(x):
    base = x * 2
    view = base[1:]
    view.setflags(write=False)
    errors = raised(view[1:].fill, 0), raised(np.broadcast_to(x + 1, x.shape)[1:].fill, 0)
    base += 1
    return errors, view + 1


def peak_of(function, *arguments):
    """Of a second call, as the first also takes memory for its plans."""
    forget()
    function(*arguments)
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("tests_data", [False, True])
def test_a_loop_takes_work_and_memory_linear_in_its_rounds(host, monkeypatch, tests_data):
    @fuse
    def relax(x, rounds):
        total = np.zeros_like(x)
        for k in range(rounds):
            x = np.where(x > 0, x * 0.99, x + 0.01)
            total += np.roll(fixed := x.copy(), k) if k % 50 == 0 else x
            x[1:-1] = (x[2:] + fixed[:-2]) / 2 if k % 50 == 0 else x[1:-1]
            if tests_data and (abs(x) > 99).any():
                break
        return total

    def work(rounds):
        calls = []
        monkeypatch.setattr(Report, "ran", lambda _, done: calls.append(done.call))
        relax.explain(x, rounds)
        return sum(len(call.statement.tape) * call.shape[0] for call in calls)

    x = np.resize(X, 100_000)
    assert_identical(relax(x, 50), relax.__wrapped__(x, 50))
    assert 0 < work(800) <= 5 * work(200)
    assert peak_of(relax, x, 400) < 20 * x.nbytes


def test_dead_arrays_do_not_pile_up(host):
    def total(x):
        result = x * 0
        for shift in range(100):
            result += np.roll(x, shift)
        return result

    x = np.resize(X, 100_000)
    assert same_as_plain(total, x)
    assert peak_of(fuse(total), x) < 14 * x.nbytes


@pytest.mark.parametrize("finish", [np.asarray, np.sum, np.nonzero, lambda a: a**a])
def test_a_window_of_many_shifts_does_not_store_each(host, finish):
    def window(x):
        total = 0
        for at in range(49):
            total = total + np.roll(x, divmod(at, 7), (0, 1))
        return finish(total)

    x = np.resize(X, (600, 600))
    assert same_as_plain(window, x)
    assert peak_of(fuse(window), x) < 12 * x.nbytes


def test_repeated_stencils_do_not_grow(backend):
    def smooth(x):
        for _ in range(25):
            x = (x[1:] + x[:-1]) / 2
        return x

    assert_identical(backend.get(fuse(smooth)(backend.put(X))), smooth(X))
