"""Slots: what a leaf has in place of its array, in a formula that is to serve many calls."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from .._plan.access import Array, Ints
from .slicing import View


class Slot(NamedTuple):
    """The array in a numbered register, after any views and new shapes."""

    register: int
    steps: tuple[View | Ints, ...] = ()

    def then(self, step: View | Ints) -> Slot:
        return Slot(self.register, (*self.steps, step))

    def of(self, array: Array) -> Array:
        """Return what it takes of the register's array."""
        for step in self.steps:
            array = step.of(array) if isinstance(step, View) else array.reshape(step)
        return array

    def taker(self) -> Callable[[Array], Array]:
        """Return `of`, for many calls."""
        (first, *others) = self.steps
        return first.taker() if isinstance(first, View) and not others else self.of

    def __str__(self) -> str:
        return f"r{self.register}" + "".join(
            str(step) if isinstance(step, View) else f".reshape{step}" for step in self.steps
        )
