"""Runs other libraries' own tests under `fuse`, with `min_size=0`. What passes plainly must pass.

    python tests/helpers/their_tests.py [SUITE ...]

A suite is a module or a package of tests, such as `numpy.ma.tests`. Each runs in two ways: with
every call that a test makes into the library fused, and with each test fused as a whole, which
keeps values pending from one call to the next. This file is also the pytest plugin that does so.
"""

import ast
import contextlib
import copy
import functools
import inspect
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import FunctionType, MethodType

import numpy as np
import pytest
import watching

import cuwhere
from cuwhere._fuse.capture.call import unseen
from cuwhere._fuse.capture.source import Unreadable, source_of

SUITES = [
    *(
        f"numpy.lib.tests.test_{name}"
        for name in """arraypad arraysetops function_base histograms index_tricks nanfunctions
        polynomial shape_base stride_tricks twodim_base type_check ufunclike""".split()
    ),
    *(f"numpy._core.tests.test_{name}" for name in ("numeric", "shape_base", "indexing")),
    *(f"numpy.ma.tests.test_{name}" for name in ("core", "extras")),
    "numpy.polynomial.tests",
    *(f"pandas.tests.test_{name}" for name in ("algos", "nanops", "take", "sorting")),
    *(f"pandas.tests.series.test_{name}" for name in ("arithmetic", "ufunc", "logical_ops")),
    *(f"pandas.tests.series.indexing.test_{name}" for name in ("where", "mask")),
    *(
        f"pandas.tests.series.methods.test_{name}"
        for name in "clip fillna between isin round astype".split()
    ),
    "pandas.tests.frame.methods.test_assign",
    "pandas.tests.frame.indexing.test_setitem",
    *(f"pandas.tests.copy_view.test_{name}" for name in ("setitem", "methods")),
    "pandas.tests.reductions.test_stat_reductions",
    "pandas.tests.arithmetic.test_numeric",
    *(f"xarray.tests.test_{name}" for name in ("dataarray", "dataset", "computation", "ufuncs")),
    *(f"scipy.special.tests.test_{name}" for name in ("logsumexp", "orthogonal")),
    *(f"scipy.signal.tests.test_{name}" for name in ("windows", "waveforms")),
    "scipy.ndimage.tests.test_measurements",
    "scipy.stats.tests.test_morestats",
]
WAYS = "calls", "whole"
LIBRARIES = "numpy", "pandas", "xarray", "scipy"


def pytest_addoption(parser):
    parser.addoption("--way", choices=WAYS)
    parser.addoption("--only", type=Path, help="run the tests that failed there, and plainly")
    parser.addoption("--outcomes", type=Path)


def quiet(function):
    """The function with no floating-point warning, even where a suite makes those errors. They
    would leave all the arithmetic to NumPy."""

    @unseen
    def call(*args, **kwargs):
        only_warns = {*np.geterr().values()} <= {"ignore", "warn"}
        with np.errstate(all="ignore") if only_warns else contextlib.nullcontext():
            return function(*args, **kwargs)

    return call


def fused(function):
    return quiet(cuwhere.fuse(function))


def wrapped_if_the_librarys(wrap, callee):
    """NumPy's error state is left to the test, as `fuse` has its own."""
    owner = getattr(callee, "__self__", None)
    is_of_arrays = isinstance(callee, np.ufunc) or isinstance(owner, np.ndarray | np.ufunc)
    package, *path = str(getattr(callee, "__module__", None)).split(".")
    is_for_tests = any("test" in name for name in path)
    is_served = is_of_arrays or (package in LIBRARIES and not is_for_tests)
    is_state = getattr(callee, "__name__", None) in ("seterr", "geterr", "errstate")
    return wrap(callee) if is_served and callable(callee) and not is_state else callee


class CallsWrapped(ast.NodeTransformer):
    def visit_Call(self, node):
        self.generic_visit(node)
        node.func = ast.copy_location(
            ast.Call(ast.Name("_wrapped", ast.Load()), [node.func], []), node.func
        )
        return node

    def visit_Lambda(self, node):
        """A callback keeps its source, so that it can be inlined."""
        return node

    visit_FunctionDef = visit_Lambda


