"""A statement evaluated by NumPy: for small calls, and for what no kernel takes."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from ._plan import dtypes
from ._plan.access import Array, Ints, dense_strides, reach
from ._plan.dtypes import numpy_where
from ._plan.folds import Fold
from ._plan.interrupts import finish, silent
from ._plan.outputs import COUNT, PACK, STORE, Allocation, Output
from ._plan.overlap import bounds_meet
from ._plan.rounding import depends_on_step, odd_steps
from ._plan.summation import is_chunked
from ._plan.tape import CAST, CHOOSE, LOOK_UP, Op, Statement, Ufunc, with_leaves

Apply = Callable[[Op | Ufunc, Sequence[Array], np.dtype], Array]
Hear = Callable[[int, Array], None]


def apply(op: Op | Ufunc, arguments: Sequence[Array], dtype: np.dtype) -> Array:
    if isinstance(op, Ufunc):
        function, at, is_opaque, asked = op
        arguments = arguments if is_opaque else _rounding_as_dense(function, arguments)
        result = function(*arguments) if asked is None else function(*arguments, dtype=asked)
        result = result[at] if function.nout > 1 else result
        if type(result) is np.ndarray and (result.ndim or dtype.kind != "O"):
            return result
        boxed = np.empty((), dtype)  # a ufunc unwraps a 0-d result
        boxed[()] = result
        return boxed
    if op is CHOOSE:
        return numpy_where(*arguments)
    if op is LOOK_UP:  # an item that nobody selects may have any index
        table, *_, index = arguments
        return table[index.astype(np.intp) % table.size, ...]  # type: ignore[operator]
    return (arguments[0] if op is CAST else getattr(arguments[0], op)).astype(dtype)


def _rounding_as_dense(function: np.ufunc, arguments: Sequence[Array]) -> Sequence[Array]:
    """Return arguments for which NumPy gives the kernels' last bits, which are for dense arrays."""
    if all([argument.flags.forc for argument in arguments]):
        return arguments
    types = tuple(argument.dtype for argument in arguments)  # the tape has cast them to the loop's

    def dense(at: int, array: Any) -> Array:
        steps = odd_steps(array.shape, array.strides, array.itemsize, -1)
        depends = any(depends_on_step(function, types, at, step) for step in steps)
        return array.copy("K") if depends else array

    return [*itertools.starmap(dense, enumerate(arguments))]


@silent
def evaluate(
    statement: Statement, leaves: Sequence[Array], apply: Apply = apply, hear: Hear | None = None
) -> list[Array]:
    """Return the outputs' values. Each other value is dropped after its last use.

    `hear` is told of each step's value as soon as that is made.
    """
    tape, roots = statement.tape, statement.roots
    values: list[Any] = with_leaves([None] * len(tape), leaves)
    last_use = {value: at for at, step in enumerate(tape) for value in step.arguments}
    for at, (op, arguments, dtype) in enumerate(tape):
        values[at] = apply(op, [values[value] for value in arguments], dtype)
        if hear:
            hear(at, values[at])
        for value in (*arguments, at) if hear else arguments:
            if last_use.get(value, at) == at and value not in roots:
                values[value] = None
    return [values[value] for value in roots]


def run(
    statement: Statement,
    data: Sequence[Array],
    shape: Ints,
    allocations: Sequence[Allocation | None],
    results: list[Array] | None = None,
    xp: ModuleType = np,
    apply: Apply = apply,
) -> list[Array]:
    """An array for each output. `xp` and `apply` let CuPy take NumPy's place."""
    outputs = statement.outputs
    made: list[Array] = []
    writes: list[Callable[[], object]] = []
    masks = _masks(statement)
    # These are reduced at once, or a loop that logs reductions would hold each round's array.
    early = [o for o in outputs if o.kind.fold and o.value >= 0 and o not in masks]
    totals: dict[Output, Array] = {}

    def reduce_early(at: int, value: Array) -> None:
        totals.update({o: _folded(o, value, None, shape, xp) for o in early if o.value == at})

    if masks or early:
        kept = [output._replace(value=~0) if output in early else output for output in outputs]
        statement = Statement(statement.tape, (*kept, *masks.values()))
    values = evaluate(statement, data, apply, reduce_early if early else None)
    wheres = dict(zip(masks, values[len(outputs) :])) if masks else {}
    targets = [data[output.target] for output in outputs if output.target is not None]
    for output, value, new in zip(outputs, values, allocations):
        is_leaf = output.value < 0
        if output.kind.fold:
            assert new is not None
            if output not in totals:
                totals[output] = _folded(output, value, wheres.get(output), shape, xp)
            out = empty(new, xp)
            out[...] = totals[output]
        elif output.kind is not STORE:
            out = _TESTS[output.kind](xp.broadcast_to(xp.asarray(value), shape), xp)
        elif new is not None:
            is_fresh = not (is_leaf or any([value is earlier for earlier in made]))
            is_ready = is_fresh and _is_as_planned(value, new, xp)
            out = value if is_ready else _assign(empty(new, xp), value, xp)
        else:
            assert output.target is not None
            out, value = data[output.target], _apart(value, targets) if is_leaf else value
            if output.mask is None:
                writes.append(functools.partial(_assign, out, value, xp))
            else:
                where = xp.asarray(_apart(wheres[output], targets))
                writes.append(functools.partial(xp.copyto, out, xp.asarray(value), where=where))
        made.append(out)
    finish(writes, made, results)
    return made


