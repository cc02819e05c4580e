"""pandas' warning that a write is lost, as in `frame[name][mask] = 1`.

pandas finds such a write by counting the references to its target, to which the hooks add.
"""

from __future__ import annotations

import functools
import operator
import sys
import warnings
from typing import Any

from ..._adapters.operations import Keywords, Prepared
from ..replay.dropped import UNREACHABLE, references
from ..replay.trace import Trace

_IN_PLACE = frozenset("fillna ffill bfill replace interpolate clip where mask".split())


def warning_of(function: Any, kwargs: Keywords) -> str | None:
    """Return what pandas says if this operation's first operand has no name."""
    name = getattr(function, "__name__", None)
    if function is operator.setitem:
        message = "_chained_assignment_msg"
    elif name == "update":
        message = "_chained_assignment_method_update_msg"
    elif name in _IN_PLACE and kwargs.get("inplace") is True:
        message = "_chained_assignment_method_msg"
    else:
        return None
    return getattr(sys.modules.get("pandas.errors.cow"), message, None)


def warning_if_nameless(trace: Trace, write: Prepared, target: Any, message: str) -> Prepared:
    """Return the write, after a count that waits until the hooks have let go of the target."""
    counted = map(functools.partial(_counted, trace, write, message), [[target]])
    return map(operator.call, counted).__next__  # so that the user's frame is the caller of both


def _counted(trace: Trace, write: Prepared, message: str, box: list[Any]) -> Prepared:
    """Warn as pandas does if only the box, the write and any temporaries hold the target."""
    kept = [id(value) for frame in trace.temporaries.values() for value in frame.values()]
    if references(box, 0) - kept.count(id(box[0])) <= UNREACHABLE + 1:
        warnings.warn(message, sys.modules["pandas.errors"].ChainedAssignmentError, stacklevel=2)
    return write
