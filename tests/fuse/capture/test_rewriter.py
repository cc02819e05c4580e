"""Each piece of Python's syntax does in the rewritten copy what it does plainly, in the same order.

Every case is the body of `f(x, y)`. `note(value)` logs its value and gives it back.
"""

import ast
import sys
import textwrap
from pathlib import Path

import pytest
import survey
from fusing import X, Y, same_as_plain
from sources import executed

from cuwhere import fuse
from cuwhere._fuse.capture import rewrite
from cuwhere._fuse.capture.readings import reading_of

FOLLOWED = """
return note(1) + note(2) * -note(3) ** +note(2) // ~note(4) % 5 << 1 >> 1 & 7 | 8 ^ 1, x.T @ y / 2
---
return note(1) < note(2) <= note(2) != note(3) > note(9) > note(0), note(1) in [1] is not None
---
return 0 < (x + 1).max() < 99, note(0) < note(1) < x + 1, 1 not in (2,), not x.any()
---
return note(0) or note([]) or x + 1, note(1) and note(0) and x, (note(0) or note(1)) and not note(0)
---
return x + 1 if note(0) else y + 1 if (x + 1).any() else note(2)
---
return (z := x + 1) * z, [w := k for k in range(2)], w
---
return f"{(x + 1)[0, 0]:{note(9)}.{note(2)}f} {note('a')!r:>5} {x.shape=} {(x + 1)[0, :2]}"
---
def g(*args, k=note(1), **kwargs):
    return args, k, kwargs
return g(note(2), *[x + 1], *(note(3), 4), k=note(5), **{"a": y + 1}, b=note(6))
---
return [*(x + 1)[:2], *"ab"], (*[y + 1], 1), {*range(2), 3}, {note(1): note(2), **{"a": x + 1}}
---
z = x + 1
return z[note(1) : note(9) : note(2), ...], z[None, -1], z[(1, 2)], z[*(1, 2)], z[[1, 2]], z[()]
---
return [a * b for a in (x, y) if note(1) for b in range(2) if b], {k: x + k for k in range(2)}
---
return {k % 2 for k in range(4)}, [[a + b for b in (1, 2)] for a, _ in [(x, 0)]]
---
return [(a, b, c) for a, (b, c) in [(x + 1, (y + 1, 2))]]
---
z = x + 1
items = (z * note(k) for k in note((1, 2)))
z += 1
return next(items), z.fill(1), [*items]
---
return sum(x * k for k in range(3)), any(note(k) for k in range(4)), max(a.max() for a in (x, y))
---
return tuple(x + k for k in range(2)), dict((k, x + k) for k in range(2)), sum(0.1 for _ in "abc")
---
sum = lambda items: "mine"
return sum(note(1) for _ in range(2))
---
a = b = c, d = x + 1, y + 1
return a is b, c, d
---
a, (b, [c, d]), e = x + 1, (2, (y + 1)[:2]), 3
first, *rest, last = x + 1, y + 1, 3, 4
return a, b, c, d, e, first, rest, last
---
(a, b), *c = (x, y + 1), 1
*(d, e), f = x + 1, 2, 3
w = [1, 2]
w[0], (p, q) = 5, w
for w[1], (r, s) in [(7, w)]:
    pass
return a, b, c, d, e, f, p, q, r, s
---
box, table = Box(), {}
note(box).a = note(table)[note("k")] = note(x + 1)
box.b, table["j"], i = y + 1, x + 1, 0
i, x[i] = 1, 5
return box, table
---
box, table = Box(), {"k": x + 1}
box.a = y
note(box).a += note(1)
note(table)[note("k")] *= note(2)
x[note(1) :, note(0)] -= note(3)
count, items = 1, [1]
count <<= 2
items += (2,)
items *= 2
return box, table, count, items
---
z: Absent = x + 1
later: Absent
box = Box()
box.a: int = 2
return z, box
---
z, box, items = x + 1, Box(), [x + 1, 2, 3]
box.a = 1
del z, (box.a, items[note(1)]), items[-1:]
try:
    z
except NameError as error:
    return type(error), box, items
---
for k, (a, b) in enumerate(zip([x, y], (1, 2))):
    if not k:
        continue
    a += b
else:
    note("else")
box = Box()
for box.a in range(2):
    pass
for row in (x + 1)[:3]:
    row *= 2
    break
return box, row
---
while x.max() < 9:
    x += 2
else:
    note("else")
---
try:
    x += 1
    raise KeyError(note(1)) from ValueError(2)
except (IndexError, KeyError) as error:
    x += 1
    return error, error.__cause__
else:
    note("else")
finally:
    y += 1
---
try:
    try:
        raise ExceptionGroup("two", [KeyError(x + 1), ValueError()])
    except* KeyError as group:
        kept = group.exceptions
        raise
except ExceptionGroup:
    return kept
---
try:
    assert (x + 1).max() > 99, x + 1
except AssertionError as error:
    return error
---
box = Box()
with Managed(1) as a, Managed((2, x + 1)) as (b, c), Managed(3) as box.a, Managed(4):
    x += 1
    raise KeyError
return a, b, c, box
---
for k in range(2):
    with Managed(k):
        x += 1
        if k:
            return x + 1
        continue
---
found = []
for value in (1, "a", None, [x + 1, 2, 3], {"k": y + 1, "j": 2}, x + 1, (x + 1, 1), Box()):
    match value:
        case int(1) | str("a") as same if note(same):
            found.append(same)
        case None:
            found.append(0)
        case (np.ndarray() as a, 1):
            found.append(a)
        case [a, *rest] | {"k": a, **rest}:
            found.append((a, rest))
        case np.ndarray(ndim=2):
            found.append(value * 2)
        case _:
            pass
return found
---
global kept
kept = x + 1
kept += 1
count = 0
def bump(by=note(1), *, more=x + 1):
    nonlocal count
    count = count + by + more
bump(), bump()
return kept, count
---
def twice(function):
    note(function.__name__)
    return lambda a: function(function(a))
@note(twice)
@twice
def g(a: int = 0) -> "Absent":
    "Its own words."
    return a + 1
return g(x), (lambda a, /, *, b=2: a * b)(x)
---
import math
import os.path as path
from numpy import sqrt as root
return root(abs(x)) * math.pi, path.sep
---
def g():
    yield x + 1
x += 1
return [*g()]
---
return (x
    .T
    .astype(
        "f8"
    )
)
"""
SINCE = {
    (3, 12): """
def g[T](a: T) -> T:
    return a + 1
return g(x), f"{"nested"}"
""",
    (3, 14): """
try:
    x + x.T
except KeyError, ValueError:
    return x + 1
""",
}
OPAQUE = {
    "class C:\n    z = x + 1\nreturn C.z": "ClassDef",
    "async def g():\n    pass": "AsyncFunctionDef",
    "return sorted(locals())": "locals",
    "return eval('x + 1')": "eval",
    "exec('x += 1')": "exec",
    "return dir(), [*vars()]": "dir",
    "items = ((z := k) for k in (x, y))\nreturn [*items], z": "assigns to a variable",
    "box = Box()\nreturn [0 for box.a in (x, y)], box": "not just names",
    "return [b for a, *b in [(1, x + 1)]]": "not just names",
}
if sys.version_info >= (3, 12):
    OPAQUE["type T = int"] = "TypeAlias"
