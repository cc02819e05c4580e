"""The arrays inside xarray's objects. xarray is imported by whoever made one."""

from __future__ import annotations

from collections.abc import Callable

from .._plan.access import Array
from .routing import is_instance


def _held(variable: Array) -> Array:
    """What it wraps. `.data` would read a file, and make an array of an index."""
    return variable._data


def data_of(value: Array) -> Array:
    """A `DataArray`'s own array; any other value as it is."""
    return _held(value.variable) if is_instance(value, "xarray", "DataArray") else value


def over(labelled: Array, data: Array) -> Array:
    """A `DataArray` like it, over other data."""
    return labelled.copy(deep=False, data=data)


def replace_data(value: Array, replace: Callable[[Array], Array]) -> None:
    """In place, in each variable of an object of xarray's."""
    if is_instance(value, "xarray", "Dataset"):
        variables = [*value.variables.values()]
    elif is_instance(value, "xarray", "DataArray"):
        variables = [value.variable, *value.coords.variables.values()]
    else:
        variables = [value] if is_instance(value, "xarray", "Variable") else []
    for variable in variables:
        if (data := replace(_held(variable))) is not _held(variable):
            variable.data = data


def copy_back(copy: Array, original: Array) -> None:
    """Whatever was changed in a copy that `over` made, once it holds plain arrays."""
    if data_of(copy) is not data_of(original):
        original.data = data_of(copy)
    original.name = copy.name
    for own, changed in ((original.attrs, copy.attrs), (original.encoding, copy.encoding)):
        own.clear()
        own.update(changed)
    before, after = original.coords.variables, copy.coords.variables
    for name in before.keys() - after.keys():
        del original.coords[name]
    for name, variable in after.items():
        if name not in before or not variable.identical(before[name]):
            original.coords[name] = copy.coords[name]
