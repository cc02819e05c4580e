"""The stand-in: an array's operators, attributes and protocols, over a trace's rules."""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable, Collection, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._adapters.cupy import is_asnumpy, numpy_function
from .._adapters.routing import items_in
from .._plan.access import CUDA, Array, Ints
from . import copies, counts, functions, indexing, rules, transposes, writes
from .attempt import attempt
from .buffers import expose, extract, realize, trailing_shape
from .gather import Declined
from .methods import READERS, as_method, as_operator, as_operators
from .quick import quick_masked_write, quick_selection, quick_ufunc
from .state import Handle, Trace, array_behind, is_exposed, type_behind

# Functions that only call the attributes and methods of their first argument.
DUCK_TYPED = {np.shape, np.ndim, np.size, np.real, np.imag, np.flip, np.iscomplexobj, np.isrealobj}
DUCK_TYPED |= {np.transpose, np.swapaxes, np.moveaxis, np.rollaxis}
EXPOSING = ("data", "ctypes", "base", "resize")


def _copy(trace: Trace, array: Handle, order: str = "C") -> Handle:
    return copies.copy(trace, array, order)


def _clip(
    trace: Trace, array: Handle, min: object = None, max: object = None, out: object = None
) -> Handle:
    return functions.clip(trace, array, min, max, out=out)


def _part(name: str) -> property:
    def get(self: FusedArray) -> Array:
        trace = self._buffer.trace
        return attempt(trace, name, rule, operator.attrgetter(name), [self])

    def rule(trace: Trace, array: FusedArray) -> Handle:
        if array.dtype.kind == "c":
            indexing.current_view(array, f"the {name} part of a selection")
            return trace.stand_in(array._buffer, array._view, name)
        if name == "imag":
            raise Declined("it is a read-only array of zeros")
        return array

    def set_(self: FusedArray, value: object) -> None:
        attempt(self._buffer.trace, name, None, setattr, (self, name, value), written=[self])

    return property(get, set_)


class _ReflectedOnDevice:
    """NumPy asks the type for `__array_ufunc__`, and CuPy's operators ask the object. None makes
    those call our reflected operator, where they would else ask for the memory."""

    def __init__(self, method: Callable[..., Array]) -> None:
        self._method = method

    def __get__(self, handle: Handle | None, owner: type) -> Array:
        is_hidden = handle is not None and _is_on_device(handle)
        return None if is_hidden else self._method.__get__(handle, owner)


