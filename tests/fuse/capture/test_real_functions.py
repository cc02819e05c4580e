"""Other libraries' functions, unedited, give the same answers under `fuse`."""

import numpy as np
import pytest
from fusing import assert_same

import cuwhere
from asv_bench.benchmarks.programs import real_functions
from asv_bench.benchmarks.programs.real_functions import FUNCTIONS

SIDE = 24
ONLY_A_MATRIX_PRODUCT = ["skimage.color:rgb2gray"]


def call_of(name):
    pytest.importorskip(name.replace(":", ".").partition(".")[0])
    return real_functions.call_of(name, SIDE)


def plain_result(name):
    function, arguments = call_of(name)
    with np.errstate(all="ignore"):
        return function(*arguments)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_answer_is_the_plain_one(name, launches):
    function, arguments = call_of(name)
    assert_same(cuwhere.fuse(function)(*arguments), plain_result(name))
    assert ("cpu" in launches) == (name not in ONLY_A_MATRIX_PRODUCT)


@pytest.mark.parametrize(
    "name",
    [
        "pvlib.iam:physical",
        "thermofeel:calculate_saturation_vapour_pressure_multiphase",
        "astropy.modeling.functional_models:TrapezoidDisk2D.evaluate",
    ],
)
def test_elementwise_functions_take_one_pass(name, launches):
    function, arguments = call_of(name)
    cuwhere.fuse(function).check(*arguments)
    assert launches == ["cpu"]
