"""`where(condition, x, y)` at the speed of memory, with NumPy's exact answers."""

from . import _stored  # noqa: F401
from ._adapters.wrap import wrap
from ._api.explain import explain
from ._api.fuse import fuse
from ._api.indices import extract, pack
from ._api.install import install, uninstall
from ._api.lazy import lazy
from ._api.options import options
from ._api.prepare import prepare
from ._api.select import select
from ._api.where import where
from ._graph.bits import Bits
from ._graph.comparison import compare, isfinite, isnan
from ._graph.expression import Expression
from ._graph.project import project

__all__ = [
    "Bits",
    "Expression",
    "compare",
    "explain",
    "extract",
    "fuse",
    "install",
    "isfinite",
    "isnan",
    "lazy",
    "options",
    "pack",
    "prepare",
    "project",
    "select",
    "uninstall",
    "where",
    "wrap",
]
__version__ = "0.5.0"
