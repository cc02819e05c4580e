"""Machine code for stretches, through llvmlite alone. It lasts as long as a program holds it."""

from __future__ import annotations

import weakref

from .cache import linker
from .loading import loading
from .stretch import SYMBOL, Stretch, source


class Code:
    """Keep this for as long as `address` may be running."""

    def __init__(self, address: int) -> None:
        self.address = address


_compiled: weakref.WeakValueDictionary[Stretch, Code] = weakref.WeakValueDictionary()
# An engine frees its code only as a whole, so each stretch has its own. The collector must not
# close one: that takes LLVM's lock, which a fork waits for only under `loading`.
_engines: dict[weakref.ref[Code], object] = {}


def compiled(stretch: Stretch) -> Code:
    with loading():
        code = _compiled.get(stretch)
        if code is None:
            for unused in [owner for owner in _engines if owner() is None]:
                del _engines[unused]
            engine, address = linker().compile(source(stretch), SYMBOL)
            code = _compiled[stretch] = Code(address)
            _engines[weakref.ref(code)] = engine
        return code
