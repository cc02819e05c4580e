"""The project as a whole: its layers, its packages, its documents and its commands."""

import ast
import re
import shutil
import subprocess
import sys
import zipfile
from importlib.util import find_spec

import pytest
from processes import ROOT, run

import cuwhere

# Each may import only those before it. `import cuwhere` reaches the public functions, late.
LAYERS = [
    "_access",
    "_options",
    "_plan",
    "_dtypes",
    "_overlap",
    "_cpu",
    "_cuda",
    "_routing",
    "_operands",
    "_affine",
    "_bits",
    "_project",
    "_compare",
    "_placement",
    "_recipe",
    "_defer",
    "_dask",
    "_call",
    "_api",
    "_prepare",
    "_dispatch",
    "torch",
    "__init__",
    "__main__",
]


def test_imports_run_one_way():
    for path in (ROOT / "cuwhere").rglob("*.py"):
        parts = path.relative_to(ROOT / "cuwhere").with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                for name in [node.module] if node.module else [a.name for a in node.names]:
                    imported = name.split(".")[0]
                    assert LAYERS.index(imported) < LAYERS.index(parts[0]), (path, name)
                    assert (parts[0], imported) != ("_cuda", "_cpu")


def test_importing_and_small_calls_load_nothing_heavy():
    code = """
    import sys, numpy, cuwhere
    cuwhere.where(numpy.ones(9), 1, 0, dtype="f4")
    print({"numba", "cupy", "torch", "dask"} & {*sys.modules})
    """
    assert run(code, prelude="") == "set()\n"


def test_only_the_documented_names_are_public():
    public = {name for name in vars(cuwhere) if not name.startswith("_")} - {"torch"}
    assert public == set(cuwhere.__all__)
    page = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in public if f"`{name}(" not in page] == []


@pytest.mark.parametrize("page", ["README.md", "docs/recipes.md", "docs/integrations.md"])
def test_examples_in_the_docs_run(page, launches):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    namespace = {}
    for block in blocks:
        if all(map(find_spec, re.findall(r"^import (\w+)", block, re.M))) and "cupy" not in block:
            exec(block, namespace)
    assert "cpu" in launches


def test_gpu_examples_in_the_docs_run(device, launches):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    namespace = {}
    for block in blocks:
        exec(block, namespace)
    cuwhere.uninstall()
    assert "cuda" in launches


def test_the_self_check():
    output = run("import runpy; runpy.run_module('cuwhere', run_name='__main__')", prelude="")
    assert len(re.findall(r" cpu +exact", output)) == 4


@pytest.mark.parametrize("route", ["sdist", "git"])
def test_an_installed_copy_runs_and_finds_its_kernels(route, tmp_path):
    pytest.importorskip("build")
    tree, site = tmp_path / "tree", tmp_path / "site"
    junk = shutil.ignore_patterns(".*", "__pycache__", "build", "*.egg-info")
    shutil.copytree(ROOT, tree, ignore=junk)
    if route == "sdist":  # `build` makes the wheel from the sdist
        subprocess.run([sys.executable, "-m", "build", "-o", tmp_path, tree], check=True)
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
    print(*(len(_text(name)) for name in os.environ["KERNELS"].split()))
    """
    kernels = sorted((ROOT / "kernels").iterdir())
    output = run(code, root=site, KERNELS=" ".join(path.name for path in kernels))
    assert output.split() == [str(len(path.read_text())) for path in kernels]
