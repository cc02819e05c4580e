"""Choices among strings that are stored at once, as in `table[name] = np.where(m, "a", "b")`."""

from __future__ import annotations

from types import MethodType
from typing import Any

from ..._adapters.operations import Prepared
from ..replay.calls import giving
from ..replay.trace import current
from ..wrappers import labels
from .callees import call
from .operators import set_item
from .readings import hook


@hook
def choose(function: Any, /, *args: Any, **kwargs: Any) -> Prepared:
    """Prepare a call whose result goes straight to one of these hooks, which alone know
    `Labels`."""
    trace = current.get()
    if found := labels.chosen(trace, function, args, kwargs):
        return giving(found)
    return call(function, *(labels.resolved(trace, value) for value in args), **kwargs)


@hook
def set_choice(value: Any, owner: Any, index: Any) -> Prepared:
    return set_item(labels.resolved(current.get(), value, owner, index), owner, index)


@hook
def assign_choices(function: Any, /, *args: Any, **kwargs: Any) -> Prepared:
    owner = function.__self__ if type(function) is MethodType else None
    kwargs = {name: labels.resolved(current.get(), v, owner, name) for name, v in kwargs.items()}
    return call(function, *args, **kwargs)
