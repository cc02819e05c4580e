"""pandas: which calls have rules, and the columns of a frame.

A frame never holds a shell, so storing a column computes that one value.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable
from types import FunctionType
from typing import Any

import numpy as np

from ..._adapters.operations import Args, Function, Keywords, Prepared
from ..._graph.ufuncs import OPERATORS
from ..replay.calls import giving
from ..replay.trace import Trace
from ..replay.values import INERT, arrays_in
from . import chained, series, series_reductions
from .means import (
    SCALARS,
    applied,
    can_inline_formulas,
    finish_writes,
    formula,
    is_pending,
    is_plain_ufunc,
    is_quiet,
    is_real_number,
    real_now,
)
from .protocol import is_method, left_to, library_of, register
from .series import is_series, pandas, series_of, values_of
from .shells import ShellLibrary, fill, pending_of

_METHODS = series.METHODS | series_reductions.METHODS
# NumPy's functions that only call the method of their name.
_CALLING_METHODS: dict[object, str] = {np.clip: "clip", np.round: "round", np.around: "round"}
_CALLING_METHODS |= {np.sum: "sum", np.mean: "mean", np.min: "min", np.max: "max"}
_CALLING_METHODS |= {np.any: "any", np.all: "all"}


class Pandas(ShellLibrary):
    module, classes = "pandas", ("Series", "DataFrame")
    metadata = frozenset("name index attrs dtype shape size ndim empty".split())

    def parts(self, wrapper: Any) -> dict[str, Any]:
        if is_series(wrapper):
            return {"": _array_of(wrapper)}
        columns = enumerate(wrapper.items())
        return {f".iloc[:, {at}] ({name!r})": _array_of(column) for at, (name, column) in columns}

    def arrays_for_size(self, wrapper: Any) -> Iterable[Any]:
        return [np.ndarray(len(wrapper), float, bytes(8), strides=(0,))]

    def arrays(self, wrapper: Any) -> list[Any] | None:
        is_plain = is_series(wrapper) and wrapper.flags.allows_duplicate_labels
        if not (is_plain and is_real_number(wrapper.dtype)):
            return None
        values = values_of(wrapper)
        return [values] if pending_of(wrapper) or values.flags.aligned else None

    def is_label(self, wrapper: Any, name: str, value: object) -> bool:
        return name == "name" and is_series(wrapper) and type(value) in INERT

    def attribute(self, trace: Trace, wrapper: Any, name: str) -> Prepared | None:
        if is_series(wrapper):
            if name == "values" and is_real_number(wrapper.dtype):
                fill(trace, ".values", [wrapper])
                return functools.partial(getattr, wrapper, name)
            return super().attribute(trace, wrapper, name)
        is_column = not hasattr(type(wrapper), name) and _is_column(wrapper, name)
        if is_column and _has_live_attrs(trace, wrapper):
            return left_to(trace, self, getattr, (wrapper, name), {})
        if is_column or name in ("columns", "index", "attrs", "shape", "size", "ndim", "empty"):
            return functools.partial(getattr, wrapper, name)
        return None

    def call(self, trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared | None:
        if not _has_copy_on_write():
            return None
        if function is len:
            return functools.partial(len, *args, **kwargs)
        message = chained.warning_of(function, kwargs)
        is_write = function is operator.setitem or (message and is_method(function, args, self))
        if not (message and is_write and library_of(args[0]) is self):
            return self._prepared(trace, function, args, kwargs)
        write = self._prepared(trace, function, args, kwargs)
        write = write or left_to(trace, self, function, args, kwargs)
        return chained.warning_if_nameless(trace, write, args[0], message)

    def _prepared(
        self, trace: Trace, function: Any, args: Args, kwargs: Keywords
    ) -> Prepared | None:
        if any(
            library_of(v) is self and _has_live_attrs(trace, v) for v in (*args, *kwargs.values())
        ):
            return None
        if function is self["Series"]:
            return _construction(trace, args, kwargs)
        if args and type(args[0]) is self["DataFrame"]:
            return _of_frame(trace, function, args, kwargs)
        if function in _CALLING_METHODS and not kwargs and _are_column_and_numbers(function, args):
            function = getattr(type(args[0]), _CALLING_METHODS[function])
        function = operator.abs if function is abs else function
        rule = self._rule(function, args)
        return rule and self.by_rule(trace, rule, function, args, kwargs)

    def _rule(self, function: Any, args: Args) -> Function | None:
        name = getattr(function, "__name__", "")
        if is_plain_ufunc(function, args) or (function in OPERATORS and function is not divmod):
            return series.operate
        if function is np.where or function is np.select:
            return series.on_arrays
        return _METHODS[name] if name in _METHODS and is_method(function, args, self) else None


register(PANDAS := Pandas())


def _array_of(column: Any) -> Any:
    return np.asarray(column) if isinstance(column.dtype, np.dtype) else column.array


def _has_live_attrs(trace: Trace, wrapper: Any) -> bool:
    """Return whether copying its `attrs`, as every operation does, reads an array or runs code."""
    return bool(wrapper.attrs) and arrays_in(trace, [wrapper.attrs]) != []


def _has_copy_on_write() -> bool:
    return int(pandas().__version__.partition(".")[0]) >= 3


def _are_column_and_numbers(function: Function, args: Args) -> bool:
    counts = (3,) if function is np.clip else (1, 2)
    return len(args) in counts and is_series(args[0]) and {*map(type, args[1:])} <= SCALARS


def is_name(frame: Any, key: object) -> bool:
    """Return whether the key could only mean one column."""
    columns = frame.columns
    return type(key) in (str, int) and columns.nlevels == 1 and columns.is_unique


def _is_column(frame: Any, key: object) -> bool:
    return _has_copy_on_write() and is_name(frame, key) and key in frame.columns


def _construction(trace: Trace, args: Args, kwargs: Keywords) -> Prepared | None:
    """Prepare `pd.Series(values, index, name=name)`, which copies an array."""
    given = dict(zip(["data", "index"], args)) | {**kwargs}
    if len(given) < len(args) + len(kwargs) or not given.keys() <= {"data", "index", "name"}:
        return None
    data, index, name = map(given.get, ["data", "index", "name"])
    is_usual = index is None or isinstance(index, pandas().Index)
    if not (is_usual and type(name) in (str, type(None)) and _is_pending_column(data, index)):
        return None
    column = series_of(trace, applied(np.copy, data), index)
    column.name = name
    return giving(column)


def _is_pending_column(value: Any, index: Any) -> bool:
    """Return whether it is a proxy with no memory, that can be a column with this index."""
    if not (is_pending(value) and value.device == "cpu" and is_real_number(value.dtype)):
        return False
    return can_inline_formulas() and value.ndim == 1 and (index is None or len(index) == len(value))


def _of_frame(trace: Trace, function: Any, args: Args, kwargs: Keywords) -> Prepared | None:
    frame = args[0]
    if function is operator.getitem and _is_column(*args):
        return functools.partial(function, *args)
    if function is operator.setitem and is_name(*args[:2]) and is_quiet():
        return _store(trace, *args)
    if function is type(frame).assign and len(args) == 1 and frame.columns.nlevels == 1:
        are_usual = all(type(v) is FunctionType or _is_stored(trace, v) for v in kwargs.values())
        if are_usual and can_inline_formulas():
            columns = trace.note([*kwargs.items()])
            return functools.partial(_assigned, frame.copy(deep=False), columns)
    return None


def _is_stored(trace: Trace, value: object) -> bool:
    """Return whether storing it in a frame runs none of the program's code."""
    return is_series(value) or type(value) in (trace.proxy_type, np.ndarray, *INERT)


@formula
def _assigned(frame: Any, columns: list[tuple[str, Any]]) -> Any:
    while columns:
        name, value = columns.pop(0)
        frame[name] = value(frame) if callable(value) else value
    return frame


def _store(trace: Trace, frame: Any, name: str, value: Any) -> Prepared | None:
    """Prepare `frame[name] = value`."""
    if not _is_stored(trace, value):
        return None
    finish_writes(trace, "a store")
    if is_series(value):  # this very one, so that copy-on-write links the two
        fill(trace, "a store", [value])
    elif type(value) is trace.proxy_type:
        if _is_pending_column(value, frame.index):
            # pandas would copy the array. The copy is made later, when the original may be gone.
            column = series_of(trace, applied(np.copy, value), frame.index)
            filled = map(functools.partial(_filled, trace), [column])
            return map(operator.setitem, [frame], [name], filled).__next__
        (value,) = real_now(trace, "a store", value)
    return functools.partial(operator.setitem, frame, name, value)


def _filled(trace: Trace, column: Any) -> Any:
    fill(trace, "a store", [column])
    return column
