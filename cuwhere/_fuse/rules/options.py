"""The usual values of NumPy's options. Any other is left to the library, to read or refuse."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..ir.draft import Declined, Ref


def _is_flag(value: Any) -> bool:
    return type(value) is bool


_IS_USUAL: dict[str, Callable[[Any], bool]] = {
    "order": lambda value: value is None or (type(value) is str and value in ("K", "A", "C", "F")),
    "dtype": lambda value: not isinstance(value, Ref),  # `np.dtype` would take its attribute
    "like": lambda value: value is None or isinstance(value, Ref | ModuleType),
    "ndmin": lambda value: type(value) is int,
    "copy": lambda value: value is None or _is_flag(value),
    "keepdims": lambda value: type(value) in (bool, int) and value in (0, 1),
    "subok": _is_flag,
}


def check_options(**options: object) -> None:
    for name, value in options.items():
        if not _IS_USUAL[name](value):
            raise Declined(f"its {name} is unusual")
