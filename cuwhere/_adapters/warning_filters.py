"""Python's list of warning filters, which `warnings` has no public way to read.

`catch_warnings` is no way to change it: it swaps the list for every thread, and two threads that
leave in the wrong order keep each other's filters for good.
"""

from __future__ import annotations

import contextlib
import functools
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

Filters = list[tuple[str, Any, type[Warning], Any, int]]

filters: Callable[[], Filters]
if sys.version_info >= (3, 14):  # each context may have its own
    filters = warnings._get_filters  # type: ignore[attr-defined]
else:
    filters = functools.partial(getattr, warnings, "filters")


def may_raise(category: type[Warning]) -> bool:
    """Return whether the filters make some warning of this category an error."""
    for action, message, filtered, module, line in filters():
        if issubclass(category, filtered):
            if action == "error":
                return True
            if not (message or module or line):
                return False
    return False


@contextlib.contextmanager
def ignored_in(filename: str) -> Iterator[None]:
    """Ignore the compiler's warnings about one file, and no others."""
    active = filters()
    entry = "ignore", None, Warning, re.compile(re.escape(filename)), 0
    try:
        active.insert(0, entry)
        yield
    finally:
        with contextlib.suppress(ValueError):  # another thread has reset them
            active.remove(entry)
