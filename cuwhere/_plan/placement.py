"""Where an operation on several operands takes place."""

from __future__ import annotations

from collections.abc import Sequence

from .access import CPU, CUDA, DASK, SCALAR, SCALARS, Access, Home


def meeting_place(operands: Sequence[Access], names: Sequence[str]) -> tuple[Home, int]:
    """The result's home and device. Nothing is ever copied to get there."""
    at = {access.home: name for name, access in zip(names, operands)}
    if DASK in at:
        return DASK, -1
    if CUDA not in at:
        return CPU if CPU in at else SCALAR, -1
    for name, access in zip(names, operands):
        if access.home is CPU or (access.home in SCALARS and access.dtype.kind in "OSU"):
            raise TypeError(
                f"this operation mixes host and device arrays: {name} is on the host, "
                f"but {at[CUDA]} is a device array"
            )
    devices = {access.device: name for name, access in zip(names, operands) if access.device >= 0}
    if len(devices) > 1:
        places = ", ".join(f"{name} is on device {device}" for device, name in devices.items())
        raise ValueError(f"operands are on different devices: {places}")
    return CUDA, max(devices, default=-1)


def place_of_out(home: Home, device: int, out: Access) -> tuple[Home, int]:
    """The same once `out` takes part, which scalars alone follow anywhere."""
    if out.home is not CUDA:
        if home is CUDA:
            raise ValueError("out is on the host, but the operands are device arrays")
        return out.home, -1
    if home is CPU or (device != out.device and min(device, out.device) >= 0):
        raise ValueError(f"out is on device {max(out.device, 0)}, but the operands are not")
    return CUDA, max(device, out.device)
