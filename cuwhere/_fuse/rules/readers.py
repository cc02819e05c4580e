"""Functions and methods that have no rule, and write to nothing but `out`.

What reads their arguments can wait. Nothing in them can be deferred, so they are not inlined.
"""

from __future__ import annotations

import numpy as np

from ..._adapters.operations import operation_of, writes_out

_BOTH = """prod argmax argmin cumsum cumprod take dot repeat searchsorted
    argsort trace diagonal compress""".split()
_FUNCTIONS = """sort unique interp histogram bincount digitize einsum cov
    corrcoef convolve correlate inner tensordot""".split()
_METHODS = "tolist item tobytes view conj conjugate".split()

for _function in (
    *(getattr(np, name) for name in _BOTH + _FUNCTIONS),
    *(getattr(np.ndarray, name) for name in _BOTH + _METHODS),
):
    operation_of(_function).written = writes_out(1)
