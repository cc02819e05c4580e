"""The yardstick: a threaded loop that reads as many bytes as the inputs hold and writes as
many as the output, which it allocates. It selects nothing."""

from __future__ import annotations

from collections.abc import Callable

import numba
import numpy as np

from ..harness.contenders import parallel_loop

BLOCK = 1024  # words


@parallel_loop(nogil=True)
def _stream(out: np.ndarray, whole: np.ndarray, rest: np.ndarray) -> None:
    blocks = -(-out.size // BLOCK)
    share = -(-rest.size // blocks)
    for block in numba.prange(blocks):
        part, seen = rest[block * share : (block + 1) * share], np.uint64(0)
        for i in range(part.size):
            seen ^= part[i]
        span = slice(block * BLOCK, (block + 1) * BLOCK)
        target = out[span]
        if len(whole) == 0:
            target[:] = seen
            continue
        first, last = whole[0][span], whole[-1][span]
        for i in range(target.size):
            target[i] = first[i] ^ last[i] ^ seen


def stream(read: int, written: int) -> Callable[[], np.ndarray]:
    """Inputs as large as the output are read in step with it, the remainder block by block."""
    words = max(written // 8, 1)
    whole = np.ones((min(read // 8 // words, 2), words), np.uint64)
    rest = np.ones(read // 8 - whole.size, np.uint64)

    def run() -> np.ndarray:
        out = np.empty(words, np.uint64)
        _stream(out, whole, rest)
        return out

    run()  # compiles
    return run
