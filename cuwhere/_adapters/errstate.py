"""NumPy's private variable for its error state. Its public functions take 2 µs each."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import Token
from typing import Any

import numpy as np
from numpy._core.umath import _extobj_contextvar  # type: ignore[attr-defined]

# Another object after each `np.errstate` or `np.seterr`.
error_state: Callable[[], object] = _extobj_contextvar.get
restore_errors: Callable[[Token[Any]], None] = _extobj_contextvar.reset

_last: tuple[Any, Any] = None, None  # a state, and the same with every error ignored


def ignore_errors() -> Token[Any]:
    """As entering `np.errstate(all="ignore")`."""
    global _last
    state, ignoring = _last
    if state is not (current := error_state()):
        with np.errstate(all="ignore"):
            _, ignoring = _last = current, error_state()
    return _extobj_contextvar.set(ignoring)
