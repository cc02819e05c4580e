"""The stand-in as code that is not rewritten meets it: through an array's protocols.

Libraries that take duck arrays do, and functions with no source. Whatever else finds one, by
digging in a frame, does so behind a barrier, where it acts as its array.
"""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable, Collection, Iterator
from types import MethodType
from typing import Any

import numpy as np

from .._adapters.cupy import is_asnumpy
from .._adapters.nests import NESTS, items_in, replaced
from .._graph.ufuncs import OPERATORS
from .._plan.access import CUDA, Ints
from .._plan.overlap import bounds_meet
from .._rules.calls import NO_KEYWORDS, Args, Function, Keywords, computed
from .._rules.gather import Declined
from .._rules.ufuncs import IN_PLACE
from .._trace import barrier
from .._trace.barrier import real_item
from .._trace.buffers import ndim_of, shape_of
from .._trace.state import Handle, Trace, array_or_none, current, dtype_of, type_behind
from .._trace.values import arrays_in, is_array, is_traced
from .._wrappers.protocol import takes_stand_ins
from .callees import prepared
from .containers import example_of
from .nameless import may_show, reused
from .readings import is_rewritten

COPIED = 32768  # a real operand of fewer items is copied, so that the operation can wait


def _refuse_rule(trace: Trace) -> None:
    """A rule that takes an array for axes or a shape would be remembered without its items."""
    if trace.is_in_rule and current.get(None) is trace:
        raise Declined("it takes an array's items as numbers")


def handed_out(handle: Handle, cause: object) -> Any:
    _refuse_rule(handle._trace)
    return barrier.handed_out(handle, cause)


def _through(handle: Handle, function: Function, args: Args, kwargs: Keywords = NO_KEYWORDS) -> Any:
    """As a hook would make the call. But the caller may use a real array at any time, unseen: so
    nothing stays pending on one that it has, and it is given none that the trace knows."""
    trace = handle._trace
    _refuse_rule(trace)
    if trace.is_paused or current.get(None) is not trace:
        return _plainly(handle, function, args, kwargs)
    barriers, given = trace.barriers, items_in([handle, *args, *kwargs.values()])
    result = prepared(trace, function, args, kwargs)()
    if trace.is_recording:
        return result
    theirs, results = [*filter(is_array, given)], arrays_in(trace, [result])
    if results is None or trace.barriers != barriers or _any_is_theirs(results, theirs):
        return replaced(_plainly(handle, lambda same: same, [result], {}), real_item, NESTS)
    computed(trace, "an operand that unread code holds", theirs, theirs)
    stand_ins = {id(array_or_none(h)): h for h in given if isinstance(h, Handle)}
    return replaced(result, lambda value: _covered(trace, value, stand_ins))


def _any_is_theirs(results: Args, theirs: Args) -> bool:
    for result in results:
        array = array_or_none(result) if isinstance(result, Handle) else result
        if array is None:
            continue
        is_uncovered = not (is_traced(array.dtype) and array.size) and array.base is not None
        if is_uncovered or any(bounds_meet(array, other) for other in theirs):
            return True
    return False


def _covered(trace: Trace, value: Any, stand_ins: dict[int, Handle]) -> Any:
    if isinstance(value, Handle) and value._buffer.is_scalar:
        computed(trace, "a scalar that unread code holds", [value])
        return real_item(value)
    if not (is_array(value) and is_traced(value.dtype) and value.size):
        return value
    return stand_ins[id(value)] if id(value) in stand_ins else trace.adopt(value)


def _plainly(handle: Handle, function: Function, args: Args, kwargs: Keywords) -> Any:
    def array(value: Any) -> Any:
        return handed_out(value, function) if isinstance(value, Handle) else real_item(value)

    handed_out(handle, function)
    args, kwargs = replaced((tuple(args), dict(kwargs)), array, NESTS)
    return real_item(function)(*args, **kwargs)


def _detached(handle: Handle, operands: Args) -> list[Any]:
    """Those of an operation that only reads them, and gives a new array."""

    def detached(value: Any) -> Any:
        if not (type(value) is np.ndarray and value.size < COPIED and value.flags.forc):
            return value
        computed(handle._trace, "a copy", [value])
        return _covered(handle._trace, value.copy("K"), {}) if value.ndim else value[()]

    trace = handle._trace
    is_deferring = not (trace.is_paused or trace.is_recording) and current.get(None) is trace
    return [*map(detached, operands)] if is_deferring else [*operands]


