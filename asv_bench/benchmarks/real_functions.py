"""Unedited functions of five libraries under `fuse`: how much of each fuses, and what that gains.

    python -m asv_bench.benchmarks.real_functions [--side 512] [--explain] [PART_OF_A_NAME ...]

The functions are chosen by the rule above each list, whether or not they fuse.
"""

from __future__ import annotations

import argparse
import functools
import inspect
import pkgutil
import statistics
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import cuwhere

from .contenders import load_kernels
from .timing import nothing, race

NAMES = {
    # All of the module.
    "pvlib.atmosphere:{}": """
        alt2pres angstrom_alpha angstrom_aod_at_lambda bird_hulstrom80_aod_bb get_absolute_airmass
        get_relative_airmass gueymard94_pw kasten96_lt pres2alt rh_from_tdew tdew_from_rh
        windspeed_powerlaw""",
    # All that take an angle of incidence first.
    "pvlib.iam:{}": "ashrae interp martin_ruiz physical sapm schlick",
    # Every second one, in the order of the source.
    "thermofeel:calculate_{}": """
        relative_humidity_percent saturation_vapour_pressure_multiphase
        dew_point_from_relative_humidity utci_polynomial wbgt_simple bgt wind_speed_2m_liljegren
        heat_force excess_cold_factor humidex summer_simmer_index relative_strain_index
        apparent_temperature_radiation heat_index_simplified pmv""",
    # The formulas of all two-dimensional models of `functional_models`.
    "astropy.modeling.functional_models:{}2D.evaluate": """
        AiryDisk Box Const Disk Ellipse Gaussian GeneralSersic Lorentz Moffat Planar RickerWavelet
        Ring Sersic TrapezoidDisk""",
    # Every second conversion from RGB, in alphabetical order, and all three adjustments.
    "skimage.color:rgb2{}": "gray hsv luv xyz ydbdr ypbpr",
    "skimage.exposure:adjust_{}": "gamma log sigmoid",
    # All three functions of arrays in `constants`, and all three of the softmax family.
    "scipy.constants:{}": "convert_temperature lambda2nu nu2lambda",
    "scipy.special:{}": "log_softmax logsumexp softmax",
}
FUNCTIONS = [form.format(name) for form, names in NAMES.items() for name in names.split()]

# A parameter named here is a float64 array, drawn evenly from the range.
RANGES = {
    "altitude": (0, 4000),
    "pressure": (6e4, 1.03e5),
    "aod0 aod1 aod2 aod380 aod500 aod_bb": (0.02, 0.6),
    "airmass_relative airmass_absolute precipitable_water": (1, 5),
    "zenith aoi": (0, 100),
    "temp_air temp_dew val t2m mrt": (-10, 40),
    "relative_humidity rh": (5, 100),
    "wind_speed_reference va var wvp": (0.1, 5),
    "t2_k td_k mrt_k wbgt_k": (275, 315),
    "ssrd q lambda_ nu": (1, 900),
    "cossza rgb image": (0, 1),
    "x y ehi_sig ehi_accl": (-8, 8),
}
CONSTANTS: dict[str, object] = {
    **{"lambda0": 500.0, "lambda1": 380.0, "lambda2": 500.0},
    **{"height_reference": 10, "height_desired": 2, "exponent": 0.14},
    **{"theta_ref": [0, 30, 60, 90], "iam_ref": [1, 0.99, 0.9, 0]},
    "module": dict(B0=1, B1=-2.438e-3, B2=3.103e-4, B3=-1.246e-5, B4=2.112e-7, B5=-1.359e-9),
    "amplitude": np.array([1.5]),  # as a model passes it
    **{"old_scale": "Celsius", "new_scale": "Fahrenheit"},
    **dict.fromkeys("x_0 y_0 x_mean y_mean theta ellip slope slope_x slope_y".split(), 0.4),
    **dict.fromkeys("intercept gamma alpha sigma fwhm x_stddev width n b".split(), 1.5),
    **dict.fromkeys("radius x_width y_width y_stddev R_0 r_eff r_in a".split(), 4.0),
}
DEFAULT_WILL_NOT_DO = ("exponent", "gamma", "rh")  # with it, the call raises or does nothing
WHOLE, IN_PART, NOT_AT_ALL = "whole", "in part", "not at all"
ASARRAY = "conversion to an ndarray"  # as `explain` calls it