class FusedArray(Handle):
    """Stands for an array inside a fused function, and for the computed array afterwards."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]
    __pandas_priority__ = 5000  # so that `column + x` comes here, and is done with the array

    def _plain(self) -> Array:
        return expose(self, "a call of cuwhere that keeps its array")

    def _computed(self, cause: str, to_write: bool = False) -> Array:
        """Its array, for a caller that keeps no view of it."""
        buffer, trace = self._buffer, self._buffer.trace
        with trace.lock:
            if trace.observer:
                trace.observer.needs_values(cause)
            realize(cause, [buffer], [buffer] * to_write)
        return array_behind(self)

    def _attribute(self, name: str) -> Array:
        """One that reads no item. That of plain memory is asked each time, as it may be set."""
        buffer = self._buffer
        if not buffer.simple or buffer.mask or buffer.trace.is_over:
            if is_exposed(buffer):
                return getattr(self._plain(), name)
            if buffer.mask is not None and name != "dtype":
                with buffer.trace.lock:
                    extract(buffer, f"the {name} of a selection")
        return getattr(type_behind(self).access, name)

    @property
    def shape(self) -> Ints:
        return self._attribute("shape")

    @shape.setter
    def shape(self, value: Ints) -> None:
        expose(self, "setting a shape").shape = value

    @property
    def dtype(self) -> np.dtype:
        dtype = self._attribute("dtype")
        return np.empty(0, dtype).real.dtype if self._part else dtype

    @property
    def ndim(self) -> int:
        buffer = self._buffer
        return len(self.shape) if buffer.mask is None else 1 + len(trailing_shape(buffer))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def strides(self) -> Ints:
        return self._attribute("strides")

    @property
    def device(self) -> Array:
        access = self._buffer.node.type.access
        return sys.modules["cupy"].cuda.Device(access.device) if access.home is CUDA else "cpu"

    @property
    def flags(self) -> Array:
        if not _is_on_device(self):  # where they can be set
            return self._computed("flags", to_write=True).flags
        shape, strides = self.shape, self.strides
        flags = np.lib.stride_tricks.as_strided(np.empty(0, self.dtype), shape, strides).flags
        return SimpleNamespace(c_contiguous=flags.c_contiguous, f_contiguous=flags.f_contiguous)

    def __index__(self) -> int:
        if self.ndim:  # NumPy tries this on every index
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(self._computed("use as an integer"))

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        if self.ndim < 2:
            return iter(expose(self, "a loop over items"))
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: object) -> Array:
        if type(index) is FusedArray and (selection := quick_selection(self, index)) is not None:
            return selection
        return attempt(self._buffer.trace, "indexing", indexing.get_item, _get_item, (self, index))

    def __setitem__(self, index: object, value: object) -> None:
        if type(index) is FusedArray and quick_masked_write(self, index, value):
            return
        trace, args = self._buffer.trace, (self, index, value)
        attempt(trace, "assignment", indexing.set_item, operator.setitem, args, written=[self])

    __add__, __radd__, __iadd__ = as_operators("add")
    __sub__, __rsub__, __isub__ = as_operators("sub")
    __mul__, __rmul__, __imul__ = as_operators("mul")
    __truediv__, __rtruediv__, __itruediv__ = as_operators("truediv")
    __floordiv__, __rfloordiv__, __ifloordiv__ = as_operators("floordiv")
    __mod__, __rmod__, __imod__ = as_operators("mod")
    __pow__, __rpow__, __ipow__ = as_operators("pow")
    __matmul__, __rmatmul__, __imatmul__ = as_operators("matmul")
    __and__, __rand__, __iand__ = as_operators("and")
    __or__, __ror__, __ior__ = as_operators("or")
    __xor__, __rxor__, __ixor__ = as_operators("xor")
    __lshift__, __rlshift__, __ilshift__ = as_operators("lshift")
    __rshift__, __rrshift__, __irshift__ = as_operators("rshift")
    __divmod__, __rdivmod__ = as_operator(divmod), as_operator(divmod, -1)
    __lt__, __le__ = as_operator(operator.lt), as_operator(operator.le)
    __gt__, __ge__ = as_operator(operator.gt), as_operator(operator.ge)
    __eq__, __ne__ = as_operator(operator.eq), as_operator(operator.ne)
    __neg__, __pos__ = as_operator(operator.neg), as_operator(operator.pos)
    __abs__, __invert__ = as_operator(operator.abs), as_operator(operator.invert)

    __bool__, __int__ = as_method("__bool__"), as_method("__int__")
    __float__ = as_method("__float__")
    __complex__ = as_method("__complex__")
    __repr__, __str__ = as_method("__repr__"), as_method("__str__")
    __format__ = as_method("__format__")
    __contains__, __delitem__ = as_method("__contains__"), as_method("__delitem__")
    __copy__ = as_method("__copy__", copies.copy)

    astype, copy = as_method("astype", copies.astype), as_method("copy", _copy)
    clip = as_method("clip", _clip)
    any, all = as_method("any", counts.any_), as_method("all", counts.all_)
    fill, round = as_method("fill", writes.fill), as_method("round", functions.round_)
    transpose = as_method("transpose", transposes.transposed)
    swapaxes = as_method("swapaxes", transposes.swapped)
    real, imag = _part("real"), _part("imag")

    @property
    def flat(self) -> Array:
        return expose(self, ".flat").flat

    @flat.setter
    def flat(self, value: object) -> None:
        self._computed(".flat", to_write=True).flat = value

    @property
    def T(self) -> Array:
        return self.transpose()

    @property
    def mT(self) -> Array:
        return np.matrix_transpose(self)

    def __getattr__(self, name: str) -> Array:
        """The array's other methods and attributes. One that it lacks computes nothing."""
        if name.startswith("_") and name not in ("__dlpack__", "__dlpack_device__"):
            raise AttributeError(f"'FusedArray' object has no attribute {name!r}")
        buffer = self._buffer
        library = sys.modules["cupy"] if _is_on_device(self) else np
        example = library.ndarray if buffer.leaf is None else array_behind(self)
        if not hasattr(example, name):
            raise AttributeError(f"'{library.__name__}.ndarray' object has no attribute {name!r}")
        if name not in EXPOSING and callable(getattr(example, name)):
            return functools.partial(as_method(name), self)
        return getattr(expose(self, f".{name}"), name)

    def __deepcopy__(self, memo: object) -> Array:
        return self.__copy__()

    def __reduce_ex__(self, protocol: Array) -> Array:
        return expose(self, "pickling").__reduce_ex__(protocol)

    def __array__(self, dtype: Array = None, copy: bool | None = None) -> np.ndarray:
        if _is_on_device(self) and is_asnumpy(sys._getframe(1)):
            return self.get()
        if copy or (dtype is not None and np.dtype(dtype) != self.dtype):
            return np.array(self._computed("np.array"), dtype, copy=copy)
        return np.asarray(expose(self, "conversion to an ndarray"))

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if not _is_on_device(self):
            raise AttributeError("__cuda_array_interface__")
        return expose(self, "the CUDA array interface").__cuda_array_interface__

    @_ReflectedOnDevice
    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, **kwargs: Any
    ) -> Array:
        trace, function = self._buffer.trace, getattr(ufunc, method)
        is_usual = method == "__call__" and not kwargs and ufunc.nout == 1 and not ufunc.signature
        if is_usual and (result := quick_ufunc(trace, ufunc, inputs)) is not None:
            return result
        rule = functools.partial(_ufunc_rule, ufunc) if method == "__call__" else None
        written = [*kwargs.get("out", ()), *inputs[: method == "at"]]
        return attempt(trace, ufunc.__name__, rule, function, inputs, kwargs, written)

    def __cupy_override_elementwise_kernel__(
        self, kernel: Array, *args: object, **kwargs: Any
    ) -> Array:
        function, trace = numpy_function(kernel), self._buffer.trace
        inputs, outs = args[: kernel.nin], args[kernel.nin :] or (kwargs.get("out"),)

        def rule(trace: Trace, *_: object, out: object = None, **keywords: Any) -> Array:
            if function is np.where:
                return functions.where(trace, *inputs, out=outs[0], **keywords)
            return rules.ufunc(trace, function, *inputs, out=outs, **keywords)

        is_known = function is not None and kwargs.keys() <= {"out", "dtype"}
        # Only a ufunc is sure not to write to its inputs.
        written = outs if type(kernel).__name__ == "ufunc" else None
        return attempt(
            trace, kernel.name, rule if is_known else None, kernel, args, kwargs, written
        )

    def __array_function__(
        self, func: Callable[..., Array], types: Collection[type], args: Array, kwargs: Array
    ) -> Array:
        if func in DUCK_TYPED and args and args[0] is self:
            return func.__wrapped__(*args, **kwargs)  # type: ignore[attr-defined]
        if func is np.result_type:
            return func(*(a.dtype if isinstance(a, FusedArray) else a for a in args))
        function, name = func, func.__name__
        if not any(isinstance(value, Handle) for value in items_in([*args, *kwargs.values()])):
            function = functools.partial(_in_library_of, self, func)
        written = [*args[1:], *kwargs.values()] if name in READERS else None
        rule = functions.RULES.get(func)
        return attempt(self._buffer.trace, f"np.{name}", rule, function, args, kwargs, written)


def _is_on_device(handle: Handle) -> bool:
    return handle._buffer.node.type.home is CUDA


def _ufunc_rule(ufunc: np.ufunc, trace: Trace, *inputs: object, **kwargs: Any) -> Array:
    if not kwargs.keys() <= {"out", "where", "dtype"}:
        raise Declined("it has other keywords than out, where and dtype")
    return rules.ufunc(trace, ufunc, *inputs, **kwargs)


def _get_item(array: Array, index: Array) -> Array:
    """CuPy's item is a view, where NumPy's is a scalar that keeps its value."""
    result = array[index]
    is_view = isinstance(array, np.ndarray) or any(part is Ellipsis for part in items_in([index]))
    return result if is_view or result.ndim else result.copy()


def _in_library_of(
    like: Handle, func: Callable[..., Array], *args: object, **kwargs: object
) -> Array:
    """For `like=`, and for stand-ins in a container that only the function itself looks into."""
    example = (sys.modules["cupy"] if _is_on_device(like) else np).empty(0)
    return example.__array_function__(func, (type(example),), args, kwargs)
