"""The machine and the libraries that the figures come from."""

from __future__ import annotations

import functools
import importlib.metadata
import platform
import re
from collections.abc import Mapping
from pathlib import Path

import numba

LIBRARIES = """numpy numba numexpr jax torch dask pandas xarray scipy scikit-image pvlib thermofeel
    astropy cupy-cuda12x cupy-cuda13x""".split()
# NumPy asks Linux for huge pages and its peers do not, which would flatter NumPy and cuwhere.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


def versions() -> dict[str, str]:
    installed = {d.name.lower(): d.version for d in importlib.metadata.distributions()}
    return {name: installed[name] for name in LIBRARIES if name in installed}


def software(python: str, libraries: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {v}".strip() for name, v in {"Python": python, **libraries}.items())


def processor() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    name = model[1] if model else platform.processor()
    return f"{name}, with {numba.config.NUMBA_NUM_THREADS} threads"


@functools.cache
def machine() -> str:
    return (
        f"Measured on {processor()}, under {platform.system()}. "
        f"The software: {software(platform.python_version(), versions())}."
    )
