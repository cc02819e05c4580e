import gc
import os
import shutil
import warnings

import numpy as np
import pytest
import verifying
import watching
from backends import Device, Host

import cuwhere
from cuwhere._cpu import cache, tiers
from cuwhere._run import forget
from cuwhere._settings import settings

DEFAULT_MIN_SIZE = settings.min_size

watching.watch_the_host()
verifying.verify_everything()
tiers.forced = os.environ.get("CUWHERE_TEST_TIER")  # else a formula is compiled once it is hot


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as failed")
    parser.addoption("--no-pool", action="store_true", help="allocate device arrays one by one")
    parser.addoption("--shard", default="1/1", help="as 2/8: every eighth test, from the second")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """NumPy gives the right answer too, so a comparison alone does not show that a kernel ran."""
    with watching.watch() as launches, warnings.catch_warnings(record=True) as caught:
        result = yield
    assert not [str(w) for w in caught if issubclass(w.category, RuntimeWarning)]
    for w in caught:
        warnings.showwarning(w.message, w.category, w.filename, w.lineno)
    if item.get_closest_marker("kernels") and settings.min_size == 0:
        assert launches, "no kernel ran"
    return result


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "device" in item.fixturenames:
            item.add_marker(pytest.mark.gpu)
    yield  # to -m and -k
    shard, count = map(int, config.getoption("--shard").split("/"))
    items[:] = items[shard - 1 :: count]


def pytest_collection_finish():
    gc.freeze()  # or each full collection goes through all of PyTorch, pandas and Dask
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _everything_goes_to_the_kernels():
    settings.allowance = 0  # or a test would depend on those before it
    with cuwhere.options(min_size=0):
        yield


@pytest.fixture(autouse=True)
def _explain_keeps_every_line(monkeypatch):
    """Or what it says would depend on the clock."""
    monkeypatch.setattr("cuwhere._fuse.capture.report.SHORT", 0)


@pytest.fixture(autouse=True)
def _no_call_takes_time(monkeypatch):
    """Or a function would back off, and launch nothing, whenever the machine is busy."""
    monkeypatch.setattr("cuwhere._fuse.capture.backoff.clock", lambda: 0.0)


@pytest.fixture(params=[0, DEFAULT_MIN_SIZE], ids=["kernels", "defaults"])
def any_min_size(request):
    """Also with the options that users have, under which small calls take other paths."""
    with cuwhere.options(min_size=request.param):
        yield


@pytest.fixture(params=["interpreted", "compiled"])
def tier(request, monkeypatch):
    """The host's tier."""
    monkeypatch.setattr(tiers, "forced", request.param)
    return request.param


@pytest.fixture(scope="session")
def host():
    return Host()


@pytest.fixture(scope="session")
def device(pytestconfig):
    cupy = pytest.importorskip("cupy")
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        pytest.skip(f"no GPU: {error}")
    if pytestconfig.getoption("--no-pool"):
        cupy.cuda.set_allocator(None)
    watching.watch_the_device()
    return Device(cupy)


@pytest.fixture(scope="session", params=["host", pytest.param("device", marks=pytest.mark.gpu)])
def backend(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def cudasim(device):
    return pytest.importorskip("cudasim", reason="only the simulator counts launches")


@pytest.fixture
def launches():
    """The back end of each pass that the kernels run from now on."""
    with watching.watch() as seen:
        yield seen


@pytest.fixture
def nearly_full_cache(host, tmp_path):
    """A NUMBA_CACHE_DIR in which a new process needs Numba, but only for its select and casts."""
    host.check(np.arange(1_000_000) % 3 == 0, 1, 2)  # large, so that it has helpers
    (folder := tmp_path / "kernels" / "cuwhere").mkdir(parents=True)
    for directory in cache.directories():
        for path in (*directory.glob("*_team_*.kernel"), *directory.glob("*_walk_*.kernel")):
            shutil.copy(path, folder)
    return folder.parent


@pytest.fixture
def compiles(backend, monkeypatch):
    """A list that grows with every kernel that this test needs for the first time."""
    forget()
    calls = []
    if backend.name == "cpu":
        loaded, load = cache._addresses, cache._load

        def load_once(name, variant):
            key = name, *variant
            calls.append(key)
            if key not in loaded:
                loaded[key] = load(name, variant)
            return loaded[key]

        monkeypatch.setattr(cache, "_addresses", {})
        monkeypatch.setattr(cache, "_load", load_once)
    else:
        from cuwhere._cuda.launch import raw_kernel

        raw_kernel.cache_clear()
        original = backend.xp.RawKernel
        monkeypatch.setattr(backend.xp, "RawKernel", lambda *a: calls.append(a) or original(*a))
    return calls
