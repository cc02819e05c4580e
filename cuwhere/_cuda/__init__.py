"""The device back end, as the executor sees it. `geometry` and `source` need no CuPy."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any

import numpy as np

from .._plan.structure import Pass
from .._plan.tape import Ufunc
from .evaluate import has_function

LIMIT = 96  # steps and leaves in one kernel, which is unrolled several times over
PARAMETER_BYTES = 4096


def refusal() -> str | None:
    import cupy

    return "the kernels use PTX, which ROCm cannot compile" if cupy.cuda.runtime.is_hip else None


def computes(ufunc: Ufunc, dtypes: tuple[np.dtype, ...]) -> bool:
    return has_function(ufunc.function.__name__, dtypes)


def limit(ndim: int, terms: int) -> int:
    """Few enough that the parameters fit, even if all were arrays; a plain `where` has six."""
    each = 8 * (5 + ndim + terms * (ndim + 5))
    return max(min(LIMIT, (PARAMETER_BYTES - 64 - 24 * ndim) // each - 1), 6)


def launcher(one_pass: Pass) -> Any:
    from .launch import Launcher

    return Launcher(one_pass)


@functools.cache
def index_kernels() -> ModuleType:
    from . import indices

    return indices