if sys.version_info >= (3, 14):
    OPAQUE["return t'{x + 1}'.values"] = "TemplateStr"

CASES = [case.strip() for case in FOLLOWED.split("---")]
CASES += [case.strip() for version, case in SINCE.items() if sys.version_info >= version]

PRELUDE = """
import numpy as np

log = []

def note(value):
    log.append(value if isinstance(value, int | str) else type(value).__name__)
    return value

class Box:
    pass

class Managed:
    def __init__(self, value):
        self.value = value

    def __enter__(self):
        return note(self.value)

    def __exit__(self, kind, error, traceback):
        note(str(kind))
        return kind is KeyError

def logged(x, y):
    log.clear()
    x *= 2
    return f(x, y), log.copy()

def f(x, y):
"""


def namespace_of(body):
    return executed(PRELUDE + textwrap.indent(body, "    ") + "\n")


@pytest.mark.parametrize("body", CASES, ids=lambda body: body[:40])
def test_syntax_that_is_inlined(body):
    namespace = namespace_of(body)
    assert reading_of(namespace["f"]).why_not == ""
    assert same_as_plain(namespace["logged"], X, Y)


@pytest.mark.parametrize("body", OPAQUE, ids=OPAQUE.values())
def test_other_syntax_makes_a_function_opaque(body):
    namespace = namespace_of(body)
    assert OPAQUE[body] in reading_of(namespace["f"]).why_not
    assert same_as_plain(namespace["logged"], X, Y) == 1


