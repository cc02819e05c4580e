"""A repeated call looks its steps up. It builds nothing, and is never served another's answer."""

import concurrent.futures
import contextlib
import gc
import itertools
import sys
import time
import weakref

import numpy as np
import pytest
from backends import assert_identical
from fusing import X, Y, assert_same, raised
from interrupts import raising_at

from cuwhere import fuse
from cuwhere._fuse.replay import attempt, cache
from cuwhere._fuse.schedule import passes
from cuwhere._graph.node import Node
from cuwhere._run.call import call_caches, forget


@pytest.fixture
def built(monkeypatch):
    """Grows with each node that is made, and each formula that a trace lowers."""
    forget()
    log, make, lower = [], Node.__init__, passes.lower
    monkeypatch.setattr(Node, "__init__", lambda *a, **k: log.append("node") or make(*a, **k))
    monkeypatch.setattr(passes, "lower", lambda *a, **k: log.append("lower") or lower(*a, **k))
    return log


def step(x, y, dt, is_capped):
    flow = np.where(x > y, x - y, 0.5 * y) * dt
    if is_capped:
        flow[flow > dt] = dt
    x[1:] += flow[:-1]
    return flow, (flow > 0).sum()


def checked(function, *arguments, backend):
    def copies(place):
        return [place(a.copy("K")) if isinstance(a, np.ndarray) else a for a in arguments]

    ours, theirs = copies(backend.put), copies(np.asarray)
    with np.errstate(all="ignore"):
        expected = function(*theirs)
    assert_same([fuse(function)(*ours), ours], [expected, theirs], backend)


def test_a_repeated_call_builds_nothing_as_scalars_change_and_branches_take_turns(
    backend, built, launches
):
    runs = []

    def counted(*arguments):
        runs.append(1)
        return step(*arguments)

    for turn in range(2):
        checked(counted, X, Y, 0.25, turn == 0, backend=backend)
    assert {*built} == {"node", "lower"}
    for turn in range(6):
        built.clear(), launches.clear(), runs.clear()
        checked(counted, Y * turn, X, 0.3 + turn, turn % 2 == 0, backend=backend)
        assert launches and not built and len(runs) == 2  # plain and fused


@pytest.mark.parametrize(
    "function",
    [lambda x, s: (x * 2) ** s, lambda x, s: x + s, lambda x, s: np.clip(x, 0, s) / s],
    ids=["power", "sum", "clip"],
)
@pytest.mark.parametrize("dtype", ["f4", "i1"])
def test_a_scalar_that_changes_the_rule_is_no_mere_parameter(host, function, dtype):
    x = (X * 9).astype(dtype)
    for scalar in (3, 4, 2, 0, 1, 2.5, 0.5, 2.0, -0.0, np.float64(3), np.int64(5), 3):
        checked(function, x, scalar, backend=host)


def test_a_scalar_that_is_an_error_raises_though_the_step_is_known():
    x, add, power = X.astype("i1"), fuse(lambda x, s: x + s), fuse(lambda x, s: x**s)
    for scalar in (3, 4):
        add(x, scalar), power(x, scalar)
    with pytest.raises(OverflowError):
        add(x, 300)
    with pytest.raises(ValueError):
        power(x, -3)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: np.ones(n) + x[0, 0],
        lambda x, n: np.place(x, (x > 0) * 2, n),
        lambda x, n: np.choose((x > 0) * 1 + (x > 1), [n, x, 7.5]),
    ],
    ids=["ones", "place", "choose"],
)
def test_a_small_integer_is_not_taken_for_the_rules_own(host, function):
    forget()
    for number in (1, 0, 4, 2, 3):
        checked(function, X, number, backend=host)
    forget()
    for number in (0, 5):
        checked(function, X, number, backend=host)


def test_a_counter_is_a_parameter_from_the_first_call(host, built):
    for counter in range(6):
        built.clear()
        checked(lambda x, n: x * n, X, counter, backend=host)
        assert bool(built) == (counter == 0)


@pytest.mark.parametrize("use", [np.transpose, np.reshape, np.flip])
def test_the_items_of_an_array_of_axes_are_read_on_every_call(host, use):
    cube, offset = X.ravel()[:24].reshape(2, 3, 4), 2 * (use is np.reshape)
    for order in ([0, 2, 1], [1, 0, 2], [2, 1, 0]):
        checked(lambda x, axes: use(x, axes) * 2, cube, np.add(order, offset), backend=host)


def test_a_small_flattened_value_is_not_taken_for_a_literal(host):
    def function(y, codes):
        table = y + 1
        return table[codes % 2], table.flatten()

    for y in (X, Y):
        checked(function, y[:2, :2], np.arange(8), backend=host)


def test_a_fill_value_decides_the_dtype_on_every_call(host):
    for value in (2**63, 5000, 2**63):
        checked(lambda value: np.full(9, value) - 6000, value, backend=host)


