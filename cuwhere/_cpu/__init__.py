"""The host back end, as the executor sees it. Nothing heavy loads before the first launch."""

from __future__ import annotations

import functools
import os
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from .._plan.structure import Pass
from .._plan.tape import Ufunc
from .._settings import settings
from . import spare
from .loading import loading
from .loops import holds

if TYPE_CHECKING:
    from .launch import Launcher

# Steps and leaves in one pass: enough for 400 operations, each with a cast and a scalar.
LIMIT = 1280


@functools.cache
def refusal() -> str | None:
    disabled = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")
    return "NUMBA_DISABLE_JIT is set" if disabled else None


def computes(ufunc: Ufunc, dtypes: tuple[np.dtype, ...]) -> bool:
    return holds(ufunc.function, dtypes)


def limit(ndim: int, leaves: object, outputs: int) -> int:
    return LIMIT


@functools.cache
def _launcher_type() -> type[Launcher]:
    with loading():
        from .launch import Launcher

    return Launcher


def launcher(one_pass: Pass) -> Launcher:
    settings.allowance, spare.may_load = 0, True
    return _launcher_type()(one_pass)


@functools.cache
def index_kernels() -> ModuleType:
    with loading():
        from . import indices

    return indices
