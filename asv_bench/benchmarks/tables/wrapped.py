"""Whole jobs on xarray's objects, pandas' frames and masked arrays, plain and under `fuse`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

import cuwhere

from ..harness.contenders import load_kernels, require
from ..harness.outcomes import Agreement, agreement, quietly
from ..harness.table import Case, Figures, Table
from ..harness.timing import peak_bytes, race, warm
from ..harness.workloads import FULL_SIZE, HOST_SIZE
from .fused import PEAK, explained

PLAIN = "the plain call"
JOBS = """climate_indices apparent_temperature quality_control enhanced_vegetation loan_features
    loan_labels loan_cleaning trip_speeds masked_ndvi sea_anomaly humidity""".split()
FIELDS = """order_margins patient_scores turbine_yield calcium_response radar_rain
    stacked_sky""".split()
UNPROMISING = ["regional_trends", "monthly_anomalies"]


def _case(module: str, row: str) -> Case:
    jobs = require(f"{__package__.rpartition('.')[0]}.programs.{module}")
    return jobs.CASES[row](max(HOST_SIZE / FULL_SIZE, 0.03))


def _is_same(ours: Any, theirs: Any) -> bool:
    if type(ours) is not type(theirs):
        return False
    if type(theirs) is tuple:
        return all(map(_is_same, ours, theirs))
    if isinstance(theirs, np.ma.MaskedArray):
        return _is_same(*((a.data, a.mask, a.fill_value) for a in (ours, theirs)))
    if isinstance(theirs, np.ndarray | np.generic | int | float):
        return agreement(np.asarray(ours), np.asarray(theirs)) == Agreement.EXACT
    return ours.identical(theirs) if hasattr(theirs, "identical") else ours.equals(theirs)


def _measure(module: str, row: str) -> Figures:
    load_kernels()
    function, *arguments = _case(module, row)
    ways = {"cuwhere": cuwhere.fuse(function), PLAIN: quietly(function)}
    # A job that stores columns gets a frame of its own each time, over the same memory.
    fresh = functools.partial(map, _shallow, arguments)
    calls = {name: lambda way=way: way(*fresh()) for name, way in ways.items()}
    warm(calls["cuwhere"])
    if not _is_same(calls["cuwhere"](), calls[PLAIN]()):
        raise AssertionError("the result is not the plain call's")
    figures = race(calls) | {PEAK.format(name): peak_bytes(call) for name, call in calls.items()}
    return figures | explained(ways["cuwhere"].explain(*fresh()))


def _shallow(value: Any) -> Any:
    return value.copy(deep=False) if hasattr(value, "columns") else value


def _table(module: str, rows: list[str]) -> Table:
    measure, case = (functools.partial(function, module) for function in (_measure, _case))
    return Table("job", rows, ["cuwhere", PLAIN], measure, case)


JOBS_TABLE = _table("wrapped_jobs", JOBS)
FIELDS_TABLE = _table("wrapped_fields", FIELDS)
UNPROMISING_TABLE = _table("wrapped_jobs", UNPROMISING)
