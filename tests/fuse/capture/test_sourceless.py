"""A function with no source is fused only if nothing that it names can tell."""

import ast
import importlib.util
import inspect
import io
import math

import numpy as np
import pytest
from backends import assert_identical
from fusing import X, Y, same_as_plain
from sources import executed, without_source

from asv_bench.benchmarks.programs.functions import srgb_to_linear
from cuwhere import fuse
from cuwhere._fuse.capture.array_proxy import ArrayProxy


def defined(body, **names):
    namespace = {"np": np, "math": math, "io": io, "SCALE": 2.5, "TABLE": Y, **names}
    return without_source(f"def f(x):\n {body}", namespace)["f"]


def test_the_readmes_function_is_one_pass():
    function = without_source(inspect.getsource(srgb_to_linear), {"np": np})["srgb_to_linear"]
    assert same_as_plain(function, abs(X)) == 1


@pytest.mark.parametrize(
    "body",
    [
        "return np.where(x > 0, abs(x) * SCALE, np.pi * len(x))",
        "x[x < 0] = math.sqrt(2); return x.astype(np.float64)",
        "out = np.zeros_like(x); out[x > 0] = 1; return [out * k for k in range(2)]",
    ],
)
def test_what_reaches_a_proxy_by_dispatch_is_fused(backend, body):
    assert same_as_plain(defined(body), X, backend=backend) == 1


def test_cupys_names_are_fused(device, launches):
    function = defined("return cupy.where(x > 0, cupy.abs(x), 0)", cupy=device.xp)
    assert_identical(device.get(fuse(function)(device.put(X))), np.where(X > 0, abs(X), 0))
    assert launches == ["cuda"]


@pytest.mark.parametrize(
    "body, why",
    [
        ("return np.asarray(x) + 1", "np.asarray"),
        ("return x + TABLE", "TABLE"),
        ("return helper(x + 1)", "helper"),
        ("return x + isinstance(x, np.ndarray)", "isinstance|ndarray"),
        ("return x + (type(x) is np.ndarray)", "type|ndarray"),
        ("return x + len(x.__class__.__name__)", "__class__"),
        ("return io.BytesIO().write(x + 1)", "io.BytesIO|write"),
        ("return (lambda: x + 1)()", "nested function"),
        ("global kept; kept = x + 1", "kept"),
    ],
)
def test_anything_else_runs_plainly_and_explain_says_why(body, why):
    function = defined(body, helper=lambda x: x * 2)
    assert same_as_plain(function, X) == 0
    text = fuse(function).explain(X)
    assert "ran plainly, as it has no source" in text
    assert any(word in text for word in why.split("|"))


def test_other_arguments_than_arrays_and_numbers_run_plainly():
    labelled = pytest.importorskip("xarray").DataArray(X)
    assert "given a DataArray" in fuse(defined("return x + 1")).explain(labelled)
    assert "given a list" in fuse(defined("return x[0] + 1")).explain([X])


def test_a_helper_with_no_source_is_opaque():
    helper = defined("return x + isinstance(x, np.ndarray)")
    assert same_as_plain(lambda x: helper(x + 1) * 2, X) == 2


def test_a_file_that_has_changed_since_it_was_imported_is_not_believed(tmp_path):
    text = (
        "import numpy as np\ndef f(x):\n return x + {0}\ndef g(x):\n return np.asarray(x) + {0}\n"
    )
    (path := tmp_path / "edited.py").write_text(text.format(1))
    spec = importlib.util.spec_from_file_location("edited", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    path.write_text(text.format(2))
    assert (same_as_plain(module.f, X), same_as_plain(module.g, X)) == (1, 0)
    assert "its source is not the code that runs" in fuse(module.g).explain(X)


def test_only_a_functions_own_lines_are_parsed(tmp_path):
    text = """import numpy as np
class Model:
    __scale = 2

    @staticmethod
    def f(x):
        return np.asarray(
            x * Model.__scale
        )
"""
    (path := tmp_path / "edited.py").write_text(text)
    spec = importlib.util.spec_from_file_location("edited", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    path.write_text(f"{text}def unfinished(")
    assert same_as_plain(module.Model.f, X) == 1


def test_a_notebook_has_source():
    """It compiles each statement of a cell alone, so the function knows nothing of the import."""
    cell, namespace = "import numpy as np\ndef f(x):\n    return np.asarray(x) + 1\n", {}
    executed(cell, name="<a cell>")
    for statement in ast.parse(cell).body:
        exec(compile(ast.Module([statement], []), "<a cell>", "exec"), namespace)
    assert same_as_plain(namespace["f"], X) == 1


@pytest.mark.parametrize(
    "body",
    [
        "z = x.astype('f4', copy=False); z = z.copy() if z is x else z; z += 1; return z",
        "base = x[:0].base; x += 1; base[0] = 7; return x * 2",
    ],
)
def test_another_way_to_an_argument_is_that_argument(body):
    function = defined(body)
    assert "ran plainly" not in fuse(function).explain(X.copy())
    same_as_plain(function, X)


def test_a_proxy_has_every_public_attribute_of_an_array(backend, tmp_path):
    arrays = backend.put(np.ones(2)), np.memmap(tmp_path / "map", "f4", "w+", shape=2)
    values = *arrays, *(np.dtype(code).type(0) for code in "?bBlLefdFD")
    names = {name for value in values for name in dir(value) if not name.startswith("_")}
    assert names <= {*dir(ArrayProxy)}