def test_an_operation_that_is_deferred_for_some_numbers_only(host):
    def function(x, first):
        return np.searchsorted([first, 1.0], x) + 1

    for first in (2.0, 0.0, 2.0, 0.0):
        checked(function, X, first, backend=host)


def test_masks_that_were_equal_once_are_compared_again(host):
    def function(x, y, a, b):
        y[x > a] = x[x > b] * 2

    x = np.sign(X)
    for limits in (0.25, 0.25), (0.5, 0.5), (0.25, 0.75):
        checked(function, x, Y, *limits, backend=host)
    with pytest.raises(ValueError):
        fuse(function)(x, Y.copy(), 0.25, -2.0)


def test_a_value_that_is_kept_in_one_call_only(backend):
    def function(x, keeps):
        old = x * 2
        new = old + 1
        old = old if keeps else None
        x += new
        return old

    for keeps in (False, True, False, True):
        checked(function, X, keeps, backend=backend)


def test_arrays_that_overlap_in_one_call_only():
    def function(a, b):
        a += 1
        return b * 2

    def apart(a):
        return a.copy()[:]

    for other in (apart, lambda a: a[:], np.asarray, np.copy, lambda a: a[::-1], apart):
        ours, theirs = X.copy(), X.copy()
        assert_identical(fuse(function)(ours, other(ours)), function(theirs, other(theirs)))


EXTRACTING = {
    "returned": lambda x, y: (x[y > 0] * 2, x + 1),
    "measured": lambda x, y: (len(picked := (x * 2)[y > 0]), picked.strides, x * y),
    "summed": lambda x, y: ((x * y)[y > 0].sum(), x - y),
    "averaged": lambda x, y: (x * 1j)[y > 0].mean(),
    "rows": lambda x, y: (x + y)[y[:, 0] > 0],
    "several": lambda x, y: [x[y > limit] for limit in (0.0, 0.5, 9.0)],
    "unlike": lambda x, y: x[y > 0] + y[~(y <= 0)],
}


@pytest.mark.parametrize("name", EXTRACTING)
def test_an_extraction_holds_for_any_number_of_items(backend, name):
    forget()
    for shift in (0, 0, 0, 0.5, 1, -9, 0, 9, 0.25):
        x, y = np.round(X * 4), np.round((Y + shift) * 4)  # so that a sum has no order
        if name != "averaged" or (backend.name == "cpu" and shift > -9):
            checked(EXTRACTING[name], x, y, backend=backend)


@pytest.mark.parametrize("name", ["returned", "measured", "summed", "several"])
def test_a_repeated_extraction_builds_nothing(host, built, launches, name):
    for _ in range(3):
        built.clear(), launches.clear()
        checked(EXTRACTING[name], X, Y, backend=host)
    assert launches and not built


def test_an_interrupted_extraction_never_keeps_the_length_that_was_learnt(host):
    @fuse
    def function(x, mask):
        picked = (x * 2)[mask]
        with contextlib.suppress(KeyboardInterrupt):
            len(picked)
        found.append(picked + 1)

    for turn in itertools.count():
        found = []
        forget()
        function(X, X > 1)
        if (escaped := raising_at(turn, KeyboardInterrupt, function, X, X > 0)) is False:
            break
        if escaped is None:
            assert_identical(found[-1], X[X > 0] * 2 + 1, note=turn)
    assert turn > 50


def test_a_selection_that_a_rule_has_made_is_extracted_once(host, launches):
    for _ in range(3):
        launches.clear()
        checked(lambda x: np.array(x[x > 0], ndmin=2), X, backend=host)
        assert len(launches) == 2


TABLE = np.arange(9.0)
LOOKING = {
    "index": lambda x, edges: (x.__iadd__(1) is x, TABLE[(x * edges[0]).astype("i8")] + x),
    "extreme": lambda x, edges: (x.__iadd__(1) is x, x[x > 9 * edges[0]].max() * x),
    "edges": lambda x, edges: np.digitize(x * 2, edges) + np.isin(np.round(x), edges),
}


@pytest.mark.parametrize("name", LOOKING)
def test_a_step_that_looks_at_items_holds_for_those_alone(host, built, name):
    function, fused = LOOKING[name], fuse(LOOKING[name])
    for turn, first in enumerate([0.25, 0.25, 0.25, 0.0, 50.0, 0.25]):
        built.clear()
        ours, theirs, edges = X.copy(), X.copy(), np.array([first, 60.0])
        if error := raised(function, X.copy(), edges):
            assert raised(fused, ours, edges) is raised(function, theirs, edges) is error
        else:
            assert_same(fused(ours, edges), function(theirs, edges))
        assert_identical(ours, theirs)
        assert turn not in (2, 5) or not built


def test_a_step_that_meets_other_items_is_learnt_anew(host, built):
    for first in (0.5, 0.75, 0.75):
        built.clear()
        checked(LOOKING["edges"], X, np.array([first, 60.0]), backend=host)
    assert not built


