"""The names under which pickles find our classes. They stay, wherever the classes move."""

from __future__ import annotations

import sys
from types import ModuleType

from ._adapters.wrap import Wrapped
from ._graph.affine import Index
from ._graph.bits import Bits
from ._graph.comparison import Comparison
from ._graph.project import Projection

_NAMES = {
    Wrapped: ("cuwhere._routing", "Wrapped"),
    Bits: ("cuwhere._bits", "Bits"),
    Comparison: ("cuwhere._compare", "Comparison"),
    Projection: ("cuwhere._project", "Projection"),
    Index: ("cuwhere._affine", "Expression"),
}

for _kind, (_module, _name) in _NAMES.items():
    sys.modules[_module] = ModuleType(_module)
    setattr(sys.modules[_module], _name, _kind)
    if _kind.__module__ != "cuwhere":  # a public class is written under its public name
        _kind.__module__, _kind.__qualname__ = _module, _name
