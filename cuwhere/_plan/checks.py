"""Checks of integer arguments."""

from __future__ import annotations

import operator

import numpy as np


def checked_integer(name: str, value: object, least: int) -> int:
    try:
        number = operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    return number


def checked_extents(name: str, value: object) -> tuple[int, ...]:
    """A shape from one integer or several."""
    extents = np.atleast_1d(np.array(value, object))
    return tuple(checked_integer(f"each extent of {name}", n, least=0) for n in extents)
