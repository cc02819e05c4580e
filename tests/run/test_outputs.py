"""Choices in the middle of a formula, and passes with several outputs: one launch each."""

import arrays
import numpy as np
import pytest
from arrays import examples, mask, values
from backends import assert_identical
from passes import one_pass, select, where

import cuwhere
from cuwhere import Expression, lazy
from cuwhere._graph.operands import node_of
from cuwhere._graph.operations import assigned

X, Y = np.random.default_rng(0).normal(size=(2, 70, 131)).astype("f4")


@pytest.fixture(autouse=True)
def _as_expressions_are_defined():
    with np.errstate(all="ignore"):
        yield


def test_a_where_in_the_middle_of_a_formula(backend, launches):
    def formula(where, select, x, y):
        safe = where(y != 0, y, 1)
        steps = select([x < -1, where(x < 1, y > 0, False)], [-1, x / safe], safe)
        return where(abs(steps) > 1, steps * safe, (x > y).astype("i2")) + steps

    actual = formula(where, select, *lazy(backend.put(X), backend.put(Y))).materialize()
    assert_identical(backend.get(actual), formula(np.where, np.select, X, Y))
    assert launches == [backend.name]


def five(where, x, y):
    shared = x * y + 1
    chosen = where(shared > 1, shared, -y)
    return chosen, shared > x, (chosen * 50).astype("i2"), shared.astype("f8") / 3, shared


def test_two_to_five_outputs_in_any_layout(backend, launches):
    @examples(backend, host=150, device=12)
    def check(rng):
        shape, count = arrays.any_shape(rng), rng.randint(2, 5)
        x, y = (np.random.default_rng(n).normal(size=shape).astype("f4") for n in range(2))
        x, y = (arrays.relaid(rng, a) for a in (x, y))
        picks = rng.sample(range(5), count)
        expected = [five(np.where, x, y)[at] for at in picks]
        ours = [five(where, *lazy(backend.put(x), backend.put(y)))[at] for at in picks]
        written = expected[: rng.randint(0, count)]
        targets = [backend.put(arrays.relaid(rng, np.zeros_like(e))) for e in written]
        launches.clear()
        *results, total = one_pass(ours, targets, counts=ours[-1:])
        assert launches == [backend.name]
        results[: len(targets)] = targets
        for at, (actual, wanted) in enumerate(zip(results, expected)):
            assert_identical(backend.get(actual), wanted, layout=at >= len(targets))
        assert_identical(backend.get(total), np.array(np.count_nonzero(expected[-1]), "i8"))

    check()


@pytest.mark.parametrize("run_length", [1, 9000])
def test_every_output_sees_the_inputs_as_they_were(backend, launches, run_length):
    c, a, b = mask(50_001, run=run_length), values(50_001, "i4"), values(50_001, "i4", 1)
    placed = [backend.put(array.copy()) for array in (a, b, c)]
    x, y, m = lazy(*placed)
    results = one_pass([where(m, y, x), x, ~m, where(m, x + y, y), x], placed, counts=[m])
    expected = np.where(c, b, a), a, ~c, np.where(c, a + b, b), a, np.array(c.sum(), "i8")
    for actual, wanted in zip(results, expected):
        assert_identical(backend.get(actual), wanted)
    assert launches == [backend.name]


def test_outputs_that_are_lone_items_or_the_same_value(backend, launches):
    x = lazy(backend.put(X))
    doubled, fill = x * 2, Expression(assigned(node_of(np.int8(7)), (x > 0)._node.type))
    results = one_pass([doubled, fill, doubled, x], counts=[fill, x > 9])
    expected = X * 2, np.ones(X.shape, bool), X * 2, X, np.array(X.size), np.array(0)
    for actual, wanted in zip(results, expected):
        assert_identical(backend.get(actual), wanted)
    assert results[0] is not results[2]
    assert launches == [backend.name]


@pytest.mark.parametrize("dtype", ["?", "u1", "f2", "f4", "i8", "c8"])
def test_a_count_alone(backend, launches, dtype):
    a = values((301, 1003), dtype)
    for view in (a, a.T, a[1:, 3:], a[:0]):
        assert int(one_pass([], counts=[lazy(backend.put(view))])[0]) == np.count_nonzero(view)
    assert launches == [backend.name] * 3


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_the_parts_of_a_complex_value(backend, launches, dtype):
    a = values((40, 77), dtype)
    z = -lazy(backend.put(a))
    for actual, wanted in zip(one_pass([z.imag, z.real]), ((-a).imag, (-a).real)):
        assert_identical(backend.get(actual), wanted.copy(), any_nan=True)
    assert launches == [backend.name]


@pytest.mark.parametrize("min_size", [0, 10**6])
def test_outputs_may_overlap_the_inputs_and_each_other(backend, launches, min_size):
    expected = values(3002, "i4")
    memory = backend.put(expected.copy())
    x = lazy(memory[1:-1])
    with cuwhere.options(min_size=min_size):
        one_pass([x + 1, x, x * 3], [memory[1:-1], memory[2:], memory[:-2][::-1]])
    old = expected[1:-1].copy()
    expected[1:-1], expected[2:], expected[:-2][::-1] = old + 1, old, old * 3
    assert_identical(backend.get(memory), expected)
    assert launches or min_size


@pytest.mark.kernels
def test_targets_that_meet_only_each_other_are_written_in_order(backend):
    a = values(30_000, "i4")
    memory, x = backend.put(np.zeros(30_001, "i4")), lazy(backend.put(a))
    one_pass([x, ~x], [memory[:-1], memory[1:]])
    assert_identical(backend.get(memory), np.append(a[:1], ~a))


def test_a_long_formula_with_several_outputs_is_cut_into_few_stages(backend, launches):
    def rounds(where, a, b):
        total = a & 0
        for n in range(60):
            odd = (a ^ b) & 1 == 1
            a, b, total = where(odd, a * 3 + n, a >> 1), where(odd, b, b + a), total + odd
        return a, b, total

    a, b = values(3000, "u4"), values(3000, "u4", 1)
    results = one_pass(rounds(where, *lazy(backend.put(a), backend.put(b))))
    for actual, wanted in zip(results, rounds(np.where, a, b)):
        assert_identical(backend.get(actual), wanted)
    assert 0 < len(launches) <= (3 if backend.name == "cpu" else 14)


def test_numpy_too_keeps_the_outputs_apart():
    a, b = values(99, "i4"), values(99, "i4", 1)
    targets = a.copy(), b.copy()
    x, y = lazy(*targets)
    with cuwhere.options(min_size=10**6):
        *_, first, second = one_pass([y, x, ~x, ~x], targets)
    assert (targets[0].tolist(), targets[1].tolist()) == (b.tolist(), a.tolist())
    assert_identical(first, ~a)
    assert not np.shares_memory(first, second)


def test_the_later_of_two_outputs_to_one_array_wins(backend, launches):
    a = values(3000, "i4")
    out, x = backend.put(np.zeros_like(a)), lazy(backend.put(a))
    one_pass([~x + 1, x], [out, out])
    assert_identical(backend.get(out), a)
    assert len(launches) == 3  # a pass may write its outputs in any order
