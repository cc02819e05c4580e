"""What one of the twelve functions returns and writes under NumPy, and checks against that."""

from __future__ import annotations

import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .contenders import Call, check, parts, to_numpy
from .functions import FUNCTIONS, inputs

BY_NAME = {function.__name__: function for function in FUNCTIONS}


def quietly(function: Callable[..., Any]) -> Callable[..., Any]:
    """Without floating-point warnings, which a fused function does not give either."""
    return np.errstate(all="ignore")(function)


def respelled(function: Callable[..., Any], xp: Any) -> Callable[..., Any]:
    """The same code with `xp` for `np`, as a change of its import would make it."""
    return types.FunctionType(function.__code__, function.__globals__ | {"np": xp, "abs": xp.abs})


def _one_nan(array: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(array), np.nan, array) if array.dtype.kind == "f" else array


def check_bytes(result: Any, expected: Any) -> None:
    """The sign and payload of a computed NaN are free."""
    result, expected = to_numpy(result), to_numpy(expected)
    try:
        check(result, expected)
    except AssertionError:
        check(_one_nan(result), _one_nan(expected))


def check_close(result: Any, expected: Any) -> None:
    """Other rounding can tip an item over a threshold, so one in 1,000 may be far off."""
    result, expected = to_numpy(result), to_numpy(expected)
    close = np.isclose(result, expected, rtol=1e-4, atol=1e-4, equal_nan=True)
    if (result.shape, result.dtype) != (expected.shape, expected.dtype) or close.mean() < 0.999:
        raise AssertionError("the result is not close to NumPy's")


class Outcome(NamedTuple):
    before: Sequence[np.ndarray]  # the arguments
    after: Sequence[np.ndarray]
    results: Sequence[Any]
    written: Sequence[int]  # which of the arguments change

    def reset(self, arguments: Sequence[Any], pristine: Sequence[Any]) -> None:
        """A function that writes would find nothing left to do at its second call."""
        for at in self.written:
            arguments[at][...] = pristine[at]

    def check(self, call: Call, arguments: Sequence[Any], exact: bool) -> None:
        for result, expected in zip(parts(call()), self.results, strict=True):
            (check_bytes if exact else check_close)(result, expected)
        for argument, expected in zip(arguments, self.after):
            check(argument, expected)


def outcome(name: str, side: int) -> Outcome:
    before = inputs(BY_NAME[name], side)
    after = [array.copy() for array in before]
    results = parts(quietly(BY_NAME[name])(*after))
    written = [at for at, old in enumerate(before) if old.tobytes() != after[at].tobytes()]
    return Outcome(before, after, results, written)