def _operator(function: Function, step: int = 1) -> Function:
    """`step` is -1 for the reflected one."""

    def method(self: Handle, *other: Any) -> Any:
        trace, at = self._trace, None
        if may_show(trace, self) or (other and may_show(trace, other[0])):
            alone = _are_alone(self, other)[::step]
            at = reused(trace, function, (self, *other)[::step], alone, [False, False])
        operands = _detached(self, (self, *other)[::step])
        if at is None:
            return _through(self, function, operands)
        copy = np.copy(operands[at])
        if not other:
            return OPERATORS[function](copy, copy)
        return IN_PLACE[function](copy, operands[1 - at])

    return method


def _references(first: object, others: Args) -> list[int]:
    return [*map(sys.getrefcount, (first, *others))]


class _Counting:
    def __add__(self, *other: object) -> list[int]:
        return (lambda first, others: _references(first, others))(self, other)


_OF_NAMELESS = _Counting() + _Counting()


def _are_alone(first: object, others: Args) -> list[bool]:
    """Return whether nothing but the operator holds each of its operands."""
    counts = _references(first, others)
    # From Python 3.14 a variable lends its value without a count.
    ids = {*map(id, sys._getframe(2).f_locals.values() if sys.version_info >= (3, 14) else ())}
    pairs = zip((first, *others), counts, _OF_NAMELESS)
    return [count == least and id(value) not in ids for value, count, least in pairs]


def _operators(function: Function) -> tuple[Function, ...]:
    """Plain, reflected and in place."""

    def in_place(self: Handle, other: object) -> Any:
        twin = function if self._buffer.is_scalar else IN_PLACE[function]
        return _through(self, twin, (self, *_detached(self, [other])))

    return _operator(function), _operator(function, -1), in_place


def _calling(function: Function) -> Function:
    return lambda self, *args: _through(self, function, (self, *args))


@functools.cache
def _unbound(name: str) -> Function:
    def method(self: FusedArray, *args: object, **kwargs: object) -> Any:
        return _through(self, self._method(name), args, kwargs)

    method.__name__ = name
    return method


def _is_asked_by_protocol() -> bool:
    """Return whether `typing` is asking.

    Python 3.11 gets each attribute of a runtime protocol, only to see that it is there.
    """
    return sys._getframe(2).f_globals.get("__name__") == "typing"


def _attribute(name: str) -> property:
    def get(self: FusedArray) -> Any:
        if callable(like := getattr(example_of(self._trace, self), name)):
            return self._method(name)
        if _is_asked_by_protocol():
            return like
        return _through(self, getattr, (self, name))

    return property(get)


class _ReflectedOnDevice:
    """NumPy asks the type for `__array_ufunc__`, and CuPy's operators ask the object. None makes
    those call our reflected operator, where they would else ask for the memory."""

    def __init__(self, method: Function) -> None:
        self._method = method

    def __get__(self, handle: Handle | None, owner: type) -> Any:
        is_hidden = handle is not None and _is_on_device(handle) and not _is_asked_by_protocol()
        return None if is_hidden else self._method.__get__(handle, owner)


def _metadata(name: str, pending: Callable[[Handle], Any]) -> property:
    def get(self: Handle) -> Any:
        array = array_or_none(self)
        return pending(self) if array is None else getattr(array, name)

    return property(get)


def _strides(handle: Handle) -> Ints:
    shape, trace = shape_of(handle, "the strides of a selection"), handle._trace
    if 1 in shape and (handle._view or handle._buffer.origin) and not trace.is_recording:
        computed(trace, "its strides", [handle])  # only NumPy knows that of an axis of one item
        return array_or_none(handle).strides
    return type_behind(handle).access.strides


def _device(handle: Handle) -> Any:
    access = handle._buffer.type.access
    return sys.modules["cupy"].cuda.Device(access.device) if access.home is CUDA else "cpu"


