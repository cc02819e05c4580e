"""Python's own containers, iterators and descriptors act under `fuse` as they do plainly."""

import asyncio
import collections
import contextlib
import functools
import itertools
import typing

import numpy as np
import pytest
from backends import assert_identical
from fusing import X, as_plain, same_as_plain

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
def test_a_method_of_a_tuple_takes_no_stand_in_along(x, box):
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
