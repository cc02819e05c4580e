"""Pickles that released versions wrote keep opening. The files are never rewritten."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
from backends import assert_identical

import cuwhere

A = np.arange(12, dtype="f4").reshape(3, 4) - 5
PROJECTED = A.T[:3, ::-1].repeat(2, 0)


def stored(name):
    return pickle.loads((Path(__file__).parent / "data" / name).read_bytes())


def test_format_1(host, launches):
    values = stored("format1.pickle")
    assert_identical(np.asarray(np.where(A > 0, values.pop("wrap"), 0)), np.where(A > 0, A, 0))
    assert launches == ["cpu"]
    expected = {
        "bits": [1, 0, 1, 1, 0, 1, 1],
        "big bits": [1, 0, 1, 1, 0, 1, 0, 0],
        "compare": A > 0,
        "isnan": [0, 1, 0],
        "isfinite": [1, 0, 0],
        "project": PROJECTED,
        "compare of project": PROJECTED >= 0.5,
    }
    assert values.keys() == expected.keys()
    for name, value in values.items():
        assert np.array_equal(host.where(True, value, False), expected[name]), name


def test_format_2(host):
    expected = np.clip(A * A, 0, 9).astype("f8") + np.frexp(A)[1] * (A > 0)
    assert_identical(stored("format2.pickle").materialize(), expected)


def test_new_pickles_name_only_what_stays():
    values = [*stored("format1.pickle").values(), stored("format2.pickle")]
    values += stored("format3.pickle").values()
    words = {word for _, word, _ in pickletools.genops(pickle.dumps(values)) if type(word) is str}
    modules = {word for word in words if word.startswith("cuwhere")}
    old = {f"cuwhere._{name}" for name in ("routing", "compare", "project", "affine")}
    assert modules == {"cuwhere", *old}
    assert cuwhere.Bits.__module__ == cuwhere.Expression.__module__ == "cuwhere"


def test_format_3(host):
    values = stored("format3.pickle")
    expected = np.add((A * 1j).imag.T[1:], 2, dtype="f8") > np.float32(1.5)
    assert_identical(values["expression"].materialize(), expected, layout=False)
    assert_identical(values["fused"](A, 0), np.fmax(A, 0))


def test_fused_functions(launches):
    functions = stored("fused.pickle")
    expected = {
        "decorated": np.where(A > 0, A, 0),
        "once": A * 2,
        "method": A * 3,
        "of a function": A / 2,
        "partial": np.fmax(0, A),
    }
    for values in (functions, pickle.loads(pickle.dumps(functions))):
        for name, function in values.items():
            assert_identical(function(A), expected[name], note=name)
    assert launches == ["cpu"] * 2 * len(expected)
