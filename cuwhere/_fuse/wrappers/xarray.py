"""xarray, which takes duck arrays, and so is given proxies without being read.

A `Variable` holds one through the operators and methods named here, which reach it only by NumPy's
dispatch. The caller's own objects never hold one: those calls get shallow copies.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._adapters.nests import NESTS, items_in
from ..._adapters.operations import Args, Function, Keywords, Prepared
from ..._adapters.routing import is_instance
from ..._graph.ufuncs import OPERATORS
from ..replay import barrier
from ..replay.attempt import with_small_results
from ..replay.barrier import real_item
from ..replay.calls import computed, giving, is_large
from ..replay.proxy import Proxy, adopt, dtype_of
from ..replay.trace import Trace
from ..replay.values import arrays_in, is_array
from ..rules.gather import is_traced
from ..rules.ufuncs import IN_PLACE, OPERATOR_OPERATIONS
from .means import finish_writes, is_installed, is_plain_ufunc, is_quiet
from .protocol import Library, is_method, library_of, register

LABELLING = "expand_dims rename assign_attrs".split()  # these keep their arguments
INDEXING = "isel sel".split()
ACCELERATED = "mean std var min max".split()  # by bottleneck and numbagg, for real arrays only
METHODS = """where fillna clip round astype copy isnull notnull isin conj transpose squeeze
    broadcast_like drop_vars any all sum count assign item""".split()
METHODS += LABELLING + INDEXING + ACCELERATED
FUNCTIONS = "where zeros_like ones_like full_like broadcast align Dataset".split()
VIEWS = ("T", "real", "imag")
METADATA = "attrs encoding name dims sizes shape size ndim dtype coords".split()
_GENERIC = {*OPERATOR_OPERATIONS, float, int, bool}
_WRITING = {*IN_PLACE.values(), operator.setitem}


class Xarray(Library):
    module, classes, takes_proxies = "xarray", ("DataArray", "Dataset"), True

    def parts(self, wrapper: Any) -> dict[str, Any]:
        if not _is_dataset(wrapper):
            return {"": held(wrapper.variable)}
        return {f"[{name!r}]": held(wrapper.variables[name]) for name in wrapper.data_vars}

    def may_hold_proxies(self, wrapper: Any) -> bool:
        return True

    def call(self, trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared | None:
        name = getattr(function, "__name__", "")
        if function is abs:
            function = operator.abs
        if function is len:
            return functools.partial(len, *args, **kwargs)
        if function is operator.getitem or function is operator.setitem:
            return _subscript(trace, function, args) if _is_labelled(args[0]) else None
        if name == "__getitem__" and _is_of_sizes(args[0]) and type(args[-1]) is str:
            return functools.partial(function, *args, **kwargs)
        if name in METHODS and is_method(function, args, self):
            return _method(trace, function, args, kwargs)
        is_named = name in FUNCTIONS and self[name] is function
        if is_named or is_plain_ufunc(function, args) or function in _GENERIC:
            return _lending(trace, function, args, kwargs)
        return None

    def attribute(self, trace: Trace, wrapper: Any, name: str) -> Prepared | None:
        names = wrapper.variables if _is_dataset(wrapper) else wrapper.coords
        if name in METADATA or (name in names and not hasattr(type(wrapper), name)):
            return functools.partial(getattr, wrapper, name)
        if _is_dataset(wrapper) or trace.is_recording:
            return None
        data = held(wrapper.variable)
        if name == "data" and _is_served(trace, data):
            return giving(data)
        is_on_host = type(data) in (trace.proxy_type, np.ndarray) and data.device == "cpu"
        if name == "values" and is_on_host and data.ndim:
            return giving(data)
        return _lending(trace, operator.attrgetter(name), [wrapper], {}) if name in VIEWS else None

    def is_label(self, wrapper: Any, name: str, value: object) -> bool:
        if type(value) is dict:
            return name in ("attrs", "encoding")
        return name == "name" and not _is_dataset(wrapper)


register(XARRAY := Xarray())


def _is_labelled(value: object) -> bool:
    return library_of(value) is XARRAY


def _is_dataset(value: object) -> bool:
    return type(value) is XARRAY["Dataset"]


def _is_of_sizes(mapping: Any) -> bool:
    """Return whether it is a read-only dict, as `.sizes` gives."""
    return is_instance(mapping, "xarray.core.utils", "Frozen") and type(mapping.mapping) is dict


def _method(trace: Trace, function: Function, args: Args, kwargs: Keywords) -> Prepared | None:
    name, others = function.__name__, (*args[1:], *kwargs.values())
    if name in LABELLING and arrays_in(trace, others) != []:
        return None
    if name in INDEXING and _has_large(trace, others):
        return None
    if name == "where" and (len(args) > 3 or "drop" in kwargs):  # it indexes by the condition
        return _lending(trace, function, args, kwargs, may_lend=False)
    return _lending(trace, function, args, kwargs, name not in ACCELERATED or not _is_accelerated())


def _is_accelerated() -> bool:
    options = XARRAY["get_options"]()
    return any(options[f"use_{name}"] and is_installed(name) for name in ("bottleneck", "numbagg"))


def _subscript(trace: Trace, function: Function, args: Args) -> Prepared | None:
    owner, index = args[:2]
    is_names = type(index) is list and _is_dataset(owner) and {*map(type, index)} == {str}
    if function is operator.getitem and (type(index) is str or is_names):
        return functools.partial(function, *args)
    if _is_dataset(owner):
        return _store(trace, *args) if type(index) is str else None
    if type(index) is str or _has_large(trace, [index]):
        return None
    return _lending(trace, function, args, {})


def _has_large(trace: Trace, indexers: Args) -> bool:
    """Return whether an indexer is pending or large.

    xarray tells the kinds of indexer apart by their being real arrays.
    """
    arrays = _operands(trace, indexers)
    return arrays is None or any(not is_array(a) or is_large(trace, a) for a in arrays)


def _store(trace: Trace, dataset: Any, name: str, value: Any) -> Prepared | None:
    """Prepare `dataset[name] = value`, which computes that one value."""
    own, given = _operands(trace, [dataset]), _operands(trace, [value])
    if own is None or given is None or (trace.pending and not is_quiet()):
        return None
    computed(trace, "a store", [*given, *filter(is_array, own)])
    value = barrier.swapped(value, _without_proxies)
    if trace.proxy_type not in map(type, own):
        return functools.partial(operator.setitem, dataset, name, value)
    dataset[name] = value
    _note_proxies(trace, dataset)
    return giving(None)


def _lending(
    trace: Trace, function: Any, args: Args, kwargs: Keywords, may_lend: bool = True
) -> Prepared | None:
    """Call xarray, with a proxy for each large array. None if it is given unknown objects."""
    arrays = _operands(trace, [*args, *kwargs.values()])
    if arrays is None or "out" in kwargs:
        return None
    may_lend = may_lend and not any(map(_is_time, (*args, *kwargs.values())))
    if function in _WRITING and not (may_lend and _keeps_its_labels(trace, args[0], args)):
        return None
    if function in OPERATOR_OPERATIONS and _is_served(trace, args[0]):
        if function not in OPERATORS:
            return None
        function = OPERATORS[function]  # which an array's operator calls, and xarray takes over
    if trace.writers and arrays_in(trace, _annotations([*args, *kwargs.values()])) != []:
        finish_writes(trace, function)  # xarray copies and compares what is in them
    args, kwargs = with_small_results(trace, args, kwargs, arrays)
    values = _with_real_nests(trace, function, [*args, *kwargs.values()])
    if not may_lend:
        computed(trace, function, arrays)
    lent = [_lent(trace, value) if may_lend else _without_proxies(value) for value in values]
    arrays = _operands(trace, lent) or []
    computed(trace, function, [a for a in arrays if is_array(a) or not is_large(trace, a)])
    call = functools.partial(function, *lent[: len(args)], **dict(zip(kwargs, lent[len(args) :])))
    if trace.proxy_type not in map(type, arrays):
        return call if is_quiet() or not trace.pending else None
    trace.is_paused = False
    result = call()
    if any(_holds_times(trace, item) for item in items_in([result])):
        return None  # xarray converts their units, but only in a real array
    return giving(_taken_back(trace, result, lent, values))


def _annotations(values: Args) -> list[Any]:
    """Return the `attrs` and the `encoding` of the wrappers, and of all their variables."""
    labelled = [*filter(_is_labelled, items_in(values, NESTS))]
    owners = [*labelled, *(variable for item in labelled for variable in variables_of(item))]
    return [part for owner in owners for part in (owner.attrs, owner.encoding)]


def _with_real_nests(trace: Trace, cause: Function, values: Args) -> Args:
    """Return the values with real arrays in their containers.

    xarray may keep what is in a list or a dict, as attributes, where no barrier looks.
    """
    nests = [value for value in values if type(value) in NESTS or isinstance(value, tuple)]
    if nested := [item for item in items_in(nests, NESTS) if type(item) is trace.proxy_type]:
        computed(trace, cause, nested)
        return [v if type(v) is trace.proxy_type else barrier.swapped(v, real_item) for v in values]
    return values


def _operands(trace: Trace, values: Args) -> list[Any] | None:
    """Return the arrays and proxies in wrappers and plain data, or None for anything else."""
    items = items_in(values, NESTS)
    arrays = arrays_in(trace, [item for item in items if not _is_labelled(item)])
    variables = [v for item in items if _is_labelled(item) for v in variables_of(item)]
    inside = arrays_in(trace, [data for data in map(held, variables) if not _is_index(data)])
    return None if arrays is None or inside is None else arrays + inside


def _is_index(data: object) -> bool:
    return is_instance(data, "xarray.core.indexing", "PandasIndexingAdapter")


def _is_served(trace: Trace, data: Any) -> bool:
    return type(data) is trace.proxy_type or (is_array(data) and is_traced(data.dtype))


def _is_lendable(trace: Trace, data: Any) -> bool:
    is_number = is_array(data) and is_traced(data.dtype) and data.dtype.kind not in "mM"
    return is_number and is_large(trace, data)


def _is_time(value: Any) -> bool:
    is_typed = (
        isinstance(value, np.generic | np.ndarray | Proxy) or type(value) is XARRAY["DataArray"]
    )
    return is_typed and value.dtype.kind in "mM"


def _holds_times(trace: Trace, value: Any) -> bool:
    arrays = map(held, variables_of(value)) if _is_labelled(value) else ()
    return any(type(data) is trace.proxy_type and dtype_of(data).kind in "mM" for data in arrays)


def _keeps_its_labels(trace: Trace, target: Any, values: Args) -> bool:
    """Return whether an operator in place would add none of the other operand's coordinates."""
    if not _is_labelled(target) or _is_dataset(target):
        return False
    data = held(target.variable)
    if not (
        _is_lendable(trace, data) or (type(data) is trace.proxy_type and is_large(trace, data))
    ):
        return False
    return all(v.coords.keys() <= target.coords.keys() for v in values if _is_labelled(v))


