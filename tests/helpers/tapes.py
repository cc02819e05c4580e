"""Passes written step by step, with NumPy's value of each step beside it."""

import numpy as np

from cuwhere._plan import signature
from cuwhere._plan.outputs import COUNT, STORE, Output
from cuwhere._plan.structure import Request
from cuwhere._plan.tape import CAST, CHOOSE, Statement, Step, Ufunc, cone
from cuwhere._run.call import Call
from cuwhere._run.deferral import deferral
from cuwhere._run.execute import run


class Tape:
    """Values are their numbers on the tape. `tape[value]` is NumPy's array."""

    def __init__(self):
        self.steps, self.data, self._arrays = [], [], {}

    def __getitem__(self, value):
        return self._arrays[value]

    def leaf(self, array):
        self._arrays[~len(self.data)] = array.copy()
        self.data.append(array)
        return -len(self.data)

    def _add(self, op, arguments, function):
        with np.errstate(all="ignore"):
            array = np.asarray(function(*(self[value] for value in arguments)))
        self._arrays[len(self.steps)] = array
        self.steps.append(Step(op, arguments, array.dtype))
        return len(self.steps) - 1

    def apply(self, ufunc, *arguments):
        return self._add(Ufunc(ufunc), arguments, ufunc)

    def cast(self, value, dtype):
        return self._add(CAST, (value,), lambda array: array.astype(dtype))

    def choose(self, test, x, y):
        return self._add(CHOOSE, (test, x, y), np.where)

    def call(self, shape, stores, counts=(), targets=None):
        """A call and its data. `targets` has an array or None for each store."""
        steps = tuple(self.steps)
        tape, roots, leaves = cone(steps, [*stores, *counts], range(len(steps)))
        data, outputs = [self.data[~leaf] for leaf in leaves], []
        for root, value, target in zip(roots, stores, targets or [None] * len(stores)):
            slot = None if target is None else len(data)
            outputs.append(Output(root, STORE, self[value].dtype, order="C", target=slot))
            data += [] if target is None else [target]
        for root, value in zip(roots[len(stores) :], counts):
            outputs.append(Output(root, COUNT, self[value].dtype))
        signatures = tuple(map(signature.of_array, data))
        return Call(Statement(tape, tuple(outputs)), signatures, Request(shape)), data

    def run(self, *arguments, **keywords):
        call, data = self.call(*arguments, **keywords)
        assert deferral(call, 0) is None
        return run(call, data, 0)
