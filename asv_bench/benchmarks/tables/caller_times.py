"""The caller's own time for whole functions on a GPU, which is the call's time on most sizes."""

from __future__ import annotations

import functools
import pkgutil
from collections.abc import Mapping

import numpy as np

import cuwhere

from ..harness.contenders import Call, require
from ..harness.cuda import SIMULATOR, gpu, gpu_name
from ..harness.table import Figures, Table
from ..harness.timing import TINY, race_batches
from ..programs import repeated_programs
from . import device_calls
from .launches import only_the_host

CONTENDERS = ["cuwhere", "cupy"]
SIZE = 32 * 32
LAUNCH = 4e-6  # seconds that the driver is assumed to take, where it is simulated
LAUNCHES = "{} launches"
WARM_CALLS = 8

# Twelve at equal steps, by name, of the Python functions of `cupy` and of its SciPy's `special`,
# `stats` and `ndimage` that take a float image alone, launch three kernels or more, and wait for
# none. Sorts, joins, histograms, labellings and linear algebra were left out beforehand.
_OF_CUPY = "cumprod cumsum isneginf nancumprod nanstd ptp trapz var".split()
_OF_NDIMAGE = "laplace spline_filter standard_deviation variance".split()
FUNCTIONS = [f"cupy.{name}" for name in _OF_CUPY]
FUNCTIONS += [f"cupyx.scipy.ndimage.{name}" for name in _OF_NDIMAGE]


def _race(calls: Mapping[str, Call]) -> Figures:
    for call in [*calls.values()] * WARM_CALLS:
        call()
    launches = dict.fromkeys(calls, 0)
    for name, call in calls.items() if gpu_name() == SIMULATOR else ():
        with require(SIMULATOR).record() as trace:
            call()
        launches[name] = len(trace.launches)
    with only_the_host():
        times = race_batches(calls, [[()] * 5] * (1 if TINY else 40))
    figures = {name: times[name] + LAUNCH * launches[name] for name in calls}
    return figures | {LAUNCHES.format(name): count for name, count in launches.items()}


def _program(row: str) -> Figures:
    if row == "black_scholes":
        require("scipy.special")
    return _race(device_calls.spelt_with_cupy(repeated_programs, row, SIZE, CONTENDERS).calls)


def _function(row: str) -> Figures:
    image = gpu().asarray(np.random.default_rng(0).uniform(0.1, 0.9, (32, 32)).astype("f4"))
    plain = pkgutil.resolve_name(row)
    fused = cuwhere.fuse(plain)
    fused.check(image)
    ways = {"cuwhere": fused, "cupy": plain}
    return _race({name: functools.partial(way, image) for name, way in ways.items()})


PROGRAMS = Table("program", [*repeated_programs.CASES], CONTENDERS, _program)
LIBRARY = Table("function", FUNCTIONS, CONTENDERS, _function)
