"""NumPy's private handle on its error state. `np.geterr` would take 2 µs at every operation."""

from __future__ import annotations

from collections.abc import Callable

from numpy._core.umath import _extobj_contextvar  # type: ignore[attr-defined]

# Another object after each `np.errstate` or `np.seterr`, and in each other thread.
error_state: Callable[[], object] = _extobj_contextvar.get
