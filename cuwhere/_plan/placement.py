"""Which back end serves a call, or which library it is deferred to and why."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum

from .access import CPU, CUDA, DASK, FOREIGN, SCALAR, Access


class Backend(StrEnum):
    CPU = "cpu"
    CUDA = "cuda"
    NUMPY = "numpy"
    CUPY = "cupy"
    DASK = "dask"


def place(
    names: Sequence[str], leaves: Sequence[Access], out: Access | None
) -> tuple[Backend, str | None]:
    """Where the call runs, and why if that is another library."""
    at = {access.home: name for name, access in zip(names, leaves)}
    devices = {access.device: name for name, access in zip(names, leaves) if access.device >= 0}
    host = at.get(CPU) or at.get(FOREIGN)
    if DASK in at and FOREIGN not in at:
        return Backend.DASK, f"{at[DASK]} is a Dask array"
    if CUDA in at:
        odd = (n for n, a in zip(names, leaves) if a.home is SCALAR and a.dtype.kind in "OSU")
        if stray := host or next(odd, None):
            raise TypeError(f"{stray} is on the host, but {at[CUDA]} is a device array")
    if len(devices) > 1:
        places = ", ".join(f"{name} is on device {device}" for device, name in devices.items())
        raise ValueError(f"operands are on different devices: {places}")
    if out:
        elsewhere = out.device >= 0 and bool(devices) and out.device not in devices
        if (host or elsewhere) if out.home is CUDA else CUDA in at:
            side = f"device {max(out.device, 0)}" if out.home is CUDA else "the host"
            raise ValueError(f"out is on {side}, but {host or at[CUDA]} is not")
    if FOREIGN in at:
        return Backend.NUMPY, f"{at[FOREIGN]} has its own np.where"
    return Backend.CUDA if CUDA in at or (out and out.home is CUDA) else Backend.CPU, None
