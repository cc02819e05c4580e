"""Runs a snippet in a new interpreter, which must end well and in time."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def needs_posix(feature):
    return pytest.mark.skipif(os.name != "posix", reason=f"Windows has no {feature}")


PRELUDE = """
import functools, os, signal, sys, threading, time
import numpy as np
import cuwhere

cuwhere.options(min_size=0)
C = np.random.default_rng(0).random(1_000_000) < 0.5
X = np.arange(C.size, dtype="f4")
Y = -1 - X

@functools.cache
def case(dtype):
    x = X.astype(dtype)
    return x, np.where(C, x, Y)

def check(dtype="f4", backend="cpu"):
    x, expected = case(dtype)
    assert cuwhere.explain(C, x, Y).backend == backend
    actual = cuwhere.where(C, x, Y)
    assert actual.dtype == expected.dtype and np.array_equal(actual, expected)
    actual.fill(np.nan)  # or the next result might find its answer in this memory

def forked(function):
    pid = os.fork()
    if not pid:
        signal.alarm(100)
        try:
            function()
            os._exit(0)
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    assert os.waitpid(pid, 0)[1] == 0
"""


def start(code, root=ROOT, prelude=PRELUDE, **environment):
    path = os.pathsep.join([str(root), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"PYTHONPATH": path, "NUMBA_NUM_THREADS": "2"} | environment
    command = [sys.executable, "-W", "ignore", "-c", prelude + textwrap.dedent(code)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        command, env={k: str(v) for k, v in environment.items()}, cwd=root, **pipes
    )


def finish(process):
    try:
        output, errors = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    assert "Traceback" not in errors
    return output


def run(code, **keywords):
    return finish(start(code, **keywords))
