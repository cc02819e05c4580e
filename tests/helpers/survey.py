"""Runs the rewriter over every function of some packages, and says why it leaves those it leaves.

    python tests/helpers/survey.py [PACKAGE ...]

Nothing is imported or run: each file is compiled, and its code objects are read as `fuse` would.
"""

import importlib.util
import inspect
import re
import sys
import sysconfig
import tokenize
import warnings
from collections import Counter
from pathlib import Path
from types import CodeType

from cuwhere._fuse.capture.readings import HOOKS
from cuwhere._fuse.capture.rewrite import Rewriter, rewritten
from cuwhere._fuse.capture.source import Unreadable, source_of

PACKAGES = "stdlib", "numpy", "scipy", "pandas"
LEFT_OUT = {"test", "tests", "idle_test", "site-packages"}
TAKEN = "taken"


def files_of(package):
    if package == "stdlib":
        root = Path(sysconfig.get_path("stdlib"))
    else:
        root = Path(importlib.util.find_spec(package).origin).parent
    return [p for p in sorted(root.rglob("*.py")) if LEFT_OUT.isdisjoint(p.relative_to(root).parts)]


def functions_in(code):
    """Those of a `def` or a `lambda`. Python's own scopes have names in angle brackets."""
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            is_written = inner.co_name.isidentifier() or inner.co_name == "<lambda>"
            is_for_types = inner.co_name == "__annotate__" or inner.co_varnames[:1] == (".format",)
            if is_written and inner.co_flags & inspect.CO_OPTIMIZED and not is_for_types:
                yield inner
            yield from functions_in(inner)


def verdicts(path):
    """Any exception but the rewriter's own refusal is a fault, and is let through."""
    with tokenize.open(path) as file, warnings.catch_warnings(action="ignore"):
        module = compile(file.read(), str(path), "exec", dont_inherit=True)
    for code in functions_in(module):
        try:
            rewritten(Rewriter(source_of(code, {})), HOOKS)
            yield code, TAKEN
        except Unreadable as reason:
            yield code, re.sub(r" at line \d+", "", str(reason))
        except Exception as error:
            error.add_note(f"in {code.co_qualname}, {path}:{code.co_firstlineno}")
            raise


def main(packages):
    for package in packages:
        counts, examples = Counter(), {}
        for path in files_of(package):
            for code, verdict in verdicts(path):
                counts[verdict] += 1
                examples[verdict] = f"{path.name}:{code.co_firstlineno}"
        total, taken = counts.total(), counts.pop(TAKEN)
        print(f"{package}: {taken} of {total} functions are taken, {taken / total:.1%}")
        for reason, count in counts.most_common():
            print(f"{count:7}  {reason}, as in {examples[reason]}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or PACKAGES)
