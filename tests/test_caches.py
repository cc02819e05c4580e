"""Numba's disk cache and switches. Each case is a process."""

import shutil

import pytest
from processes import ROOT, finish, run, start

COUNT_COMPILES = """
from numba.core import event
with event.install_recorder("numba:compile") as compiles:
    check("i2")
print(len(compiles.buffer))
"""


@pytest.fixture
def copy(tmp_path):
    """The package in a folder of its own, with no cache."""
    shutil.copytree(ROOT / "cuwhere", tmp_path / "cuwhere", ignore=lambda *_: ["__pycache__"])
    return tmp_path


def test_a_truncated_cache_is_repaired(tmp_path):
    run("check('i2')", NUMBA_CACHE_DIR=tmp_path)
    for number, path in enumerate(sorted(tmp_path.rglob("*.nb?"))):
        path.write_bytes(path.read_bytes()[: (0, 40, 10**9)[number % 3]])
    assert int(run(COUNT_COMPILES, NUMBA_CACHE_DIR=tmp_path)) > 0
    assert int(run(COUNT_COMPILES, NUMBA_CACHE_DIR=tmp_path)) == 0


def test_no_writable_directory(copy):
    # A file in the way stops even root.
    blocker = copy / "cuwhere" / "_cpu" / "__pycache__"
    blocker.touch()
    run("check()", root=copy, HOME=blocker, XDG_CACHE_HOME=blocker, NUMBA_CACHE_DIR=blocker)
    assert not [*copy.rglob("*.nbi")]


def test_four_processes_fill_one_cache(tmp_path):
    dtypes = ["i1", "i2", "u2", "f2"]
    codes = [f"[check(d) for d in {dtypes[i:] + dtypes[:i]}]" for i in range(4)]
    for _ in ("filling", "reading"):
        for process in [start(code, NUMBA_CACHE_DIR=tmp_path) for code in codes]:
            finish(process)


def test_an_upgrade_does_not_use_the_old_cache(copy):
    code, helper = "print(cuwhere.where(C, 1, 2)[C][0])", copy / "cuwhere" / "_cpu" / "simd.py"
    right = helper.read_text()
    helper.write_text(right.replace("for address in (x, y)", "for address in (y, x)"))
    assert run(code, root=copy) == "2\n"
    helper.write_text(right)
    assert run(code, root=copy) == "1\n"


def test_disabled_jit_defers():
    code = """
    check(backend="numpy")
    assert np.array_equal(cuwhere.Bits(cuwhere.pack(C)).materialize(), C)
    assert np.array_equal(cuwhere.prepare(C, X, 0)(C, X, 0, valid=(9,)), np.where(C, X, 0)[:9])
    """
    run(code, NUMBA_DISABLE_JIT=1)


def test_a_generic_processor():
    code = """
    check("f2")
    bits, square = cuwhere.Bits(cuwhere.pack(C)), X.reshape(1000, 1000)
    halves = cuwhere.where(bits, X / 99, 0, dtype="f2")
    assert np.array_equal(halves, np.where(C, X / 99, 0).astype("f2"))
    assert np.array_equal(cuwhere.where(square, square.T, 0), np.where(square, square.T, 0))
    """
    run(code, NUMBA_CPU_NAME="generic")
