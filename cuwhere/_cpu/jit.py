"""Compiles one variant of a kernel to a C function, through Numba's disk cache if it can."""

from __future__ import annotations

import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.extending import register_jitable

OPTIONS = {"error_model": "numpy", "boundscheck": False, "_nrt": False}

# Numba does not notice a change in another file, so every name carries a digest of them all.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]

helper = register_jitable(forceinline=True, no_cfunc_wrapper=True, **OPTIONS)


def kernel(make: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Decorate a function that returns a variant; all of that one's arguments are int64.

    A variant may close over numbers, strings and helpers only: anything else would pickle
    differently in each process and miss the cache.
    """

    @functools.cache
    def compiled(*variant: Any) -> Any:
        function = make(*variant)
        # One name and one signature each, or processes that share a cache can swap variants.
        words = re.findall(r"\w+", "_".join(map(str, variant)).replace("-", "minus"))
        function.__qualname__ = "_".join([make.__name__, *words, _DIGEST])
        signature = numba.void(*[numba.int64] * function.__code__.co_argcount)
        try:
            return numba.cfunc(signature, cache=True, **OPTIONS | options)(function)
        except Exception:  # no writable directory, or a damaged file; a real fault recurs below
            return numba.cfunc(signature, **OPTIONS | options)(function)

    return compiled
