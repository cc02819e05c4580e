"""`where(condition, x, y)` at the speed of memory, with NumPy's exact answers."""

from . import _stored  # noqa: F401
from ._adapters.install import install, uninstall
from ._adapters.wrap import wrap
from ._api.bits import Bits
from ._api.compare import compare, isfinite, isnan
from ._api.expression import Expression, lazy
from ._api.indices import extract, pack
from ._api.options import options
from ._api.prepare import prepare
from ._api.project import project
from ._api.select import select
from ._api.where import explain, where

__all__ = [
    "Bits",
    "Expression",
    "compare",
    "explain",
    "extract",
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
__version__ = "0.2.0"
