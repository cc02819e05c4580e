"""NumPy functions and methods that are deferred. Each takes the trace, then its own arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._adapters.cupy import empty
from .._graph.node import Node, Type, constant
from .._graph.operations import Operand, assigned, axes_of_copy, cast, chosen, new_array_type
from .._graph.ufuncs import applied, clipped, is_among
from .._plan.access import CUDA, Array
from .buffers import extract
from .gather import Declined, gather, is_number_object, is_own, is_plain_array, is_traced
from .rules import assign, current_view, elementwise, into, view_of
from .settle import settle
from .state import ARRAY_WORK, Handle, Memory, Trace, type_behind

Rule = Callable[..., Array]
RULES: dict[Callable[..., Array], Rule] = {}
IN_MEMORY = "its array is in memory already"  # so NumPy is as fast, and nothing is lost
_COUNT = type(np.count_nonzero(np.empty(0)))


def defers(*functions: Callable[..., Array]) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register


def _own(trace: Trace, value: Array, cause: str) -> Type:
    """The type of a stand-in that has a shape."""
    if not is_own(trace, value):
        raise Declined("its array is plain memory")
    if value._buffer.mask is not None:
        extract(value._buffer, cause)
    return type_behind(value)


@defers(np.where)
def where(trace: Trace, condition: object, x: object, y: object, /, **keywords: Array) -> Handle:
    return choose(trace, (condition, x, y), False, **keywords)


@defers(np.select)
def select(trace: Trace, condlist: Array, choicelist: Array, default: object = 0) -> Handle:
    are_lists = type(condlist) in (list, tuple) and type(choicelist) in (list, tuple)
    if not are_lists or len(condlist) != len(choicelist) or not condlist:
        raise Declined("its conditions and choices are not two lists of one length")
    return choose(trace, (*condlist, *choicelist, default), True)


def choose(
    trace: Trace,
    values: Sequence[object],
    is_select: bool,
    out: Array = None,
    dtype: Array = None,
    order: str = "K",
) -> Handle:
    """With the keywords of `cuwhere.where`."""
    dtype = None if dtype is None else np.dtype(dtype)
    if out is not None:
        if not is_own(trace, out) or (dtype is not None and dtype != out.dtype):
            raise Declined("it writes to plain memory, or to another dtype")
        dtype = out.dtype
    if dtype is not None and not {list, tuple}.isdisjoint(map(type, values)):
        raise Declined("a list takes the dtype that is asked for")

    def build(*operands: Operand) -> Node:
        return chosen(operands, is_select, dtype, order)

    return (
        elementwise(trace, build, *values)
        if out is None
        else into(trace, out, True, build, *values)
    )


@defers(np.clip)
def clip(trace: Trace, a: object, *limits: object, out: Array = None, **named: object) -> Handle:
    if len(limits) > 2 or not named.keys() <= {"a_min", "a_max", "min", "max"}:
        raise Declined("it has other arguments than its limits")
    given = [*limits, *named.values()]

    def build(array: Operand, *operands: Operand) -> Node:
        if not isinstance(array, Node):
            raise Declined("it clips a scalar")
        present = iter(operands)
        bounds = [None if limit is None else next(present) for limit in given]
        return clipped(array, *bounds[: len(limits)], **dict(zip(named, bounds[len(limits) :])))

    values = a, *(limit for limit in given if limit is not None)
    return (
        elementwise(trace, build, *values)
        if out is None
        else into(trace, out, True, build, *values)
    )


@defers(np.isin)
def isin(
    trace: Trace,
    element: object,
    test_elements: Array,
    assume_unique: bool = False,
    invert: bool = False,
) -> Handle:
    if assume_unique or not isinstance(
        test_elements, list | tuple | range | np.ndarray | int | float
    ):
        raise Declined("its values are not a plain list")

    def build(node: Node) -> Node:
        if (result := is_among(node, np.asarray(test_elements), bool(invert))) is None:
            raise Declined("it has too many values")
        return result

    return elementwise(trace, build, element)


@defers(np.nan_to_num)
def nan_to_num(
    trace: Trace,
    x: Array,
    copy: bool = True,
    nan: Array = 0.0,
    posinf: Array = None,
    neginf: Array = None,
) -> Handle:
    dtype = x.dtype
    if dtype.kind != "f" or not isinstance(x, Handle) or not isinstance(copy, bool):
        raise Declined("its array is not of floats")
    limits = np.finfo(dtype)
    items = np.empty(3, dtype)
    fills = nan, limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
    for at, fill in enumerate(fills):
        if not is_number_object(fill):
            raise Declined("a replacement is an array")
        np.copyto(items[at, ...], fill)

    def build(node: Node) -> Node:
        tests = [
            applied(np.isnan, [node]),
            *(applied(np.equal, [node, end]) for end in _INFINITIES),
        ]
        choices = [constant(items[at, ...], items[at]) for at in range(3)]
        return assigned(chosen([*tests, *choices, node], True), cast(node, dtype).type)

    return elementwise(trace, build, x) if copy else into(trace, x, True, build, x)


_INFINITIES = np.inf, -np.inf


@defers(np.isposinf)
def isposinf(trace: Trace, x: Array, /) -> Handle:
    if x.dtype.kind != "f":
        raise Declined("its array is not of floats")
    return elementwise(trace, lambda node: applied(np.equal, [node, np.inf]), x)


@defers(np.isneginf)
def isneginf(trace: Trace, x: Array, /) -> Handle:
    return isposinf(trace, elementwise(trace, lambda node: applied(np.negative, [node]), x))


@defers(np.polyval)
def polyval(trace: Trace, p: Array, x: Array) -> Handle:
    if isinstance(p, Handle) or np.ndim(p) != 1 or not is_own(trace, x) or trace.place:
        raise Declined("its coefficients are not a plain list")
    coefficients = [constant(np.array(value), value) for value in np.asarray(p)]

    def build(node: Node) -> Node:
        total = assigned(
            constant(np.zeros((), node.type.dtype), 0), cast(node, node.type.dtype).type
        )
        for coefficient in coefficients:
            total = applied(np.add, [applied(np.multiply, [total, node]), coefficient])
        return total

    return elementwise(trace, build, x)


@defers(np.round, np.around)
def round_(trace: Trace, a: Array, decimals: int = 0, out: None = None) -> Handle:
    if decimals != 0 or out is not None or a.dtype.kind != "f":
        raise Declined("only rounding floats to whole numbers is one ufunc")
    return elementwise(trace, lambda node: applied(np.rint, [node]), a)


def astype(
    trace: Trace,
    a: Array,
    dtype: Array,
    order: str = "K",
    casting: str = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Handle:
    source, dtype = a.dtype, np.dtype(dtype)
    if order not in ("K", "C", "F") or casting == "same_value" or not is_own(trace, a):
        raise Declined("its order or its casting is unusual, or its memory is plain")
    if not copy and source == dtype:
        if order != "K" and not _is_contiguous(_own(trace, a, "astype"), order):
            return astype(trace, a, dtype, order)
        return a
    loses_imaginary = source.kind == "c" and dtype.kind not in "cb"
    if loses_imaginary or (source != dtype and {source.kind, dtype.kind} & set("mM")):
        raise Declined("the cast can warn or raise")
    if order == "F" and a.ndim > 1:
        _own(trace, a, "astype")  # a selection is extracted in C order
    return elementwise(trace, lambda node: cast(node, dtype, order, casting), a)


def _is_contiguous(kind: Type, order: str) -> bool:
    dense = new_array_type(kind.access, kind.dtype, axes_of_copy(kind, order), False).access
    steps = zip(kind.shape, kind.access.strides, dense.strides)
    return not kind.size or all(extent == 1 or ours == theirs for extent, ours, theirs in steps)


@defers(np.copy)
def copy(trace: Trace, a: Array, order: str = "K", subok: bool = False) -> Handle:
    return astype(trace, a, a.dtype, order)


@defers(np.array)
def array(
    trace: Trace, a: Array, dtype: Array = None, *, copy: bool = True, order: str = "K"
) -> Handle:
    """Reached through `like=`, as are its kin."""
    if not is_own(trace, a) or copy is False:
        raise Declined("it makes an array of something else")
    return astype(trace, a, a.dtype if dtype is None else dtype, order or "K", copy=bool(copy))


@defers(np.asarray, np.asanyarray)
def asarray(trace: Trace, a: Array, dtype: Array = None, order: str = "K") -> Handle:
    return array(trace, a, dtype, copy=None, order=order)  # type: ignore[arg-type]


@defers(np.atleast_1d)
def atleast_1d(trace: Trace, a: Array, /) -> Handle:
    if not a.ndim:
        raise Declined("it adds an axis")
    return a


@defers(np.broadcast_arrays)
def broadcast_arrays(trace: Trace, *arrays: Array, subok: bool = False) -> tuple[Handle, ...]:
    if len({_own(trace, a, "broadcast_arrays").shape for a in arrays}) > 1:
        raise Declined("its arrays have different shapes")
    return arrays


RULES[np.astype] = lambda trace, x, dtype, /, *, copy=True: astype(trace, x, dtype, copy=copy)


def _like(trace: Trace, a: Array, dtype: Array, order: str, shape: object) -> Type:
    source, dtype = (
        _own(trace, a, "a new array like a selection"),
        a.dtype if dtype is None else np.dtype(dtype),
    )
    if shape is not None or order not in ("K", "C", "F") or not is_traced(dtype):
        raise Declined("its shape, order or dtype is unusual")
    return new_array_type(source.access, dtype, axes_of_copy(source, order), False)


@defers(np.full_like)
def full_like(
    trace: Trace,
    a: Array,
    fill_value: Array,
    dtype: Array = None,
    order: str = "K",
    subok: bool = True,
    shape: object = None,
) -> Handle:
    if not is_number_object(fill_value):
        raise Declined("it fills with an array")
    like = _like(trace, a, dtype, order, shape)
    item = np.full_like(np.empty((), like.dtype), fill_value)
    return trace.pend(assigned(constant(item, fill_value), like))


RULES[np.zeros_like] = lambda trace, a, *args, **kwargs: full_like(trace, a, 0, *args, **kwargs)
RULES[np.ones_like] = lambda trace, a, *args, **kwargs: full_like(trace, a, 1, *args, **kwargs)


@defers(np.empty_like)
def empty_like(
    trace: Trace,
    a: Array,
    /,
    dtype: Array = None,
    order: str = "K",
    subok: bool = True,
    shape: object = None,
) -> Handle:
    access = _like(trace, a, dtype, order, shape).access
    new = empty(access)
    if trace.observer:
        trace.observer.allocated(new, access)
    trace.work += ARRAY_WORK // 4
    return trace.adopt(new, Memory())


def fill(trace: Trace, a: Array, value: Array) -> None:
    if not is_number_object(value):
        raise Declined("it fills with an array")
    item = np.empty((), a.dtype)
    item.fill(value)
    assign(trace, a, item)


@defers(np.copyto)
def copyto(
    trace: Trace, dst: Array, src: Array, casting: Array = "same_kind", where: object = True
) -> None:
    if isinstance(src, Handle) or is_plain_array(src):
        np.copyto(np.empty(0, dst.dtype), np.empty(0, src.dtype), casting)  # for its check
    elif is_number_object(src):
        np.copyto(item := np.empty((), dst.dtype), src, casting)
        src = item
    else:
        raise Declined(f"its source is a {type(src).__name__}")
    assign(trace, dst, src, where)


@defers(np.putmask)
def putmask(trace: Trace, a: Array, /, mask: Array, values: Array) -> None:
    """Values of another shape than the array's would repeat instead of broadcasting."""
    shape, is_array = _own(trace, a, "putmask").shape, hasattr(values, "shape")
    if getattr(mask, "shape", None) != shape or (is_array and values.shape not in ((), shape)):
        raise Declined("its mask or its values have another shape")
    if is_number_object(values):
        np.putmask(item := np.empty(1, a.dtype), [True], values)
        values = item.reshape(())
    elif not (is_array and np.can_cast(values.dtype, a.dtype)):
        raise Declined("its values cannot be cast safely")
    assign(trace, a, values, mask)


