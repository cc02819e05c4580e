"""Memory that faults when it is touched."""

import ctypes
import os


def protect(array, readable):
    """The array must start a page. Nothing can write to its pages afterwards."""
    span = ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)
    if os.name == "posix":
        assert ctypes.CDLL(None).mprotect(*span, int(readable)) == 0
    else:
        access, before = 2 if readable else 1, ctypes.byref(ctypes.c_ulong())
        assert ctypes.windll.kernel32.VirtualProtect(*span, access, before)
