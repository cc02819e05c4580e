"""The proxy as code that is not rewritten meets it: through an array's protocols.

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

from ..._adapters.cupy import is_asnumpy
from ..._adapters.nests import NESTS, items_in, replaced
from ..._adapters.operations import Args, Function, Keywords
from ..._graph.ufuncs import OPERATORS
from ..._plan.access import CUDA, Ints
from ..._plan.overlap import bounds_meet
from ..replay.barrier import handed_out, real_item
from ..replay.calls import NO_KEYWORDS, computed
from ..replay.programs import shape_of
from ..replay.proxy import Proxy, adopt, dtype_of, is_on_device
from ..replay.trace import Trace, current
from ..replay.values import arrays_in, is_array
from ..rules.gather import is_traced
from ..rules.ufuncs import IN_PLACE
from ..wrappers.protocol import takes_proxies
from .callees import prepared
from .containers import example_of
from .nameless import may_show, reused
from .readings import is_rewritten

COPIED = 32768  # a real operand of fewer items is copied, so that the operation can wait


def _through(proxy: Proxy, function: Function, args: Args, kwargs: Keywords = NO_KEYWORDS) -> Any:
    """Make a call as a hook would, for code that is not rewritten.

    The caller may use a real array at any time, unseen. So nothing stays pending on one that it
    has, and it is given none that the trace knows.
    """
    trace = proxy._trace
    if trace.is_paused or current.get(None) is not trace:
        return _plainly(proxy, function, args, kwargs)
    barriers, given = trace.barriers, items_in([proxy, *args, *kwargs.values()])
    result = prepared(trace, function, args, kwargs)()
    if trace.is_recording:
        return result
    theirs, results = [*filter(is_array, given)], arrays_in(trace, [result])
    if results is None or trace.barriers != barriers or _any_is_theirs(results, theirs):
        return replaced(_plainly(proxy, lambda same: same, [result], {}), real_item, NESTS)
    computed(trace, "an operand that opaque code holds", theirs, theirs)
    proxies = {id(h._array): h for h in given if isinstance(h, Proxy)}
    return replaced(result, lambda value: _covered(trace, value, proxies))


def _any_is_theirs(results: Args, theirs: Args) -> bool:
    for result in results:
        array = result._array if isinstance(result, Proxy) else result
        if array is None:
            continue
        is_uncovered = not (is_traced(array.dtype) and array.size) and array.base is not None
        if is_uncovered or any(bounds_meet(array, other) for other in theirs):
            return True
    return False


def _covered(trace: Trace, value: Any, proxies: dict[int, Proxy]) -> Any:
    if isinstance(value, Proxy) and value._form.is_scalar:
        computed(trace, "a scalar that opaque code holds", [value])
        return real_item(value)
    if not (is_array(value) and is_traced(value.dtype) and value.size):
        return value
    return proxies[id(value)] if id(value) in proxies else adopt(trace, value)


def _plainly(proxy: Proxy, function: Function, args: Args, kwargs: Keywords) -> Any:
    def array(value: Any) -> Any:
        return handed_out(value, function) if isinstance(value, Proxy) else real_item(value)

    handed_out(proxy, function)
    args, kwargs = replaced((tuple(args), dict(kwargs)), array, NESTS)
    return real_item(function)(*args, **kwargs)


def _detached(proxy: Proxy, operands: Args) -> list[Any]:
    """Return operands that are only read, with a copy of each small real array."""

    def detached(value: Any) -> Any:
        if not (type(value) is np.ndarray and value.size < COPIED and value.flags.forc):
            return value
        computed(proxy._trace, "a copy", [value])
        return _covered(proxy._trace, value.copy("K"), {}) if value.ndim else value[()]

    trace = proxy._trace
    is_deferring = not (trace.is_paused or trace.is_recording) and current.get(None) is trace
    return [*map(detached, operands)] if is_deferring else [*operands]


def _operator(function: Function, step: int = 1) -> Function:
    """Return the operator's method, which is the reflected one if `step` is -1."""

    def method(self: Proxy, *other: Any) -> Any:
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
    """Return the operator's methods: plain, reflected and in place."""

    def in_place(self: Proxy, other: object) -> Any:
        own = function if self._form.is_scalar else IN_PLACE[function]
        return _through(self, own, (self, *_detached(self, [other])))

    return _operator(function), _operator(function, -1), in_place


def _calling(function: Function) -> Function:
    return lambda self, *args: _through(self, function, (self, *args))


