"""Each benchmark and each section of the report runs once, at a tiny size."""

import re
import shutil

from processes import ROOT, run

TINY = {"CUWHERE_BENCH_SIZE": 3000, "prelude": "import cuwhere; cuwhere.options(min_size=0)"}


def report(tmp_path, sections, preparation=""):
    shutil.copy(ROOT / "docs" / "performance.md", tmp_path)
    code = f"""
    import runpy, sys
    from asv_bench import device, measure
    measure.ROUNDS, measure.PAUSE, measure.TURN = 1, 0, 0
    {preparation}
    sys.argv[1:] = ["--docs", {str(tmp_path)!r}, *{sections}]
    runpy.run_module("asv_bench", run_name="__main__")
    """
    return run(code, **TINY)


def test_every_asv_benchmark():
    code = """
    import inspect, itertools
    from asv_bench.benchmarks import host, libraries, startup
    for module in (host, libraries, startup):
        for name, kind in inspect.getmembers(module, lambda kind: hasattr(kind, "params")):
            suite = kind()
            cache = [suite.setup_cache()] if hasattr(suite, "setup_cache") else []
            for arguments in itertools.product(*kind.params):
                try:
                    getattr(suite, "setup", lambda *_: None)(*arguments)
                except NotImplementedError:
                    continue
                for method in dir(suite):
                    if method.startswith(("time_", "track_", "peakmem_")):
                        getattr(suite, method)(*cache, *arguments)
                        print(name, *arguments)
                getattr(suite, "teardown", lambda *_: None)(*arguments)
    """
    output = run(code, **TINY)
    assert len(re.findall(r"^Workloads \w+ (cuwhere|stream|numpy)$", output, re.M)) == 3 * 17
    assert {"Sizes", "Threads", "Output", "Jobs", "Memory", "Startup"} <= set(output.split())


def test_the_host_report_rewrites_its_page(tmp_path):
    output = report(tmp_path, ["host", "sizes", "jobs", "libraries"])
    page = (tmp_path / "performance.md").read_text()
    rows = [line for line in output.splitlines() if line.startswith("|")]
    assert len(rows) > 17 + 7
    assert all(row in page for row in rows)
    assert (tmp_path / "host.svg").read_text().count("<rect") > 3 * 17


def test_the_device_report(device, tmp_path):
    output = report(tmp_path, ["device", "launches", "tuning"], "del device.TUNINGS[1:-1]")
    assert "| flag_word |" in output
    assert output.count("Tuning(") == 2
