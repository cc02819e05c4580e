"""What differs between operating systems."""

from __future__ import annotations

import ctypes
import functools
import math
import os
import sys
from collections.abc import Callable
from types import FrameType

from .._plan.interrupts import is_interruption

if sys.platform != "win32":
    import resource

SIGACTION_BYTES = 512  # more than any system's `struct sigaction`
HUGE_PAGES_FROM = 4 << 20  # bytes
MADV_HUGEPAGE = 14


def _address(name: str, on_windows: str) -> int:
    """Of a C function, which on Windows is in that library."""
    library = ctypes.CDLL(on_windows if sys.platform == "win32" else None)
    return ctypes.cast(library[name], ctypes.c_void_p).value or 0


def yield_address() -> int:
    """Of a C function without arguments that offers the processor to another thread."""
    return _address("SwitchToThread" if sys.platform == "win32" else "sched_yield", "kernel32")


@functools.cache
def mode_addresses() -> tuple[int, int]:
    """Of the C functions that save and set a thread's rounding and its flushing of subnormals."""
    return _address("fegetenv", "ucrtbase"), _address("fesetenv", "ucrtbase")


def at_fork(**hooks: Callable[[], object]) -> None:
    if sys.platform != "win32":
        os.register_at_fork(**hooks)


def set_python_handler(number: int, handler: Callable[[int, FrameType | None], object]) -> None:
    """Change only which Python function a signal leads to. `signal.signal` alone also replaces the
    handler in C, which may be `faulthandler`'s, and its flags."""
    import signal  # slow to import

    if sys.platform == "win32":
        signal.signal(number, handler)
        return
    sigaction, action = ctypes.CDLL(None).sigaction, ctypes.create_string_buffer(SIGACTION_BYTES)
    sigaction(number, None, action)
    try:
        signal.signal(number, handler)
    finally:
        sigaction(number, action, None)


def ask_for_huge_pages(address: int, size: int) -> None:
    """Advise Linux of a large new array, as NumPy does of its own. Small pages take several times
    as long to touch for the first time."""
    is_refused = os.environ.get("NUMPY_MADVISE_HUGEPAGE") == "0"
    if sys.platform == "linux" and size >= HUGE_PAGES_FROM and not is_refused:
        skipped = -address % os.sysconf("SC_PAGE_SIZE")
        _on_pages("madvise")(address + skipped, size - skipped, MADV_HUGEPAGE)


def is_resident(address: int) -> bool:
    """Return whether Linux says that the page at this address is in memory already."""
    if sys.platform != "linux":
        return False
    answer, start = ctypes.c_uint8(), address - address % os.sysconf("SC_PAGE_SIZE")
    _on_pages("mincore")(start, 1, ctypes.addressof(answer))
    return bool(answer.value & 1)


@functools.cache
def _on_pages(name: str) -> Callable[[int, int, int], None]:
    """Return the C function of this name, which takes an address, a size and one more word."""
    return ctypes.CFUNCTYPE(None, *[ctypes.c_size_t] * 3)((name, ctypes.CDLL(None)))


def user_cache() -> str:
    """The directory for this user's disposable files."""
    if sys.platform == "win32":
        return os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/AppData/Local")
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(usual)


def processors() -> int:
    """How many this process may run on."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def cpu_quota(cgroup: str = "/sys/fs/cgroup") -> int | None:
    """A Linux container's, in whole processors."""
    from pathlib import Path  # slow to import, and needed once

    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join(Path(cgroup, n).read_text() for n in names).split())
            return math.ceil(quota / period) if quota > 0 else None
        except (OSError, ValueError) as error:  # no such cgroup version, or "max"
            if is_interruption(error):
                raise
    return None


def usable_memory() -> int:
    """Return the bytes that this process may use: the machine's, or a lower limit."""
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # a MEMORYSTATUSEX, which starts with its size
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return status[1]
    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *memory_quotas(), *(limit for limit in limits if limit > 0)])


@functools.cache
def memory_quotas(cgroup: str = "/sys/fs/cgroup", own: str = "/proc/self/cgroup") -> list[int]:
    """Return the limits in bytes of this process's Linux cgroup, and of those above it."""
    from pathlib import Path, PurePosixPath  # slow to import, and needed once

    files = {"": "{}/memory.max", "memory": "memory/{}/memory.limit_in_bytes"}  # by controller
    quotas = []
    for line in _text_of(own).splitlines():
        _, controller, group = line.split(":", 2)
        inner = PurePosixPath(group.lstrip("/"))
        for folder in (inner, *inner.parents) if controller in files else ():
            quotas.append(_text_of(Path(cgroup, files[controller].format(folder))))
    return [int(quota) for quota in quotas if quota.isdecimal()]


def _text_of(path: str | os.PathLike[str]) -> str:
    """Return a file's text, or none if it cannot be read."""
    try:
        with open(path, errors="replace") as file:
            return file.read().strip()
    except OSError as error:
        if is_interruption(error):
            raise
        return ""
