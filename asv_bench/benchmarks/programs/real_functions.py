"""Unedited functions of five libraries, chosen by the rule above each list, fusing or not.

`CONVERTING[name](side)` and `DIRECT[name](side)` give a function and its arguments.
"""

from __future__ import annotations

import functools
import inspect
import pkgutil
from collections.abc import Callable, Mapping

import numpy as np

from ..harness.contenders import require
from ..harness.table import Case

NAMES = {
    # All of the module.
    "pvlib.atmosphere:{}": """
        alt2pres angstrom_alpha angstrom_aod_at_lambda bird_hulstrom80_aod_bb get_absolute_airmass
        get_relative_airmass gueymard94_pw kasten96_lt pres2alt rh_from_tdew tdew_from_rh
        windspeed_powerlaw""",
    # All that take an angle of incidence first.
    "pvlib.iam:{}": "ashrae interp* martin_ruiz* physical sapm schlick",
    # Every second one, in the order of the source.
    "thermofeel:calculate_{}": """
        relative_humidity_percent saturation_vapour_pressure_multiphase
        dew_point_from_relative_humidity utci_polynomial wbgt_simple bgt wind_speed_2m_liljegren*
        heat_force* excess_cold_factor humidex summer_simmer_index relative_strain_index
        apparent_temperature_radiation heat_index_simplified pmv*""",
    # The formulas of all two-dimensional models of `functional_models`.
    "astropy.modeling.functional_models:{}2D.evaluate": """
        AiryDisk Box Const Disk Ellipse Gaussian GeneralSersic Lorentz Moffat Planar RickerWavelet
        Ring Sersic TrapezoidDisk""",
    # Every second conversion from RGB, in alphabetical order, and all between XYZ, Lab and Luv.
    "skimage.color:rgb2{}": "gray* hsv* luv* xyz* ydbdr* ypbpr*",
    "skimage.color:{}": "lab2xyz* luv2xyz* xyz2lab* xyz2luv*",
    # All three adjustments.
    "skimage.exposure:adjust_{}": "gamma log sigmoid",
    # All three functions of arrays in `constants`, and all three of the softmax family.
    "scipy.constants:{}": "convert_temperature* lambda2nu* nu2lambda*",
    "scipy.special:{}": "log_softmax* logsumexp* softmax*",
    # All waveforms of a time.
    "scipy.signal:{}": "chirp* gausspulse* sawtooth* square* sweep_poly*",
    # Four common distributions that have no shape parameter.
    "scipy.stats:{}.pdf": "expon* laplace* logistic* norm*",
    "scipy.stats:{}.cdf": "expon* laplace* logistic* norm*",
}
CONVERTS = "*"  # marks a function that begins with a conversion, such as `np.asarray`
_MARKED = [form.format(name) for form, names in NAMES.items() for name in names.split()]
FUNCTIONS = [name.replace(CONVERTS, "") for name in _MARKED]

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
    "cossza rgb xyz image": (0, 1),
    "lab luv": (20, 60),
    "t": (0, 0.004),
    "x y ehi_sig ehi_accl": (-8, 8),
}
CONSTANTS: dict[str, object] = {
    **{"lambda0": 500.0, "lambda1": 380.0, "lambda2": 500.0},
    **{"height_reference": 10, "height_desired": 2, "exponent": 0.14},
    **{"theta_ref": [0, 30, 60, 90], "iam_ref": [1, 0.99, 0.9, 0]},
    "module": dict(B0=1, B1=-2.438e-3, B2=3.103e-4, B3=-1.246e-5, B4=2.112e-7, B5=-1.359e-9),
    **{"f0": 500.0, "t1": 0.004, "f1": 5000.0, "poly": [1e8, -2e5, 900.0]},
    "amplitude": np.array([1.5]),  # as a model passes it
    **{"old_scale": "Celsius", "new_scale": "Fahrenheit"},
    **dict.fromkeys("x_0 y_0 x_mean y_mean theta ellip slope slope_x slope_y".split(), 0.4),
    **dict.fromkeys("intercept gamma alpha sigma fwhm x_stddev width n b".split(), 1.5),
    **dict.fromkeys("radius x_width y_width y_stddev R_0 r_eff r_in a".split(), 4.0),
}
DEFAULT_WILL_NOT_DO = ("exponent", "gamma", "rh")  # with it, the call raises or does nothing
COLOURS = ("rgb", "xyz", "lab", "luv")  # which have three items to a pixel


def call_of(name: str, side: int) -> tuple[Callable[..., object], list[object]]:
    """The function, and arguments that are the same at every call."""
    require(name.partition(":")[0])
    function, rng = pkgutil.resolve_name(name), np.random.default_rng(0)
    ranges = {parameter: ends for group, ends in RANGES.items() for parameter in group.split()}
    constants = CONSTANTS | {"phase": rng.integers(0, 2, (side, side))}
    if name.endswith("logsumexp"):
        ranges["a"] = ranges["x"]
    if name.endswith(("sawtooth", "square")):
        ranges["t"] = (0, 100)  # radians, where the other waveforms take seconds

    def argument(parameter: str) -> object:
        if parameter not in ranges:
            return constants[parameter]
        shape = (side, side // 3, 3) if parameter in COLOURS else (side, side)
        return rng.uniform(*ranges[parameter], shape)

    parameters = inspect.signature(function).parameters.values()
    named = (p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    needed = [p.name for p in named if p.default is p.empty or p.name in DEFAULT_WILL_NOT_DO]
    return function, [*map(argument, needed)]


def _case(name: str, side: int) -> Case:
    function, arguments = call_of(name, side)
    return function, *arguments


def _cases(converting: bool) -> Mapping[str, Callable[[int], Case]]:
    chosen = (name for name, mark in zip(FUNCTIONS, _MARKED) if (CONVERTS in mark) == converting)
    return {name: functools.partial(_case, name) for name in chosen}


CONVERTING, DIRECT = _cases(True), _cases(False)
