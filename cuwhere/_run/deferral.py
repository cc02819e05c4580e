"""Whether the array library serves a call."""

from __future__ import annotations

from .._cpu.loading import is_loading_here, loaders
from .._plan.special import reports_errors
from .._settings import settings
from .call import Call


def deferral(call: Call, min_size: int | None = None, *, now: bool = True) -> str | None:
    """Why NumPy or CuPy serves the call; None if the kernels do.

    Without `now` it is the answer once the kernels are loaded, and uses up no allowance.
    """
    if not call.on_host:
        return call.structure.reason
    min_size = settings.min_size if min_size is None else min_size
    if call.size < min_size:
        return call.structure.reason or f"{call.size} elements are under min_size={min_size}"
    if call.shared.is_special and reports_errors():
        return "special.errstate asks for errors"
    if call.structure.reason or not now or (call.launch and not loaders):
        return call.structure.reason
    if min_size and settings.leaves_to_numpy(call.size * max(len(call.statement.tape), 1)):
        return "the kernels are not loaded yet"
    return "a signal interrupted the loading of kernels" if is_loading_here() else None
