"""NumPy's memory handlers (NEP 49), which it offers only through its C API."""

from __future__ import annotations

import contextvars
import ctypes
from collections.abc import Sequence
from ctypes import PYFUNCTYPE, c_char, c_char_p, c_uint8, c_void_p, py_object, pythonapi

from numpy._core._multiarray_umath import _ARRAY_API  # type: ignore[import-not-found]

CAPSULE_NAME = b"mem_handler"
SET_HANDLER, GET_HANDLER, DEFAULT_HANDLER = 304, 305, 306  # places in NumPy's table of functions

_pointer_in = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi))
_new_capsule = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", pythonapi))
_table = ctypes.cast(_pointer_in(_ARRAY_API, None), ctypes.POINTER(c_void_p))
_set_handler = PYFUNCTYPE(py_object, py_object)(_table[SET_HANDLER])

current = PYFUNCTYPE(py_object)(_table[GET_HANDLER])
DEFAULT = py_object.from_address(_table[DEFAULT_HANDLER]).value


class _Handler(ctypes.Structure):
    _fields_ = (("name", c_char * 127), ("version", c_uint8), ("allocator", c_void_p * 5))


def default_allocator() -> int:
    """Return the address of NumPy's own five words: context, malloc, calloc, realloc and free."""
    return _pointer_in(DEFAULT, CAPSULE_NAME) + _Handler.allocator.offset


def context_with(name: str, allocator: Sequence[int], owner: object) -> contextvars.Context:
    """Return a context in which NumPy allocates with these five words. The handler and `owner`
    are never freed, as an array may outlive every module."""
    handler = _Handler(name.encode(), 1, tuple(allocator))
    pythonapi.Py_IncRef(py_object((handler, owner, CAPSULE_NAME)))
    context = contextvars.Context()
    context.run(_set_handler, _new_capsule(ctypes.addressof(handler), CAPSULE_NAME, None))
    return context