class FusedArray(Handle):
    """Stands for an array inside a fused function."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]
    __pandas_priority__ = 5000  # so that `column + x` comes here, and is done with the array

    shape = _metadata("shape", lambda self: shape_of(self, "the shape of a selection"))
    dtype, ndim = _metadata("dtype", dtype_of), _metadata("ndim", ndim_of)
    strides, device = _metadata("strides", _strides), _metadata("device", _device)
    size = property(lambda self: math.prod(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """A class pattern of `match` asks this, and has no hook."""
        is_pattern = is_rewritten(sys._getframe(1).f_code)
        return type(example_of(self._trace, self)) if is_pattern else FusedArray

    def _plain(self) -> Any:
        return handed_out(self, "a call of cuwhere that keeps its array")

    def _method(self, name: str) -> MethodType:
        return MethodType(_unbound(name), self)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        if self.ndim < 2:
            return iter(handed_out(self, "a loop over its items"))
        return map(self.__getitem__, range(len(self)))

    def __index__(self) -> int:
        if self.ndim:  # NumPy tries this on every index
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return _through(self, operator.index, [self])

    __add__, __radd__, __iadd__ = _operators(operator.add)
    __sub__, __rsub__, __isub__ = _operators(operator.sub)
    __mul__, __rmul__, __imul__ = _operators(operator.mul)
    __truediv__, __rtruediv__, __itruediv__ = _operators(operator.truediv)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(operator.floordiv)
    __mod__, __rmod__, __imod__ = _operators(operator.mod)
    __pow__, __rpow__, __ipow__ = _operators(operator.pow)
    __matmul__, __rmatmul__, __imatmul__ = _operators(operator.matmul)
    __and__, __rand__, __iand__ = _operators(operator.and_)
    __or__, __ror__, __ior__ = _operators(operator.or_)
    __xor__, __rxor__, __ixor__ = _operators(operator.xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(operator.lshift)
    __rshift__, __rrshift__, __irshift__ = _operators(operator.rshift)
    __divmod__, __rdivmod__ = _operator(divmod), _operator(divmod, -1)
    __lt__, __le__ = _operator(operator.lt), _operator(operator.le)
    __gt__, __ge__ = _operator(operator.gt), _operator(operator.ge)
    __eq__, __ne__ = _operator(operator.eq), _operator(operator.ne)
    __neg__, __pos__ = _operator(operator.neg), _operator(operator.pos)
    __abs__, __invert__ = _operator(operator.abs), _operator(operator.invert)

    __getitem__, __setitem__ = _calling(operator.getitem), _calling(operator.setitem)
    __delitem__, __contains__ = _calling(operator.delitem), _calling(operator.contains)
    __bool__, __int__, __float__, __complex__ = map(_calling, (bool, int, float, complex))
    __repr__, __str__ = _calling(repr), _calling(str)
    __format__, __bytes__ = _calling(format), _calling(bytes)
    __copy__ = _unbound("__copy__")

    def __deepcopy__(self, memo: object) -> Any:
        return self.__copy__()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return handed_out(self, "pickling").__reduce_ex__(protocol)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        array = handed_out(self, "conversion to an ndarray")
        is_wanted_here = _is_on_device(self) and is_asnumpy(sys._getframe(1))
        return np.array(array.get() if is_wanted_here else array, dtype, copy=copy)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if not _is_on_device(self):
            raise AttributeError("__cuda_array_interface__")
        return handed_out(self, "the CUDA array interface").__cuda_array_interface__

    @_ReflectedOnDevice
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(map(takes_stand_ins, inputs)):
            return NotImplemented
        if method == "__call__":
            return _through(self, ufunc, _detached(self, inputs), kwargs)
        return _through(self, getattr(ufunc, method), inputs, kwargs)

    def __cupy_override_elementwise_kernel__(self, kernel: Any, *args: Any, **kwargs: Any) -> Any:
        return _through(self, kernel, args, kwargs)

    def __array_function__(self, func: Any, types: Collection[type], args: Any, kwargs: Any) -> Any:
        if any(isinstance(value, Handle) for value in items_in([*args, *kwargs.values()])):
            return _through(self, func, _detached(self, args) if func is np.where else args, kwargs)
        # This one was given as `like`, or in a container that only the function looks into.
        if _is_on_device(self):
            return _plainly(self, getattr(sys.modules["cupy"], func.__name__), args, kwargs)
        return _plainly(self, getattr(func, "__wrapped__", func), args, kwargs)


# A `__getattr__` would slow down every use of a slot. With an `__array_namespace__`, xarray would
# allow it only that standard's indices.
_OF_MAPS = "filename flush mode offset".split()
_OF_CUPY = "cstruct get mdspan ptp reduced_view scatter_add scatter_max scatter_min set toDlpack"
_OF_NUMPY = *dir(np.ndarray), *dir(np.float64), *dir(np.int64)
_PUBLIC = [name for name in _OF_NUMPY if not name.startswith("_")]
for _name in {*_PUBLIC, *_OF_MAPS, *_OF_CUPY.split(), "__dlpack__", "__dlpack_device__"}:
    if _name not in vars(FusedArray):
        setattr(FusedArray, _name, _attribute(_name))


def _is_on_device(handle: Handle) -> bool:
    return handle._buffer.type.home is CUDA
