"""NumPy's error state as the body sees it: the caller's, and not the muted one that is in force."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..._adapters.errstate import MUTED, error_state, is_muted, set_error_state, unmuted
from ..._adapters.operations import Args, Function, Keywords, Prepared
from ..replay.calls import giving
from ..replay.trace import Trace
from .backoff import events
from .callees import understands
from .containers import with_escaping

# What `geterr` gives for a muted error. Given back to `seterr`, this very object mutes it again.
_WARN = "".join(["wa", "rn"])


def _keep_tracing() -> None:
    """Keep the function from backing off, as it would then see the muted state."""
    events.error_states += 1


@understands(np.geterr, np.seterr)
def _modes(trace: Trace, function: Function, args: Args, kwargs: Keywords) -> Prepared:
    def given(mode: Any) -> Any:
        return MUTED if mode is _WARN and is_muted(error_state()) else mode

    _keep_tracing()
    if any(type(mode) is str and mode == MUTED for mode in (*args, *kwargs.values())):
        set_error_state(unmuted(error_state()))
    was_muted = is_muted(error_state())
    old = function(*map(given, args), **{error: given(mode) for error, mode in kwargs.items()})
    return giving({error: _WARN if was_muted and m == MUTED else m for error, m in old.items()})


@understands(np.geterrcall, np.seterrcall, np.errstate)
def _handler(trace: Trace, function: Function, args: Args, kwargs: Keywords) -> Prepared:
    """Prepare a call that may set a handler.

    A body that has a handler of its own asks for errors, and gets its warnings too.
    """
    if function is np.errstate and "call" not in kwargs:
        return functools.partial(function, *args, **kwargs)
    _keep_tracing()
    set_error_state(unmuted(error_state()))
    return with_escaping(function, args, kwargs)
