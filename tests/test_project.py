"""The project as a whole: its layers, its packages, its documents and its commands."""

import ast
import functools
import graphlib
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from processes import ROOT, run
from sources import executed

import cuwhere

# A module may import only from its own layer and those before it, and never in a circle.
LAYERS = [
    ["_settings"],
    ["_plan"],
    ["_numpy"],
    ["_cpu", "_cuda"],
    ["_run"],
    ["_adapters"],
    ["_graph"],
    ["_fuse/__init__", "_fuse/ir"],
    ["_fuse/rules", "_fuse/schedule"],
    ["_fuse/replay"],
    ["_fuse/capture", "_fuse/wrappers", "_fuse/entries"],
    ["_api"],
    ["_stored"],
    ["__init__", "torch"],
    ["_precompile"],
    ["__main__"],
]
APART = [{"_cpu", "_cuda"}, {"_fuse/rules", "_fuse/schedule"}]


def imports(path, text):
    """The modules of the package that a module imports, however it spells them."""
    package = ["cuwhere", *path.relative_to(ROOT / "cuwhere").parts[:-1]]
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else []
            names = [".".join([*base, *filter(None, [node.module]), a.name]) for a in node.names]
        else:
            continue
        for name in (name for name in names if name.split(".")[0] == "cuwhere"):
            target = ROOT.joinpath(*name.split("."))
            candidates = (
                p
                for t in (target, target.parent)
                for p in (t.with_suffix(".py"), t / "__init__.py")
            )
            yield next(candidate for candidate in candidates if candidate.exists())


@functools.cache
def imported(path, text):
    return set(imports(path, text))


def check_layers(texts):
    def top(path):
        parts = path.relative_to(ROOT / "cuwhere").with_suffix("").parts
        return "/".join(parts[: 2 if parts[0] == "_fuse" else 1])

    rank = {name: at for at, layer in enumerate(LAYERS) for name in layer}
    graph = {path: imported(path, text) for path, text in texts.items()}
    for path, targets in graph.items():
        for target in targets:
            assert rank[top(target)] <= rank[top(path)], (path, target)
            assert {top(path), top(target)} not in APART, (path, target)
    graphlib.TopologicalSorter(graph).prepare()


def test_imports_run_one_way():
    texts = {path: path.read_text() for path in (ROOT / "cuwhere").rglob("*.py")}
    check_layers(texts)
    for module, line in [
        ("_plan/layout.py", "from cuwhere._run import run"),
        ("_plan/layout.py", "import cuwhere"),
        ("_plan/layout.py", "from .. import _cpu"),
        ("_adapters/wrap.py", "def late():\n from .._graph.node import Node"),
        ("_graph/node.py", "from .._api.where import where"),
        ("_fuse/ir/log.py", "if TYPE_CHECKING:\n from ..replay.trace import Trace"),
        ("_fuse/rules/views.py", "from ..schedule import schedule"),
        ("_fuse/replay/calls.py", "from ..capture import source"),
    ]:
        with pytest.raises(AssertionError):
            check_layers(texts | {ROOT / "cuwhere" / module: line})


def test_importing_and_small_calls_load_nothing_heavy():
    code = """
    import sys, numpy, cuwhere
    cuwhere.where(numpy.ones(9), 1, 0, dtype="f4")
    heavy = "numba llvmlite cupy torch dask pandas xarray numpy.ma".split()
    print({*heavy} & {*sys.modules})
    """
    assert run(code, prelude="") == "set()\n"


def test_only_the_documented_names_are_public():
    public = {name for name in vars(cuwhere) if not name.startswith("_")} - {"torch"}
    assert public == set(cuwhere.__all__)
    page = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in public if not re.search(f"`{name}[(`]", page)] == []


PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text()
]
NEEDS = {"import torch": "torch", "import cupy": "cupy"}  # all else comes with the test extra
# A block of text right after an example is what the example prints.
EXAMPLE = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)


def without_times(text):
    return re.sub(r" *\d+\.\d ms", "", text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.parametrize("extra", [None, "torch", pytest.param("cupy", marks=pytest.mark.gpu)])
def test_examples_in_the_docs_run(page, extra, request, launches, capsys):
    """Each example runs in some case, and a case that lacks its library shows as skipped."""
    if extra:
        request.getfixturevalue("device") if extra == "cupy" else pytest.importorskip(extra)
    namespace = {}
    try:
        for block, printed in EXAMPLE.findall(page.read_text()):
            if {name for line, name in NEEDS.items() if line in block} <= {extra}:
                executed(block, namespace, "example.py")
                assert without_times(capsys.readouterr().out) == without_times(printed)
    except ModuleNotFoundError as error:
        if extra != "cupy":
            raise
        pytest.skip(f"{error}, and `make gpu` installs nothing")
    finally:
        cuwhere.uninstall()
    assert ("cuda" if "cupy" in namespace else "cpu") in launches


def test_links_between_pages_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings}

    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        code_or_chart = r"```.*?```|`[^`]*`|!\[.*?\]"
        prose = re.sub(code_or_chart, "", page.read_text("utf-8"), flags=re.DOTALL)
        for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            assert not anchor or anchor in anchors(target), (page.name, name, anchor)


def test_the_self_check():
    output = run("import runpy; runpy.run_module('cuwhere', run_name='__main__')", prelude="")
    assert len(re.findall(r" cpu +exact", output)) == 5
    assert re.search(r"^fuse.* cpu +exact", output, re.MULTILINE)


@pytest.mark.parametrize("route", ["sdist", "git"])
def test_an_installed_copy_runs_and_finds_its_kernels(route, tmp_path, nearly_full_cache):
    pytest.importorskip("build")
    tree, site = tmp_path / "tree", tmp_path / "site"
    junk = shutil.ignore_patterns(".*", "__pycache__", "build", "*.egg-info")
    shutil.copytree(ROOT, tree, ignore=junk)
    if route == "sdist":  # `build` makes the wheel from the sdist; the other route is isolated
        build = [sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, tree]
        subprocess.run(build, check=True)
        (target,) = tmp_path.glob("*.whl")
        assert "cuwhere/py.typed" in zipfile.ZipFile(target).namelist()
    else:
        git = ["git", "-C", tree, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
            subprocess.run(git + command, check=True)
        target = f"git+file://{tree}"
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, target]
    subprocess.run(pip, check=True)
    assert {p.name for p in site.iterdir() if "dist-info" not in p.name} == {"cuwhere"}

    code = """
    from cuwhere._cuda.source import _text
    assert cuwhere.__file__.startswith(os.getcwd())
    check()

    @cuwhere.fuse
    def halved(x, mask):
        out = x.copy()
        out[mask] /= 2
        return out

    assert halved(X, C).tobytes() == np.where(C, X / 2, X).tobytes()
    assert halved.explain(X, C).startswith("halved: 1 pass")
    print(*(len(_text(name)) for name in os.environ["KERNELS"].split()))
    """
    kernels = sorted((ROOT / "kernels").iterdir())
    names = " ".join(path.name for path in kernels)
    output = run(code, root=site, KERNELS=names, NUMBA_CACHE_DIR=nearly_full_cache)
    assert output.split() == [str(len(path.read_text())) for path in kernels]