@functools.cache
def _unbound(name: str) -> Function:
    def method(self: ArrayProxy, *args: object, **kwargs: object) -> Any:
        return _through(self, self._method(name), args, kwargs)

    method.__name__ = name
    return method


def _is_asked_by_protocol() -> bool:
    """Return whether `typing` is asking.

    Python 3.11 gets each attribute of a runtime protocol, only to see that it is there.
    """
    return sys._getframe(2).f_globals.get("__name__") == "typing"


def _attribute(name: str) -> property:
    def get(self: ArrayProxy) -> Any:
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

    def __get__(self, proxy: Proxy | None, owner: type) -> Any:
        is_hidden = proxy is not None and is_on_device(proxy) and not _is_asked_by_protocol()
        return None if is_hidden else self._method.__get__(proxy, owner)


def _metadata(name: str, pending: Callable[[Proxy], Any]) -> property:
    def get(self: Proxy) -> Any:
        array = self._array
        return pending(self) if array is None else getattr(array, name)

    return property(get)


def _strides(proxy: Proxy) -> Ints:
    shape, trace = shape_of(proxy, "the strides of a selection"), proxy._trace
    is_derived = proxy._form.view or (proxy._recipe and proxy._form.part is None)
    if 1 in shape and is_derived and not trace.is_recording:
        computed(trace, "its strides", [proxy])  # only NumPy knows that of an axis of one item
        return proxy._array.strides
    return proxy._form.type.access.strides


def _device(proxy: Proxy) -> Any:
    access = proxy._form.type.access
    return sys.modules["cupy"].cuda.Device(access.device) if access.home is CUDA else "cpu"


class ArrayProxy(Proxy):
    """Stands for an array inside a fused function."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]
    __pandas_priority__ = 5000  # so that `column + x` comes here, and is done with the array

    shape = _metadata("shape", lambda self: shape_of(self, "the shape of a selection"))
    dtype, ndim = _metadata("dtype", dtype_of), _metadata("ndim", operator.attrgetter("_form.ndim"))
    strides, device = _metadata("strides", _strides), _metadata("device", _device)
    size = property(lambda self: math.prod(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Give the real array's class to a class pattern of `match`, which has no hook."""
        is_pattern = is_rewritten(sys._getframe(1).f_code)
        return type(example_of(self._trace, self)) if is_pattern else ArrayProxy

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
        is_wanted_here = is_on_device(self) and is_asnumpy(sys._getframe(1))
        return np.array(array.get() if is_wanted_here else array, dtype, copy=copy)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if not is_on_device(self):
            raise AttributeError("__cuda_array_interface__")
        return handed_out(self, "the CUDA array interface").__cuda_array_interface__

    @_ReflectedOnDevice
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(map(takes_proxies, inputs)):
            return NotImplemented
        if method == "__call__":
            return _through(self, ufunc, _detached(self, inputs), kwargs)
        return _through(self, getattr(ufunc, method), inputs, kwargs)

    def __cupy_override_elementwise_kernel__(self, kernel: Any, *args: Any, **kwargs: Any) -> Any:
        return _through(self, kernel, args, kwargs)

    def __array_function__(self, func: Any, types: Collection[type], args: Any, kwargs: Any) -> Any:
        if any(isinstance(value, Proxy) for value in items_in([*args, *kwargs.values()])):
            return _through(self, func, _detached(self, args) if func is np.where else args, kwargs)
        # This one was given as `like`, or in a container that only the function looks into.
        if is_on_device(self):
            return _plainly(self, getattr(sys.modules["cupy"], func.__name__), args, kwargs)
        return _plainly(self, getattr(func, "__wrapped__", func), args, kwargs)


# A `__getattr__` would slow down every use of a slot. With an `__array_namespace__`, xarray would
# allow it only that standard's indices.
_OF_MAPS = "filename flush mode offset".split()
_OF_CUPY = "cstruct get mdspan ptp reduced_view scatter_add scatter_max scatter_min set toDlpack"
_OF_NUMPY = *dir(np.ndarray), *dir(np.float64), *dir(np.int64)
_PUBLIC = [name for name in _OF_NUMPY if not name.startswith("_")]
for _name in {*_PUBLIC, *_OF_MAPS, *_OF_CUPY.split(), "__dlpack__", "__dlpack_device__"}:
    if _name not in vars(ArrayProxy):
        setattr(ArrayProxy, _name, _attribute(_name))