def _lent(trace: Trace, value: Any) -> Any:
    if not _is_labelled(value):
        return adopt(trace, value) if _is_lendable(trace, value) else value
    arrays = {name: held(variable) for name, variable in _data_variables(value)}
    lent = {name: adopt(trace, data) for name, data in arrays.items() if _is_lendable(trace, data)}
    return over(value, lent) if lent else value


def _without_proxies(value: Any) -> Any:
    """Return it with real arrays, once those are computed."""
    for variable in variables_of(value) if _is_labelled(value) else ():
        _release(variable, real_item)
    return real_item(value)


def _taken_back(trace: Trace, result: Any, lent: Args, values: Args) -> Any:
    if type(result) is tuple:
        return tuple(_taken_back(trace, item, lent, values) for item in result)
    for copy, value in zip(lent, values):
        if result is copy:
            return value
        if copy is not value and _is_labelled(result) and _is_labelled(copy):
            for own, original in zip(variables_of(copy), variables_of(value)):
                share(result, own, original)
    if _is_labelled(result):
        _note_proxies(trace, result)
    return result


def _note_proxies(trace: Trace, labelled: Any) -> None:
    for variable in variables_of(labelled):
        if type(held(variable)) is trace.proxy_type:
            barrier.RELEASES[type(variable)] = _release
            trace.note(variable)