def _apart(value: Array, targets: Sequence[Array]) -> Array:
    """Return the value, or a copy if a write to one of the targets may change it."""
    return value.copy() if any([bounds_meet(value, target) for target in targets]) else value


def _masks(statement: Statement) -> dict[Output, Output]:
    """Return an output for the `where` of each masked store, and of each reduction that has one."""
    masks = {}
    for output in statement.outputs:
        if output.mask is not None:
            masks[output] = output._replace(value=output.mask, mask=None)
        elif output.kind.fold and output.kind.fold.masked and output.value >= 0:
            masks[output] = output._replace(value=statement.tape[output.value].arguments[0])
    return masks


def _folded(
    output: Output, value: Array, where: Array | None, shape: Ints, xp: ModuleType
) -> Array:
    fold, items = output.kind.fold, xp.broadcast_to(xp.asarray(value), shape)
    assert fold is not None
    return _reduced(fold, items, where) if xp is np else _on_device(fold, items, xp)


@silent
def _reduced(fold: Fold, items: np.ndarray, where: Array | None) -> np.ndarray:
    if fold.dtype.kind == "f":  # the layout decides the order
        strides = fold.strides or dense_strides(items.shape, items.itemsize, fold.order)
        # Swapped bytes send a sum through NumPy's buffer, as the cast did that the tape now has.
        swaps = fold.chunked and not is_chunked(False)
        if swaps or items.strides != strides or not items.flags.aligned:
            items = _laid_out(items, fold.dtype.newbyteorder("S" if swaps else "="), strides)
    given: dict[str, Any] = {} if fold.initial is None else {"initial": fold.start}
    given |= {} if where is None else {"where": where}
    return fold.function.reduce(items, fold.axes, fold.dtype.type, keepdims=fold.keepdims, **given)


def _laid_out(items: np.ndarray, dtype: np.dtype, strides: Ints) -> np.ndarray:
    low, high = reach(strides, items.shape)
    memory = np.empty(high - low + dtype.itemsize, np.uint8)
    copy = np.ndarray(items.shape, dtype, memory, -low, strides)
    copy[...] = items
    return copy


def _on_device(fold: Fold, items: Array, xp: ModuleType) -> Array:
    """CuPy's ufuncs have no `reduce`."""
    name = fold.function.__name__
    total = getattr(xp, _REDUCERS[name])(items, axis=fold.axes, keepdims=fold.keepdims)
    return getattr(xp, name)(total.astype(fold.dtype), fold.start)


def _assign(out: Array, value: Array, xp: ModuleType) -> Array:
    out[...] = value if isinstance(value, xp.ndarray) else value[()]
    return out


def _is_as_planned(value: Array, new: Allocation, xp: ModuleType) -> bool:
    is_alike = (value.shape, value.strides) == (new.shape, new.strides)
    return is_alike and value.dtype is new.dtype and isinstance(value, xp.ndarray)


def empty(new: Allocation, xp: ModuleType = np) -> Array:
    return xp.ndarray(new.shape, new.dtype, strides=new.strides)


def cropped(leaves: Sequence[np.ndarray], shape: Ints, box: Ints) -> list[np.ndarray]:
    corner = tuple(map(slice, box))
    return [np.broadcast_to(leaf, shape)[corner] if leaf.ndim else leaf for leaf in leaves]


def _pack(mask: Array, xp: ModuleType) -> Array:
    """Flat, as `packbits` takes at most 32 axes."""
    *outer, length = mask.shape
    padded = xp.zeros((*outer, -(-length // 8) * 8), bool)
    padded[..., :length] = mask != 0 if dtypes.is_number(mask.dtype) else mask.astype(bool)
    return xp.packbits(padded.ravel(), bitorder="little").reshape(*outer, -(-length // 8))


_REDUCERS = {
    **{"add": "sum", "logical_or": "any", "logical_and": "all"},
    **{"minimum": "min", "maximum": "max", "fmin": "nanmin", "fmax": "nanmax"},
}
_TESTS = {PACK: _pack, COUNT: lambda mask, xp: xp.asarray(xp.count_nonzero(mask), np.int64)}
