"""What cuwhere knows of pandas, xarray and masked arrays stays in `_fuse/wrappers`."""

import ast
import re
from pathlib import Path

import cuwhere

PACKAGE = Path(cuwhere.__file__).parent
NAMED = re.compile(r"pandas|xarray|MaskedArray|\b(np|numpy)\.ma\b")
EXCEPTIONS = {
    "_api/lazy.py",  # it refuses masked items, and `import cuwhere` loads no wrapper
    "_graph/operands.py",  # it unwraps a `DataArray`, in a layer below the wrappers
    "_graph/expression.py",  # pandas looks for `__pandas_priority__` on the class
    "_fuse/capture/array_proxy.py",  # likewise
    "_fuse/capture/report.py",  # advice to the user
}


def code_of(path):
    """Without comments and docstrings."""
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = None
    return ast.unparse(tree)


def test_no_other_module_names_one_of_the_libraries():
    others = [path for path in PACKAGE.rglob("*.py") if path.parent.name != "wrappers"]
    naming = [path for path in others if NAMED.search(code_of(path))]
    assert {path.relative_to(PACKAGE).as_posix() for path in naming} == EXCEPTIONS