def call_of(name: str, side: int) -> tuple[Callable[..., object], list[object]]:
    """The function, and arguments that are the same at every call."""
    function, rng = pkgutil.resolve_name(name), np.random.default_rng(0)
    ranges = {parameter: ends for group, ends in RANGES.items() for parameter in group.split()}
    constants = CONSTANTS | {"phase": rng.integers(0, 2, (side, side))}
    if name.endswith("logsumexp"):
        ranges["a"] = ranges["x"]

    def argument(parameter: str) -> object:
        if parameter not in ranges:
            return constants[parameter]
        return rng.uniform(*ranges[parameter], (side, side, 3)[: 3 if parameter == "rgb" else 2])

    parameters = inspect.signature(function).parameters.values()
    needed = [p.name for p in parameters if p.default is p.empty or p.name in DEFAULT_WILL_NOT_DO]
    return function, [*map(argument, needed)]


class Finding(NamedTuple):
    fused: str  # WHOLE, IN_PART or NOT_AT_ALL
    reason: str  # the first line at which it left fusing, or else its count of passes
    begins_with_asarray: bool


def finding(explanation: str) -> Finding:
    heading, *events = (line.strip() for line in explanation.splitlines())
    exits = [event for event in events if not event[0].isdigit()]  # a pass begins with its count
    has_pass = len(exits) < len(events)
    fused = (IN_PART if exits else WHOLE) if has_pass else NOT_AT_ALL
    begins_with_asarray = bool(events) and events[0] in exits and ASARRAY in events[0]
    return Finding(fused, exits[0] if exits else heading.partition(": ")[2], begins_with_asarray)


def speed(function: Callable[..., object], arguments: list[object]) -> float:
    """How many times as fast the fused function is as the plain one, once both are warm."""
    sides = {"fused": cuwhere.fuse(function), "plain": function}
    calls = {side: functools.partial(call, *arguments) for side, call in sides.items()}
    with np.errstate(all="ignore"):
        for _ in range(2):  # a slow function is timed only twice, which must be after it compiles
            calls["fused"]()
        seconds = race(calls, between=nothing)
    return seconds["plain"] / seconds["fused"]


def summarize(findings: dict[str, Finding], speeds: dict[str, float]) -> None:
    counts = Counter(found.fused for found in findings.values())
    classes = ", ".join(f"{counts[fused]} {fused}" for fused in (WHOLE, IN_PART, NOT_AT_ALL))
    others = [speeds[name] for name, found in findings.items() if not found.begins_with_asarray]
    print(f"\n{len(findings)} functions pass check, and fuse: {classes}")
    print(f"{len(findings) - len(others)} begin with asarray")
    if others:
        print(f"median of the other {len(others)}: {statistics.median(others):.2f}x")
    worst = min(speeds, key=speeds.__getitem__)
    print(f"worst: {speeds[worst]:.2f}x, {worst}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=[""], help="only names that hold one of these")
    parser.add_argument("--side", type=int, default=512, help="of each square array")
    parser.add_argument("--explain", action="store_true", help="print each explanation in full")
    options = parser.parse_args()
    names = [name for name in FUNCTIONS if any(part in name for part in options.parts)]
    if not names:
        parser.error(f"no function's name holds any of {options.parts}")
    load_kernels()
    findings, speeds = {}, {}
    for name in names:
        function, arguments = call_of(name, options.side)
        fused = cuwhere.fuse(function)
        fused.check(*arguments)
        explanation = fused.explain(*arguments)
        found = findings[name] = finding(explanation)
        speeds[name] = speed(function, arguments)
        why = explanation if options.explain else found.reason
        print(f"{name:62} {found.fused:10} {speeds[name]:5.2f}x  {why}", flush=True)
    summarize(findings, speeds)


if __name__ == "__main__":
    main()