def test_each_length_of_an_extraction_is_learnt_once(host, built):
    def function(x, y):
        waiting = x * y
        return np.sqrt(x[y > 0][1:]), waiting + 1

    for turn, shift in enumerate([0, 0.5, 1] * 2):
        built.clear()
        checked(function, X, Y + np.float32(shift), backend=host)
        assert bool(built) == (turn < 3)


def test_methods_keywords_and_views_are_found_without_their_rules(backend, monkeypatch):
    def function(x, y):
        rows = x[1:, ::2].astype("f8") - np.add(y[:-1, 1::2], 1, dtype="f8")
        return rows.T.clip(min=0).max(axis=0), x[1:, ::2]

    for _ in range(2):
        checked(function, X, Y, backend=backend)
    monkeypatch.setattr(attempt, "deferred", None)
    checked(function, Y, X, backend=backend)


def test_an_array_that_opaque_code_reshapes_after_a_view_is_met_anew(host):
    def function(x, shape):
        x[1:]
        x.shape = shape
        return x * 2

    for shape in (X.shape, X.shape, X.shape[::-1], (X.size,)):
        checked(function, X, shape, backend=host)


def test_threads_learn_and_repeat_one_function_at_once(host):
    def work(turn):
        rows = 20 + turn % 5
        checked(step, X[:rows], Y[:rows], turn / 7, turn % 3 == 0, backend=host)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            assert len([*pool.map(work, range(200))]) == 200
    finally:
        sys.setswitchinterval(interval)


def test_no_array_is_kept_alive(launches):
    def function(x, weights, table, codes):
        x *= weights
        return np.where(x > 0, table[codes], x.mean())

    gc.disable()
    try:
        for _ in range(3):
            arrays = [X.copy(), Y[0].copy(), np.arange(256.0), (Y > 0).astype("u1")]
            arrays.append(fuse(function)(*arrays))
            alive = [*map(weakref.ref, arrays)]
            del arrays
            assert launches and [array() for array in alive] == [None] * 5
    finally:
        gc.enable()


def in_a_closure(x):
    doubled = x * 2
    return (lambda: doubled)()


def after_a_barrier(x):
    pair = x * 2, x + 1
    time.time()
    return pair[0]


@pytest.mark.parametrize(
    ("function", "take"),
    [
        (lambda x: (x * 2, x + 1), lambda pair: pair[0]),
        (lambda x: [(x * 2, 1)], lambda pairs: pairs[0][0]),
        (lambda x: {"doubled": x * 2}, lambda named: named["doubled"]),
        (lambda x: np.gradient(x * 2), lambda slopes: slopes[0]),
        (in_a_closure, lambda array: array),
        (after_a_barrier, lambda array: array),
    ],
)
def test_a_result_is_freed_without_the_collector(function, take):
    fuse(function)(X)  # loading kernels may leave cycles
    forget()
    gc.disable()
    try:
        for _ in range(3):
            result = weakref.ref(take(fuse(function)(X)))
            assert result() is None
    finally:
        gc.enable()


def test_an_operation_that_raises_keeps_no_array_alive():
    x = X.copy()
    alive = weakref.ref(x)
    gc.disable()
    try:
        with contextlib.suppress(TypeError):
            fuse(lambda x: ~(x * 2))(x)
        del x
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("index", [int, lambda k: np.s_[k : k + 1, 1:]], ids=["frames", "tiles"])
def test_a_loop_over_many_regions_learns_only_the_first_few(backend, built, launches, index):
    def function(x, count):
        return [int((x[index(k)] * 2 > 1).sum()) for k in range(count)]

    checked(function, X, 12, backend=backend)
    built.clear(), launches.clear()
    checked(function, X, 60, backend=backend)
    assert len(launches) == 60 and not built


def test_indices_of_every_kind_may_follow_each_other(host):
    checked(lambda x: (x[1, 2:], x[np.int64(3)], x[0, ...], x[np.int64(3), :] * 2), X, backend=host)


def nodes_in_memory():
    """Those of cached logs, and whatever else outlives the bounded caches."""
    for clear in call_caches:
        if clear != cache.cache.clear:
            clear()
    gc.collect()
    return sum(type(thing) is Node for thing in gc.get_objects())


def test_the_cache_is_bounded_over_new_shapes(monkeypatch):
    monkeypatch.setattr(cache, "MOST_ITEMS", 300)
    forget()
    function, before = fuse(lambda x: np.where(x > 0, x * 2, x)), nodes_in_memory()
    for length in range(100, 500):
        function(X.ravel()[:length])
    assert nodes_in_memory() - before <= 300


def test_a_long_loop_stops_adding_to_the_cache():
    @fuse
    def loop(x, rounds):
        for k in range(rounds):
            x = x * 0.5 + (k + 0.1)
        return x

    sizes = []
    for rounds in (1000, 3000):
        forget()
        assert_identical(loop(X, rounds), loop.__wrapped__(X, rounds))
        sizes.append(cache.cache.size)
    assert 0 < sizes[1] < 1.5 * sizes[0]
