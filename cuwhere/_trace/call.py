"""One call of a function on stand-ins."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Mapping, Sequence

from .._adapters import xarray
from .._plan.access import Array
from .boundary import finish, stand_ins, with_arrays
from .observer import Observer
from .standin import FusedArray
from .state import Trace

NOTE = (
    "Inside a function under cuwhere.fuse, a large array is a stand-in and not an ndarray. "
    "Code that tests its type or needs its buffer must be given np.asarray(x), or on a device "
    "cupy.asarray(x)."
)


def traced_call(
    function: Callable[..., Array],
    args: Sequence[Array],
    kwargs: Mapping[str, Array],
    arrays: Sequence[Array],
    observer: Observer | None = None,
) -> Array:
    """With a stand-in for each of `arrays`. Every floating-point error must be ignored."""
    trace = Trace(FusedArray, observer)
    replaced: dict[int, Array] = stand_ins(trace, arrays)
    if observer:
        observer.started(replaced)
    copies = []
    for value in (*args, *kwargs.values()):
        if id(value) not in replaced and id(data := xarray.data_of(value)) in replaced:
            replaced[id(value)] = xarray.over(value, replaced[id(data)])
            copies.append((replaced[id(value)], value))
    known: dict[int, object] = {}
    try:
        keywords = kwargs and {name: replaced.get(id(v), v) for name, v in kwargs.items()}
        result = function(*map(replaced.get, map(id, args), args), **keywords)
    except BaseException as error:
        if _may_be_about_a_stand_in(error):
            error.add_note(NOTE)
        finish(trace, "an exception")
        raise
    else:
        finish(trace, "the return")
        if observer:
            observer.returning(result)
    finally:
        for copy, original in copies:
            xarray.copy_back(with_arrays(copy, trace, {}), original)
            known[id(copy)] = original
    return with_arrays(result, trace, known)


def _may_be_about_a_stand_in(error: BaseException) -> bool:
    if NOTE in getattr(error, "__notes__", ()) or not isinstance(error, Exception):
        return False
    if FusedArray.__name__ in str(error):
        return True
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][1:]
    had_real_arrays = any(frame.f_globals.get("__package__") == __package__ for frame in frames)
    is_likely = isinstance(error, TypeError | AssertionError) or "ndarray" in str(error)
    return is_likely and not had_real_arrays
