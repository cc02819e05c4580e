"""Other libraries' functions, unedited, give the same answers under `fuse`."""

import numpy as np
import pytest

import cuwhere
from asv_bench.benchmarks import real_functions
from asv_bench.benchmarks.real_functions import FUNCTIONS, IN_PART, NOT_AT_ALL, WHOLE, finding

SIDE = 24


def call_of(name):
    pytest.importorskip(name.replace(":", ".").partition(".")[0])
    return real_functions.call_of(name, SIDE)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_answer_is_the_plain_one(name, launches):
    function, arguments = call_of(name)
    fused = cuwhere.fuse(function)
    fused.check(*arguments)
    if finding(fused.explain(*arguments)).fused == WHOLE:
        assert "cpu" in launches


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
    with np.errstate(all="ignore"):
        expected = function(*arguments)
    assert cuwhere.fuse(function)(*arguments).tobytes() == expected.tobytes()
    assert launches == ["cpu"]


@pytest.mark.parametrize(
    "function, fused, begins_with_asarray",
    [
        (lambda x: np.where(x > 0, x, 0), WHOLE, False),
        (lambda x: np.roll(x, 1) + 1, IN_PART, False),
        (lambda x: np.asarray(x + 1) + 1, IN_PART, False),
        (lambda x: np.asarray(x) + 1, NOT_AT_ALL, True),
        (lambda x: np.cumsum(x), NOT_AT_ALL, False),
    ],
)
def test_explanations_are_classed_rightly(function, fused, begins_with_asarray):
    found = finding(cuwhere.fuse(function).explain(np.ones(100)))
    assert (found.fused, found.begins_with_asarray) == (fused, begins_with_asarray)


def test_the_command_prints_each_function_and_the_counts(monkeypatch, capsys):
    pytest.importorskip("pvlib")
    monkeypatch.setattr("sys.argv", ["", "--side", str(SIDE), "schlick", "martin_ruiz"])
    real_functions.main()
    output = capsys.readouterr().out
    assert "2 functions pass check, and fuse: 1 whole, 0 in part, 1 not at all" in output
    assert "1 begin with asarray" in output
