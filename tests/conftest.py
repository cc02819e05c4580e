import hypothesis
import pytest
from backends import Device, Host

import cuwhere
from cuwhere._recipe import Recipe

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as failed")
    parser.addoption("--no-pool", action="store_true", help="allocate device arrays one by one")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


def pytest_collection_modifyitems(items):
    for item in items:
        if "device" in item.fixturenames:
            item.add_marker(pytest.mark.gpu)


@pytest.fixture(autouse=True)
def _everything_goes_to_the_kernels():
    with cuwhere.options(min_size=0):
        yield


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
    return Device(cupy)


@pytest.fixture(scope="session", params=["host", pytest.param("device", marks=pytest.mark.gpu)])
def backend(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def cudasim(device):
    return pytest.importorskip("cudasim", reason="only the simulator counts launches")


@pytest.fixture
def launches(monkeypatch):
    """The back end of each pass that the kernels run from now on."""
    seen, run = [], Recipe.run
    monkeypatch.setattr(Recipe, "run", lambda self, *a: seen.append(self.backend) or run(self, *a))
    return seen
