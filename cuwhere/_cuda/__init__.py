"""The device back end, as the executor sees it. `geometry` and `source` need no CuPy."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from .._plan.access import CUDA, Access
from .._plan.structure import Pass
from .._plan.tape import Ufunc
from .functions import has_function
from .version import checked_cupy

if TYPE_CHECKING:
    from .launch import Launcher

LIMIT = 96  # steps and leaves in one kernel, which is unrolled several times over
PARAMETER_BYTES = 4096


def refusal() -> str | None:
    is_rocm = checked_cupy().cuda.runtime.is_hip
    return "the kernels use PTX, which ROCm cannot compile" if is_rocm else None


def computes(ufunc: Ufunc, dtypes: tuple[np.dtype, ...]) -> bool:
    return has_function(ufunc.function, dtypes)


def limit(ndim: int, leaves: Sequence[Access], outputs: int) -> int:
    """Few enough that the parameters fit; a plain `where` has six."""
    ndim = max(ndim, 1)
    each = 8 * (5 + ndim)  # at most, for an array or a term; see `kernels/address.cuh`
    room = PARAMETER_BYTES - 8 * (9 + 3 * ndim) - outputs * each
    sizes = [each * (1 + len(leaf.terms)) if leaf.home is CUDA else 32 for leaf in leaves]
    return LIMIT if sum(sizes) <= room else max(min(room // max(*sizes, each), LIMIT), 6)


def launcher(one_pass: Pass) -> Launcher:
    from .launch import Launcher

    return Launcher(one_pass)


@functools.cache
def index_kernels() -> ModuleType:
    from . import indices

    return indices
