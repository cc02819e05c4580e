"""`project`: an array seen through an index map."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._plan.access import Array, Ints, Term, reach
from .._plan.checks import checked_extents
from .affine import Index, as_index, symbols
from .mapped import Mapped, namespace, private_view

# The kernels add two such numbers in 64 signed bits.
LIMIT = 2**62


def project(array: object, shape: int | Sequence[int], index: Callable[..., Any]) -> Projection:
    """The array of `shape` whose element `(i, j, ...)` is `array[index(i, j, ...)]`.

    `index` is called once, with symbols, and returns one expression per axis of `array`,
    each of the form `(sum of integer * index + integer) // positive integer`.
    """
    shape = checked_extents("shape", shape)
    returned = index(*symbols(len(shape)))
    expressions = returned if isinstance(returned, tuple | list) else (returned,)
    return Projection(array, shape, [as_index(e, len(shape)) for e in expressions])


class Projection(Mapped):
    def __init__(self, array: object, shape: Ints, expressions: Sequence[Index]) -> None:
        array, plain = private_view("array", array)
        if len(expressions) != array.ndim:
            raise TypeError(
                f"index returned {len(expressions)} expressions for an array {array.shape}"
            )
        access = plain._replace(shape=shape, strides=(0,) * len(shape), virtual=True)
        for axis, expression in enumerate(expressions):
            _check(expression, shape, axis, array.shape[axis])
            scales, offset, divisor = expression.scales, expression.offset, expression.divisor
            access = access.plus_floor(Term(array.strides[axis], scales, offset, divisor or 1))
        self._expressions = tuple(expressions)
        super().__init__(array, access)

    def expand(self) -> Array:
        """Over the axes longer than 1 alone, as fancy indexing takes at most 32."""
        xp, long = namespace(self.array), [a for a, n in enumerate(self.shape) if n != 1]
        result = xp.empty([self.shape[axis] for axis in long], self.dtype)
        if result.size:
            axes = xp.ix_(*(xp.arange(extent) for extent in result.shape))
            indices = [
                (sum(e.scales[a] * axis for a, axis in zip(long, axes) if e.scales[a]) + e.offset)
                // (e.divisor or 1)
                for e in self._expressions
            ]
            fixed = [
                i if isinstance(i, int) else 0 if n == 1 else None
                for i, n in zip(indices, self.array.shape)
            ]
            view = self.array[(*(slice(None) if i is None else i for i in fixed), ...)]
            result[...] = view[(*(index for index, i in zip(indices, fixed) if i is None), ...)]
        return result.reshape(self.shape)

    def _window(self, spans: Sequence[range]) -> Projection:
        moved = [
            Index(
                e.scales,
                e.offset + sum(scale * span.start for scale, span in zip(e.scales, spans)),
                e.divisor,
            )
            for e in self._expressions
        ]
        return Projection(self.array, tuple(map(len, spans)), moved)

    def __reduce__(self) -> tuple[object, ...]:
        # Through the constructor, because the array comes back with other strides.
        return Projection, (self.array, self.shape, self._expressions)

    def __repr__(self) -> str:
        array = self.array
        return f"project(<{array.dtype} {array.shape}>, {self.shape}, {self._expressions})"


def _check(expression: Index, shape: Ints, axis: int, extent: int) -> None:
    divisor = expression.divisor or 1
    low, high = (end + expression.offset for end in reach(expression.scales, shape))
    if all(shape) and not 0 <= low // divisor <= high // divisor < extent:
        raise IndexError(
            f"index {expression} runs from {low // divisor} to {high // divisor} over shape "
            f"{shape}, outside axis {axis} of the array, which has size {extent}"
        )
    products = sum(abs(scale) * max(n, 1) for scale, n in zip(expression.scales, shape))
    if products + abs(expression.offset) + divisor >= LIMIT:
        raise OverflowError(f"index {expression} could overflow 64 bits over shape {shape}")