@functools.cache
def wrap_calls(test, wrap):
    with contextlib.suppress(Unreadable):
        source = source_of(test.__code__, test.__globals__)
        tree = CallsWrapped().generic_visit(copy.deepcopy(source.function))
        test.__globals__["_wrapped"] = functools.partial(wrapped_if_the_librarys, wrap)
        test.__code__ = source.compiled(ast.fix_missing_locations(tree))


def as_a_users(test):
    """`fuse` would take it for one of the library's own functions."""
    if type(test) is MethodType:
        return MethodType(as_a_users(test.__func__), test.__self__)
    namespace = test.__globals__ | {"__name__": "their_test"}
    twin = FunctionType(test.__code__, namespace, None, test.__defaults__, test.__closure__)
    twin.__kwdefaults__ = test.__kwdefaults__
    return twin


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    options, test = pyfuncitem.config.option, pyfuncitem.obj
    wrap = quiet if options.only else fused
    if type(function := inspect.unwrap(getattr(test, "__func__", test))) is FunctionType:
        if options.way == "calls":
            wrap_calls(function, wrap)
        elif type(getattr(test, "__func__", test)) is FunctionType:
            pyfuncitem.obj = wrap(as_a_users(test))
    with cuwhere.options(min_size=0), watching.watch() as launches:
        result = yield
    outcomes["passed"] += 1
    outcomes["launched"] += bool(launches)
    return result


outcomes = {"passed": 0, "launched": 0, "failed": {}}


def pytest_configure():
    watching.watch_the_host()


def pytest_collection_modifyitems(config, items):
    if config.option.only:
        failed = json.loads(config.option.only.read_text())["failed"]
        items[:] = [item for item in items if item.nodeid in failed]


def pytest_runtest_logreport(report):
    if report.failed:
        outcomes["failed"][report.nodeid] = report.longreprtext


def pytest_sessionfinish(session):
    session.config.option.outcomes.write_text(json.dumps(outcomes))


def outcomes_of(suite, way, path, *options):
    command = [sys.executable, "-m", "pytest", "--pyargs", suite, "-p", "their_tests", "-q"]
    command += ["--assert=plain", "--tb=short", "-p", "no:cacheprovider", "-m", "not slow"]
    command += [f"--way={way}", f"--outcomes={path}", *options]
    paths = os.pathsep.join(sys.path)
    done = subprocess.run(
        command, cwd=path.parent, env=os.environ | {"PYTHONPATH": paths}, capture_output=True
    )
    if done.returncode not in (0, 1):
        sys.exit(f"{suite} did not run:\n{(done.stdout + done.stderr).decode()[-4000:]}")
    return json.loads(path.read_text())


def compared(suite, way):
    """The fused run's outcomes, less the failures that the plain run shares."""
    with tempfile.TemporaryDirectory() as folder:
        ours = outcomes_of(suite, way, first := Path(folder, "fused.json"))
        if ours["failed"]:
            plain = outcomes_of(suite, way, Path(folder, "plain.json"), f"--only={first}")
            for name in plain["failed"]:
                del ours["failed"][name]
    # These count the references to an object, of which a trace holds some until it ends.
    ours["failed"] = {n: text for n, text in ours["failed"].items() if "getrefcount" not in text}
    return ours


def main(suites):
    totals = {way: np.zeros(3, int) for way in WAYS}
    line = "{:52} {:6} {:6} pass, {:5} of them ran a kernel; {} fail only when fused".format
    for suite in suites:
        for way in WAYS:
            found = compared(suite, way)
            for name, failure in found["failed"].items():
                print(f"FAILED {suite} {way} {name}\n{failure}\n")
            counts = found["passed"], found["launched"], len(found["failed"])
            totals[way] += counts
            print(line(suite, way, *counts), flush=True)
    for way, counts in totals.items():
        print(line("all", way, *counts))
    return int(any(failed for *_, failed in totals.values()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or SUITES))
