"""Which back end serves a call, or which library it is deferred to and why."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from . import _dtypes
from ._access import Access

NAMES = ("condition", "condition", "x", "y")
SCALARS = ("scalar", "weak")


def place(inputs: Sequence[Access], out: Access | None) -> tuple[str, str | None]:
    """Where the call runs, and why if that is another library."""
    names = {access.home: name for name, access in zip(NAMES, inputs)}
    devices = {access.device: name for name, access in zip(NAMES, inputs) if access.home == "cuda"}
    host = names.get("cpu") or names.get("foreign")
    if "dask" in names:
        return "dask", f"{names['dask']} is a Dask array"
    if devices and host:
        raise TypeError(f"{host} is on the host, but {names['cuda']} is a device array")
    if len(devices) > 1:
        places = ", ".join(f"{name} is on device {device}" for device, name in devices.items())
        raise ValueError(f"operands are on different devices: {places}")
    if out and (out.device not in devices if devices else host and out.home == "cuda"):
        side = "the host" if out.device < 0 else f"device {out.device}"
        raise ValueError(f"out is on {side}, but {host or names['cuda']} is not")
    if "foreign" in names:
        return "numpy", f"{names['foreign']} is not a plain array or number"
    return "cuda" if devices or (out and out.home == "cuda") else "cpu", None


def unsupported(inputs: Sequence[Access], read_as: Sequence[np.dtype], backend: str) -> str | None:
    """Why no kernel can read these inputs as these dtypes, if so."""
    dtype = read_as[-1]
    if not (_dtypes.is_movable(dtype) and (backend == "cpu" or _dtypes.is_number(dtype))):
        return f"no kernel writes {dtype}"
    if not _dtypes.is_number(read_as[0]):
        return f"no kernel tests {inputs[0].dtype}"
    for name, access, target in zip(NAMES, inputs, read_as):
        castable = _dtypes.is_number(access.dtype) and _dtypes.is_number(target)
        if not (castable or access.dtype == target or access.home in SCALARS):
            return f"no kernel reads {name} from {access.dtype} as {target}"
    return None