def transposed(trace: Trace, a: Handle, *axes: Array) -> Handle:
    view = current_view(a, "transposing a selection")
    given = axes[0] if len(axes) == 1 and not isinstance(axes[0], int | np.integer) else axes
    count = len(view.axes)
    order = normalize_axis_tuple(given, count) if axes and given is not None else range(count)[::-1]
    if len(order) != count:
        raise ValueError("axes don't match array")
    return view_of(a, view.transposed(order))


def swapped(trace: Trace, a: Array, axis1: int, axis2: int, /) -> Handle:
    order = [*range(a.ndim)]
    first, second = normalize_axis_tuple((axis1, axis2), a.ndim, allow_duplicate=True)
    order[first], order[second] = second, first
    return transposed(trace, a, order)


@defers(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(trace: Trace, x: Array, /) -> Handle:
    if x.ndim < 2:
        raise ValueError("a matrix transpose needs at least two axes")
    return swapped(trace, x, -1, -2)


@defers(np.expand_dims)
def expand_dims(trace: Trace, a: Array, axis: Array) -> Handle:
    axes = axis if type(axis) in (tuple, list) else (axis,)
    new = normalize_axis_tuple(axes, count := a.ndim + len(axes))
    index = tuple(None if at in new else slice(None) for at in range(count))
    return view_of(a, current_view(a, "expand_dims").indexed(index))  # type: ignore[arg-type]


def _count(trace: Trace, a: Array, cause: str, axis: None, out: None, keepdims: bool) -> Array:
    """How many items are not zero, in an array of no axes."""
    if axis is not None or out is not None or keepdims is not False:
        raise Declined("it has an axis, out or keepdims")
    if _own(trace, a, cause).dtype.kind in "mM":
        raise Declined("it tests times")
    if trace.observer:
        trace.observer.needs_values(cause)
    (node,) = gather(trace, [a]).operands
    assert isinstance(node, Node)
    if node.rule is None and node.type.home is not CUDA:
        raise Declined(IN_MEMORY)
    # A buffer that has memory is being updated, and would else be computed again.
    return settle(trace, cause, [a._buffer] * (a._buffer.leaf is not None), counted=node)


@defers(np.count_nonzero)
def count_nonzero(trace: Trace, a: Array, axis: None = None, *, keepdims: bool = False) -> Array:
    total = _count(trace, a, "count_nonzero", axis, None, keepdims)
    return _COUNT(total) if isinstance(total, np.ndarray) else total


@defers(np.any)
def any_(
    trace: Trace, a: Array, axis: None = None, out: None = None, keepdims: bool = False
) -> Array:
    return _count(trace, a, "any", axis, out, keepdims) != 0


@defers(np.all)
def all_(
    trace: Trace, a: Array, axis: None = None, out: None = None, keepdims: bool = False
) -> Array:
    return _count(trace, a, "all", axis, out, keepdims) == a.size
