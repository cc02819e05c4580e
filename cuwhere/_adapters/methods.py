"""NumPy's private Python behind three methods of its arrays. Its public functions lead there too,
but through one more frame, at which a warning would then point."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numpy._core import _methods

BEHIND_METHODS: dict[str, Callable[..., Any]] = {
    name: getattr(_methods, f"_{name}") for name in ("mean", "var", "std")
}
