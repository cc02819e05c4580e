"""What a program returns and writes under NumPy, and checks of other ways to run it."""

from __future__ import annotations

import copy
import enum
import importlib.util
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .contenders import parts, to_numpy

Function = Callable[..., Any]


class Agreement(enum.IntEnum):
    """With NumPy. It is a number, so that it can be kept among a row's figures."""

    RAISES, WRONG, CLOSE, EXACT = range(4)


def quietly(function: Function) -> Function:
    """Without floating-point warnings, which a fused function does not give either."""
    return np.errstate(all="ignore")(function)


def respelled(function: Function, xp: Any) -> Function:
    """The same code with `xp` for `np`, as a change of its import would make it."""
    return types.FunctionType(function.__code__, function.__globals__ | {"np": xp, "abs": xp.abs})


def twin(module: Any) -> Any:
    """The module loaded again, so that a change of its `np` reaches its helpers and no one else."""
    other = importlib.util.module_from_spec(module.__spec__)
    module.__spec__.loader.exec_module(other)
    return other


def _one_nan(array: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(array), np.nan, array) if array.dtype.kind == "f" else array


def agreement(result: Any, expected: Any) -> Agreement:
    """The sign and payload of a computed NaN are free.

    Other rounding can tip an item over a threshold, so of a close result one in 1,000 may be off.
    """
    result, expected = to_numpy(result), to_numpy(expected)
    if (result.shape, result.dtype) != (expected.shape, expected.dtype):
        return Agreement.WRONG
    for spelling in (np.asarray, _one_nan):
        if spelling(result).tobytes() == spelling(expected).tobytes():
            return Agreement.EXACT
    close = np.isclose(result, expected, rtol=1e-4, atol=1e-4, equal_nan=True)
    return Agreement.CLOSE if close.mean() >= 0.999 else Agreement.WRONG


def demand(found: Agreement, exact: bool) -> Agreement:
    if found < (Agreement.EXACT if exact else Agreement.CLOSE):
        raise AssertionError(f"the result is not {'' if exact else 'close to '}NumPy's")
    return found


class Outcome(NamedTuple):
    function: Function
    before: Sequence[Any]  # the arguments
    after: Sequence[Any]
    results: Sequence[Any]
    written: Sequence[int]  # which of the arguments are arrays that change

    def arguments(self) -> Sequence[Any]:
        return copy.deepcopy(self.before)

    def reset(self, arguments: Sequence[Any], pristine: Sequence[Any]) -> None:
        """A function that writes would find nothing left to do at its second call.

        An object is left as it is, so a model goes on from step to step.
        """
        for at in self.written:
            arguments[at][...] = pristine[at]

    def compare(self, result: Any, arguments: Sequence[Any]) -> Agreement:
        """Of a call's result, and of what it left in its arguments."""
        ours, theirs = parts((result, arguments)), parts((self.results, self.after))
        return min(map(agreement, ours, theirs)) if len(ours) == len(theirs) else Agreement.WRONG

    def check(self, function: Function, exact: bool) -> Agreement:
        arguments = self.arguments()
        return demand(self.compare(function(*arguments), arguments), exact)


def outcome(function: Function, *before: Any) -> Outcome:
    after = copy.deepcopy(before)
    results = parts(quietly(function)(*after))
    arrays = ((at, old) for at, old in enumerate(before) if isinstance(old, np.ndarray))
    written = [at for at, old in arrays if old.tobytes() != after[at].tobytes()]
    return Outcome(function, before, after, results, written)
