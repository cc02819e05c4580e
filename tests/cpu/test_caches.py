"""The kernels' disk cache, and Numba's switches. Each case is a process."""

import shutil

import llvmlite.binding
import pytest
from processes import ROOT, finish, run, start

COMPILES = "check('i2'); print('numba' in sys.modules)"


@pytest.fixture
def copy(tmp_path):
    """The package in a folder of its own, with no cache."""
    shutil.copytree(ROOT / "cuwhere", tmp_path / "cuwhere", ignore=lambda *_: ["__pycache__"])
    return tmp_path


def test_a_damaged_cache_is_repaired_and_a_sound_one_needs_no_numba(tmp_path):
    run("check('i2')", NUMBA_CACHE_DIR=tmp_path)
    paths = sorted(tmp_path.rglob("*.kernel"))
    sound = [path.read_bytes() for path in paths]
    damaged = [b"", sound[1][:40], sound[2][:-99] + bytes(99), sound[4]]
    for path, contents in zip(paths, damaged):
        path.write_bytes(contents)
    assert run(COMPILES, NUMBA_CACHE_DIR=tmp_path) == "True\n"
    assert all(path.read_bytes() != contents for path, contents in zip(paths, damaged))
    assert run(COMPILES, NUMBA_CACHE_DIR=tmp_path) == "False\n"

    elsewhere = """
    import llvmlite.binding as llvm
    features = llvm.get_host_cpu_features()
    features["sse4a"] = not features.get("sse4a")
    llvm.get_host_cpu_features = lambda: features
    import cuwhere._cpu.kernels.jit as jit
    jit.object_code = lambda *_: sys.exit(print("compiles"))
    check("i2")
    """
    assert run(elsewhere, NUMBA_CACHE_DIR=tmp_path) == "compiles\n"


def test_a_process_with_little_to_select_loads_nothing():
    code = """
    import sys, numpy as np, cuwhere
    c = np.ones(900_000, bool)
    assert cuwhere.explain(cuwhere.lazy(c) & c, c, 0).backend == "cpu"
    for call in [
        lambda: cuwhere.where(c, 1, 0),
        lambda: cuwhere.where(c, c, False, out=c),
        lambda: cuwhere.where(~cuwhere.lazy(c[:99_999]), 1, 0),
        lambda: cuwhere.where(c),
        lambda: [cuwhere.where(c, 1, 0) for _ in range(5)],
    ]:
        call()
        print("llvmlite" in sys.modules)
    """
    assert run(code, prelude="").split() == ["False"] * 4 + ["True"]


def test_precompile_fills_the_cache(tmp_path):
    fill = """
    import runpy
    sys.argv[1:] = ["--precompile", "int16"]
    runpy.run_module("cuwhere", run_name="__main__")
    """
    assert "[1/" in run(fill, NUMBA_CACHE_DIR=tmp_path)
    use = """
    x = X.astype("i2").reshape(1000, 1000)
    lazy = cuwhere.lazy(x)
    assert cuwhere.explain(lazy > 0, x, 0).backend == "cpu"
    np.where(lazy > 0, lazy.astype("f4") / 2, np.nan), cuwhere.where(x > 9, x.T, x[0])
    cuwhere.where(lazy > 9), cuwhere.extract(lazy > 9, x)
    (lazy * 2).max(), (lazy > 0).sum(axis=0), cuwhere.fuse(np.take)(x[0], abs(x).astype("u1"))
    from cuwhere._cpu import tiers
    tiers.forced = "compiled"
    np.where(lazy > 0, np.log(lazy) * 2, 0)
    print("numba" in sys.modules)
    """
    assert run(use, NUMBA_CACHE_DIR=tmp_path) == "False\n"


def test_no_writable_directory(copy):
    # A file in the way stops even root.
    blocker = copy / "cuwhere" / "_cpu" / "__pycache__"
    blocker.touch()
    run("check()", root=copy, HOME=blocker, XDG_CACHE_HOME=blocker, NUMBA_CACHE_DIR=blocker)
    assert not [*copy.rglob("*.kernel")]


