"""Python's own containers, iterators and descriptors act under `fuse` as they do plainly."""

import abc
import asyncio
import collections
import contextlib
import functools
import inspect
import itertools
import numbers
import sys
import typing
import warnings

import numpy as np
import pytest
from backends import assert_identical
from fusing import X, as_plain, same_as_plain
from processes import run

from cuwhere import fuse


@as_plain
def test_a_builtin_gives_back_the_containers_that_it_was_given(x):
    rows = [(2, {"value": x * 2}), (1, {"value": x * 3})]
    for _, row in sorted(rows):
        row["value"] = row["value"] + 1
    bodies = [{"mass": x + 1}, {"mass": x + 2}]
    for first, _ in itertools.combinations(bodies, 2):
        first["meetings"] = 1
    low, high = [(x * 0).sum()], [(x * 0 + 1).sum()]
    max(low, high).append("best")
    shared = [x + 1]
    table = dict.fromkeys("ab", shared)
    shared.append(1)
    return rows, bodies, high, table


@as_plain
def test_a_set_runs_its_generator_behind_a_barrier(x):
    seen, doubled = set(), x * 2
    x += 10
    seen.update(type(doubled).__name__ for _ in range(1))
    x += 10
    return seen, {0}.isdisjoint(int(value) for value in x[0])


@as_plain
def test_mappings_take_their_own_arguments(x):
    return x + 1, collections.defaultdict(), collections.Counter({"a": 1}, a=2)


@as_plain
def test_tuples_and_scalars_stay_themselves_across_a_barrier(x):
    pairs, totals = [(x * k, k) for k in (1, 2)], [(x * k).sum() for k in (np.nan, 2)]
    pair, total = pairs[1], totals[1]
    print(end="")
    found = totals.index(max(totals))
    return [other is pair for other in pairs], [other is total for other in totals], found


@as_plain
def test_a_generator_that_is_left_early_cannot_change_an_earlier_value(x):
    def steps():
        try:
            yield 1, 2
        finally:
            x[:] = -1

    for _, factor in steps():
        scaled = x * factor
        break
    return scaled


class Slotted:
    __slots__ = ("array",)

    def __init__(self, array):
        self.array = array

    @property
    def first(self):
        return float(self.array[0, 0])

    def __index__(self):
        return int(self.array[0, 0])


@as_plain
def test_patterns_indices_and_counters_see_the_writes(x):
    holder, counter = Slotted(x), itertools.count(x)
    x += 1
    chosen = [5, 6, 7][holder]
    x += 1
    start = next(enumerate("a", holder))
    x += 1
    counted = [next(counter), next(counter)]
    x += 1
    match holder:
        case Slotted(first=value):
            return chosen, start, counted, value


@as_plain
def test_a_context_manager_keeps_real_arrays(x):
    return contextlib.nullcontext((x + 1,))


def test_a_free_variable_that_only_an_annotation_names():
    from numpy.typing import NDArray

    def function(x):
        shifted: NDArray = x + 1
        return shifted

    assert same_as_plain(function, X)


def test_an_argument_whose_dict_is_hidden():
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        assert_identical(fuse(lambda x, _: x + 1)(X, loop.create_future()), X + 1)


class Model:
    def __init__(self):
        self.state = X.copy()

    def __call__(self):
        self.state += 1

    @fuse
    @functools.lru_cache  # noqa: B019
    def shifted(self, by):
        return self.state + by


def test_a_cached_method_keeps_its_self_and_its_attributes():
    assert_identical(Model().shifted(1), X + 1)
    assert Model.shifted.cache_info().misses == 1


@pytest.mark.parametrize(
    "bind", [lambda model: model, lambda model: model.__call__, functools.partial]
)
def test_check_copies_what_a_callable_holds(bind, launches):
    fuse(bind(model := Model())).check()
    assert launches
    assert_identical(model.state, X)


class State(typing.NamedTuple):
    array: np.ndarray

    def kind(self, _):
        return type(self.array)


@as_plain
def test_a_method_of_a_tuple_takes_no_proxy_along(x, box):
    parts = x + 1, x + 2
    box.getter = parts.__getitem__
    kinds = [*map(State(x + 3).kind, [0])]
    return kinds, [*map(parts.__getitem__, [1, 0])], [*map(box.__dict__.pop("getter"), [0])]