def test_the_cases_hold_every_kind_of_statement_and_expression():
    """A new Python's new syntax fails here, until it has a case."""
    sources = [PRELUDE + textwrap.indent(body, "    ") for body in (*CASES, *OPAQUE)]
    seen = {type(node).__name__ for source in sources for node in ast.walk(ast.parse(source))}
    kinds = [*ast.stmt.__subclasses__(), *ast.expr.__subclasses__()]
    of_coroutines = {"Await", "AsyncFor", "AsyncWith", "YieldFrom"}
    assert {kind.__name__ for kind in kinds} - seen == of_coroutines


def test_an_unknown_kind_of_syntax_is_opaque_and_not_unhooked(monkeypatch):
    monkeypatch.delattr(rewrite.Rewriter, "_BinOp")
    assert "ran plainly, as it has a BinOp" in fuse(namespace_of("return x + 1")["f"]).explain(X, Y)


CLASSES = """
class Base:
    def step(self, x):
        return x + 1

class _Outer:
    class Inner(Base):
        __rate = 2

        def step(self, __x):
            self.__kept = self.__rate
            self.__kept += 1
            kept = self.__kept
            del self.__kept
            return super().step(__x) * (lambda: self.__rate)() * kept, __class__.__name__

first, second = lambda x: x + 1, lambda x: x * 2
third = (lambda: lambda *arrays: arrays[0] - 1)()
"""


def test_private_names_super_and_lambdas_on_one_line():
    namespace = executed(CLASSES)
    for function in (
        namespace["_Outer"].Inner().step,
        *map(namespace.get, ("first", "second", "third")),
    ):
        assert same_as_plain(function, X) == 1


def test_a_module_that_names_super_has_source():
    step = executed(CLASSES + "saved = super\n")["_Outer"].Inner().step
    assert same_as_plain(step, X) == 1


def test_the_copy_has_the_defaults_and_the_code_that_the_function_has_now():
    def function(x, k=1, *, j=1):
        return x * k + j

    assert same_as_plain(function, X) == 1
    function.__defaults__, function.__kwdefaults__ = (2,), {"j": 3}
    assert same_as_plain(function, X) == 1
    function.__code__ = (lambda x, k=1, *, j=1: x * j - k).__code__
    assert same_as_plain(function, X) == 1


@pytest.mark.parametrize("module", ["argparse", "dataclasses", "numpy.lib._function_base_impl"])
def test_nearly_all_of_a_library_module_is_taken(module):
    path = Path(pytest.importorskip(module).__file__)
    verdicts = [verdict for _, verdict in survey.verdicts(path)]
    assert verdicts.count(survey.TAKEN) > 0.9 * len(verdicts)
    assert not [verdict for verdict in verdicts if "source" in verdict or "rewritten" in verdict]
