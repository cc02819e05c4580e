"""The arrays inside xarray's objects. xarray is imported by whoever made one."""

from __future__ import annotations

from typing import Any

from .routing import is_instance


def held(variable: Any) -> Any:
    """What it wraps. `.data` would read a file, and make an array of an index."""
    return variable._data


def hold(variable: Any, data: object) -> None:
    """Setting `.data` would ask a stand-in for its shape."""
    variable._data = data


def over(labelled: Any, data: object) -> Any:
    """A `DataArray` like it, with the very same indexes, which `copy` would not keep."""
    variable = labelled.variable.copy(deep=False)
    hold(variable, data)
    return labelled._replace(variable)


def data_of(value: Any) -> Any:
    """A `DataArray`'s own array; any other value as it is."""
    return held(value.variable) if is_instance(value, "xarray", "DataArray") else value


def is_of_sizes(mapping: Any) -> bool:
    """Whether it is a read-only dict, as `.sizes` gives."""
    return is_instance(mapping, "xarray.core.utils", "Frozen") and type(mapping.mapping) is dict


def variables_of(labelled: Any) -> list[Any]:
    """Of a `DataArray`: its own first, and then those of its coordinates."""
    return [labelled.variable, *labelled.coords.variables.values()]


def share(labelled: Any, variable: Any) -> None:
    """As `rename` makes two `DataArray`s share one."""
    labelled._variable = variable
