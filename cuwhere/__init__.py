"""`where(condition, x, y)` at the speed of memory, with NumPy's exact answers."""

from ._api import explain, pack, where
from ._bits import Bits
from ._compare import compare, isfinite, isnan
from ._dispatch import install, uninstall
from ._options import options
from ._prepare import prepare
from ._project import project
from ._routing import wrap

__all__ = [
    "Bits",
    "compare",
    "explain",
    "install",
    "isfinite",
    "isnan",
    "options",
    "pack",
    "prepare",
    "project",
    "uninstall",
    "where",
    "wrap",
]
__version__ = "0.1.0"