@as_plain
def test_a_tuple_stays_itself_across_a_contained_call(x):
    rows = [(2, x + 1), (1, x + 2)]
    best = rows[1]
    sorted(rows)
    return rows[1] is best


@as_plain
def test_tuples_may_be_nested_deeply(x):
    path = ()
    for step in range(1200):
        path = step, path
    kept, holder = [path, x + 1], Slotted(path)
    print(end="")
    return kept[1], holder.array[0]


@typing.runtime_checkable
class HasFirst(typing.Protocol):
    first: float


class Cached(Slotted):
    first = functools.cached_property(Slotted.first.fget)


@as_plain
def test_a_protocols_check_sees_the_writes(x):
    holder = Cached(x)
    x += 1
    return isinstance(holder, HasFirst), holder.first


@as_plain
def test_a_pattern_sees_what_a_scalar_is(x):
    match (x + 1).sum(), x.astype(int).max():
        case numbers.Real(), numbers.Integral() as most:
            return most


def names_of_the_caller():
    return sorted(sys._getframe(1).f_locals)


@as_plain
def test_a_frame_has_only_its_own_variables(x):
    seen = []
    with contextlib.nullcontext():
        for k in range(2):
            x[k] += 0 < len(seen) < len(names := names_of_the_caller())
            seen.append(names_of_the_caller())
    return seen, names, x * 2


@as_plain
def test_numpy_finds_a_pending_write_by_its_name(x):
    x += 1
    with warnings.catch_warnings(action="ignore", category=PendingDeprecationWarning):
        return np.asarray(np.bmat("x")), np.asarray(np.r_["x"])


def test_a_class_may_have_no_module():
    exec("Plain = type('Plain', (), {'__call__': abs})", made := {})
    exec("Fault = type('Fault', (Exception,), {})", made)
    assert not hasattr(made["Plain"], "__module__")

    def function(x, plain, fault):
        plain.value = plain(x + 1)
        raise fault(plain.value)

    with pytest.raises(made["Fault"]) as caught:
        fuse(function)(X, made["Plain"](), made["Fault"])
    assert_identical(caught.value.args[0], abs(X + 1))


def test_a_fused_function_is_still_abstract_or_a_coroutine():
    class Base(abc.ABC):
        @fuse
        @abc.abstractmethod
        def step(self, x): ...

    class Model:
        @fuse
        async def step(self, x, k=2):
            return x * k

    with pytest.raises(TypeError, match="abstract"):
        Base()
    assert inspect.iscoroutinefunction(Model.step) and inspect.iscoroutinefunction(Model().step)
    assert str(inspect.signature(Model().step)) == "(x, k=2)"
    assert not inspect.iscoroutinefunction(Base.step)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="it is new in Python 3.14")
def test_a_partial_with_a_placeholder():
    def function(x):
        gap = functools.Placeholder
        halved = functools.partial(np.divide, gap, 2)
        return halved(x + 1) + 1, (lambda value: value is gap)(gap)

    assert same_as_plain(function, X)
    fuse(functools.partial(np.divide, functools.Placeholder, 2)).check(X)


def test_a_ufunc_of_another_library_may_write_to_its_input():
    import numba

    @numba.guvectorize("f4[:], f4[:]", "(n)->(n)", writable_args=(0,))
    def move(source, target):
        target[:] = source
        source[:] = 0

    def function(x):
        early = x * 2
        return move.ufunc(x), early

    assert same_as_plain(function, X)


@pytest.mark.parametrize("callee", ["helper", "fused"])
def test_a_recursion_as_deep_as_a_raised_limit_allows(callee):
    run(f"""
        import linecache
        source = '''def helper(x, n, *, step=1):
            return {callee}(x, n - step, step=step) if n else x + 1
        '''
        linecache.cache["deep"] = 1, None, source.splitlines(True), "deep"
        exec(compile(source, "deep", "exec"))
        fused = cuwhere.fuse(helper)
        sys.setrecursionlimit(200_000)
        cuwhere.options(min_size=100)
        for x in (X, np.ones(2), np.ones(2)):
            assert np.array_equal(fused(x, 30_000), x + 1)
    """)


@pytest.mark.parametrize("size", [10, 100_000])
def test_an_array_that_the_function_made_can_be_resized(size, any_min_size):
    def function(x):
        z = np.zeros(size)
        z.resize(2 * size)
        y = x + 1
        total = y.sum()
        y.resize((int(y.max()) + x.size,))
        return z, y, total

    same_as_plain(function, X)
