"""How NumPy's functions reach cuwhere through `__array_function__`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .nests import replaced


class StandIn:
    """A type of ours that NumPy's other functions should see as a plain array."""

    __slots__ = ()
    _is_array = False  # whether that array is its own, and not a copy

    def _plain(self) -> Any:
        raise NotImplementedError


def is_stand_in(value: object) -> bool:
    """Whether it stands for an array inside a fused function."""
    return isinstance(value, StandIn) and value._is_array


def own_array(value: Any) -> Any:
    """Return the array behind a proxy of `fuse`."""
    return value._plain() if is_stand_in(value) else value


def plain(value: Any, kind: type[StandIn] = StandIn) -> Any:
    """What NumPy should see in place of an argument of this kind, or of a list of them."""
    return replaced(value, lambda item: item._plain() if isinstance(item, kind) else item)


def call_plainly(
    function: Callable[..., Any], args: Any, kwargs: dict[str, Any], kind: type[StandIn] = StandIn
) -> Any:
    """Call it again without our types, so that any other type has its usual turn."""
    given = (args, [*kwargs.values()])
    arguments = plain(given, kind)
    if arguments is given:  # ours hide in another container, and would only come back here
        return NotImplemented
    return function(*arguments[0], **dict(zip(kwargs, arguments[1])))


def is_instance(value: Any, module: str, name: str) -> bool:
    """Without importing the module: if nobody has, no instance exists."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def follows_numpy(kind: type) -> bool:
    """Whether NumPy's functions treat this type as the plain array that it converts to."""
    default = np.ndarray.__array_function__
    return getattr(kind, "__array_function__", default) is default


def all_served(types: Iterable[type], *libraries: tuple[str, str]) -> bool:
    """Whether each type is ours, NumPy's, or an array of one of these libraries."""
    known = (
        StandIn,
        *(getattr(sys.modules.get(module), name, StandIn) for module, name in libraries),
    )
    return all(issubclass(kind, known) or follows_numpy(kind) for kind in types)


def module_of(kind: type) -> str:
    """Return the name of a class's module. One that `type()` made in `exec` has none."""
    return str(getattr(kind, "__module__", ""))
