"""The host back end. Numba loads at the first launch, not at import."""

from .launch import Launcher, jit_disabled

__all__ = ["Launcher", "jit_disabled"]
