"""Every rule reads its arguments as NumPy does: each in turn is given odd values of every kind."""

import warnings

import numpy as np
import pytest
from fusing import assert_same
from sources import executed

from cuwhere import fuse
from cuwhere._adapters.operations import OPERATIONS

# `y` is pending, and `x` is in memory. `_` is the odd value, which also follows each call's last.
CALLS = """
np.asarray(x, order=_); np.asarray(y, _); np.asarray(x, copy=_); np.asarray(y, like=_)
np.array(x, order=_); np.array(y, copy=_); np.array(y, subok=_); np.array(y, ndmin=_)
np.array(x, copy=None, order=_); np.asanyarray(x, None, _); np.ascontiguousarray(y, _)
np.asfortranarray(y, _); np.copy(y, _); np.copy(y, "K", _); y.copy(_); y.__copy__(_)
y.astype(_); y.astype("f4", _, copy=False); y.astype("f8", casting=_); y.astype("f4", subok=_)
y.astype("f4", copy=_); x.astype("f4", copy=_); np.astype(y, "f4", copy=_); y.astype("f4", "K", _)
np.zeros(_); np.ones(x.shape, _); np.zeros(x.shape, order=_); np.full(x.shape, _)
np.full(x.shape, 1, like=_); np.empty(x.shape, like=_).shape; np.full(x.shape, _, "u1")
np.zeros_like(y, _); np.ones_like(y, order=_); np.zeros_like(y, subok=_); np.full_like(n, _)
np.zeros_like(y, shape=_); np.empty_like(y, None, _).shape; np.zeros_like(a=y, device=_)
x.fill(_); x.fill(value=_); np.copyto(x, y * 1j, _); np.maximum(y, _, x)
np.concatenate([y, y * 1j], dtype="f4", casting=_)
np.copyto(x, _); np.copyto(x, y, _); np.copyto(x, y, where=_); np.copyto(n, 1.5, _)
np.putmask(x, m, _); np.putmask(x, _, 1); np.place(x, m, _); np.place(x, _, 1); np.extract(_, y)
np.where(_, y, 1); np.where(m, n, _); np.select([m], [n], _); np.select([m, ~m], [n, _], -1)
np.clip(y, _, 1); np.clip(n, 0, _); np.clip(y, 0, 1, _); np.clip(y, min=_)
y.clip(_); y.clip(0, 1, _)
np.isin(n, _); np.isin(n, [1], _); np.isin(n, [1], invert=_); np.isin(n, [1], kind=_)
np.nan_to_num(y, _); np.nan_to_num(y, nan=_); np.nan_to_num(y / 0, posinf=_)
np.round(y, _); np.around(y, 1, _); y.round(_); np.nonzero(y, _); y.nonzero(_)
np.flatnonzero(m, _); np.argwhere(m, _); np.concatenate([y, x], _); np.concatenate([y, x], 0, _)
np.concatenate([y, x], dtype=_); np.concatenate([y, n], casting=_)
np.take(x[0], n, _); np.take(x[0], n, mode=_); x[0].take(n, 0, _); np.choose(m, [y, _])
np.choose(m, [y, x], mode=_); m.choose([y, x], _); np.choose(m, [y, x], _)
np.searchsorted([0, 1], y, _); np.searchsorted([0, 1], y, sorter=_); np.searchsorted(_, y)
np.digitize(y, [0, 1], _); np.digitize(y, _); np.sort(x[0]).searchsorted(y, _)
np.sum(y, _); y.sum(0, _); y.sum(0, None, _); y.sum(0, None, None, _); np.sum(y, keepdims=_)
np.sum(n + 1, initial=_); y.sum(where=_); y.sum(0, None, None, False, 0, True, _); np.sum(y, 0, _)
np.max(y, _); y.max(0, _); y.min(0, None, _); np.amin(n + 1, initial=_); np.amax(y, dtype=_)
np.min(y, 0, None, True, _); y.max(0, None, True, 0, _); y.max(keepdims=_)
np.any(m, _); np.all(m, 0, _); np.any(m, 0, None, _); m.any(_); m.all(0, _); m.any(0, None, _)
m.any(0, None, None, _); m.all(keepdims=_); m.any(where=_); np.any(m, where=_); m.any(dtype=_)
np.count_nonzero(m, _); np.count_nonzero(y, keepdims=_); np.add.reduce(y, _)
np.maximum.reduce(y, 0, _); np.logical_or.reduce(m, keepdims=_); np.add.reduce(n + 1, initial=_)
np.mean(y, _); y.mean(0, _); y.std(ddof=_); np.nanvar(y, 0, keepdims=_); np.nanmean(y, _)
np.roll(y, _, 0); np.roll(y, 1, _); np.roll(y[0], _); np.roll(np.repeat(y, 50, 0) + 1, _, 0)
np.roll(y, (_, 1), (0, 1))
np.pad(y, _); np.pad(n, 1, constant_values=_); np.pad(y, 1, _); np.piecewise(y, [m], [_])
y.transpose(_); y.transpose(_, 0); y.swapaxes(_, 0); np.moveaxis(y, _, 0); y.reshape(_)
y.reshape(-1, order=_); y.reshape(-1, copy=_); y.reshape(_, -1); np.ravel(y, _); y.ravel(_)
y.flatten(_); np.expand_dims(y, _); y[:1].squeeze(_); np.broadcast_to(y, _)
np.broadcast_to(y, (2, *y.shape), subok=_); np.broadcast_arrays(y, _)
np.broadcast_arrays(y, subok=_)
np.add(y, _); np.add(n, _); np.add(y, 1, _); np.add(y, 1, out=_); np.add(y, 1, out=x, where=_)
np.add(y, 1, dtype=_); np.add(y, 1, casting=_); np.add(y, 1, subok=_); np.add(y, 1, order=_)
np.add(y, 1, out=n, casting=_); np.add(y, 1, x, out=_); np.divmod(y, 2, _); np.sqrt(y, x, _)
y**_; n**_; m**_; _**y; n + _; n >> _; n < _; y == _; y[_]; y[_, 0]; y[:_]; y[m, _]; x[0][n, _]
x.__setitem__(m, _); n.__setitem__(m, _); n.__setitem__(..., _); x.__setitem__(_, 1); n.__iadd__(_)
""".strip()
CALLS = [call for line in CALLS.split("\n") for call in line.split("; ")]
ODD = [
    None,
    True,
    False,
    0,
    1,
    -1,
    2,
    300,
    1 << 70,
    1.0,
    1.5,
    np.nan,
    1j,
    ...,
    (),
    (0,),
    [0],
    (0, 1),
]
ODD += [np.True_, np.uint8(200), np.int64(1), np.float32(1), np.array(1), np.array([0]), (None,)]
ODD += ["f", "F", "c", "A", "K", b"F", "", "bogus", "unsafe", "no", "wrap", "r", "right", "cpu"]
ODD += [float, bool, object, np._NoValue]