def test_four_processes_fill_one_cache(nearly_full_cache):
    dtypes = ["i1", "i2", "u2", "f2"]
    orders = [dtypes[i:] + dtypes[:i] for i in range(4)]
    codes = [f"[check(d) for d in {order}]; print('numba' in sys.modules)" for order in orders]

    def compiled():
        processes = [start(code, NUMBA_CACHE_DIR=nearly_full_cache) for code in codes]
        return [finish(process) == "True\n" for process in processes]

    assert any(compiled())
    assert not any(compiled())  # a damaged file would be compiled again


def test_an_upgrade_does_not_use_the_old_cache(copy, nearly_full_cache):
    def selected():
        code = "print(cuwhere.where(C, 1, 2)[C][0])"
        return run(code, root=copy, NUMBA_CACHE_DIR=nearly_full_cache)

    assert selected() == "1\n"
    helper = copy / "cuwhere" / "_cpu" / "kernels" / "simd.py"
    helper.write_text(helper.read_text().replace("address in sides", "address in sides[::-1]"))
    assert selected() == "2\n"


def test_disabled_jit_defers():
    code = """
    check(backend="numpy")
    assert np.array_equal(cuwhere.Bits(cuwhere.pack(C)).materialize(), C)
    assert np.array_equal(cuwhere.prepare(C, X, 0)(C, X, 0, valid=(9,)), np.where(C, X, 0)[:9])
    """
    run(code, NUMBA_DISABLE_JIT=1)


def test_numbas_own_switch_does_not_stop_the_kernels(nearly_full_cache):
    code = """
    import numba
    numba.config.DISABLE_JIT = True
    check()
    assert numba.config.DISABLE_JIT
    """
    run(code, NUMBA_CACHE_DIR=nearly_full_cache)


def test_a_generic_processor():
    code = """
    check("f2")
    bits, square = cuwhere.Bits(cuwhere.pack(C)), X.reshape(1000, 1000)
    halves = cuwhere.where(bits, X / 99, 0, dtype="f2")
    assert np.array_equal(halves, np.where(C, X / 99, 0).astype("f2"))
    holey = square * C.reshape(square.shape)
    assert np.array_equal(cuwhere.where(holey, square.T, 0), np.where(holey, square.T, 0))

    from cuwhere._cpu import compiler, tiers
    tiers.forced = "compiled"
    def formula(x):
        return np.where(x > 9, np.floor(np.log(x) / 3) + (x.astype("u8") >> 3), np.maximum(x, 2))
    assert np.array_equal(formula(cuwhere.lazy(X)), formula(X)) and compiler._compiled
    """
    run(code, NUMBA_CPU_NAME="generic")


@pytest.mark.parametrize("lacks", ["avx512", "avx2"])
def test_a_processor_with_fewer_features(lacks, tmp_path):
    """Look-ups, gathers, masked stores and compiled loops have a form for each."""
    features = llvmlite.binding.get_host_cpu_features()
    for name in features:
        features[name] &= not name.startswith((lacks, "avx512", "avx10"))
    code = """
    def chain(c):
        for n in range(6):
            c = c * 3 ^ c >> n
        return c

    keys = X.astype("i4").astype("u1")
    assert np.array_equal(chain(cuwhere.lazy(keys)).materialize(), chain(keys))

    for x in (X.copy(), keys):
        expected = np.where(C, 7, x)
        cuwhere.fuse(np.putmask)(x, C, 7)
        assert np.array_equal(x, expected)

    from cuwhere._cpu import tiers
    tiers.forced = "compiled"
    for x in (X, X.astype("f8")):
        assert np.array_equal(*(np.where(C, np.log(v) / 3, 0) for v in (cuwhere.lazy(x), x)))
    """
    run(code, NUMBA_CPU_FEATURES=features.flatten(), NUMBA_CACHE_DIR=tmp_path)
    assert [*tmp_path.rglob("*look_up*")] and [*tmp_path.rglob("*masked_put*")]
