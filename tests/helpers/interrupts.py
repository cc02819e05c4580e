"""Raises an exception at each point where a signal handler could run, in turn."""

import gc
import itertools
import opcode
import os
import sys

from processes import ROOT

PACKAGE = f"{ROOT / 'cuwhere'}{os.sep}"


def is_at_a_yield(frame):
    """From Python 3.13 on, a generator waits at the instruction after."""
    at = frame.f_lasti - 2 * (sys.version_info >= (3, 13))
    return frame.f_code.co_code[at] == opcode.opmap["YIELD_VALUE"]


def raising_at(turn, error, function, *arguments):
    """What escapes when `error` is raised at that point; False if the call has fewer points."""
    points, has_raised = itertools.count(), False

    def profile(frame, event, _):
        nonlocal has_raised
        # The simulator's Python, and that which watches launches, stands for C.
        name = frame.f_code.co_filename
        is_real = name.startswith(PACKAGE) or name.endswith("_ufunc_config.py")
        # A generator is also entered to be closed, which runs no handler.
        is_closing = event == "call" and is_at_a_yield(frame)
        if event in ("call", "c_return") and is_real and not is_closing and next(points) == turn:
            has_raised = True
            raise error

    # The collector would close generators that earlier turns have left, and ignore their errors.
    gc.disable()
    sys.setprofile(profile)
    try:
        function(*arguments)
    except BaseException as escaped:
        return escaped
    finally:
        sys.setprofile(None)
        gc.enable()
    return None if has_raised else False