def arrays():
    x = np.random.default_rng(0).normal(size=(6, 7)).astype("f4")
    return x, (x * 2).astype("u1") % 7


def outcome(function, odd):
    """The result, the arguments afterwards, and which of the arrays share memory."""
    x, n = arrays()
    with warnings.catch_warnings(record=True, action="always") as caught, np.errstate(all="ignore"):
        try:
            result, y = function(x, n, odd)
            shares = [
                isinstance(result, np.ndarray) and np.shares_memory(result, a) for a in (x, y)
            ]
        except Exception as error:
            result, shares = type(error), None
    # NumPy 2.0 warns of a bool as an axis as often as it converts that.
    counted = [w.category for w in caught if w.category is not DeprecationWarning]
    return result, shares, x, n, {w.category for w in caught}, counted


@pytest.mark.parametrize("call", CALLS)
def test_an_odd_argument_gives_numpys_result_or_error(call):
    source = f"def function(x, n, _):\n y = x + 1; m = x > 0\n return {call}, y"
    function, wrong = executed(source, {"np": np})["function"], []
    for odd in ODD:
        try:
            assert_same(outcome(fuse(function), odd), outcome(function, odd))
        except AssertionError:
            wrong.append(odd)
    assert not wrong


def test_every_function_with_a_rule_is_among_the_calls():
    ruled = [function for function, operation in OPERATIONS.items() if operation.rule]
    names = {f.__name__ for f in ruled if "cuwhere" not in str(getattr(f, "__module__", ""))}
    assert not {name for name in names if not any(f".{name}(" in call for call in CALLS)}