def _data_variables(labelled: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each with its name, which is None for a `DataArray`'s."""
    if _is_dataset(labelled):
        variables = labelled.variables
        yield from ((name, variables[name]) for name in labelled.data_vars)
    else:
        yield None, labelled.variable


# These use xarray's private attributes.


def variables_of(labelled: Any) -> list[Any]:
    """Return those of its data and of its coordinates."""
    if _is_dataset(labelled):
        return [*labelled._variables.values()]
    return [labelled._variable, *labelled._coords.values()]


def held(variable: Any) -> Any:
    """Return what it wraps. `.data` would read a file, and make an array of an index."""
    return variable._data


def _release(variable: Any, real: Function) -> None:
    """Swap in the real array, without `.data`, which would ask a proxy for its shape."""
    variable._data = real(variable._data)


def over(labelled: Any, arrays: dict[Any, Any]) -> Any:
    """Return its like over other arrays, with the very same indexes, unlike `copy`."""
    variables = {}
    for name, variable in _data_variables(labelled):
        if name in arrays:
            variables[name] = variable.copy(deep=False)
            variables[name]._data = arrays[name]
    if _is_dataset(labelled):
        return labelled._replace(labelled._variables | variables)
    return labelled._replace(variables[None])


def share(labelled: Any, copy: Any, original: Any) -> None:
    """Put the original variable where it has the copy, as `rename` makes two objects share one."""
    if not _is_dataset(labelled):
        if labelled._variable is copy:
            labelled._variable = original
    elif copy is not original:
        variables = labelled._variables
        variables.update({name: original for name in variables if variables[name] is copy})
