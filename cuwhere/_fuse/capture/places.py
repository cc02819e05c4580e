"""Finds the user's own line on the stack, however deep in a library the call is."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
from types import FrameType

from ..replay.observer import LIBRARIES

_INSTALLED = {"site-packages", "dist-packages"}


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def callers_package() -> str:
    """Return the package that has called cuwhere. It is the user's own, even if it is installed."""
    frame = sys._getframe()
    while frame.f_back and _package(frame) == "cuwhere":
        frame = frame.f_back
    return _package(frame)


@functools.lru_cache(maxsize=256)
def _is_installed(path: str) -> bool:
    is_standard = path.startswith((sysconfig.get_path("stdlib") + os.sep, "<frozen "))
    return is_standard or not _INSTALLED.isdisjoint(path.split(os.sep))


def users_place(operation: str, own_package: str) -> str:
    """Return the line and the operation, with the library's function in which that lies, if any."""
    frame, within = sys._getframe(), ""
    while frame.f_back and (package := _package(frame)) != own_package:
        if package not in LIBRARIES:
            if not _is_installed(frame.f_code.co_filename):
                break
            within = f" within {frame.f_code.co_qualname}"
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}, {operation}{within}"
