"""xarray, the one library that is given stand-ins without being read.

A `Variable` holds one through the operators and methods named here, which reach it only by NumPy's
dispatch. The caller's own objects are never changed: those calls get shallow copies.
"""

from __future__ import annotations

import functools
import operator
import sys
from typing import Any

import numpy as np

from .._adapters import xarray
from .._graph.ufuncs import OPERATORS
from .._rules.attempt import with_small_results
from .._rules.calls import Args, Function, Keywords, Prepared, computed, giving, is_large
from .._rules.ufuncs import OPERATOR_OPERATIONS
from .._trace.prices import XARRAY_NS
from .._trace.state import Trace
from .._trace.values import arrays_in, is_array, is_traced

LABELLING = "expand_dims rename assign_attrs".split()  # these keep their arguments
METHODS = """where fillna clip round astype copy isnull notnull isin conj isel sel transpose squeeze
    broadcast_like drop_vars any all""".split()
METHODS += LABELLING
FUNCTIONS = "where zeros_like ones_like full_like broadcast align".split()
VIEWS = ("T", "real", "imag")
METADATA = "attrs encoding name dims sizes shape size ndim dtype coords".split()


def is_labelled(value: object) -> bool:
    """A subclass may have code of its own."""
    return type(value) is getattr(sys.modules.get("xarray"), "DataArray", None)


def is_dataset(value: object) -> bool:
    return type(value) is getattr(sys.modules.get("xarray"), "Dataset", None)


def call(
    trace: Trace, function: Function, args: Args, kwargs: Keywords, writes_first: bool = False
) -> Prepared | None:
    """None unless it is given a large `DataArray`, and else only plain data."""
    if "xarray" not in sys.modules or trace.is_recording:
        return None
    values = [*args, *kwargs.values()]
    labelled = [*filter(is_labelled, values)]
    held = [*map(xarray.data_of, labelled)]
    others = arrays_in(trace, [value for value in values if not is_labelled(value)])
    if others is None or "out" in kwargs or not all(_is_served(trace, data) for data in held):
        return None
    if not any(is_large(trace, data) for data in held):
        return None
    if writes_first and not _keeps_its_labels(trace, args[0], labelled):
        return None
    if function in OPERATOR_OPERATIONS and _is_served(trace, args[0]):
        if function not in OPERATORS:
            return None
        function = OPERATORS[function]  # which an array's operator calls, and xarray takes over
    coordinates = [xarray.held(v) for value in labelled for v in xarray.variables_of(value)[1:]]
    small = [data for data in (*held, *others) if not is_large(trace, data)]
    nests = [value for value in values if not (is_labelled(value) or is_array(value))]
    nested = filter(is_array, arrays_in(trace, nests) or ())  # these get no stand-in
    computed(trace, function, [*small, *nested, *filter(is_array, coordinates)])
    args, kwargs = with_small_results(trace, args, kwargs, others)
    values = [*args, *kwargs.values()]
    lent = [_lent(trace, value) for value in values]
    trace.is_paused = False
    trace.saved -= XARRAY_NS
    result = function(*lent[: len(args)], **dict(zip(kwargs, lent[len(args) :])))
    return giving(_taken_back(trace, result, lent, values))


def _is_served(trace: Trace, data: Any) -> bool:
    return type(data) is trace.stand_in or (is_array(data) and is_traced(data.dtype))


def _keeps_its_labels(trace: Trace, target: Any, labelled: Args) -> bool:
    """An operator in place also adds the other operand's coordinates."""
    if not (is_labelled(target) and is_large(trace, xarray.data_of(target))):
        return False
    return all(other.coords.keys() <= target.coords.keys() for other in labelled)


def _lent(trace: Trace, value: Any) -> Any:
    data = xarray.data_of(value)
    if not (is_array(data) and is_traced(data.dtype) and is_large(trace, data)):
        return value
    if data is value:
        return trace.adopt(data)
    return xarray.over(value, trace.adopt(data))


def _taken_back(trace: Trace, result: Any, lent: Args, values: Args) -> Any:
    if type(result) is tuple:
        return tuple(_taken_back(trace, item, lent, values) for item in result)
    for copy, value in zip(lent, values):
        if result is copy:
            return value
        if is_labelled(result) and is_labelled(copy) and result.variable is copy.variable:
            xarray.share(result, value.variable)
    for variable in xarray.variables_of(result) if is_labelled(result) else ():
        if type(xarray.held(variable)) is trace.stand_in:
            trace.note(variable)
    return result


def function_call(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    name = function.__name__
    if name == "__getitem__" and xarray.is_of_sizes(args[0]) and type(args[-1]) is str:
        return functools.partial(function, *args, **kwargs)
    is_named = name in FUNCTIONS and getattr(sys.modules["xarray"], name) is function
    return call(trace, function, args, kwargs) if is_named else None


def method_call(trace: Trace, method: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    if not (is_labelled(method.__self__) and method.__name__ in METHODS):
        return None
    if method.__func__.__globals__["__name__"].partition(".")[0] != "xarray":
        return None
    if method.__name__ in LABELLING and arrays_in(trace, (*args, *kwargs.values())) != []:
        return None
    return call(trace, method.__func__, (method.__self__, *args), kwargs)


def subscript(trace: Trace, function: Function, args: Args) -> Prepared | None:
    owner, index = args[:2]
    if type(index) is str:
        is_lookup = function is operator.getitem and (is_labelled(owner) or is_dataset(owner))
        return functools.partial(function, *args) if is_lookup else None
    if function is operator.delitem or not is_labelled(owner):
        return None
    return call(trace, function, args, {}, function is operator.setitem)


def is_label(owner: Any, name: str, value: object) -> bool:
    """Whether setting this attribute only keeps the value."""
    is_settable = name in ("attrs", "encoding") if type(value) is dict else name == "name"
    return is_settable and is_labelled(owner)


def attribute(trace: Trace, owner: Any, name: str) -> Prepared | None:
    if not (is_labelled(owner) or is_dataset(owner)):
        return None
    names = owner.coords if is_labelled(owner) else owner.variables
    if name in METADATA or (name in names and not hasattr(type(owner), name)):
        return functools.partial(getattr, owner, name)
    data = xarray.data_of(owner)
    if name == "data" and _is_served(trace, data):
        return giving(data)
    is_own_value = type(data) in (trace.stand_in, np.ndarray) and data.device == "cpu" and data.ndim
    if name == "values" and is_own_value:
        return giving(data)
    return call(trace, operator.attrgetter(name), [owner], {}) if name in VIEWS else None
