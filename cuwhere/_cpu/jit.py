"""Compiles one variant of a kernel, through Numba's disk cache if it can."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import register_jitable

OPTIONS = {
    "error_model": "numpy",
    "boundscheck": False,
    "no_cpython_wrapper": True,
    "no_rewrites": True,
    "_nrt": False,
}

# Numba does not notice a change in another file, so every name carries a digest of them all.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]

helper = register_jitable(forceinline=True, no_cfunc_wrapper=True, **OPTIONS)


class Kernel(NamedTuple):
    address: int  # of a C function
    call: Callable[..., None]  # if compiled with a wrapper for Python
    owner: Any  # of the machine code


class _Cache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own first imports all its typing rules and SciPy, which takes half a second.
        # Machine code needs only the runtime's symbols.
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except Exception:  # a damaged file: compile again, and write over it
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, result)


def kernel(make: Callable[..., Any], **options: Any) -> Callable[..., Kernel]:
    """Decorate a function that returns a variant; all of that one's arguments are int64.

    A variant may close over numbers, strings and helpers only: anything else would pickle
    differently in each process and miss the cache.
    """

    @functools.cache
    def compiled(*variant: Any) -> Kernel:
        function = make(*variant)
        # One name and one signature each, or processes that share a cache can swap variants.
        words = re.findall(r"\w+", "_".join(map(str, variant)).replace("-", "minus"))
        function.__qualname__ = "_".join([make.__name__, *words, _DIGEST])
        dispatcher = numba.njit(**OPTIONS | options)(function)
        with contextlib.suppress(RuntimeError):  # no directory is writable
            dispatcher._cache = _Cache(function)
        signature = numba.void(*[numba.int64] * function.__code__.co_argcount)
        entry = dispatcher.compile(signature)
        result = dispatcher.overloads[signature.args]
        name = result.fndesc.llvm_cfunc_wrapper_name
        return Kernel(result.library.get_pointer_to_function(name), entry, dispatcher)

    return compiled
