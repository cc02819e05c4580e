"""`np.ma`: which calls have rules."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from ..._adapters.operations import Args, Function, Keywords, Prepared
from ..._graph.ufuncs import OPERATORS
from ..replay.trace import Trace
from . import masked_memory, masked_reductions, masked_rules
from .masks import data_of, is_masked, ma, mask_of
from .means import is_plain_ufunc, is_real_number
from .protocol import is_method, register
from .shells import ShellLibrary, fill

_METHODS = masked_rules.METHODS | masked_reductions.METHODS
_FUNCTIONS = masked_rules.FUNCTIONS | {"average": masked_reductions.average}
_TAKING_A_PASS = {*masked_reductions.METHODS.values(), masked_reductions.average}
_UFUNCS = ("_MaskedUnaryOperation", "_MaskedBinaryOperation", "_DomainedBinaryOperation")


class Masked(ShellLibrary):
    module, classes, is_inlined = "numpy.ma", ("MaskedArray",), True
    metadata = frozenset("dtype shape size ndim itemsize nbytes fill_value".split())

    def parts(self, wrapper: Any) -> dict[str, Any]:
        return {".data": wrapper.data, ".mask": ma().getmask(wrapper)}

    def arrays(self, wrapper: Any) -> list[Any] | None:
        is_plain = wrapper.baseclass is np.ndarray and not (wrapper.hardmask or wrapper._optinfo)
        if not (is_plain and is_real_number(wrapper.dtype)):
            return None
        data, mask = data_of(wrapper), mask_of(wrapper).items
        if mask is None:
            return [data]
        return [data, mask] if (mask.shape, mask.dtype) == (data.shape, bool) else None

    def attribute(self, trace: Trace, wrapper: Any, name: str) -> Prepared | None:
        if name in ("data", "mask"):  # views, which read no item
            fill(trace, f".{name}", [wrapper])
            return functools.partial(getattr, wrapper, name)
        return super().attribute(trace, wrapper, name)

    def call(self, trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared | None:
        if function is len:
            return functools.partial(len, *args, **kwargs)
        name = getattr(function, "__name__", "")
        is_reduction = name in masked_reductions.METHODS and args and is_masked(args[0])
        if is_reduction and (function is self[name] or function is getattr(np, name, None)):
            function = getattr(ma().MaskedArray, name)  # which is all that those call
        function = operator.abs if function is abs else function
        rule = self._rule(function, name, args)
        if rule is None:
            return None
        masked_memory.make_room(trace, args, may_store=rule in _TAKING_A_PASS)
        return self.by_rule(trace, rule, function, args, kwargs)

    def _rule(self, function: Any, name: str, args: Args) -> Function | None:
        if is_plain_ufunc(function, args):
            return masked_rules.numpys_ufunc
        if function in OPERATORS and function is not divmod:
            return masked_rules.operate
        if function is np.where:
            return masked_rules.on_data
        if name in _METHODS and is_method(function, args, self):
            return _METHODS[name]
        if self[name] is not function:
            return None
        is_ufunc = type(function).__name__ in _UFUNCS and is_plain_ufunc(function.f, args)
        return masked_rules.own_ufunc if is_ufunc else _FUNCTIONS.get(name)


register(Masked())
