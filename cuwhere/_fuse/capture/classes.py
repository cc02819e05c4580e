"""What an object or its class has under a name, found without running any of their code."""

from __future__ import annotations

from collections.abc import Mapping
from types import FunctionType
from typing import Any

MISSING: Any = object()


def looked_up(kind: type, name: str) -> Any:
    for base in kind.__mro__:
        if (found := base.__dict__.get(name, MISSING)) is not MISSING:
            return found
    return MISSING


def only_looks_up(kind: type, name: str) -> bool:
    """Return whether it gets attributes as `object` does, and this name is a method or absent."""
    for base in kind.__mro__[:-1]:
        own = base.__dict__
        if "__getattr__" in own or "__getattribute__" in own:
            return False
        if name in own and type(own[name]) is not FunctionType:
            return False
    return True


def own_attributes(value: object) -> Mapping[str, Any]:
    """Return its `__dict__`, which a compiled type may keep without showing it."""
    try:
        return object.__getattribute__(value, "__dict__") if type(value).__dictoffset__ else {}
    except AttributeError:
        return {}
